"""Running averages that know their own standard error.

An estimate is a weighted mean Σ p·G of returns G. Beside it a cell keeps three sums over the same returns:
`concentration` Σ p², `tilt` Σ p²·(G - value) and `spread` Σ p²·(G - value)².
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline

Cell = Any

CELL = (
    ("value", "f8"),
    ("count", "f8"),
    ("concentration", "f8"),
    ("tilt", "f8"),
    ("spread", "f8"),
    ("blocked", "?"),
    ("first_visit", "u4"),
)

# What a setting of None looks like to a rule.
UNSET = -1.0


@inline
def move_toward(cell: Cell, target: float, share: float) -> None:
    """value ← value + share·(target - value), Sutton & Barto's equation 2.4."""
    error = target - cell.value
    shift = share * error
    cell.value += shift
    cell.count += 1

    old, new, residual = (1 - share) ** 2, share**2, error - shift
    tilt = cell.tilt - shift * cell.concentration
    cell.spread = old * (cell.spread - shift * (cell.tilt + tilt)) + new * residual**2
    cell.tilt = old * tilt + new * residual
    cell.concentration = old * cell.concentration + new


@inline
def average_in(cell: Cell, target: float, step_size: float = UNSET) -> None:
    """Add to a sample average, or with a step size to one that favours recent targets."""
    move_toward(cell, target, 1 / (cell.count + 1) if step_size == UNSET else step_size)


@inline
def variance(cell: Cell) -> float:
    """The variance of a sample average's targets, dividing by their number."""
    return float(max(cell.spread * cell.count, 0.0))


def standard_error(cells: NDArray[Any]) -> NDArray[np.float64]:
    """s / sqrt(n) for a sample average, and its delta-method kin for any other. Infinite until known."""
    freedom = 1 - cells["concentration"]
    known = (cells["count"] > 1) & (freedom > 1e-12)
    return np.sqrt(np.where(known, np.maximum(cells["spread"], 0) / np.maximum(freedom, 1e-12), np.inf))
