"""Running averages that know their own standard error.

An estimate is a weighted mean Σ p·G of returns G. Beside it a cell keeps three sums over the same returns:
`sum_squared_weights` Σ p², `sum_weighted_errors` Σ p²·(G - value) and `sum_squared_errors` Σ p²·(G - value)².
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline

Cell = Any

PLAIN_CELL = (("value", "f8"), ("count", "f8"), ("blocked", "?"), ("first_visit", "u4"))
ERROR_SUMS = (("sum_squared_weights", "f8"), ("sum_weighted_errors", "f8"), ("sum_squared_errors", "f8"))
CELL = (*PLAIN_CELL, *ERROR_SUMS)

# What a setting of None looks like to a rule.
UNSET = -1.0


@inline
def step_toward(cell: Cell, target: float, step_size: float) -> None:
    """Q ← Q + α·(target - Q), Sutton & Barto's equation 2.4. It needs only the fields of `PLAIN_CELL`."""
    cell.value += step_size * (target - cell.value)
    cell.count += 1


@inline
def move_toward(cell: Cell, target: float, share: float) -> None:
    """`step_toward`, keeping up the sums behind the standard error."""
    error = target - cell.value
    shift = share * error
    step_toward(cell, target, share)

    old, new, residual = (1 - share) ** 2, share**2, error - shift
    errors = cell.sum_weighted_errors - shift * cell.sum_squared_weights
    cell.sum_squared_errors = (
        old * (cell.sum_squared_errors - shift * (cell.sum_weighted_errors + errors)) + new * residual**2
    )
    cell.sum_weighted_errors = old * errors + new * residual
    cell.sum_squared_weights = old * cell.sum_squared_weights + new


@inline
def average_in(cell: Cell, target: float, step_size: float = UNSET) -> None:
    """Add to a sample average, or with a step size to one that favours recent targets."""
    move_toward(cell, target, 1 / (cell.count + 1) if step_size == UNSET else step_size)


@inline
def variance(cell: Cell) -> float:
    """The variance of a sample average's targets, dividing by their number."""
    return float(max(cell.sum_squared_errors * cell.count, 0.0))


def standard_error(cells: NDArray[Any]) -> NDArray[np.float64]:
    """s / sqrt(n) for a sample average, and its delta-method kin for any other. Infinite until known."""
    freedom = 1 - cells["sum_squared_weights"]
    known = (cells["count"] > 1) & (freedom > 1e-12)
    return np.sqrt(
        np.where(known, np.maximum(cells["sum_squared_errors"], 0) / np.maximum(freedom, 1e-12), np.inf)
    )
