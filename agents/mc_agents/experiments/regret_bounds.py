"""What theory says of a bandit's cumulative regret."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mc_agents.bandits.families import FAMILIES, bernoulli_kl
from mc_agents.settings import Setting


def ucb1_bound(means: ArrayLike, pulls: ArrayLike) -> Any:
    """8·Σ ln n / Δ + (1 + π²/3)·Σ Δ, which UCB1's expected regret never exceeds for rewards in [0, 1].

    With c = √2, it is Theorem 1 of Auer, Cesa-Bianchi & Fischer 2002.

    Args:
        means: The arms' true means.
        pulls: n, one number or an array.
    """
    best, others = _split(means, in_unit_interval=True)
    gaps = best - others
    return 8 * np.sum(1 / gaps) * _log(pulls) + (1 + math.pi**2 / 3) * gaps.sum()


def lai_robbins_rate(
    means: ArrayLike,
    pulls: ArrayLike,
    rewards: Literal["gaussian", "bernoulli"] = "bernoulli",
    sigma: float = 1.0,
) -> Any:
    """ln n · Σ Δ / kl(μ, μ*), the slowest that regret can grow in the limit. It is no floor at finite n.

    Args:
        means: The arms' true means.
        pulls: n, one number or an array.
        rewards: Their family.
        sigma: The standard deviation of Gaussian rewards.
    """
    Setting(choices=FAMILIES).encode("rewards", rewards)
    best, others = _split(means, in_unit_interval=rewards == "bernoulli")
    if rewards == "gaussian":
        return np.sum(2 * sigma**2 / (best - others)) * _log(pulls)
    return sum((best - mean) / bernoulli_kl(mean, best) for mean in others if best < 1) * _log(pulls)


def _split(means: ArrayLike, in_unit_interval: bool) -> tuple[float, NDArray[np.float64]]:
    """The best mean, and those below it."""
    values = np.asarray(means, np.float64)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(f"means must be a list of finite numbers, not {values}.")
    if in_unit_interval and not 0 <= values.min() <= values.max() <= 1:
        raise ValueError(f"This holds for rewards in [0, 1], but the means are {values}.")
    return float(values.max()), values[values < values.max()]


def _log(pulls: ArrayLike) -> Any:
    if not np.all(np.asarray(pulls) >= 1):
        raise ValueError("The number of pulls must be at least 1.")
    return np.log(pulls)
