"""A uniform random number that is narrowed down only as far as comparisons need."""

import math
import operator
from collections.abc import Callable
from itertools import pairwise
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from gym_mc.tabulation.chance import MAX_BRANCHES, Script

# A narrower interval is rounding, such as that between 1 and the sum of some probabilities.
_SLIVER = 1e-13

Interval = tuple[float, float]


def _halves(low: float, cut: float, high: float) -> tuple[list[Interval], list[float]]:
    share = (cut - low) / (high - low)
    return [(low, cut), (cut, high)], [share, 1 - share]


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["Uniform", Any], Any]:
    def method(self: "Uniform", other: Any) -> Any:
        bounds = self._bounds
        if type(other) is float or isinstance(other, Real | np.bool_):
            low, high = bounds
            cut = (float(other) - self._shift) / self._scale
            if low + _SLIVER < cut < high - _SLIVER:
                bounds[:] = self._script.choose(_halves, low, cut, high)
        elif other is self:
            return compare(0, 0)
        elif type(other) is Uniform:
            self.refuse()
        elif isinstance(other, np.ndarray | list | tuple):
            bounds[:] = self._script.choose(self._pieces, other)
            other = np.asarray(other, dtype=np.float64)
        else:
            return NotImplemented
        return compare(self._middle(), other)

    return method


def _affine(change: Callable[[float, float, float], Interval]) -> Callable[["Uniform", Any], Any]:
    """An operation with a number, from what it does to the shift and the scale."""

    def method(self: "Uniform", other: Any) -> Any:
        if type(other) is Uniform or isinstance(other, np.ndarray):
            self.refuse()
        if not isinstance(other, Real):
            return NotImplemented
        shift, scale = change(self._shift, self._scale, float(other))
        return Uniform(self._script, shift, scale, self._bounds) if scale else shift

    return method


class Uniform:
    """`shift + scale * u`, where all that is known of `u` is an interval within 0 to 1.

    Comparing it with a number inside that interval is a draw, whose options are the two sides.
    """

    __slots__ = ("_bounds", "_scale", "_script", "_shift")
    # NumPy then leaves `array > uniform` to this class.
    __array_priority__ = 100

    def __init__(self, script: Script, shift: float, scale: float, bounds: list[float]) -> None:
        self._script, self._shift, self._scale, self._bounds = script, shift, scale, bounds

    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __add__ = __radd__ = _affine(lambda shift, scale, x: (shift + x, scale))
    __mul__ = __rmul__ = _affine(lambda shift, scale, x: (shift * x, scale * x))
    __sub__ = _affine(lambda shift, scale, x: (shift - x, scale))
    __rsub__ = _affine(lambda shift, scale, x: (x - shift, -scale))
    __truediv__ = _affine(lambda shift, scale, x: (shift / x, scale / x))

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __floor__(self) -> int:
        low, high = sorted(self._shift + self._scale * bound for bound in self._bounds)
        if high - low > MAX_BRANCHES:
            self.refuse()
        self._bounds[:] = self._script.choose(self._pieces, range(math.ceil(low), math.ceil(high)))
        return math.floor(self._middle())

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __int__(self) -> int:
        return math.floor(self) + (self._middle() < 0)

    __trunc__ = __int__

    def __floordiv__(self, other: Any) -> float:
        return float(math.floor(self / other))

    def __round__(self, digits: int | None = None) -> Any:
        return math.floor(self + 0.5) if digits is None else round(self * 10**digits) / 10**digits

    def __format__(self, specification: str) -> str:
        return "?"

    def refuse(self, *_: Any) -> NoReturn:
        self._script.refuse(
            "a uniform number",
            "it is continuous. It may be scaled, shifted, compared with numbers or made whole, "
            "but not kept, paid or observed",
        )

    def __float__(self) -> NoReturn:
        self._script.note_cast()
        self.refuse()

    __pow__ = __rpow__ = __mod__ = __rtruediv__ = refuse

    def _middle(self) -> float:
        return self._shift + self._scale * (self._bounds[0] + self._bounds[1]) / 2

    def _pieces(self, thresholds: Any) -> tuple[list[Interval], list[float]]:
        low, high = self._bounds
        cuts = (np.asarray(thresholds, dtype=np.float64).ravel() - self._shift) / self._scale
        edges = sorted({low, high, *cuts[(cuts > low) & (cuts < high)].tolist()})
        pieces = [(left, right) for left, right in pairwise(edges) if right - left > _SLIVER] or [(low, high)]
        return pieces, [(right - left) / (high - low) for left, right in pieces]
