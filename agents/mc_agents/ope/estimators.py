"""Estimators of the target policy's mean return. Equation numbers are those of Sutton & Barto (2018)."""

from collections.abc import Callable

import numpy as np

from gym_mc.spaces import Floats, Indices
from mc_agents.ope.blocks import blocks, dot
from mc_agents.ope.weights import WeightedLog, ln, relative_exp


def ordinary(data: WeightedLog) -> float:
    """The mean of ρ_{0:T-1}·G (5.5). Unbiased."""
    return data.weighted_return / data.log.n_episodes


def weighted(data: WeightedLog) -> float:
    """The mean of G, weighted by ρ_{0:T-1} (5.6). It never leaves the range of the returns."""
    if data.log.is_one_step and data.weight_sums.total:  # the sums are at hand
        return data.weighted_return / data.weight_sums.total
    return _weighted_mean(data.returns, data.relative_weights)


def per_decision(data: WeightedLog) -> float:
    """The mean of Σ γ^t·ρ_{0:t}·r_t: a reward is weighted only by the choices before it. Unbiased."""
    return dot(data.step_weights, data.discounted_rewards) / data.log.n_episodes


def weighted_per_decision(data: WeightedLog) -> float:
    """Σ γ^t·(the mean of r_t, weighted by ρ_{0:t}). A finished episode keeps its last weight and earns 0."""
    log_weights, horizon = data.log_step_weights, int(data.lengths.max())
    running = _log_sums(log_weights, data.times, horizon)
    finishing = _log_sums(log_weights[data.last_rows], data.lengths, horizon + 1)
    totals = np.logaddexp(running, np.logaddexp.accumulate(finishing)[:horizon])
    totals[totals == -np.inf] = 0.0
    return dot(np.exp(log_weights - totals[data.times]), data.discounted_rewards)


def discounting_aware(data: WeightedLog) -> float:
    """The mean of the flat partial returns, each weighted only up to its own horizon (5.9). Unbiased."""
    partial_returns = data.running_sums(data.log.rewards)
    return dot(data.stopping_chances * data.step_weights, partial_returns) / data.log.n_episodes


def weighted_discounting_aware(data: WeightedLog) -> float:
    """The same, over the sum of those weights (5.10)."""
    weights = relative_exp(ln(data.stopping_chances) + data.log_step_weights)
    return _weighted_mean(data.running_sums(data.log.rewards), weights)


def doubly_robust(data: WeightedLog) -> float:
    """The mean of Σ γ^t·(ρ_{0:t}·(r_t - Q_t) + ρ_{0:t-1}·V_t), with Q fitted on other episodes. Unbiased."""
    terms = map(data.doubly_robust_terms, blocks(data.log.n_episodes))
    return sum(float(start.sum() + correction.sum()) for start, correction in terms) / data.log.n_episodes


ESTIMATORS: dict[str, Callable[[WeightedLog], float]] = {
    estimator.__name__: estimator
    for estimator in (
        ordinary,
        weighted,
        per_decision,
        weighted_per_decision,
        discounting_aware,
        weighted_discounting_aware,
        doubly_robust,
    )
}


def distinct_estimators(data: WeightedLog) -> list[str]:
    """The estimators' names, without those that equal the ordinary or weighted one on such a log."""
    repeats = []
    if data.log.is_one_step:
        repeats += ["per_decision", "weighted_per_decision"]
    if data.log.is_one_step or data.gamma == 1:
        repeats += ["discounting_aware", "weighted_discounting_aware"]
    return [name for name in ESTIMATORS if name not in repeats]


def _weighted_mean(values: Floats, weights: Floats) -> float:
    """Zero if there is no weight at all, as in the book."""
    total = float(weights.sum())
    return dot(weights, values) / total if total else 0.0


def _log_sums(logarithms: Floats, groups: Indices, n_groups: int) -> Floats:
    """ln Σ exp within each group."""
    largest = np.full(n_groups, -np.inf)
    np.maximum.at(largest, groups, logarithms)
    largest[largest == -np.inf] = 0.0
    sums = np.bincount(groups, np.exp(logarithms - largest[groups]), n_groups)
    return np.asarray(largest + ln(np.asarray(sums, dtype=np.float64)))
