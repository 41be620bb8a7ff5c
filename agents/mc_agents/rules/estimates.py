"""Running averages that know their own standard error.

An estimate is a weighted mean Q = Σ w·G of returns G, whose weights w add up to 1. A sample average has
w = 1/n. The sandwich estimator of its variance is Σ w²·(G - Q)², and a cell keeps that sum up to date:

    sum_squared_weights    Σ w², which is 1 over the effective sample size
    sum_weighted_errors    Σ w²·(G - Q)
    sum_squared_errors     Σ w²·(G - Q)²
    largest_error          the largest |G - Q|, which fades far more slowly than the weights
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline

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


@inline
def step_toward(cell: Cell, target: float, step_size: float) -> None:
    """Q ← Q + α·(target - Q), Sutton & Barto's equation 2.4. It needs only the fields of `PLAIN_CELL`."""
    cell.value += step_size * (target - cell.value)
    cell.count += 1


@inline
def move_toward(cell: Cell, target: float, share: float) -> None:
    """`step_toward`, keeping up the sums: the target gets weight `share`, and the others shrink to suit."""
    # The initial value counts as a return, so that whatever weight it keeps shows in the error.
    squared_weights = cell.sum_squared_weights if cell.count > 0 else 1.0
    error, decay = target - cell.value, 1 - share
    shift = share * error
    step_toward(cell, target, share)

    # Measure the old errors from the new Q, as in Welford's algorithm, and add the target's w·(G - Q).
    errors = cell.sum_weighted_errors - shift * squared_weights
    squared_errors = cell.sum_squared_errors - shift * (cell.sum_weighted_errors + errors)
    influence = decay * shift
    cell.sum_squared_weights = decay**2 * squared_weights + share**2
    cell.sum_weighted_errors = decay**2 * errors + share * influence
    cell.sum_squared_errors = decay**2 * squared_errors + influence**2
    cell.largest_error = max((1 - share / 16) * cell.largest_error, decay * abs(error))


@inline
def average_in(cell: Cell, target: float, step_size: float = UNSET) -> None:
    """Add to a sample average, with α = 1/n, or with a step size to one that favours recent targets."""
    move_toward(cell, target, 1 / (cell.count + 1) if step_size == UNSET else step_size)


@inline
def variance(cell: Cell) -> float:
    """The variance of a sample average's targets, dividing by their number."""
    return float(max(cell.sum_squared_errors * cell.count, 0.0))


def effective_sample_size(cells: NDArray[Any]) -> NDArray[np.float64]:
    """1 / Σ w²: how many equally weighted returns would be as precise."""
    weights = cells["sum_squared_weights"]
    return np.divide(1, weights, out=np.zeros(weights.shape), where=weights > 0)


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
