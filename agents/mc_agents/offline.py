"""`learn_from`, for the agents that can learn from a log with no environment."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mc_agents.agent import Agent
from mc_agents.engine.replay import Episodes, replay
from mc_agents.logs.categories import distinct
from mc_agents.logs.gaps import ROUNDING, Gaps
from mc_agents.logs.log import NARROW_SPACES, Log
from mc_agents.logs.targets import Target, target_for


@dataclass(kw_only=True, eq=False, repr=False)
class OfflineAgent(Agent):
    """An agent that can learn from someone else's decisions."""

    def learn_from(self, log: Log) -> Self:
        """Learn from logged episodes, whose propensities take the place of a behaviour policy.

        An agent that has no environment takes its spaces from the log. If the log is refused, nothing is
        learnt. A prediction agent's policy may be any target that `ope.evaluate` takes, but for a column.
        """
        log = self._fitted_to(log)
        if "policy" in self.policies:
            (self._require_coverage if "behavior" in self.policies else self._require_own_policy)(log)
        columns = log.observations, log.actions, log.rewards, log.propensities
        replay(
            self._state, self.rules, Episodes(*columns, log.offsets, log.final_observations, ~log.truncated)
        )
        return self

    def _fitted_to(self, log: Log) -> Log:
        """The log in the agent's codes. An agent with no spaces takes the log's, fitted to its target."""
        if not isinstance(log, Log):
            raise TypeError(
                f"learn_from takes an ope.Log, such as ope.read_log gives, not {type(log).__name__}."
            )
        for episode in np.flatnonzero(log.truncated & (log.final_observations < 0)):
            log.refuse(
                "rewards",
                log.offsets[episode + 1] - 1,
                "the episode was cut short here and the log does not say where it stopped, so its return is "
                "unknown. Give final_observations, or leave out the endings to count it as finished",
            )
        if not self._is_bound:
            if "policy" in self.policies:
                log = target_for(log, self.parameters()["policy"]).log
            self._bind(log.observation_space, log.action_space)
        log = log.recoded(self.observation_space, self.action_space, NARROW_SPACES)
        self._check_rewards(log.rewards)
        self._tabulate_policies(log.observations)
        return log

    def _require_own_policy(self, log: Log) -> None:
        """On-policy averages are right only for a log that the policy itself made."""
        expected = self._state.Q["policy"][log.observations, log.actions]
        for row in np.flatnonzero((expected == 0) | (abs(expected - log.propensities) > ROUNDING)).tolist():
            log.refuse(
                "propensities",
                row,
                f"the policy takes this action with probability {expected[row]:g}, so another policy made "
                "the log. Use OffPolicyMCPrediction",
            )

    def _require_coverage(self, log: Log) -> None:
        """Where the logged actions hold all the probability, the logging policy could take no other."""
        states, _ = distinct(log.observations)
        gaps = Gaps(Target(log, self._state.Q["policy"][states]))
        for position in np.flatnonzero(gaps.impossible).tolist():
            observation, action, _chance = gaps.example(position)
            where = "" if observation is None else f" at observation {observation!r}"
            raise ValueError(f"The logging policy never takes action {action!r}{where}, but the target may.")
