"""What a worker has learnt since it was loaded, so that another agent can learn the same."""

import secrets
from array import array
from dataclasses import dataclass, field

import numpy as np

from gym_mc.spaces import Floats, Indices
from mc_agents.rules.memory import Arrays

# 512 MiB: 22 million updates, or 5 million with 10 features.
MAX_NUMBERS = 2**26
# The author of all that a file from before journals holds.
_UNKNOWN = 0


@dataclass
class Journal:
    """Every agent, and every load or copy of one, is a new author of updates.

    Attributes:
        author: Who the agent is now, or None until it has to be named.
        inherited: How many updates of each other author the agent has learnt.
        writer: Whose updates `rows` holds. A loaded agent keeps its file's until it learns something itself.
        rows: For each update the observation's index, the arm's index, the reward and any features.
        is_kept: Whether it is a worker's. An agent that was never loaded or copied keeps no rows.
    """

    author: int | None = None
    inherited: dict[int, int] = field(default_factory=dict)
    writer: int | None = None
    rows: "array[float]" = field(default_factory=lambda: array("d"))
    is_kept: bool = True

    def counts(self, total: int) -> dict[int, int]:
        """How many of the agent's `total` updates each author made."""
        own = total - sum(self.inherited.values())
        return self.inherited | ({self._named(): own} if own > 0 else {})

    def hand_on(self, total: int) -> "Journal":
        """The journal of a copy."""
        return Journal(None, self.counts(total), self.writer, self.rows[:])

    def write(self, rows: Floats) -> None:
        if self.writer != self._named():
            self.writer, self.rows = self.author, array("d")
        if len(self.rows) + rows.size <= MAX_NUMBERS:  # past that, `merge` finds rows missing and refuses
            self.rows.frombytes(rows.tobytes())

    def table(self, width: int) -> Floats:
        return np.array(self.rows).reshape(-1, width)

    def renumber_arms(self, width: int, new_indices: Indices) -> None:
        table = self.table(width)
        table[:, 1] = new_indices[table[:, 1].astype(np.int64)]
        self.rows = array("d", table.tobytes())

    def arrays(self, total: int) -> Arrays:
        """For a saved file."""
        counts = np.array(list(self.counts(total).items()), np.int64).reshape(-1, 2)
        return {
            "authors": counts,
            "writer": np.array([self.writer or _UNKNOWN]),
            "journal": np.array(self.rows),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, total: int) -> "Journal":
        """Takes the rows out of `arrays`."""
        if "journal" not in arrays:
            return cls(None, {_UNKNOWN: total})
        rows = array("d", arrays.pop("journal").astype(np.float64).tobytes())
        return cls(None, dict(arrays["authors"].tolist()), int(arrays["writer"][0]) or None, rows)

    def _named(self) -> int:
        if self.author is None:
            self.author = 1 + secrets.randbits(62)
        return self.author
