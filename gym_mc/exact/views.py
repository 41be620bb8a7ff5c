"""What a player can tell apart. A view is an observation together with its mask of legal actions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gym_mc.spaces import Flags, Floats, Indices


@dataclass(frozen=True, eq=False)
class Views:
    """The views of some states, in order of observation. A policy acts alike in states that share one.

    Attributes:
        of_state: Each state's view.
        observation: The number of each view's observation.
        legal: For each view and action, whether it may be taken, or None if all may.
    """

    of_state: Indices
    observation: Indices
    legal: Flags | None

    @classmethod
    def of(cls, observation: Indices, legal: Flags | None) -> Self:
        """The views of states with these observations and masks."""
        if np.all(observation[1:] > observation[:-1]):
            return cls(np.arange(len(observation)), observation, legal)
        keys = np.column_stack([observation, *([] if legal is None else [np.packbits(legal, axis=1)])])
        order = np.lexsort(keys.T[::-1])
        is_new = np.concatenate([[True], np.diff(keys[order], axis=0).any(axis=1)])
        first, of_state = order[is_new], np.empty_like(order)
        of_state[order] = is_new.cumsum() - 1
        return cls(of_state, observation[first], None if legal is None else legal[first])

    def __len__(self) -> int:
        return len(self.observation)

    @property
    def hide_states(self) -> bool:
        """Whether some states share a view."""
        return len(self) < len(self.of_state)

    @cached_property
    def ambiguous(self) -> Indices:
        """The views that share their observation with another."""
        return np.flatnonzero(np.bincount(self.observation)[self.observation] > 1)

    def totals(self, table: Floats | Flags) -> Floats:
        """For each view, the sum of its states' rows."""
        return np.column_stack([np.bincount(self.of_state, column) for column in table.T])
