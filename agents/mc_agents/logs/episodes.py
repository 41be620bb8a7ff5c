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
        repeats = order[1:][(np.diff(steps[order]) == 0) & ~is_last]
        if len(repeats):
            problem = "an earlier row of this episode has the same step. Check that the id is of one episode"
            origin.refuse("steps", int(repeats[0]), problem)
    return order, offsets_after(is_last)


def ids_between_endings(players: Indices, steps: NDArray[Any] | None, ends: Flags, origin: Origin) -> Indices:
    """Episode ids for rows with the id of a user or an environment, which may play one episode after another.

    If no unmarked row follows a marked one, the marks may be padding or describe the whole episode. The ids
    then stay as they are.
    """
    order, _ = group_by_id(players, None, origin)
    order = np.arange(len(players)) if order is None else order
    is_same = players[order][1:] == players[order][:-1]
    if steps is not None:
        # Steps that start again after each ending leave the rows in the order they came.
        rises = steps[order][1:] > steps[order][:-1]
        if not (rises | ends[order][:-1] | ~is_same).all():
            order = np.lexsort((steps, players))
    ends = ends[order]
    if not (is_same & ends[:-1] & ~ends[1:]).any():
        return players
    ids = np.empty_like(players)
    ids[order] = np.concatenate(([0], np.cumsum(ends[:-1] | ~is_same)))
    return ids


def offsets_after(is_last: Flags) -> Indices:
    """The episodes' offsets, given for each row but the final one whether it ends an episode."""
    return np.flatnonzero(np.concatenate(([True], is_last, [True])))


def flags_at_ends(flags: Flags, field: str, last_rows: Indices, origin: Origin) -> Flags:
    """Each episode's last flag. No other row may have one set."""
    at_ends = flags[last_rows]
    if np.count_nonzero(at_ends) < np.count_nonzero(flags):
        early = flags.copy()
        early[last_rows] = False
        problem = "the episode ends here, yet later rows have its id; give each episode an id of its own"
        origin.refuse(field, int(early.argmax()), problem)
    return at_ends
