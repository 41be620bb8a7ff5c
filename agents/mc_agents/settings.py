"""An agent's numeric parameters: their ranges, and their form in compiled code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Real
from typing import Any, cast

import numpy as np

from gym_mc.jit import Function
from mc_agents.rules.estimates import UNSET

Schedule = Callable[[float], float]
Rate = float | Schedule


@dataclass(frozen=True)
class Setting:
    """What one parameter may be."""

    low: float = 0.0
    high: float = 1e100
    optional: bool = False
    schedulable: bool = False
    positive: bool = False
    whole: bool = False
    choices: Sequence[Any] = ()

    def encode(self, name: str, value: Any, progress_remaining: float = 1.0) -> float:
        """The float that rules see: a choice's position, a schedule's value, or `UNSET` for None."""
        if value is None and self.optional:
            return UNSET
        if self.choices:
            if value not in self.choices:
                raise ValueError(f"{name} must be {' or '.join(map(repr, self.choices))}, not {value!r}.")
            return self.choices.index(value)
        scheduled = self.schedulable and callable(value)
        number = value(progress_remaining) if scheduled else value
        is_number = isinstance(number, float | int | Real)
        if not is_number or not self.low <= number <= self.high or (self.whole and number % 1):
            source = f", which its schedule gave at progress {progress_remaining}" if scheduled else ""
            kind = "whole number" if self.whole else "number"
            raise ValueError(
                f"{name} must be a {kind} from {self.low:g} to {self.high:g}, not {number!r}{source}."
            )
        if self.positive and number == 0 and not scheduled:
            raise ValueError(f"{name} must be above 0.")
        return float(number)


def setting(default: Any, **limits: Any) -> Any:
    """Declare a dataclass field that rules can read as `agent.settings.<name>`. See `Setting`."""
    if isinstance(default, bool):
        limits["choices"] = (False, True)
    return field(default=default, metadata={"setting": Setting(**{"optional": default is None, **limits})})


def gamma_setting() -> Any:
    return setting(1.0, high=1)


def epsilon_setting(default: float | None, positive: bool = False) -> Any:
    return setting(default, high=1, schedulable=True, positive=positive)


def step_size_setting() -> Any:
    return setting(None, high=1, schedulable=True, positive=True)


# mypy does not see that classes are hashable.
_once_per_class: Callable[[Function], Function] = cast(Any, cache)


@_once_per_class
def settings_of(agent_class: type) -> dict[str, Setting]:
    return {each.name: each.metadata["setting"] for each in fields(agent_class) if "setting" in each.metadata}


@_once_per_class
def settings_dtype(agent_class: type) -> np.dtype[Any]:
    return np.dtype([(name, "f8") for name in settings_of(agent_class)])
