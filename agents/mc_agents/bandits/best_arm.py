"""The chance that each arm's posterior draw is the highest: Thompson sampling's propensities.

With densities f and distribution functions F, arm j's chance is ∫ f_j · Π F_i over the other arms i. One
sweep from the top down finds them all by Simpson's rule, and each F as it goes, so it needs only densities.
Beta posteriors are taken on the scale of log odds, where they are smooth and have no ends.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline, outline
from mc_agents.rules.actions import Row
from mc_agents.rules.base import Learner, allowed
from mc_agents.rules.memory import Array

# The caller sets `first` and `second`: a Beta's two shapes, or a Normal's mean and deviation. An arm with a
# `first` of minus infinity takes no part. The triples are at the top, middle and bottom of a step.
POSTERIOR = np.dtype(
    [(name, "f8") for name in ("first", "second", "chance", "ceiling", "log_area", "negligible")]
    + [("density", "f8", 3), ("below", "f8", 3)]
)
POSTERIORS = {"posteriors": Array("actions", dtype=POSTERIOR, saved=False)}

# A density counts as zero once its logarithm has fallen this far from the peak.
_FALL = 25.0
# The length of a step, in deviations of the narrowest posterior that it crosses.
_STEP = 0.35


@inline
def _softplus(y: float) -> float:
    return max(y, 0.0) + math.log1p(math.exp(-abs(y)))


@inline
def _prepare_beta(arm: Any) -> None:
    a, b = arm.first, arm.second
    arm.log_area = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    mode = math.log(a / b)
    floor = a * mode - (a + b) * _softplus(mode) - _FALL
    arm.negligible = math.exp(floor - arm.log_area)
    y = mode + math.sqrt(2 * _FALL * (1 / a + 1 / b))
    for _ in range(200):  # Newton's method, for where the log density meets the floor
        excess = a * y - (a + b) * _softplus(y) - floor
        if abs(excess) < 2:
            break
        y -= excess / (a - (a + b) / (1 + math.exp(-y)))
    arm.ceiling = y


@inline
def _prepare_normal(arm: Any, highest_mean: float) -> None:
    # Measured from the highest mean, even a deviation of next to nothing is not lost to rounding.
    arm.first -= highest_mean
    arm.second = max(arm.second, -1e-10 * arm.first, 1e-200)
    arm.log_area = math.log(arm.second * math.sqrt(2 * math.pi))
    arm.negligible = math.exp(-_FALL - arm.log_area)
    arm.ceiling = arm.first + math.sqrt(2 * _FALL) * arm.second


@inline
def _next_point(arms: NDArray[Any], y: float, bernoulli: bool) -> float:
    """One step down from y, as long as every arm allows. Above its ceiling an arm allows any."""
    point, slope = -math.inf, 0.25 / math.cosh(y / 2) ** 2 if bernoulli else 0.0
    for arm in arms:
        if arm.ceiling > point:
            deviation = 1 / math.sqrt((arm.first + arm.second) * slope + 0.25) if bernoulli else arm.second
            point = max(point, min(y - _STEP * deviation, arm.ceiling))
    return point


@inline
def _fill_densities(arms: NDArray[Any], bottom: float, y: float, place: int, bernoulli: bool) -> None:
    softplus = _softplus(y) if bernoulli else 0.0
    for arm in arms:
        if arm.ceiling > bottom:
            if bernoulli:
                exponent = arm.first * y - (arm.first + arm.second) * softplus
            else:
                exponent = -0.5 * ((y - arm.first) / arm.second) ** 2
            arm.density[place] = math.exp(exponent - arm.log_area)


@inline
def _sweep(arms: NDArray[Any], top: float, bottom: float, bernoulli: bool) -> float:
    """Add one step to every arm's chance. Returns the probability that all the draws lie below it."""
    _fill_densities(arms, bottom, (top + bottom) / 2, 1, bernoulli)
    _fill_densities(arms, bottom, bottom, 2, bernoulli)
    length, all_top, all_middle, all_bottom = top - bottom, 1.0, 1.0, 1.0
    for arm in arms:
        if arm.ceiling > bottom:
            f, F = arm.density, arm.below
            F[1] = max(F[0] - length / 24 * (5 * f[0] + 8 * f[1] - f[2]), 1e-30)
            F[2] = max(F[0] - length / 6 * (f[0] + 4 * f[1] + f[2]), 1e-30)
            if F[2] < 0.5 and f[2] < arm.negligible:  # what is left of F is only the rule's error
                F[2] = 1e-30
            all_top, all_middle, all_bottom = all_top * F[0], all_middle * F[1], all_bottom * F[2]
    for arm in arms:
        if arm.ceiling > bottom:
            f, F = arm.density, arm.below
            ends = f[0] * (all_top / F[0]) + f[2] * (all_bottom / F[2])
            arm.chance += length / 6 * (ends + 4 * f[1] * (all_middle / F[1]))
            f[0], F[0] = f[2], F[2]
    return all_bottom


@outline
def find_chances(arms: NDArray[Any], bernoulli: bool) -> None:
    """Set the `chance` of each of these `POSTERIOR` records."""
    highest_mean = top = -math.inf
    for arm in arms:
        highest_mean = max(highest_mean, arm.first)
    for arm in arms:
        arm.chance, arm.ceiling, arm.density[0], arm.below[0] = 0.0, -math.inf, 0.0, 1.0
        if arm.first > -math.inf:
            _prepare_beta(arm) if bernoulli else _prepare_normal(arm, highest_mean)
        top = max(top, arm.ceiling)
    bottom = _next_point(arms, top, bernoulli)
    while bottom < top and _sweep(arms, top, bottom, bernoulli) > 1e-10:
        top, bottom = bottom, _next_point(arms, bottom, bernoulli)


@inline
def fill_chances(
    posterior: Callable[[Learner, int, int], tuple[float, float]],
    agent: Learner,
    state: int,
    bernoulli: bool,
    out: Row,
) -> None:
    """The probabilities of an agent whose memory has `POSTERIORS`."""
    arms, total = agent.memory.posteriors, 0.0
    for action, arm in enumerate(arms):
        first, arm.second = posterior(agent, state, action)
        arm.first = first if allowed(agent, state, action) else -math.inf
    find_chances(arms, bernoulli)
    for arm in arms:
        total += arm.chance
    for action, arm in enumerate(arms):
        out[action] = arm.chance / total
