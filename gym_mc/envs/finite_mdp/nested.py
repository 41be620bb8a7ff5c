"""Read `P[state][action]`, in lists or in dicts with any keys."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from gym_mc.envs.finite_mdp.completion import NO_ROW, completed, start_probabilities
from gym_mc.model import OUTCOME_FORMAT, BadOutcome, Model, outcome_arrays
from gym_mc.spaces import MAX_TABLE_CELLS


def read_table(
    P: Any, initial_state_distrib: Any, actions: Sequence[Any] = ()
) -> tuple[Model, Sequence[Any], Sequence[Any]]:
    """The model, and the names of its states and actions. The actions are those in `P` unless given."""
    table = {state: _keyed(row, f"P[{state!r}]") for state, row in _keyed(P, "P").items()}
    if not any(table.values()):
        raise ValueError("No state has an action: P[state][action] must be a list of outcomes.")
    pairs = [outcomes for row in table.values() for outcomes in row.values()]
    try:
        pairs = [outcomes if type(outcomes) is list else list(outcomes) for outcomes in pairs]
        ends = _unlisted_ends(table, pairs) if isinstance(P, Mapping) else {}
    except (TypeError, IndexError, KeyError) as error:
        raise ValueError(f"{OUTCOME_FORMAT}, in a list for each action: {error}.") from None
    states = _ordered([*table, *ends], fill_gaps=True)
    named = dict.fromkeys(chain.from_iterable(table.values()))
    actions = actions or _ordered(named, fill_gaps=any(0 < len(row) < len(named) for row in table.values()))
    if len(states) * len(actions) > MAX_TABLE_CELLS:
        raise ValueError(
            f"{len(states):,} states × {len(actions):,} different actions is over the limit of "
            f"{MAX_TABLE_CELLS:,} pairs. Let states share the names of their actions."
        )

    number, column = ({name: index for index, name in enumerate(names)} for names in (states, actions))
    if states != range(len(states)):
        pairs = [[(each[0], number.get(each[1], 0), *each[2:]) for each in outcomes] for outcomes in pairs]
    rows = np.full((len(states), len(actions)), NO_ROW)
    places = [number[state] * len(actions) + column[action] for state, row in table.items() for action in row]
    rows.flat[places] = np.arange(len(places))

    if isinstance(initial_state_distrib, Sequence | np.ndarray) and np.size(initial_state_distrib) == len(
        table
    ):
        initial_state_distrib = dict(
            zip(sorted(table, key=number.__getitem__), initial_state_distrib, strict=True)
        )
    initial = start_probabilities(initial_state_distrib, states)
    return completed(rows, outcome_arrays(pairs), initial, states, actions), states, actions


def _keyed(entries: Any, name: str) -> Mapping[Any, Any]:
    if isinstance(entries, dict | Mapping):
        return entries
    try:
        return {} if entries is None else dict(enumerate(entries))
    except TypeError:
        raise ValueError(f"{name} must be a dict or a list, not {entries!r}.") from None


def _unlisted_ends(table: Mapping[Any, Any], pairs: list[Any]) -> dict[Any, None]:
    """The states that episodes end in, and that the table does not list."""
    ends: dict[Any, None] = {}
    names = ((state, action) for state, row in table.items() for action in row)
    for (state, action), outcomes in zip(names, pairs, strict=True):
        for outcome in outcomes:
            if outcome[1] not in table and outcome[0] != 0:
                if not outcome[3]:
                    raise BadOutcome(
                        state, action, f"next state {outcome[1]!r} is not in P, yet play goes on"
                    )
                ends[outcome[1]] = None
    return ends


def _ordered(names: Collection[Any], fill_gaps: bool) -> Sequence[Any]:
    """Integers as a range if they nearly fill one, best of all one from 0. Other names stay as they are."""
    if not all(issubclass(kind, Integral) for kind in set(map(type, names))):
        return tuple(names)
    low, high = int(min(names)), int(max(names))
    room = 2 * len(names) + 1 if fill_gaps else len(names)
    for start in (min(low, 0), low):
        if high - start < room:
            return range(start, high + 1)
    return tuple(sorted(names))
