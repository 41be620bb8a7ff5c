"""The tabular model behind the doubly robust estimator."""

from typing import Any, NamedTuple

import numpy as np

from gym_mc.spaces import Floats, Indices
from mc_agents.logs.categories import distinct
from mc_agents.ope.blocks import blocks
from mc_agents.ope.weights import FOLDS, Values, WeightedLog

# Any Q leaves the estimator unbiased, so sweeps may stop early. That keeps the time linear in the rows.
_FEWEST_SWEEPS, _MOST_SWEEPS, _SWEEP_BUDGET = 3, 300, 20_000_000


class _Shape(NamedTuple):
    """The logged state-action pairs, and the distinct moves from a pair to a next state."""

    state: Indices
    target_probability: Floats
    move_pair: Indices
    move_state: Indices


def cross_fitted_values(data: WeightedLog) -> Values:
    """Q(s_t, a_t) and V(s_t) under the target for each row, from a model that never saw its episode."""
    log, folds = data.log, data.folds
    pairs, state, probabilities = _pairs_of(data)
    n_pairs, (moving_rows, moves, *ends) = len(state), _moves_of(data, pairs, state)
    shape = _Shape(state, probabilities, *ends)

    visits, rewards = _outside_each_fold(folds, pairs, n_pairs, 1.0, log.rewards)
    (returns,) = (
        [rewards] if log.is_one_step else _outside_each_fold(folds, pairs, n_pairs, data.returns_to_go)
    )
    (move_counts,) = _outside_each_fold(folds[moving_rows], moves, len(shape.move_pair), 1.0)

    action_values, state_values = np.empty((2, FOLDS, n_pairs))
    for fold in range(FOLDS):
        mean_return = returns[fold].sum() / max(visits[fold].sum(), 1)
        action_values[fold], by_state = _fitted_values(
            shape, visits[fold], rewards[fold], move_counts[fold], mean_return, data.gamma
        )
        state_values[fold] = by_state[state]

    def values(rows: slice) -> tuple[Floats, Floats]:
        cells = _cells(folds[rows], pairs[rows], n_pairs)
        return action_values.take(cells), state_values.take(cells)

    return values


def _pairs_of(data: WeightedLog) -> tuple[Indices, Indices, Floats]:
    """Each row's pair, and for each pair its state and the target's probability of its action."""
    target = data.target
    if (probabilities := target.pair_probabilities()) is not None:
        return target.pairs.of_rows, target.pairs.state, probabilities
    # The target depends on more than the observation, so only a model blind to actions has a known V.
    codes, positions = target.states
    return positions, np.arange(len(codes)), np.ones(len(codes))


def _moves_of(data: WeightedLog, pairs: Indices, state: Indices) -> tuple[Indices, Indices, Indices, Indices]:
    """The rows that have a next row, the number of each one's move, and each move's pair and next state."""
    if data.log.is_one_step:
        none = np.empty(0, np.int64)
        return none, none, none, none
    moving_rows, n_states = np.flatnonzero(data.times) - 1, state.max() + 1
    keys, moves = distinct(pairs[moving_rows] * n_states + state[pairs[moving_rows + 1]])
    return moving_rows, moves, keys // n_states, keys % n_states


def _cells(folds: Any, keys: Indices, n_keys: int) -> Indices:
    return np.asarray(folds.astype(np.int64) * n_keys + keys)


def _outside_each_fold(folds: Any, keys: Indices, n_keys: int, *columns: Floats | float) -> Floats:
    """For each column, fold and key, the sum of the values in all the other folds."""
    inside = np.zeros((len(columns), FOLDS * n_keys))
    for rows in blocks(len(keys)):
        cells = _cells(folds[rows], keys[rows], n_keys)
        for sums, column in zip(inside, columns, strict=True):
            np.add.at(sums, cells, column if isinstance(column, float) else column[rows])
    return np.asarray((1.0 - np.eye(FOLDS)) @ inside.reshape(len(columns), FOLDS, n_keys))


def _fitted_values(
    shape: _Shape, visits: Floats, rewards: Floats, move_counts: Floats, unseen_value: float, gamma: float
) -> tuple[Floats, Floats]:
    """Iterative policy evaluation on the empirical model. A pair it never saw is worth `unseen_value`."""

    def state_values(action_values: Floats) -> Floats:
        gains = shape.target_probability * (action_values - unseen_value)
        return np.asarray(unseen_value + np.bincount(shape.state, gains), dtype=np.float64)

    per_visit = 1 / np.maximum(visits, 1)
    action_values = mean_rewards = np.where(visits > 0, rewards * per_visit, unseen_value)
    move_chances = move_counts * per_visit[shape.move_pair]
    sweeps = np.clip(_SWEEP_BUDGET // (len(visits) + len(move_counts)), _FEWEST_SWEEPS, _MOST_SWEEPS)
    for _ in range(sweeps if len(move_counts) else 0):
        futures = move_chances * state_values(action_values)[shape.move_state]
        previous = action_values
        action_values = mean_rewards + gamma * np.bincount(shape.move_pair, futures, len(visits))
        if abs(action_values - previous).max() <= 1e-9 * abs(action_values).max():
            break
    return action_values, state_values(action_values)
