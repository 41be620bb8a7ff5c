"""The testbed's compiled runs. Each gives, for every step, sums over its runs of `_figures`."""

from collections.abc import Callable
from threading import Event
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc.jit import inline
from gym_mc.random import Rng
from gym_mc.spaces import Floats
from gym_mc.worlds.bandit import BanditSampler, bandit_world, best_mean, pull
from gym_mc.worlds.base import ANY_START
from gym_mc.worlds.contextual_bandit import CONTEXTUAL_BANDIT, Contexts, contextual_world, mean_reward
from mc_agents.bandits.base import BanditAgent
from mc_agents.engine.compiled import ACTIONS_PER_CHUNK
from mc_agents.engine.cursors import stepper
from mc_agents.engine.kernels import machine_code
from mc_agents.rules.base import Learner, Rules, n_actions, opened
from mc_agents.schedules import schedule_stage

# Runs that take turns give the processor independent work to overlap. This many arms fit its nearest cache.
_ARMS_IN_TURN = 96


def run_together(
    agent: BanditAgent, arms: BanditSampler, means: Floats, steps: int, cancelled: Event
) -> Floats:
    """Each run is one observation of a single agent, which keeps a row of estimates for each."""
    agent._bind(spaces.Discrete(means.shape[0]), spaces.Discrete(means.shape[1]))
    agent._check_rewards(np.array(bandit_world(arms._replace(means=means)).reward_range))
    arguments = agent._state.learner(unrolled=True), arms, means, means.max(axis=1), np.zeros(len(means))
    return _play(agent, _together, arguments, steps, means.size, cancelled)


def run_in_context(
    agent: BanditAgent, env: Any, bandit: Contexts, rng: Rng, steps: int, cancelled: Event
) -> Floats:
    """One run. The bandit has its own random numbers, so that every agent meets the same contexts."""
    agent._bind(env.observation_space, env.action_space)
    agent._check_rewards(np.array(contextual_world(bandit).reward_range))
    arguments = agent._state.learner(), bandit, rng, np.zeros(1)
    return _play(agent, _in_context, arguments, steps, bandit.weights.size, cancelled)


def _play(
    agent: BanditAgent, loop: Any, arguments: Any, steps: int, work_per_step: int, cancelled: Event
) -> Floats:
    sums, move_schedules, done = np.zeros((steps, 5)), agent._algorithm().move_schedules, 0
    play = machine_code(loop, (agent.rules,), *arguments, sums, nogil=True)
    while done < steps and not cancelled.is_set():
        stop = steps
        if move_schedules:
            progress_remaining, stop = schedule_stage(done, steps)
            move_schedules(progress_remaining)
        stop = min(stop, done + max(ACTIONS_PER_CHUNK // work_per_step, 1))
        play(*arguments, sums[done:stop])
        done = stop
    return sums


@inline
def _figures(
    so_far: Any, reward: float, gap: float, regret: float
) -> tuple[float, float, float, float, float]:
    """Adds a pull's reward, its run's regret, whether its arm was a best one, and the first two squared."""
    return (
        so_far[0] + reward,
        so_far[1] + regret,
        so_far[2] + (gap == 0),
        so_far[3] + reward**2,
        so_far[4] + regret**2,
    )


@inline
def _store(figures: Any, row: Floats) -> None:
    row[0], row[1], row[2], row[3], row[4] = figures


def _together(rules: Rules) -> Callable[..., None]:
    sample, update = rules.policy.sample, stepper(rules).update

    def play(
        learner: Learner, arms: BanditSampler, means: Floats, best: Floats, regret: Floats, sums: Floats
    ) -> None:
        agent = opened(learner)
        if agent.masked or agent.Q.shape[1] != n_actions(agent):
            return  # Unreachable. It lets the compiler drop mask checks and fix the width of a row.
        in_turn = max(_ARMS_IN_TURN // (n_actions(agent) + 2), 1)
        for first in range(0, len(means), in_turn):
            for row in sums:
                figures = row[0], row[1], row[2], row[3], row[4]
                for run in range(max(first, 0), min(first + in_turn, len(means))):
                    arm = sample(agent, run)
                    gap = (best_mean(means[run]) if arms.drift > 0 else best[run]) - means[run, arm]
                    reward = pull(arms, means[run], arm, agent.rng)
                    update(agent, run, arm, reward, run, True, False)
                    regret[run] += gap
                    figures = _figures(figures, reward, gap, regret[run])
                _store(figures, row)

    return play


def _in_context(rules: Rules) -> Callable[..., None]:
    sample, update = rules.policy.sample, stepper(rules, True).update
    reset, step, features = CONTEXTUAL_BANDIT.reset, CONTEXTUAL_BANDIT.step, CONTEXTUAL_BANDIT.features
    assert features is not None

    def play(learner: Learner, bandit: Contexts, rng: Rng, regret: Floats, sums: Floats) -> None:
        agent = opened(learner)
        for row in sums:
            world_state = reset(bandit, ANY_START, rng)
            features(bandit, world_state, agent.episode.features)
            arm = sample(agent, 0)
            best = pulled = mean_reward(bandit, world_state, arm)
            for other in range(n_actions(agent)):
                best = max(best, mean_reward(bandit, world_state, other))
            reward = step(bandit, world_state, arm, rng)[1]
            update(agent, 0, arm, reward, 0, True, False)
            regret[0] += best - pulled
            _store(_figures(row, reward, best - pulled, regret[0]), row)

    return play
