"""Importance-sampling weights that neither overflow nor vanish, however long the episode.

A weight is a pair (W, exponent) that stands for W·2^exponent. The exponent is nearly always 0.
"""

import math

from gym_mc.jit import inline
from mc_agents.rules.estimates import Cell, average_in, move_toward

Weight = tuple[float, int]

WEIGHT_FIELDS = (("weight", "f8"), ("exponent", "i8"))

_STRIDE = 400
_HUGE = 2.0**_STRIDE
_LARGEST_TARGET = 1e150


@inline
def times(weight: Weight, ratio: float) -> Weight:
    W, exponent = weight[0] * min(ratio, _HUGE), weight[1]
    if W > _HUGE:
        return W / _HUGE, exponent + _STRIDE
    if 0 < W < 1 / _HUGE:
        return W * _HUGE, exponent - _STRIDE
    return W, exponent


@inline
def weighted_average_in(cell: Cell, G: float, weight: Weight) -> None:
    """C ← C + W, then Q ← Q + W/C·(G - Q): Sutton & Barto's equation 5.8."""
    W, exponent = weight
    if W == 0:
        return
    if exponent != cell.exponent:
        if exponent > cell.exponent or cell.weight == 0:
            cell.weight = math.ldexp(cell.weight, cell.exponent - exponent)
            cell.exponent = exponent
        W = math.ldexp(W, exponent - cell.exponent)
    cell.weight += W
    move_toward(cell, G, W / cell.weight)


@inline
def ordinary_average_in(cell: Cell, G: float, weight: Weight) -> None:
    """Average in W·G: Sutton & Barto's equation 5.5."""
    W, exponent = weight
    target = W * G if exponent == 0 else math.ldexp(W * G, exponent)
    average_in(cell, min(max(target, -_LARGEST_TARGET), _LARGEST_TARGET))
