"""Find which rows belong to which episode, and put them in time order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Flags, Indices
from mc_agents.logs.columns import Origin


def group_by_id(ids: Indices, steps: NDArray[Any] | None, origin: Origin) -> tuple[Indices | None, Indices]:
    """Group rows by episode id, ordered by step or else as they came.

    Returns:
        The order to put the rows in (None if they are in it), and the episodes' offsets in that order.
    """
    order = None
    in_order = ids[1:] >= ids[:-1]
    if steps is not None:
        in_order &= (steps[1:] > steps[:-1]) | (ids[1:] != ids[:-1])
    if not in_order.all():
        order = np.argsort(ids, kind="stable") if steps is None else np.lexsort((steps, ids))
        ids = ids[order]
    is_last = ids[1:] != ids[:-1]
    if steps is not None and order is not None:
        for row in order[1:][(np.diff(steps[order]) == 0) & ~is_last][:1]:
            origin.refuse("steps", int(row), "an earlier row of this episode has the same step")
    return order, offsets_after(is_last)


def offsets_after(is_last: Flags) -> Indices:
    """The episodes' offsets, given for each row but the final one whether it ends an episode."""
    return np.flatnonzero(np.concatenate(([True], is_last, [True])))


def flags_at_ends(flags: Flags, field: str, last_rows: Indices, origin: Origin) -> Flags:
    """Each episode's last flag. No other row may have one set."""
    early = flags.copy()
    early[last_rows] = False
    if early.any():
        problem = "the episode ends here, yet later rows have its id; give each episode an id of its own"
        origin.refuse(field, int(early.argmax()), problem)
    return flags[last_rows]
