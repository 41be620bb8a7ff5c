"""Checks of what users pass in, and the limits that they are held to."""

from collections.abc import Mapping, Sequence
from numbers import Real
from operator import index
from typing import Any, TypeVar

import numpy as np

Choice = TypeVar("Choice")

# Larger rewards would overflow the sums of squares behind standard errors.
MAX_REWARD = 1e100
# Where an episode is cut short if its environment has no time limit.
DEFAULT_MAX_EPISODE_STEPS = 100_000

NO_EPISODE = "No episode is in progress: call reset() first, and again whenever one ends."


def checked_action(action: Any, n_actions: int) -> int:
    """An action as a Python integer."""
    try:
        value = int(action) if isinstance(action, np.bool_) else index(action)
    except TypeError:
        value = -1
    if not 0 <= value < n_actions:
        raise ValueError(f"The action must be an integer from 0 to {n_actions - 1}, not {action!r}.")
    return value


def checked_choice(name: str, value: Choice, choices: Sequence[Choice]) -> Choice:
    """The one of `choices` that equals `value`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return choices[choices.index(value)]


def whole_number(name: str, value: Any, low: int = 0, high: float = 1e18) -> int:
    """A count from `low` to `high`. A float such as 1e6 will do."""
    number: Any = value if isinstance(value, int | Real) and not isinstance(value, bool) else low - 1
    if not low <= number <= high or number % 1:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,.9g}, not {value!r}.")
    return int(number)


def checked_gamma(gamma: Any) -> float:
    """A discount."""
    if not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
        raise ValueError(f"gamma must be a number from 0 to 1, not {gamma!r}.")
    return float(gamma)


def checked_scale(name: str, value: Any) -> float:
    """A standard deviation of rewards."""
    if not isinstance(value, Real) or not 0 <= float(value) <= MAX_REWARD:
        raise ValueError(f"{name} must be a number from 0 to {MAX_REWARD:g}, not {value!r}.")
    return float(value)


def chosen_start(options: Mapping[str, Any] | None, known: Sequence[str] = ("state",)) -> Any:
    """The observation that `reset`'s options ask to start in, or None. Refuses options not in `known`."""
    for name in options or ():
        checked_choice("A reset option", name, known)
    return options.get("state") if options else None
