"""Feed logged episodes to a Monte Carlo update, with no environment."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Indices
from mc_agents.agent import Agent
from mc_agents.engine.kernels import machine_code
from mc_agents.engine.lanes import count_episode
from mc_agents.logs.categories import distinct
from mc_agents.logs.gaps import ROUNDING, Gaps
from mc_agents.logs.log import NARROW_SPACES, Log
from mc_agents.logs.targets import Target, target_for
from mc_agents.rules.base import STEP, Episode, Learner, Rules, opened

_ROWS_PER_STRETCH = 2**20


def fitted_to(agent: Agent, log: Log) -> Log:
    """The log in the agent's codes. An agent that knows no spaces takes the log's, fitted to its target."""
    if not isinstance(log, Log):
        raise TypeError(f"learn_from takes an ope.Log, such as ope.read_log gives, not {type(log).__name__}.")
    for episode in np.flatnonzero(log.truncated & (log.final_observations < 0)):
        log.refuse(
            "rewards",
            log.offsets[episode + 1] - 1,
            "the episode was cut short here and the log does not say where it stopped, so its return is "
            "unknown. Give final_observations, or leave out the endings to count it as finished",
        )
    if not agent._is_bound:
        if "policy" in agent.policies:
            log = target_for(log, agent.parameters()["policy"]).log
        agent._bind(log.observation_space, log.action_space)
    log = log.recoded(agent.observation_space, agent.action_space, NARROW_SPACES)
    agent._check_rewards(log.rewards)
    agent._tabulate_policies(log.observations)
    return log


def require_own_policy(agent: Agent, log: Log) -> None:
    """On-policy averages are right only for a log that the policy itself made."""
    expected = agent._state.Q["policy"][log.observations, log.actions]
    for row in np.flatnonzero((expected == 0) | (abs(expected - log.propensities) > ROUNDING)).tolist():
        log.refuse(
            "propensities",
            row,
            f"the policy takes this action with probability {expected[row]:g}, so another policy made the "
            "log. Use OffPolicyMCPrediction",
        )


def require_coverage(agent: Agent, log: Log) -> None:
    """Where the logged actions hold all the probability, the logging policy could take no other."""
    states, _ = distinct(log.observations)
    gaps = Gaps(Target(log, agent._state.Q["policy"][states]))
    for position in np.flatnonzero(gaps.impossible).tolist():
        observation, action, _chance = gaps.example(position)
        where = "" if observation is None else f" at observation {observation!r}"
        raise ValueError(f"The logging policy never takes action {action!r}{where}, but the target may.")


def replay(agent: Agent, log: Log) -> None:
    """Update from each episode in turn, in stretches that Ctrl-C can come between."""
    offsets, last_states, terminated = log.offsets, log.final_observations, ~log.truncated
    cuts = np.unique(offsets.searchsorted([*range(0, len(log), _ROWS_PER_STRETCH), len(log)]))
    for first, end in pairwise(cuts):
        rows = slice(offsets[first], offsets[end])
        steps = np.empty(rows.stop - rows.start, STEP)
        steps["state"], steps["action"] = log.observations[rows], log.actions[rows]
        steps["reward"], steps["propensity"] = log.rewards[rows], log.propensities[rows]
        ends = offsets[first + 1 : end + 1].astype(np.int64) - rows.start
        stops = last_states[first:end].astype(np.int64), terminated[first:end]
        arguments = agent._state.learner(), agent.tally, steps, ends, *stops
        machine_code(_replay_loop, (agent.rules,), *arguments)(*arguments)


def _replay_loop(rules: Rules) -> Callable[..., None]:
    after_episode = rules.after_episode
    assert after_episode is not None

    def replay_all(
        learner: Learner, tally: Any, steps: Any, ends: Indices, last_states: Indices, ended: NDArray[Any]
    ) -> None:
        agent, start = opened(learner), 0
        for episode, end in enumerate(ends):
            after_episode(agent, Episode(steps[start:end], last_states[episode], ended[episode]))
            total = 0.0
            for step in steps[start:end]:
                total += step.reward
            tally[0].timesteps += end - start
            count_episode(tally[0], total, end - start)
            start = end

    return replay_all
