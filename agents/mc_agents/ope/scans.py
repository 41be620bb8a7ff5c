"""Compiled passes along each episode. One cumulative sum over all rows would lose small terms."""

from gym_mc.jit import Kernel
from gym_mc.spaces import Floats, Indices


@Kernel
def accumulate_sums(values: Floats, offsets: Indices) -> None:
    """Replace each value by the sum of its episode's values so far."""
    for episode in range(len(offsets) - 1):
        for row in range(offsets[episode] + 1, offsets[episode + 1]):
            values[row] += values[row - 1]


@Kernel
def accumulate_maxima(values: Floats, offsets: Indices) -> None:
    """Replace each value by the largest of its episode's values so far."""
    for episode in range(len(offsets) - 1):
        for row in range(offsets[episode] + 1, offsets[episode + 1]):
            values[row] = max(values[row], values[row - 1])


@Kernel
def accumulate_returns(rewards: Floats, offsets: Indices, gamma: float) -> None:
    """Replace each reward by the discounted return from its row on."""
    for episode in range(len(offsets) - 1):
        for row in range(offsets[episode + 1] - 2, offsets[episode] - 1, -1):
            rewards[row] += gamma * rewards[row + 1]
