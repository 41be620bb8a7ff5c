"""Propensities that were written with few decimals, such as 0.333 for a third."""

import numpy as np

from gym_mc.spaces import Floats, Indices

_MOST_DECIMALS = 5
# People choose values such as 0.8 and 0.05, but not many of them.
_MOST_CHOSEN_VALUES = 10
_GLIMPSE = 2000


class Rounding:
    """How far a log's propensities may be from the true ones.

    Args:
        propensities: As written.
        seem_off: Whether the weights give reason to doubt values that look exact: 0.010 may be 1/96.

    Attributes:
        error: Half a unit in their last decimal place, or 0 if they do not look rounded.
    """

    def __init__(self, propensities: Floats, seem_off: bool = False) -> None:
        self.error = 0.0
        # The least stands in for the rare actions, on which rounding tells most.
        seen = np.unique(np.append(propensities[:: len(propensities) // _GLIMPSE | 1], propensities.min()))
        for decimals in range(2, _MOST_DECIMALS + 1):
            if np.allclose(seen.round(decimals), seen, rtol=2e-7, atol=0):  # they may have been float32
                if decimals > 2 or len(seen) > _MOST_CHOSEN_VALUES:
                    self.error = 0.5 * 10.0**-decimals
                elif seem_off:
                    self.error = 0.0005
                break

    def units(self, propensities: Floats) -> Indices:
        """The propensities in units of their last decimal place."""
        return (propensities * (0.5 / self.error) + 0.5).astype(np.int64)

    @property
    def relative_errors(self) -> Floats:
        """For each number of units, the share of it that `error` is."""
        return 0.5 / np.arange(round(0.5 / self.error) + 1).clip(1) if self.error else np.zeros(1)
