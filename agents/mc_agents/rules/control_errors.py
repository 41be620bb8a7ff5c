"""What a control agent's standard errors must allow for, beyond the spread of its returns.

A return is off by whatever was lost at each later choice, made while the policy was worse. A choice is seldom
wrong by much more than its standard error, so that much is allowed for each. These are cautious rules of
thumb, whose coverage the benchmarks measure.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Floats
from mc_agents.rules.estimates import MIN_SAMPLES, range_of_returns, standard_error

# How many hardly tried actions an episode may pass, on average, before its return says nothing.
_MOST_UNTRIED = 6


class Episodes(NamedTuple):
    """The mean length of an agent's episodes, and the share of the latest that were cut short."""

    length: float
    truncated: float


def whole_return_widening(Q: NDArray[Any], episodes: Episodes, may_loop: bool) -> float:
    """What to multiply the errors of plain averages by.

    Such an average keeps its early bootstraps and its early wanderings, which can be off by any amount. So
    it is infinite if episodes are cut short, or show signs of loops.
    """
    visits = Q["count"].sum(axis=1)
    uneven_weights = Q["count"] * Q["sum_squared_weights"] > 10
    loops = episodes.length > np.count_nonzero(visits) or (
        may_loop and Q["count"][uneven_weights].sum() > visits.sum() / 4
    )
    if loops or episodes.truncated > 0.01 or _is_unexplored(Q, episodes):
        return math.inf
    return math.hypot(1, episodes.length - 1)


def bootstrapped_errors(
    Q: NDArray[Any], cells: NDArray[Any], errors: Floats, episodes: Episodes, gamma: float, is_chosen: bool
) -> Floats:
    """The errors of `cells`, whose returns end with other estimates. `is_chosen` says that gamma may move."""
    if _is_unexplored(Q, episodes) or not np.isfinite(errors).any():
        return np.full_like(errors, np.inf)
    tried = Q[Q["count"] > 0]
    all_errors = standard_error(tried, range_of_returns(tried))
    known = np.isfinite(all_errors)
    typical = np.average(all_errors[known], weights=tried["count"][known])
    # The steps to the true end. From some states it is much further than the mean, so it is overstated.
    steps_to_end = episodes.length * (1 + episodes.truncated) / max(1 - episodes.truncated, 0.01) ** 2
    horizon = min(steps_to_end, 1 / max(1 - gamma, 1e-9))
    inherited = horizon * np.maximum(errors, typical)
    # An estimate that is seldom updated may date from when the others were anywhere in their range.
    stale = np.ptp(tried["value"]) * np.sqrt(cells["sum_squared_weights"])
    # Where many episodes are cut short, a chosen discount wavers with their share.
    wavers = is_chosen and episodes.truncated > 0.25
    lag = wavers * (1 - gamma) * horizon * abs(tried["value"]).max() / 3
    return np.asarray(np.hypot(np.hypot(inherited, stale), lag))


def ends_in_the_unknown(Q: NDArray[Any], cuts: Floats, episodes: Episodes) -> bool:
    """Whether over 1% of returns are cut short in a state where nothing was tried, whose value is a guess."""
    return bool(episodes.truncated * cuts[~Q["count"].any(axis=1)].sum() > 0.01 * cuts.sum())


def _is_unexplored(Q: NDArray[Any], episodes: Episodes) -> bool:
    visits = Q["count"].sum(axis=1)
    hardly_tried = ((Q["count"] < MIN_SAMPLES) & ~Q["blocked"]).any(axis=1)
    return bool((episodes.length - 1) * visits[hardly_tried].sum() > _MOST_UNTRIED * visits.sum())
