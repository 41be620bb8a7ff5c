"""Confidence bounds by betting, which assume nothing of the weights and need no normal approximation.

To show that a non-negative variable's mean exceeds m, stake a share of your wealth on each sample beating
m. If the mean is m the game is fair, and wealth seldom grows by a factor of 1/risk. Bounds on the return
turn the value into two such variables, one for each side (Waudby-Smith et al., arXiv 2210.10768).
"""

import math

import numpy as np

from gym_mc.spaces import Flags, Floats
from mc_agents.ope.blocks import Column, blocks, dot
from mc_agents.ope.weights import WeightedLog

Interval = tuple[float, float]

_TAIL_RANK, _TAIL_STRETCH = 5, 2
_MOST_EXACT_SAMPLES = 2**14
_TAIL_SHARE = 0.02


def plausible_bounds(returns: Floats) -> Interval:
    """The extremes, each pushed out by twice its lead over the fifth most extreme value.

    An extreme that recurs is taken as the true limit, as are 0 and 1 if there is nothing else. One that
    stands alone hints at a longer tail.
    """
    parts = [returns[block] for block in blocks(len(returns))]
    if all(((part == 0) | (part == 1)).all() for part in parts):
        return 0.0, 1.0
    # No value inside the first rows' fifth extremes can be among the five most extreme of all.
    below, above = np.sort(parts[0])[[_TAIL_RANK - 1, -_TAIL_RANK]]
    outer = [part[(part < below) | (part > above)] for part in parts]
    ends = np.sort(np.concatenate([*outer, [below, above] * _TAIL_RANK]))
    low, inner_low, inner_high, high = ends[[0, _TAIL_RANK - 1, -_TAIL_RANK, -1]].tolist()
    return low - _TAIL_STRETCH * (inner_low - low), high + _TAIL_STRETCH * (high - inner_high)


def lower_bound(samples: Floats, risk: float) -> float:
    """A bound on the mean of samples that cannot be negative, which is too high with a chance of `risk`."""
    return _lower_bound(samples.__getitem__, len(samples), risk)


def _lower_bound(samples: Column, n: int, risk: float) -> float:
    """The largest mean that the best fixed stake rules out.

    Staking the share m / (m + k) multiplies wealth by (x + k) / (m + k) at each sample x. Setting the
    product to 1/risk gives m = risk^(1/n)·(geometric mean of x + k) - k, which has one peak in k.
    """
    values, counts = _summary(samples, n)
    shares = counts / n
    mean = dot(shares, values)
    if mean <= 0:
        return 0.0
    values = np.maximum(values / mean, 0.0)
    low, high = -20.0, 15.0  # ln k
    while high - low > 0.02:
        reserve = math.exp(middle := (low + high) / 2)
        growth = dot(shares, np.log1p(values / reserve)) + math.log(risk) / n
        is_rising = math.exp(growth) * dot(shares, reserve / (values + reserve)) > 1
        low, high = (middle, high) if is_rising else (low, middle)
    return mean * max(reserve * math.expm1(growth), 0.0)


def _summary(samples: Column, n: int) -> tuple[Floats, Floats]:
    """A few values, and their counts, on which no stake does better than on the samples.

    The largest samples are kept. The rest become two values with their mean and variance, one of them 0,
    which is the worst such distribution for a logarithm.
    """
    values: list[float] = []
    counts: list[float] = []
    while n > _MOST_EXACT_SAMPLES:
        glimpse = np.sort(samples(slice(0, n, n // 1000)))
        threshold, tails, total, squares = glimpse[-int(_TAIL_SHARE * len(glimpse))], [], 0.0, 0.0
        for block in blocks(n):
            part = samples(block)
            if len(in_tail := np.flatnonzero(part > threshold)):
                tails.append(part[in_tail])
                part = part.copy()
                part[in_tail] = 0.0
            total, squares = total + float(part.sum()), squares + dot(part, part)
        tail = np.concatenate([[], *tails])
        n_paying = total**2 / squares if total > 0 < squares else 0.0
        values += [0.0, total / n_paying if n_paying else 0.0]
        counts += [n - len(tail) - n_paying, n_paying]
        samples, n = tail.__getitem__, len(tail)
    largest, repeats = np.unique(samples(slice(0, n)), return_counts=True)
    if len(largest) and repeats[-1] == 1:
        # A freak weight is within the risk, but in the log that holds it, it would decide the bound alone.
        largest[-1] = max([0.0, *values, *largest[-2:-1]])
    return np.append(values, largest), np.append(counts, repeats)


def betting_interval(data: WeightedLog, bounds: Interval, cut_short: Flags, risk: float) -> Interval:
    """An interval for the value that each side misses with a chance of `risk`, whatever the weights.

    Whatever the log lacks, be it actions never taken or the rest of an episode cut short, counts as the
    lowest return for the lower end and as the highest for the upper end. So lighter weights are always safe.
    """
    (low, high), n = bounds, data.log.n_episodes
    excess = max(data.mean_discounted_weight, 1.0)
    return (
        low + _lower_bound(_gains(data, 1.0, low, cut_short), n, risk) / excess,
        high - _lower_bound(_gains(data, -1.0, -high, cut_short), n, risk) / excess,
    )


def bounded_weight_interval(
    data: WeightedLog, bounds: Interval, max_weight: float, centre: float, risk: float
) -> Interval:
    """An interval for whole episodes with weights of at most `max_weight`, far narrower for rare rewards.

    Weights average 1, so the mean of weight·(return - centre) is the value less the centre.
    """
    deviations = data.weights * (data.returns - centre)
    reach_down, reach_up = max_weight * max(centre - bounds[0], 0), max_weight * max(bounds[1] - centre, 0)
    return (
        centre + lower_bound(reach_down + deviations, risk) - reach_down,
        centre - lower_bound(reach_up - deviations, risk) + reach_up,
    )


def _gains(data: WeightedLog, sign: float, floor: float, cut_short: Flags) -> Column:
    """For each episode, a non-negative estimate of how far the value of sign·reward is above `floor`.

    As an episode goes on, the least return that it can still end with only rises. Each rise is weighted by
    the choices made up to then, so with discounting the weights of late steps hardly matter.
    """
    light = data.lightest
    if data.log.is_one_step and not cut_short.any():
        weights = data.weights.__getitem__ if light is data else light.ratios_at
        returns = data.returns
        return lambda rows: (returns[rows] - floor if sign > 0 else -floor - returns[rows]) * weights(rows)
    still_to_come = data.gamma * data.discounts * floor
    still_to_come[data.last_rows[~cut_short]] = 0.0
    assured = data.running_maxima(sign * data.running_sums(data.discounted_rewards) + still_to_come)
    assured = np.maximum(assured, floor)
    return data.episode_sums(light.step_weights * (assured - data.previous(assured, first=floor))).__getitem__
