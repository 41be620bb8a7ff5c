"""Read the arrays of probabilities and rewards that pymdptoolbox and QuantEcon take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.envs.finite_mdp.completion import NO_ROW, completed, start_probabilities
from gym_mc.model import Model, read_only
from gym_mc.spaces import Flags, Floats, Indices


def read_arrays(
    transitions: Any,
    rewards: Any,
    initial_state_distrib: Any,
    terminal: Any,
    actions_first: bool | None,
    s_indices: Any,
    a_indices: Any,
) -> Model:
    """The model. See `FiniteMDPEnv.from_arrays` for the arguments."""
    matrix, actions_first = _as_matrix(transitions, actions_first)
    n_rows, n_states = matrix.shape
    if s_indices is not None or a_indices is not None:
        rows = _listed_rows(s_indices, a_indices, n_rows, n_states)
    elif n_rows % n_states:
        raise ValueError(
            f"transitions has {n_rows} rows, not one for each action in each of {n_states} states."
        )
    else:
        rows = np.arange(n_rows)
        rows = rows.reshape(-1, n_states).T if actions_first else rows.reshape(n_states, -1)
    in_order = s_indices is None and not actions_first

    offsets, probability, next_state = _entries(matrix)
    reward, forbidden = _outcome_rewards(rewards, rows, in_order, actions_first, offsets, next_state)
    final = _final_states(terminal, n_states)
    if forbidden.any() or final.any() or not in_order:
        rows, in_order = np.where(forbidden[rows] | final[:, None], NO_ROW, rows), False
        if (stuck := (rows == NO_ROW).all(axis=1) & ~final).any():
            raise ValueError(
                f"State {stuck.argmax()} allows no action. If it ends the episode, put it in terminal."
            )
    outcomes = map(read_only, (offsets, probability, next_state, reward, np.zeros(len(reward), bool)))
    states, actions = range(n_states), range(rows.shape[1])
    initial = start_probabilities(initial_state_distrib, states)
    return completed(None if in_order else rows, list(outcomes), initial, states, actions)


def _is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsr")


def _unstacked(values: Any) -> Any:
    """A list in place of an array of objects, which is how pymdptoolbox keeps a matrix for each action."""
    return list(values) if isinstance(values, np.ndarray) and values.dtype == object else values


def _lists_sparse(values: Any) -> bool:
    return isinstance(values, list | tuple) and any(map(_is_sparse, values))


def _as_matrix(values: Any, actions_first: bool | None, name: str = "transitions") -> tuple[Any, bool]:
    """One matrix with a column for each next state, and whether its rows go action by action."""
    if _is_sparse(values := _unstacked(values)):
        return values.tocsr(), bool(actions_first)
    if _lists_sparse(values):
        from scipy.sparse import vstack

        return vstack(values, format="csr"), True
    array = np.asarray(values, dtype=np.float64)
    if array.ndim == 3 and actions_first is None:
        actions_first = array.shape[0] != array.shape[2]
    if not array.size or not (
        array.ndim == 2 or (array.ndim == 3 and array.shape[bool(actions_first)] == array.shape[2])
    ):
        raise ValueError(
            f"{name} has shape {array.shape}, not (states, actions, states) or (actions, states, states)."
        )
    return array.reshape(-1, array.shape[-1]), bool(actions_first)


def _listed_rows(s_indices: Any, a_indices: Any, n_rows: int, n_states: int) -> Indices:
    states, actions = np.asarray(s_indices), np.asarray(a_indices)
    if (
        any(
            each.shape != (n_rows,) or each.dtype.kind not in "iu" or each.min() < 0
            for each in (states, actions)
        )
        or states.max() >= n_states
    ):
        raise ValueError(f"s_indices and a_indices must give the state and action of each of {n_rows} rows.")
    rows = np.full((n_states, int(actions.max()) + 1), NO_ROW)
    rows[states, actions] = np.arange(n_rows)
    if np.count_nonzero(rows != NO_ROW) < n_rows:
        raise ValueError("s_indices and a_indices give the same state and action twice.")
    return rows


def _entries(matrix: Any) -> tuple[Indices, Floats, Indices]:
    """Where each row begins, and the value and column of each entry that is not zero, in new arrays."""
    if _is_sparse(matrix):
        if not matrix.data.all():
            matrix = matrix.copy()
            matrix.eliminate_zeros()
        return matrix.indptr.astype(np.int64), matrix.data.astype(np.float64), matrix.indices.astype(np.int64)
    places = np.flatnonzero(matrix != 0)
    row_starts = np.arange(0, matrix.size + 1, matrix.shape[1])
    offsets = places.searchsorted(row_starts)
    columns = np.repeat(row_starts[:-1], np.diff(offsets))
    return offsets, matrix.ravel().take(places), np.subtract(places, columns, out=columns)


def _outcome_rewards(
    rewards: Any, rows: Indices, in_order: bool, actions_first: bool, offsets: Indices, next_state: Indices
) -> tuple[Floats, Flags]:
    """Each outcome's reward, and for each row whether it is forbidden."""
    n_rows, n_states, counts = len(offsets) - 1, len(rows), np.diff(offsets)
    rewards = _unstacked(rewards)
    if _is_sparse(rewards) and rewards.shape == rows.shape:
        rewards = rewards.toarray()
    if not _is_sparse(rewards) and not _lists_sparse(rewards):
        rewards = np.asarray(rewards, dtype=np.float64)
        if rewards.shape == (n_rows,):
            return np.repeat(rewards, counts), rewards == -np.inf
        if rewards.shape in (rows.shape, (n_states,)):
            by_pair = np.broadcast_to(rewards.reshape(n_states, -1), rows.shape)
            by_row = by_pair.ravel() if in_order else _by_row(by_pair, rows, n_rows)
            return np.repeat(by_row, counts), by_row == -np.inf
        if rewards.ndim != 3 and rewards.shape != (n_rows, n_states):
            raise ValueError(f"rewards has shape {rewards.shape}, not {rows.shape} or that of transitions.")
    matrix, rewards_by_action = _as_matrix(rewards, actions_first, "rewards")
    if matrix.shape != (n_rows, n_states) or rewards_by_action != actions_first:
        raise ValueError("A reward for each next state must be given in the same form as transitions.")
    row = np.repeat(np.arange(n_rows), counts)
    reward = np.array(matrix[row, next_state], dtype=np.float64).ravel()
    forbidden = np.zeros(n_rows, bool)
    forbidden[row[reward == -np.inf]] = True
    forbidden[counts == 0] = np.ravel(matrix[counts == 0].sum(axis=1)) == -np.inf
    return reward, forbidden


def _by_row(by_pair: NDArray[Any], rows: Indices, n_rows: int) -> Floats:
    values, listed = np.empty(n_rows), rows != NO_ROW
    values[rows[listed]] = by_pair[listed]
    return values


def _final_states(terminal: Any, n_states: int) -> Flags:
    given = np.atleast_1d(
        [] if terminal is None else list(terminal) if isinstance(terminal, set) else terminal
    )
    # As many zeros and ones as there are states can only be flags.
    if given.shape == (n_states,) and np.isin(given, (0, 1)).all():
        return given.astype(bool)
    if (
        given.dtype == bool
        or given.ndim != 1
        or not np.isin(given, np.arange(n_states * bool(given.size))).all()
    ):
        raise ValueError(
            f"terminal must list states from 0 to {n_states - 1}, or hold a flag for each state."
        )
    final = np.zeros(n_states, bool)
    final[given.astype(np.int64)] = True
    return final
