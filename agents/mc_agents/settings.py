"""An agent's numeric parameters: their ranges, and their form in compiled code."""

from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass, field, fields
from functools import cache
from numbers import Real
from typing import Any, cast

import numpy as np

from gym_mc.checks import MAX_REWARD
from gym_mc.jit import Function
from mc_agents.rules.estimates import UNSET


@dataclass(frozen=True, repr=False)
class ByVisits:
    """The rate n0 / (n0 + N). For `epsilon` N is the state's visits so far, and for `step_size` the pair's.

    It starts at 1, and is a half after `n0` visits. As a step size, `ByVisits(1)` gives the sample average.
    """

    n0: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "n0", Setting(1e-6, 1e15).checked("ByVisits' n0", self.n0))

    def __repr__(self) -> str:
        return f"ByVisits({self.n0:.15g})"


Schedule = Callable[[float], float]
Rate = float | Schedule | ByVisits


@dataclass(frozen=True)
class Setting:
    """What one parameter may be.

    Attributes:
        fixed: Estimates made under one value mean nothing under another, so it cannot change after learning.
        by_visits: It may be `ByVisits`, so rules read it through `epsilon_in` or `given_step_size`.
        start: If the parameter is left at None, the rules choose its value, beginning with this one. They
            write to `settings.<name>`, and `settings.chooses_<name>` tells them that they may.
    """

    low: float = 0.0
    high: float = 1e100
    optional: bool = False
    schedulable: bool = False
    positive: bool = False
    whole: bool = False
    choices: Sequence[Any] = ()
    fixed: bool = False
    start: float | None = None
    by_visits: bool = False

    def is_chosen(self, value: Any) -> bool:
        """Whether this value leaves the choice to the rules."""
        return value is None and self.start is not None

    def encode(self, name: str, value: Any, progress_remaining: float = 1.0) -> float:
        """The float that rules see: a choice's position, a schedule's value, or `UNSET` for None."""
        if value is None and self.optional:
            return UNSET if self.start is None else self.start
        if self.choices:
            if value not in self.choices:
                raise ValueError(f"{name} must be {' or '.join(map(repr, self.choices))}, not {value!r}.")
            return self.choices.index(value)
        if self.by_visits and isinstance(value, ByVisits):
            return UNSET - value.n0
        if self.schedulable and callable(value):
            source = f", which its schedule gave at progress {progress_remaining}"
            return self.checked(name, value(progress_remaining), source)
        if self.checked(name, value) == 0 and self.positive:
            raise ValueError(f"{name} must be above 0.")
        return float(value)

    def checked(self, name: str, number: Any, source: str = "") -> float:
        is_number = isinstance(number, float | int | Real)
        if not is_number or not self.low <= number <= self.high or (self.whole and number % 1):
            kind = "whole number" if self.whole else "number"
            raise ValueError(
                f"{name} must be a {kind} from {self.low:g} to {self.high:g}, not {number!r}{source}."
            )
        return float(number)


@dataclass(frozen=True)
class _ReadBack:
    """Makes a setting that was left at None read as the value that the rules have chosen."""

    name: str
    default: Any

    def __get__(self, agent: Any, owner: type) -> Any:
        if agent is None:
            return self.default
        given = vars(agent).get(self.name, self.default)
        return float(agent._settings[self.name][0]) if given is None else given

    def __set__(self, agent: Any, value: Any) -> None:
        vars(agent)[self.name] = value


def setting(default: Any, **limits: Any) -> Any:
    """Declare a dataclass field that rules can read as `agent.settings.<name>`. See `Setting`."""
    if isinstance(default, bool):
        limits["choices"] = (False, True)
    return field(default=default, metadata={"setting": Setting(**{"optional": default is None, **limits})})


def gamma_setting() -> Any:
    return setting(1.0, high=1, fixed=True)


def initial_value_setting() -> Any:
    return setting(0.0, low=-MAX_REWARD, fixed=True)


def epsilon_setting(default: float | None, positive: bool = False) -> Any:
    return setting(default, high=1, schedulable=True, by_visits=True, positive=positive)


def step_size_setting() -> Any:
    return setting(None, high=1, schedulable=True, by_visits=True, positive=True)


# mypy does not see that classes are hashable.
_once_per_class: Callable[[Function], Function] = cast(Any, cache)


@_once_per_class
def settings_of(agent_class: type) -> dict[str, Setting]:
    if any(isinstance(each, Field) for kind in agent_class.__mro__ for each in vars(kind).values()):
        raise TypeError(
            f"{agent_class.__name__} needs the decorator @dataclass(kw_only=True, eq=False, repr=False)."
        )
    declared = [each for each in fields(agent_class) if "setting" in each.metadata]
    for each in declared:
        if each.metadata["setting"].start is not None:
            setattr(agent_class, each.name, _ReadBack(each.name, each.default))
    return {each.name: each.metadata["setting"] for each in declared}


@_once_per_class
def field_names(agent_class: type) -> frozenset[str]:
    return frozenset(each.name for each in fields(agent_class))


@_once_per_class
def settings_dtype(agent_class: type) -> np.dtype[Any]:
    declared = settings_of(agent_class)
    flags = [(f"chooses_{name}", "?") for name, each in declared.items() if each.start is not None]
    return np.dtype([*((name, "f8") for name in declared), *flags], align=True)
