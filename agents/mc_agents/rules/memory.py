"""Arrays that an algorithm declares by name, beside `Q` and `V`."""

from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, init=False)
class Array:
    """One entry of an agent's `memory`. It starts as zeros, and is saved with the agent.

    Args:
        *shape: Each size is a number, `"states"`, `"actions"`, `"features"` or the name of a setting.
            With none, the array has one entry.
        dtype: A NumPy type, or a list of `(name, type)` fields.
        per_episode: Give each running episode its own, zeroed at its start. Rules then read it as
            `agent.episode.<name>`, and otherwise as `agent.memory.<name>`.
        saved: False for what rules can rebuild. It is zeros again after a load.
        indexes: For integers that rules index with, the size that they stay below. A file is checked for it.
    """

    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]
    per_episode: bool
    saved: bool
    indexes: int | str | None

    def __init__(
        self,
        *shape: int | str,
        dtype: DTypeLike = "f8",
        per_episode: bool = False,
        saved: bool = True,
        indexes: int | str | None = None,
    ) -> None:
        kind = np.dtype(dtype, align=True)
        vars(self).update(
            shape=shape or (1,), dtype=kind, per_episode=per_episode, saved=saved, indexes=indexes
        )


def as_tuple(arrays: Mapping[str, NDArray[Any]]) -> Any:
    """The arrays as compiled code takes them. The tuple's class tells their names and types."""
    if not arrays:
        return ()
    return _tuple_class(tuple((name, array.dtype, array.ndim) for name, array in arrays.items()))(**arrays)


@cache
def _tuple_class(kinds: tuple[tuple[str, np.dtype[Any], int], ...]) -> Any:
    return namedtuple("Memory", [name for name, *_ in kinds])
