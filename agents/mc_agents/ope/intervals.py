"""The interval to act on: a normal one, corrected for skew and for the rare episodes that a log misses.

A normal interval fails when one more episode could move the estimate by much, as a rare click or a heavy
weight can. Like Wilson's interval for a proportion, this one lets the variance grow with the distance from
the estimate. The rate is the skew of the errors, with one episode added: the worst that is plausible.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from mc_agents.ope.betting import Interval
from mc_agents.ope.moments import Moments
from mc_agents.ope.weights import WeightSums

# How far from the value the most heavily weighted decisions may earn on average, in standard deviations.
REACH = 3
# The approximation errs both ways, and choosing between estimators adds to that. This margin keeps the
# share of intervals that hold the truth above the stated level.
_MARGIN = 1.06
# Weights have a long tail if the largest makes up more than this share of their sum of squares.
_LONG_TAIL = 0.05
# An interval this much narrower than another is hardly so by luck.
_CLEARLY_NARROWER = 0.9


@dataclass(frozen=True)
class Unseen:
    """How far what the log has not shown could move an estimate, each way: down, then up.

    Attributes:
        jumps: By one more episode.
        gaps: By the share of the target's episodes that the log is known to lack.
        long_tail: Whether the weights trail off so slowly that heavier ones are likely to come.
    """

    jumps: Interval
    gaps: Interval
    long_tail: bool


def unseen_by(weights: WeightSums, n: int, room: Interval, deviation: float, gaps: Interval) -> Unseen:
    """What the mean of weight·(return - value) may have missed.

    One more episode of the target's typical weight may earn anything. One of the largest is held to `REACH`.

    Args:
        weights: Those of the episodes, none of them negative.
        n: The number of episodes.
        room: How far a return can be below the value, and above it.
        deviation: The returns' root mean square distance from the value.
        gaps: As in `Unseen`.
    """
    total, squares, largest = weights
    typical = squares / total if total else 0.0
    down, up = (max(typical * way, largest * min(way, REACH * deviation)) / n for way in room)
    return Unseen((down, up), gaps, largest**2 > _LONG_TAIL * squares)


def score_interval(estimate: Moments, unseen: Unseen, confidence: float) -> Interval:
    """Each end is at the distance d that solves d² = z²·(variance + growth·d), and then beyond the gap."""
    value, variance, third_moment, rounding = estimate
    z = _MARGIN * NormalDist().inv_cdf((1 + confidence) / 2)
    ends = []
    for sign, jump, gap in zip((-1, 1), unseen.jumps, unseen.gaps, strict=True):
        growth = (sign * third_moment + jump**3) / (variance + jump**2 or 1.0)
        # Skew brings the other end closer. In full, it would let one freak episode decide that end.
        shift = z**2 * max(growth, growth / 2) / 2
        distance = shift + math.sqrt(shift**2 + z**2 * (variance + rounding))
        ends.append(value + sign * (distance + gap))
    return ends[0], ends[1]


def best_interval(estimates: dict[str, Moments], unseen: Unseen, confidence: float) -> tuple[str, Interval]:
    """The first estimator and its interval, unless another's is clearly narrower.

    With a long tail the estimators make different guesses about what is missing, so it spans them all.
    """
    intervals = {name: score_interval(each, unseen, confidence) for name, each in estimates.items()}
    first = next(iter(intervals))
    name = min(
        intervals, key=lambda name: np.ptp(intervals[name]) * (_CLEARLY_NARROWER if name == first else 1)
    )
    lows, highs = zip(*intervals.values(), strict=True)
    return name, (min(lows), max(highs)) if unseen.long_tail else intervals[name]
