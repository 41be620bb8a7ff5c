"""Checks of what users pass to an environment."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from operator import index
from typing import Any, TypeVar

import numpy as np

from gym_mc.model import MAX_REWARD

Choice = TypeVar("Choice")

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


def checked_count(name: str, value: Any, most: int = 2**62) -> int:
    """A whole number from 1 to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise ValueError(f"{name} must be an integer from 1 to {most:,}, not {value!r}.")
    return int(value)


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
