"""`learn_from`, for the agents that can learn from a log with no environment."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces

from gym_mc.spaces import Indexer, indexer_for
from mc_agents.bases.unseen import OpenSpaces, is_like
from mc_agents.engine.replay import Episodes, replay
from mc_agents.logs import fingerprints
from mc_agents.logs.categories import labelled, labels_of, plain
from mc_agents.logs.gaps import ROUNDING, Gaps
from mc_agents.logs.log import Log
from mc_agents.logs.per_row import logged_states
from mc_agents.logs.resampling import fair_rows
from mc_agents.logs.targets import Target, target_for


@dataclass(kw_only=True, eq=False, repr=False)
class OfflineAgent(OpenSpaces):
    """An agent that can learn from someone else's decisions."""

    def learn_from(self, log: Log) -> Self:
        """Learn from logged episodes, whose propensities take the place of a behaviour policy.

        An agent that has no environment takes its spaces from the log, and later logs may add to them. If
        the log is refused, nothing is learnt.
        """
        replay(self._state_for(log), self.rules, self._episodes(self._recoded(log)))
        return self._note_learning(log)

    def has_learnt_from(self, log: Log) -> bool:
        """Whether its choices rest on some of this log's rows, as far as fingerprints can tell."""
        return self._is_bound and fingerprints.is_remembered(self._state.extras, log)

    def _state_for(self, log: Log) -> Any:
        """The agent's state, with room for what the log holds."""
        if not isinstance(log, Log):
            raise TypeError(f"learn_from takes an ope.Log, as ope.read_log gives, not {type(log).__name__}.")
        self._check_rewards(log.rewards)
        if not self._is_bound:
            if "policy" in self.policies:
                log = target_for(log, self.parameters()["policy"]).log
            self._bind(self._observation_space_of(log), log.action_space)
            self._open_spaces = not log.observations_declared, not log.actions_declared
            return self._state
        grows_observations, grows_actions = self._open_spaces
        own = observations, actions = self.observation_space, self.action_space
        if grows_observations and log.has_observations and not self._ignores_observations:
            observations = _joined(self._state.observations, log.observation_space, logged_states(log)[0])
        if grows_actions and "policy" not in self.policies:  # more actions would change a given policy
            actions = _joined(self._state.actions, log.action_space, np.flatnonzero(np.bincount(log.actions)))
        if own != (observations, actions):
            self._widen(observations, actions)
            if self.policies:
                self._tabulate_policies(np.flatnonzero(self._state.Q["count"].any(axis=1)), afresh=True)
        return self._state

    def _observation_space_of(self, log: Log) -> spaces.Space[Any]:
        if "features" not in self.memory:
            return log.observation_space
        if log.features is None:
            raise ValueError(f"{type(self).__name__} learns from numbers. Give the log features=.")
        return spaces.Box(-np.inf, np.inf, log.features.shape[1:], np.float64)

    @property
    def _ignores_observations(self) -> bool:
        return self._state.has_features

    def _recoded(self, log: Log) -> Log:
        """The log in the agent's codes, if it can teach this agent."""
        if self._ignores_observations:
            log = log.without_observations().recoded(spaces.Discrete(1), self.action_space)
        else:
            log = log.recoded(self.observation_space, self.action_space)
        self._tabulate_policies(logged_states(log)[0])
        if "policy" in self.policies:
            (self._require_coverage if "behavior" in self.policies else self._require_own_policy)(log)
        return log

    def _episodes(self, log: Log) -> Episodes:
        if (unknown := log.truncated & (log.final_observations < 0)).any():
            log.refuse(
                "rewards",
                log.offsets[unknown.argmax() + 1] - 1,
                "the episode was cut short here and the log does not say where it stopped, so its return is "
                "unknown. Give read_log next_observation= or Log next_observations=, or leave out the "
                "endings to count it as finished",
            )
        if log.is_one_step and not ("policy" in self.policies or log.truncated.any()):
            return self._pulls(log)
        columns = log.observations, log.actions, log.rewards, log.propensities
        return Episodes(*columns, log.offsets, log.final_observations, ~log.truncated, self._features(log))

    def _pulls(self, log: Log, even_actions: bool = False) -> Episodes:
        """Each row as an episode, for rules that take no account of propensities."""
        features = self._features(log)
        rows = fair_rows(log, even_actions=even_actions) if features is None else slice(None)
        seen = log.observations[rows]
        columns = seen, log.actions[rows], log.rewards[rows], log.propensities[rows]
        return Episodes(*columns, np.arange(len(seen) + 1), seen, np.ones(len(seen), bool), features)

    def _features(self, log: Log) -> Any:
        if not self._state.has_features:
            return None
        found, wanted = spaces.flatdim(self._observation_space_of(log)), self._state.size_of("features")
        if found != wanted:
            raise ValueError(f"The agent takes {wanted} features, but the log has {found}.")
        return log.features

    def _note_learning(self, log: Log) -> Self:
        if "policy" not in self.policies:  # a policy that was given cannot have fitted the log
            fingerprints.remember(self._state.extras, log)
            self._rank_actions()
        return self

    def _require_own_policy(self, log: Log) -> None:
        """On-policy averages are right only for a log that the policy itself made."""
        expected = self._state.Q["policy"][log.observations, log.actions]
        if (differs := (expected == 0) | (abs(expected - log.propensities) > ROUNDING)).any():
            row = int(differs.argmax())
            log.refuse(
                "propensities",
                row,
                f"the policy takes this action with probability {expected[row]:g}, so another policy made "
                "the log. Use OffPolicyMCPrediction",
            )

    def _require_coverage(self, log: Log) -> None:
        """Where the logged actions hold all the probability, the logging policy could take no other."""
        gaps = Gaps(Target(log, self._state.Q["policy"][logged_states(log)[0]]))
        if gaps.impossible.any():
            observation, action, _chance = gaps.example(int(np.flatnonzero(gaps.impossible)[0]))
            where = "" if observation is None else f" at observation {observation!r}"
            raise ValueError(f"The logging policy never takes action {action!r}{where}, but the target may.")


class OfflineBandit(OfflineAgent):
    """To a bandit each row of a log is one pull, whatever episode it is in."""

    # Whether the update goes wrong if some arms are pulled more than the agent itself would pull them.
    _needs_even_pulls: ClassVar[bool] = False

    @property
    def _ignores_observations(self) -> bool:
        return self._state.has_features or self.observation_space == spaces.Discrete(1)

    def _episodes(self, log: Log) -> Episodes:
        return self._pulls(log, self._needs_even_pulls)


def _joined(own: Indexer, space: spaces.Space[Any], codes: Any) -> spaces.Space[Any]:
    """The agent's space, or if it lacks some of these elements of the log's, one that holds both."""
    known = labels_of(own.space)
    new = set(map(plain, indexer_for(space).elements(codes))).difference(known)
    if not all(is_like(label, known[0]) for label in new):
        return own.space  # recoding the log then names the row
    return labelled(np.zeros(1, np.int64), [*known, *new]).space if new else own.space
