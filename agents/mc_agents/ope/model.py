"""The tabular model behind the doubly robust estimator."""

from typing import NamedTuple

import numpy as np

from gym_mc.spaces import Floats, Indices
from mc_agents.logs.categories import distinct
from mc_agents.ope.weights import WeightedLog

FOLDS = 5
# Any Q leaves the estimator unbiased, so sweeps may stop early. That keeps the time linear in the rows.
_FEWEST_SWEEPS, _MOST_SWEEPS, _SWEEP_BUDGET = 3, 300, 20_000_000


class _Shape(NamedTuple):
    """The logged state-action pairs, and the distinct moves from a pair to a next state."""

    state: Indices
    target_probability: Floats
    move_pair: Indices
    move_state: Indices


def cross_fitted_values(data: WeightedLog) -> tuple[Floats, Floats]:
    """Q(s_t, a_t) and V(s_t) under the target for each row, from a model that never saw its episode."""
    log, target = data.log, data.target
    states = target.states[1]
    pairs, probabilities = target.pairs, target.probabilities()
    if target.table is None and not target.is_fixed_by_pair(probabilities):
        # The target depends on more than the observation, so only a model blind to actions has a known V.
        pairs, probabilities = states, np.ones(len(log))
    shape, moving_rows, moves = _shape_of(data, states, pairs, probabilities)

    episode_folds = np.arange(log.n_episodes) % FOLDS
    folds = np.repeat(episode_folds, data.lengths)
    n_pairs = len(shape.state)
    visits = _outside_each_fold(folds, pairs, n_pairs)
    rewards = _outside_each_fold(folds, pairs, n_pairs, log.rewards)
    returns = _outside_each_fold(folds, np.zeros_like(folds), 1, data.returns_to_go)
    move_counts = _outside_each_fold(folds[moving_rows], moves, len(shape.move_pair))

    action_values, state_values = np.empty((FOLDS, n_pairs)), np.empty((FOLDS, states.max() + 1))
    for fold in range(FOLDS):
        mean_return = returns[fold, 0] / max(visits[fold].sum(), 1)
        action_values[fold], state_values[fold] = _fitted_values(
            shape, visits[fold], rewards[fold], move_counts[fold], mean_return, data.gamma
        )
    return action_values[folds, pairs], state_values[folds, states]


def _shape_of(
    data: WeightedLog, states: Indices, pairs: Indices, probabilities: Floats
) -> tuple[_Shape, Indices, Indices]:
    """The shape, the rows that have a next row, and the number of each one's move."""
    example = np.empty(pairs.max() + 1, dtype=np.int64)
    example[pairs] = np.arange(len(pairs))
    moving_rows = np.flatnonzero(data.times) - 1
    n_states = states.max() + 1
    keys = pairs[moving_rows] * n_states + states[moving_rows + 1]
    keys, moves = distinct(keys) if len(keys) else (keys, keys)
    return _Shape(states[example], probabilities[example], *np.divmod(keys, n_states)), moving_rows, moves


def _outside_each_fold(folds: Indices, keys: Indices, n_keys: int, values: Floats | None = None) -> Floats:
    """For each fold and key, the sum of the values (or the count) in all the other folds."""
    inside = np.bincount(folds * n_keys + keys, values, FOLDS * n_keys).reshape(FOLDS, n_keys)
    outside: Floats = (1.0 - np.eye(FOLDS)) @ inside
    return outside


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
