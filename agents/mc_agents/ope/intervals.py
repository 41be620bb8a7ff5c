"""Confidence bounds by betting, which need no bound on the weights and no normal approximation.

To show that a non-negative variable's mean exceeds m, stake a share of your wealth on each sample beating
m. If the mean is m the game is fair, and wealth seldom grows by a factor of 1/risk. Bounds on the return
turn the value into two such variables, one for each side (Waudby-Smith et al., arXiv 2210.10768).
"""

import math

import numpy as np

from gym_mc.spaces import Flags, Floats
from mc_agents.ope.weights import WeightedLog

Interval = tuple[float, float]

_TAIL_RANK, _TAIL_STRETCH = 5, 2


def plausible_bounds(returns: Floats) -> Interval:
    """The extremes, each pushed out by twice its lead over the fifth most extreme value.

    An extreme that recurs is taken as the true limit, as are 0 and 1 if there is nothing else. One that
    stands alone hints at a longer tail.
    """
    if ((returns == 0) | (returns == 1)).all():
        return 0.0, 1.0
    low, high = returns.min(), returns.max()
    inner_low, inner_high = (np.partition(returns, rank)[rank] for rank in (_TAIL_RANK - 1, -_TAIL_RANK))
    return float(low - _TAIL_STRETCH * (inner_low - low)), float(high + _TAIL_STRETCH * (high - inner_high))


def lower_bound(samples: Floats, risk: float) -> float:
    """The largest mean that the best fixed stake rules out, for samples that cannot be negative.

    Staking the share m / (m + k) multiplies wealth by (x + k) / (m + k) at each sample x. Setting the
    product to 1/risk gives m = risk^(1/n)·(geometric mean of x + k) - k, which has one peak in k.
    """
    from scipy.optimize import minimize_scalar

    values, counts = np.unique(samples, return_counts=True)
    values, shares = np.maximum(values, 0.0), counts / len(samples)
    if counts[-1] == 1:
        # A freak weight is within the risk, but in the log that holds it, it would decide the bound alone.
        values[-1] = values[-2] if len(values) > 1 else 0.0
    mean = float(shares @ values)
    if mean == 0:
        return 0.0
    values /= mean

    def ruled_out(log_reserve: float) -> float:
        reserve = math.exp(log_reserve)
        growth = float(shares @ np.log1p(values / reserve))
        return reserve * math.expm1(growth + math.log(risk) / len(samples))

    best = minimize_scalar(
        lambda x: -ruled_out(x), bounds=(-20, 15), method="bounded", options={"xatol": 0.02}
    )
    return mean * max(-float(best.fun), 0.0)


def betting_interval(data: WeightedLog, bounds: Interval, cut_short: Flags, risk: float) -> Interval:
    """An interval for the value that each side misses with a chance of `risk`, whatever the weights.

    Whatever the log lacks, be it actions never taken or the rest of an episode cut short, counts as the
    lowest return for the lower end and as the highest for the upper end.
    """
    low, high = bounds
    return (
        low + lower_bound(_gains(data, 1.0, low, cut_short), risk),
        high - lower_bound(_gains(data, -1.0, -high, cut_short), risk),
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


def _gains(data: WeightedLog, sign: float, floor: float, cut_short: Flags) -> Floats:
    """For each episode, a non-negative estimate of how far the value of sign·reward is above `floor`.

    As an episode goes on, the least return that it can still end with only rises. Each rise is weighted by
    the choices made up to then, so with discounting the weights of late steps hardly matter.
    """
    if data.log.is_one_step and not cut_short.any():
        return data.weights * (sign * data.returns - floor)
    still_to_come = data.gamma * data.discounts * floor
    still_to_come[data.last_rows[~cut_short]] = 0.0
    assured = data.running_maxima(sign * data.running_sums(data.discounted_rewards) + still_to_come)
    assured = np.maximum(assured, floor)
    return data.episode_sums(data.step_weights * (assured - data.previous(assured, first=floor)))
