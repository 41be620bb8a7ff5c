"""How an estimate varies from log to log. Its error is close to a mean of one term from each episode."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from gym_mc.spaces import Floats
from mc_agents.ope.blocks import blocks, dot
from mc_agents.ope.estimators import ESTIMATORS
from mc_agents.ope.weights import WeightedLog

# From some episodes to their terms, and to the part of each term that scales with 1 / propensity.
Terms = Callable[[slice], tuple[Floats, Floats]]


class Moments(NamedTuple):
    """An estimate, with the variance and third central moment of its error.

    `rounding` is the sum, over the distinct propensities, of the square of the largest bias that rounding
    each of them can cause.
    """

    value: float
    variance: float
    third_moment: float
    rounding: float


def moments(data: WeightedLog, baseline: WeightedLog | None = None) -> dict[str, Moments]:
    """Those of the weighted and the doubly robust estimate, less the baseline's if there is one.

    Neither estimate minds much if every propensity is off by one factor, as the ordinary one would.
    """
    sides = [data] if baseline is None else [data, baseline]
    centres = [ESTIMATORS[data.weighted_estimator](side) for side in sides]
    kinds = {data.weighted_estimator: _weighted, "doubly_robust": _doubly_robust}
    terms = [reduce(_difference, map(kind, sides, centres)) for kind in kinds.values()]
    n, rounding = data.log.n_episodes, max((side.rounding for side in sides), key=lambda each: each.error)
    powers, by_propensity = np.zeros((len(kinds), 3)), np.zeros((len(kinds), len(rounding.relative_errors)))
    for episodes in blocks(n):
        units = rounding.units(data.log.propensities[data.rows_of(episodes)]) if rounding.error else None
        for kind, (errors, scaling) in enumerate(each(episodes) for each in terms):
            squares = errors * errors
            powers[kind] += errors.sum(), squares.sum(), dot(squares, errors)
            if units is not None:
                by_row = scaling if data.log.is_one_step else np.repeat(scaling, data.lengths[episodes])
                np.add.at(by_propensity[kind], units, by_row)
    mean, square, cube = powers.T / n
    columns = (
        centres[0] - sum(centres[1:]) + mean,
        np.maximum(square - mean**2, 0.0) / n,
        (cube - 3 * mean * square + 2 * mean**3) / n**2,
        np.square(by_propensity * rounding.relative_errors / n).sum(axis=1),
    )
    return dict(zip(kinds, map(Moments._make, np.transpose(columns).tolist()), strict=True))


def _weighted(data: WeightedLog, value: float) -> Terms:
    weighted_returns = None
    if data.weighted_estimator != "weighted":
        partial_returns = data.running_sums(data.log.rewards)
        weighted_returns = data.episode_sums(data.stopping_chances * data.step_weights * partial_returns)

    def terms(episodes: slice) -> tuple[Floats, Floats]:
        weights = data.discounted_weights[episodes]
        if weighted_returns is None:
            errors = (data.returns[episodes] - value) * weights
        else:
            errors = weighted_returns[episodes] - value * weights
        errors *= 1 / data.mean_discounted_weight
        return errors, 0 * errors if data.target.is_logger else errors

    return terms


def _doubly_robust(data: WeightedLog, centre: float) -> Terms:
    def terms(episodes: slice) -> tuple[Floats, Floats]:
        predictions, corrections = data.doubly_robust_terms(episodes)
        return predictions - centre + corrections, corrections

    return terms


def _difference(ours: Terms, theirs: Terms) -> Terms:
    def terms(episodes: slice) -> tuple[Floats, Floats]:
        (errors, scaling), (their_errors, their_scaling) = ours(episodes), theirs(episodes)
        return errors - their_errors, scaling - their_scaling

    return terms
