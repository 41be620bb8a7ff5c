"""Anderson acceleration: where an iteration creeps along, jump to where its last few steps are heading."""

from collections import deque

import numpy as np

from gym_mc.exact.linear import TINY
from gym_mc.spaces import Floats

_MEMORY = 5
# So many steps in a row must creep before the first jump.
_PATIENCE = 3


class Extrapolation:
    """Watches the steps of an iteration towards a fixed point."""

    def __init__(self) -> None:
        self._last: tuple[Floats, Floats] | None = None
        self._differences: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        self._creeping = 0

    def apply(self, before: Floats, values: Floats) -> bool:
        """Note a step from `before` to `values`, and perhaps move `values` on. Returns whether it did."""
        step = values - before
        last, self._last = self._last, (step, values.copy())
        if last is None:
            return False
        last_step, last_values = last
        length, last_length = np.linalg.norm(step), np.linalg.norm(last_step)
        if self._creeping < _PATIENCE:
            creeps = (
                0.6 * last_length < length < last_length and step @ last_step > 0.98 * length * last_length
            )
            self._creeping = self._creeping + 1 if creeps else 0
            return False
        if length > 2 * last_length:  # the last jump did harm
            self._differences.clear()
            self._creeping = 0
            return False
        # By least squares, mix the last few results so that their steps cancel.
        self._differences.append((step - last_step, values - last_values))
        steps, results = map(np.array, zip(*self._differences, strict=True))
        products = steps @ steps.T
        damping = np.diag(1e-10 * products.diagonal() + TINY)
        values -= np.linalg.solve(products + damping, steps @ step) @ results
        return True
