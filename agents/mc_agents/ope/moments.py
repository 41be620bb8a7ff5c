"""How an estimate varies from log to log. Its error is close to a mean of one term from each episode."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gym_mc.spaces import Floats
from mc_agents.ope.blocks import blocks, dot
from mc_agents.ope.estimators import ESTIMATORS
from mc_agents.ope.weights import WeightedLog

# From some episodes to their terms, and to the part of each term that scales with the episode's weight.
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
    return {
        name: _moments(sides, list(map(terms, sides, centres)), centres[0] - sum(centres[1:]))
        for name, terms in ((data.weighted_estimator, _weighted), ("doubly_robust", _doubly_robust))
    }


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
        return errors, errors

    return terms


def _doubly_robust(data: WeightedLog, centre: float) -> Terms:
    def terms(episodes: slice) -> tuple[Floats, Floats]:
        predictions, corrections = data.doubly_robust_terms(episodes)
        return predictions - centre + corrections, corrections

    return terms


def _moments(sides: list[WeightedLog], terms: list[Terms], centre: float) -> Moments:
    n, rounding = sides[0].log.n_episodes, max((side.rounding for side in sides), key=lambda each: each.error)
    powers, by_propensity = np.zeros(3), np.zeros_like(rounding.relative_errors)
    for episodes in blocks(n):
        errors, scaling = terms[0](episodes)
        if sides[1:]:
            their_errors, their_scaling = terms[1](episodes)
            errors = errors - their_errors
            scaling = scaling * bool(sides[0].rounding.error) - their_scaling * bool(sides[1].rounding.error)
        squares = errors * errors
        powers += errors.sum(), squares.sum(), dot(squares, errors)
        if rounding.error:
            data = sides[0]
            by_row = scaling if data.log.is_one_step else np.repeat(scaling, data.lengths[episodes])
            np.add.at(by_propensity, rounding.units(data.log.propensities[data.rows_of(episodes)]), by_row)
    mean, square, cube = (powers / n).tolist()
    biases = by_propensity * rounding.relative_errors / n
    third_moment = (cube - 3 * mean * square + 2 * mean**3) / n**2
    return Moments(centre + mean, max(square - mean**2, 0.0) / n, third_moment, dot(biases, biases))
