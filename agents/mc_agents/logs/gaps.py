"""Find the target's choices that a log lacks for a reason, and not because they happened not to come up."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gym_mc.spaces import Flags, Floats, indexer_for
from mc_agents.logs.categories import plain
from mc_agents.logs.log import Log
from mc_agents.logs.targets import Target

# How far rounding to two places can move a propensity.
ROUNDING = 0.005
# Any more room than this may belong to a rare action.
_NO_ROOM = 1e-5
_FLOAT_ERROR = 1e-9


class Unlogged(NamedTuple):
    """An action that the target may take and the log never took.

    Attributes:
        observation: Where, or None for anywhere.
        action: The action.
        probability: The target's probability of taking it there.
    """

    observation: Any
    action: Any
    probability: float

    @classmethod
    def from_codes(cls, log: Log, state: int | None, action: int, probability: float) -> "Unlogged":
        seen = (
            None if state is None else _plain_observation(indexer_for(log.observation_space).element(state))
        )
        return cls(seen, indexer_for(log.action_space).element(action), probability)

    def __str__(self) -> str:
        return f"{self.action!r}" + ("" if self.observation is None else f" at {self.observation!r}")


class Gaps:
    """The probability that a target puts out of a log's reach, at each of the logged observations."""

    def __init__(self, target: Target) -> None:
        self._log, self._table, self._pairs = target.log, target.by_state, target.pairs
        self._states = target.states[0]

    @cached_property
    def impossible(self) -> Floats:
        """That of unlogged actions, where the logged ones hold all the logging policy's probability."""
        state, action, of_rows = self._pairs
        rest = 1 - np.bincount(state, self._table[state, action])
        if rest.max() <= _FLOAT_ERROR:
            return np.zeros(len(rest))
        least = np.ones(len(state))
        np.minimum.at(least, of_rows, self._log.propensities)
        total, n_logged = np.bincount(state, least), np.bincount(state)
        # A sum well above 1 shows only that the logging policy changed, unless it was always certain.
        closed = (total > 1 - _NO_ROOM) & ((total <= 1 + ROUNDING * n_logged) | (total == n_logged))
        return np.where(closed & (rest > _FLOAT_ERROR), rest, 0.0)

    @cached_property
    def lacking(self) -> Floats:
        """That of impossible actions and of those that were logged nowhere."""
        return np.asarray(np.maximum(self.impossible, self._table[:, self._logged_nowhere].sum(axis=1)))

    def example(self, position: int) -> Unlogged:
        """The likeliest of the actions lacking at the observation in this position."""
        chances = self._table[position].copy()
        if self.impossible[position]:
            chances[self._pairs.action[self._pairs.state == position]] = 0.0
        else:
            chances *= self._logged_nowhere
        action = int(chances.argmax())
        state = int(self._states[position]) if self._log.has_observations else None
        return Unlogged.from_codes(self._log, state, action, float(chances[action]))

    @cached_property
    def _logged_nowhere(self) -> Flags:
        return np.asarray(np.bincount(self._pairs.action, minlength=self._table.shape[1]) == 0)


def _plain_observation(observation: Any) -> Any:
    if isinstance(observation, dict):
        return {key: _plain_observation(part) for key, part in observation.items()}
    return plain(observation)
