"""Running averages that know their own standard error.

An estimate is a weighted mean Q = Σ w·G of returns G, whose weights w add up to 1. A sample average has
w = 1/n. The sandwich estimator of its variance is Σ w²·(G - Q)², and a cell keeps that sum up to date:

    sum_squared_weights    Σ w², which is 1 over the effective sample size
    sum_weighted_errors    Σ w²·(G - Q)
    sum_squared_errors     Σ w²·(G - Q)²
    largest_error          max |G - Q|
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from mc_agents.rules.base import Learner

Cell = Any

PLAIN_CELL = (("value", "f8"), ("count", "f8"), ("blocked", "?"), ("first_visit", "u4"))
ERROR_SUMS = (
    ("sum_squared_weights", "f8"),
    ("sum_weighted_errors", "f8"),
    ("sum_squared_errors", "f8"),
    ("largest_error", "f8"),
)
CELL = (*PLAIN_CELL, *ERROR_SUMS)

# What a setting of None looks like to a rule.
UNSET = -1.0

# Fewer returns than this say too little about their own spread.
MIN_SAMPLES = 8
# The chance that an estimate's returns range wider than those of this many others is under a tenth.
_ENOUGH_PEERS = 10
# An estimate that forgets must remember a rare return for longer than it feels it.
_FADE = 1 / 16


@inline
def rate_after(rate: float, visits: Any) -> Any:
    """A rate as it is, or `ByVisits`, which rules see as UNSET - N0, worked out as N0 / (N0 + visits)."""
    return rate if rate >= UNSET else (UNSET - rate) / (UNSET - rate + visits)


@inline
def given_step_size(agent: Learner, cell: Cell) -> float:
    """What the `step_size` setting comes to for the cell's next update, or UNSET."""
    return float(rate_after(agent.settings.step_size, cell.count))


@inline
def step_toward(cell: Cell, target: float, step_size: float) -> None:
    """Q ← Q + α·(target - Q), Sutton & Barto's equation 2.4. It needs only the fields of `PLAIN_CELL`."""
    cell.value += step_size * (target - cell.value)
    cell.count += 1


@inline
def add_weighted(cell: Cell, G: float, w: float) -> None:
    """Give a return the weight w, and shrink the weights of the others by 1 - w."""
    error = G - cell.value
    shift = w * error
    step_toward(cell, G, w)

    # Measure the old errors from the new Q, as in Welford's algorithm, and add the new one.
    errors = cell.sum_weighted_errors - shift * cell.sum_squared_weights
    squared_errors = cell.sum_squared_errors - shift * (cell.sum_weighted_errors + errors)
    old, new, residual = (1 - w) ** 2, w**2, error - shift
    cell.sum_squared_weights = old * cell.sum_squared_weights + new
    cell.sum_weighted_errors = old * errors + new * residual
    cell.sum_squared_errors = old * squared_errors + new * residual * residual
    cell.largest_error = max(cell.largest_error, abs(residual))


@inline
def move_toward(cell: Cell, target: float, share: float) -> None:
    """`step_toward` with any step size, keeping up the sums."""
    if cell.count == 0:
        # The initial value counts as a return, so that whatever weight it keeps shows in the error.
        cell.sum_squared_weights = 1.0
    cell.largest_error *= 1 - share * _FADE
    add_weighted(cell, target, share)


@inline
def average_in(cell: Cell, target: float, step_size: float = UNSET) -> None:
    """Add to a sample average, with α = 1/n, or with a step size to one that favours recent targets."""
    w = 1 / (cell.count + 1) if step_size == UNSET else rate_after(step_size, cell.count)
    if step_size != UNSET or cell.sum_weighted_errors != 0:
        move_toward(cell, target, w)
        return
    # With equal weights, most of `add_weighted` cancels.
    error = target - cell.value
    step_toward(cell, target, w)
    cell.sum_squared_weights = w
    cell.sum_squared_errors = (1 - w) * ((1 - w) * cell.sum_squared_errors + (w * error) ** 2)
    cell.largest_error = max(cell.largest_error, abs(error - w * error))


@inline
def variance(cell: Cell) -> float:
    """The variance of a sample average's targets, dividing by their number."""
    return float(max(cell.sum_squared_errors * cell.count, 0.0))


def effective_sample_size(cells: NDArray[Any]) -> NDArray[np.float64]:
    """1 / Σ w²: how many equally weighted returns would be as precise."""
    weights = cells["sum_squared_weights"]
    return np.asarray(np.divide(1, weights, out=np.zeros(weights.shape), where=weights > 0))


def has_spread(cells: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether the returns differ by more than rounding."""
    return np.asarray(
        cells["sum_squared_errors"] > (1e-14 * cells["value"]) ** 2 * cells["sum_squared_weights"]
    )


def range_of_returns(table: NDArray[Any]) -> float:
    """How far a return may lie from an estimate, going by a whole table. Infinite if few have varied."""
    if np.count_nonzero(has_spread(table)) < _ENOUGH_PEERS:
        return np.inf
    return float(np.ptp(table["value"][table["count"] > 0]) + table["largest_error"].max())


def standard_error(cells: NDArray[Any], return_range: float = np.inf) -> NDArray[np.float64]:
    """s/√n for a sample average, and the sandwich estimate for any other. Infinite until it can be known.

    A sample that has missed a rare return has both a wrong mean and a small spread. So, as in Agresti and
    Coull's interval, it is credited with three more returns like its most extreme. If all its returns are
    equal, those lie `return_range` away.
    """
    n = effective_sample_size(cells)
    enough = n > MIN_SAMPLES - 1e-6
    n = np.where(enough, n, MIN_SAMPLES)
    extreme = np.where(has_spread(cells), cells["largest_error"], return_range) / n
    squared = np.maximum(cells["sum_squared_errors"], 0) * n / (n - 1) + 3 * extreme**2
    return np.sqrt(np.where(enough, squared, np.inf))
