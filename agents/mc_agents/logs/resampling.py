"""Choose rows of a log so that plain averages over them are fair, for agents that ignore propensities.

A logger that saw more than the log records may have pulled an arm mostly where it pays well. The arm's mean
reward is then too high, and only the mean weighted by 1 / propensity says what it pays everywhere.
"""

import numpy as np

from gym_mc.spaces import Flags, Floats, Indices
from mc_agents.logs.log import Log
from mc_agents.logs.targets import Target

_STANDARD_ERRORS = 3


def fair_rows(log: Log, *, even_actions: bool = False) -> Indices | slice:
    """The rows to learn from, in order. Some may repeat.

    A pair of observation and action keeps all its rows unless weighting clearly changes its mean reward.
    With `even_actions`, the rows are those that a logger which chose uniformly might have made.
    """
    target = Target(log, None)
    groups = target.states[1] if even_actions else target.pairs.of_rows
    by_group = np.empty(groups.max() + 1)
    by_group[groups] = log.propensities
    if np.array_equal(by_group[groups], log.propensities):
        return slice(None)
    weights = 1 / log.propensities
    weights /= np.bincount(groups, weights)[groups]
    uneven = np.ones(len(by_group), bool) if even_actions else _is_confounded(groups, weights, log.rewards)
    rows = np.flatnonzero(uneven[groups])
    if not len(rows):
        return slice(None)
    # Each group keeps as many rows as it is worth. Even steps through sorted rewards keep its weighted mean.
    sizes = np.rint(1 / np.bincount(groups, weights**2))
    rows = rows[np.lexsort((log.rewards[rows], log.actions[rows], groups[rows]))]
    copies = np.ones(len(log), np.int64)
    copies[rows] = np.diff(np.rint(np.cumsum(weights[rows] * sizes[groups[rows]])), prepend=0)
    return np.repeat(np.arange(len(log)), copies)


def _is_confounded(groups: Indices, weights: Floats, rewards: Floats) -> Flags:
    """For each group, whether its weighted and plain means differ by more than chance allows."""
    counts = np.bincount(groups)
    deviations = rewards - (np.bincount(groups, rewards) / counts)[groups]
    excess = weights - (1 / counts)[groups]
    spread = np.bincount(groups, excess**2)
    variance = spread * np.bincount(groups, deviations**2) / counts
    is_uneven = spread * counts > 1e-12  # equal weights leave only rounding error
    return np.asarray(
        is_uneven & (np.bincount(groups, excess * deviations) ** 2 > _STANDARD_ERRORS**2 * variance)
    )
