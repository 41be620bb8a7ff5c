"""Check a question about a log, and set up its answer."""

from typing import Any

import numpy as np

from gym_mc.checks import MAX_REWARD, checked_gamma
from gym_mc.spaces import Flags
from mc_agents.logs.log import Log
from mc_agents.logs.targets import target_for
from mc_agents.ope.betting import Interval
from mc_agents.ope.comparison import Lift
from mc_agents.ope.model import cross_fitted_values
from mc_agents.ope.regression import Regression
from mc_agents.ope.report import Report
from mc_agents.ope.weights import MAX_WEIGHT, WeightedLog

_ROUNDING = 1e-9


def evaluate(
    log: Log,
    policy: Any = None,
    gamma: float = 1.0,
    *,
    confidence: float = 0.95,
    return_bounds: Interval | None = None,
    max_weight: float | None = None,
    time_limit: int | None = None,
    regressor: Any = None,
) -> Report:
    """Estimate the mean return that a policy would have earned, from another policy's log.

    Args:
        log: The logged decisions.
        policy: The target: `"uniform"`; one vector of probabilities, or a dict from action to probability;
            a table with a row for each observation; a function from an observation to an action, a vector
            or such a dict; anything with `predict`, which gives its deterministic action; a `PerRow`; or
            `"logged"`, the policy that made the log. By default, the log's own `target_probabilities`.
        gamma: The discount factor.
        confidence: The confidence level of the interval.
        return_bounds: The least and the most that the discounted return can be, from any step on. By
            default they are inferred from the log, if it seems to cover the target.
        max_weight: The most that an episode's weight can be, if the logging policy gave a chance to every
            action of the target. It narrows the assumption-free interval.
        time_limit: Count an episode that was truncated after this many steps as finished.
        regressor: Anything with scikit-learn's `fit` and `predict`. Copies of it learn each action's return
            from the log's features, for the doubly robust estimate. The better they fit, the narrower the
            interval.

    Example:
        >>> log = Log(actions=[0, 1, 1], rewards=[1, 0, 1], propensities=[0.5, 0.5, 0.5])
        >>> round(evaluate(log, [0.8, 0.2])["weighted"].value, 4)
        0.8333
    """
    return _reports(log, [policy], gamma, confidence, return_bounds, max_weight, time_limit, regressor)[0]


def compare(
    log: Log,
    policy: Any = None,
    baseline: Any = "logged",
    gamma: float = 1.0,
    *,
    confidence: float = 0.95,
    return_bounds: Interval | None = None,
    max_weight: float | None = None,
    time_limit: int | None = None,
    regressor: Any = None,
) -> Lift:
    """Estimate how much more one policy would have earned than another.

    Both are judged on the same episodes, so the luck that they share cancels. `policy` and `baseline` are
    any targets that `evaluate` takes, and the other arguments are also as there. The default baseline is the
    policy that made the log.
    """
    targets = [policy, baseline]
    return Lift(*_reports(log, targets, gamma, confidence, return_bounds, max_weight, time_limit, regressor))


def _reports(
    log: Log,
    policies: list[Any],
    gamma: float,
    confidence: float,
    bounds: Interval | None,
    max_weight: float | None,
    time_limit: int | None,
    regressor: Any,
) -> list[Report]:
    if not isinstance(log, Log):
        raise ValueError(f"The first argument must be a Log, not a {type(log).__name__}: see read_log.")
    if not 0.5 <= confidence < 1:
        raise ValueError(f"confidence must be at least 0.5 and below 1, such as 0.95, not {confidence}.")
    model = cross_fitted_values if regressor is None else Regression(regressor, log)
    weighted = [WeightedLog(target_for(log, policy), checked_gamma(gamma), model) for policy in policies]
    if bounds is not None:
        bounds = _checked_bounds(weighted[0], bounds)
    if max_weight is not None:
        least = max(1, *(data.lightest.weights.max() * (1 - _ROUNDING) for data in weighted))
        if not least <= max_weight <= MAX_WEIGHT:
            raise ValueError(
                f"max_weight must be finite and, for this log, at least {least:g}: not {max_weight}."
            )
    cut_short = _cut_short(weighted[0], time_limit)
    return [Report(data, cut_short, confidence, bounds, max_weight) for data in weighted]


def _checked_bounds(data: WeightedLog, bounds: Interval) -> Interval:
    if np.shape(bounds) != (2,) or not -MAX_REWARD <= bounds[0] < bounds[1] <= MAX_REWARD:
        raise ValueError(f"The return bounds must be two finite numbers, the lower first, not {bounds}.")
    low, high = float(bounds[0]), float(bounds[1])
    returns, slack = data.returns_to_go, _ROUNDING * (high - low)
    if returns.min() < low - slack or returns.max() > high + slack:
        row = np.argmax((returns < low - slack) | (returns > high + slack))
        problem = f"the return from here on is {returns[row]:g}, outside the bounds {low:g} to {high:g}"
        data.log.refuse("rewards", int(row), problem)
    return low, high


def _cut_short(data: WeightedLog, time_limit: int | None) -> Flags:
    if time_limit is None:
        return data.log.truncated
    if data.lengths.max() > time_limit:
        raise ValueError(f"The time limit is {time_limit}, but an episode has {data.lengths.max():,} steps.")
    return data.log.truncated & (data.lengths < time_limit)
