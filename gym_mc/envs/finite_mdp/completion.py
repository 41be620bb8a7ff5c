"""Make a model, which has outcomes for every action in every state, of a table that leaves some out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.model import BadOutcome, Model, read_only
from gym_mc.spaces import Floats, Indices

NO_ROW = -1


def completed(
    rows: Indices | None,
    outcomes: Sequence[NDArray[Any]],
    initial: Floats,
    states: Sequence[Any],
    actions: Sequence[Any],
) -> Model:
    """The model in which an action left out is illegal, and a state with no actions ends the episode.

    An illegal action is played as the nearest legal one before it, or else the first. So a player who
    ignores masks can go on, and gains nothing by it.

    Args:
        rows: For each state and action, its row of outcomes or `NO_ROW`. None if each has its own, in order.
        outcomes: The offsets of those rows, and a model's four outcome arrays.
        initial: The probability of starting in each state.
        states: The states' names, for messages.
        actions: The actions' names.
    """
    legal = None
    played = np.broadcast_to(np.arange(len(actions)), (len(states), len(actions)))
    if rows is not None:
        legal = rows != NO_ROW
        final = ~legal.any(axis=1)
        played = nearest_legal(legal)
        outcomes = gathered(np.take_along_axis(rows, played, axis=1), outcomes, final)
        legal[final] = True
        legal = None if legal.all() else legal
    try:
        return Model(len(actions), np.arange(len(states)), initial, *outcomes, legal=legal)  # type: ignore[misc]
    except BadOutcome as error:
        raise BadOutcome(
            states[error.state], actions[played[error.state, error.action]], error.fault
        ) from None


def nearest_legal(legal: NDArray[np.bool_]) -> Indices:
    """For each state and action, the last legal action up to it, or else the first legal one."""
    return np.maximum.accumulate(
        np.where(legal, np.arange(legal.shape[1]), legal.argmax(axis=1)[:, None]), axis=1
    )


def gathered(rows: Indices, outcomes: Sequence[NDArray[Any]], final: NDArray[np.bool_]) -> list[NDArray[Any]]:
    """The outcomes of each pair's row. Those of a final state stay there and pay nothing."""
    offsets, *columns = outcomes
    if final.all():
        raise ValueError("No state has an action.")
    firsts, counts = offsets[rows], offsets[rows + 1] - offsets[rows]
    firsts[final], counts[final] = 0, 1
    offsets = np.concatenate([[0], np.cumsum(counts)])
    source = np.repeat(firsts.ravel() - offsets[:-1], counts.ravel())
    source += np.arange(len(source))
    probability, next_state, reward, terminated = (
        column[source] if len(column) else np.zeros(len(source)) for column in columns
    )
    stays = offsets[:-1].reshape(rows.shape)[final]
    probability[stays], next_state[stays], reward[stays] = 1, np.flatnonzero(final)[:, None], 0
    if final.any():  # a next state out of range is left for the model to refuse
        with np.errstate(invalid="ignore"):
            terminated[final.take(next_state.astype(np.int64, copy=False), mode="clip")] = True
    return list(map(read_only, (offsets, probability, next_state, reward, terminated)))


def start_probabilities(given: Any, states: Sequence[Any]) -> Floats:
    """An array of them, from a sequence or from a mapping of some states to theirs."""
    if isinstance(given, Mapping):
        if unknown := given.keys() - states:
            raise ValueError(f"The initial distribution names {unknown.pop()!r}, which is not a state.")
        given = [given.get(state, 0.0) for state in states]
    try:
        probabilities = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        probabilities = np.zeros(())
    if not probabilities.ndim:
        raise ValueError(
            f"The initial distribution must be a list or dict of probabilities, like {{{states[0]!r}: 1.0}}."
        )
    return probabilities
