"""The world of a k-armed bandit. Its state is the number of pulls so far in the episode."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.random import Rng, normal, uniform
from gym_mc.worlds.base import Dynamics, World

# No normal draw is this many standard deviations out.
WIDEST_DRAW = 40


class BanditSampler(NamedTuple):
    """A bandit's arms."""

    means: NDArray[np.float64]
    bernoulli: bool
    sigma: float
    drift: float
    horizon: int


@inline
def best_mean(means: NDArray[np.float64]) -> float:
    best: float = means[0]
    for mean in means:
        best = max(best, mean)
    return best


@inline
def pull(sampler: BanditSampler, means: NDArray[np.float64], arm: int, rng: Rng) -> float:
    """The reward of one pull on arms with these means, which then drift."""
    mean: float = means[np.uint64(arm)]
    reward = 1.0 * (uniform(rng) < mean) if sampler.bernoulli else mean + sampler.sigma * normal(rng)
    if sampler.drift > 0:
        for other in range(len(means)):
            moved = means[other] + sampler.drift * normal(rng)
            means[other] = min(max(moved, 0.0), 1.0) if sampler.bernoulli else moved
    return reward


@inline
def _reset(sampler: BanditSampler, observation: int, rng: Rng) -> int:
    return 0


@inline
def _step(sampler: BanditSampler, state: int, action: int, rng: Rng) -> tuple[int, float, bool]:
    return state + 1, pull(sampler, sampler.means, action, rng), state + 1 >= sampler.horizon


@inline
def _observe(sampler: BanditSampler, state: int) -> int:
    return 0


BANDIT = Dynamics(_reset, _step, _observe)


def bandit_world(arms: BanditSampler) -> World:
    reach = WIDEST_DRAW * (arms.sigma + arms.drift)
    rewards = (0, 1) if arms.bernoulli else (arms.means.min() - reach, arms.means.max() + reach)
    can_resume = partial(_is_within, arms.horizon)
    return World(BANDIT, arms, np.zeros(1, np.int64), rewards, can_resume, has_memory=arms.drift > 0)


def _is_within(horizon: int, state: int, observation: int, steps: int) -> bool:
    return state == steps < horizon
