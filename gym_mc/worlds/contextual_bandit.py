"""The world of a contextual bandit. Its state is the row of the table that was drawn, if it has a table."""

from typing import NamedTuple

import numpy as np

from gym_mc.jit import inline
from gym_mc.random import Rng, fill_normal, integer, normal
from gym_mc.spaces import Floats, Indices
from gym_mc.worlds.bandit import WIDEST_DRAW
from gym_mc.worlds.base import Dynamics, World


class Contexts(NamedTuple):
    """A linear bandit's `weights` and `sigma`, or else a table's `rows` and the `right_arms` for them.

    `context` holds the linear bandit's latest draw.
    """

    weights: Floats
    sigma: float
    rows: Floats
    right_arms: Indices
    context: Floats


@inline
def mean_reward(bandit: Contexts, state: int, arm: int) -> float:
    if len(bandit.rows):
        return 1.0 if arm == bandit.right_arms[state] else 0.0
    mean = 0.0
    for feature in range(len(bandit.context)):
        mean += bandit.weights[arm, feature] * bandit.context[feature]
    return mean


@inline
def _reset(bandit: Contexts, observation: int, rng: Rng) -> int:
    if len(bandit.rows):
        return integer(rng, len(bandit.rows))
    fill_normal(rng, bandit.context)
    return 0


@inline
def _step(bandit: Contexts, state: int, action: int, rng: Rng) -> tuple[int, float, bool]:
    noise = 0.0 if len(bandit.rows) else bandit.sigma * normal(rng)
    return state, mean_reward(bandit, state, action) + noise, True


@inline
def _observe(bandit: Contexts, state: int) -> int:
    return 0


@inline
def _features(bandit: Contexts, state: int, out: Floats) -> None:
    context = bandit.rows[state] if len(bandit.rows) else bandit.context
    for feature in range(len(out)):
        out[feature] = context[feature]


CONTEXTUAL_BANDIT = Dynamics(_reset, _step, _observe, reset_is_pure=False, features=_features)


def contextual_world(bandit: Contexts) -> World:
    reach = WIDEST_DRAW * (bandit.sigma + np.abs(bandit.weights).sum(axis=1).max())
    rewards = (0, 1) if len(bandit.rows) else (-reach, reach)
    return World(CONTEXTUAL_BANDIT, bandit, np.zeros(1, np.int64), rewards, _never_resumes)


def _never_resumes(state: int, observation: int, steps: int) -> bool:
    return False
