"""Importance-sampling weights that neither overflow nor vanish, however long the episode.

A weight is a pair (W, exponent) that stands for W·2^exponent. The exponent is nearly always 0.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from mc_agents.rules.estimates import Cell, add_weighted

Weight = tuple[float, int]

WEIGHT_FIELDS = (("weight", "f8"), ("exponent", "i8"))
# `visits` counts those whose ratio was 0 too.
RATIO_FIELDS = (("visits", "f8"), ("sum_ratios", "f8"), ("sum_squared_ratios", "f8"))

_STRIDE = 400
_HUGE = 2.0**_STRIDE
_LARGEST_TARGET = 1e150
# Logged propensities are rounded, so their ratios may average a little under 1.
_ROUNDING = 0.01


@inline
def times(weight: Weight, ratio: float) -> Weight:
    W, exponent = weight[0] * min(ratio, _HUGE), weight[1]
    if W > _HUGE:
        return W / _HUGE, exponent + _STRIDE
    if (W > 0) & (W < 1 / _HUGE):  # one branch, and a predictable one
        return W * _HUGE, exponent - _STRIDE
    return W, exponent


@inline
def add_weight(cell: Cell, weight: Weight) -> float:
    """C ← C + W, for a W above 0. Returns W/C."""
    W, exponent = weight
    if exponent != cell.exponent:
        if exponent > cell.exponent or cell.weight == 0:
            cell.weight = math.ldexp(cell.weight, cell.exponent - exponent)
            cell.exponent = exponent
        W = math.ldexp(W, exponent - cell.exponent)
    cell.weight += W
    return float(W / cell.weight)


@inline
def scaled(G: float, weight: Weight) -> float:
    """W·G, kept small enough to square."""
    W, exponent = weight
    product = W * G if exponent == 0 else math.ldexp(W * G, exponent)
    return min(max(product, -_LARGEST_TARGET), _LARGEST_TARGET)


@inline
def weighted_average_in(cell: Cell, G: float, weight: Weight) -> None:
    """C ← C + W, then Q ← Q + W/C·(G - Q): Sutton & Barto's equation 5.8."""
    if weight[0] != 0:
        add_weighted(cell, G, add_weight(cell, weight))


@inline
def note_ratio(cell: Cell, W: float) -> None:
    """Keep the sums that a weighted average has anyway, for an ordinary one."""
    cell.sum_ratios += W
    cell.sum_squared_ratios += W * W


def widening(cells: NDArray[Any], weighted: bool, unbounded: bool) -> NDArray[np.float64]:
    """What to multiply standard errors by, for the heavy weights that have yet to come up.

    Importance ratios have mean 1, so a lower mean shows weight that is missing. If chance cannot explain
    that, or a few ratios make up the estimate, the error is unknown. Where states recur the ratios are
    `unbounded` and may have no variance, so it takes far more of them.
    """
    n, total, squares = np.maximum(cells["visits"], 1), cells["sum_ratios"], cells["sum_squared_ratios"]
    if weighted:
        total = np.minimum(np.ldexp(cells["weight"], np.minimum(cells["exponent"], _STRIDE)), _LARGEST_TARGET)
        squares = total**2 * cells["sum_squared_weights"]
    mean = total / n
    short = 1 - mean > 4 * np.sqrt(np.maximum(squares / n - mean**2, 0) / n) + _ROUNDING
    effective = total * (total / np.maximum(squares, 1e-300))
    few = effective < (np.maximum(500, n / 4) if unbounded else 5)
    unequal = effective < 0.9 * np.minimum(cells["count"], cells["visits"])
    return np.where(
        short | (few & unequal), np.inf, (1 + 0.25 * (unbounded & unequal)) / np.clip(mean, 1e-9, 1) ** 2
    )
