"""The chance that each arm's posterior draw is the highest: Thompson sampling's propensities."""

import numpy as np

from gym_mc.spaces import Floats

_DEVIATIONS = np.linspace(-8, 8, 257)
_MOST_POINTS = 600


def chance_of_being_best(first: Floats, second: Floats, *, bernoulli: bool) -> Floats:
    """For Beta(first, second) posteriors, or else Normal ones with these means and deviations.

    The highest draw has the distribution function M = Π F. Each slice of M's probability is shared among
    the arms in proportion to the growth of their log F across it, so the result sums to 1.
    """
    from scipy import special

    if bernoulli:
        mean = first / (first + second)
        deviation = np.sqrt(mean * (1 - mean) / (first + second + 1))
    else:
        mean, deviation = first, second
        if np.isinf(mean).any() or not deviation.any():  # no draw can change the order
            leading: Floats = 1.0 * (mean == mean.max())
            return leading / float(leading.sum())

    # Each arm brings points on its own scale, however narrow it is beside the others.
    points = mean[:, None] + deviation[:, None] * _DEVIATIONS
    points = np.unique(points[points >= points[:, 0].max()])
    points = np.append(points[:: len(points) // _MOST_POINTS + 1], np.inf)[:, None]
    if bernoulli:
        log_below = np.log(np.maximum(special.betainc(first, second, points.clip(0, 1)), 1e-300))
    else:
        log_below = special.log_ndtr((points - mean) / deviation)

    growth = np.maximum(np.diff(log_below, axis=0), 0)
    shares = growth / np.maximum(growth.sum(axis=1, keepdims=True), 1e-300)
    chances: Floats = np.diff(np.exp(log_below.sum(axis=1))) @ shares
    return chances / float(chances.sum())
