"""When schedules are read, and how one is kept without its code. Users take `ByVisits` from here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mc_agents.settings import ByVisits as ByVisits
from mc_agents.settings import Schedule, Setting

SCHEDULE_POINTS = 1000


def schedules_of(
    settings: Mapping[str, Setting], given: Mapping[str, Any], values: Any
) -> Callable[[float], None] | None:
    """A function that moves the scheduled `values` to a progress remaining, or None if there are none."""
    scheduled = [
        (name, each, given[name], values[name]) for name, each in settings.items() if callable(given[name])
    ]

    def move_to(progress_remaining: float) -> None:
        for name, declared, schedule, current in scheduled:
            current[0] = declared.encode(name, schedule, progress_remaining)

    return move_to if scheduled else None


def schedule_stage(done: int, total: int) -> tuple[float, int]:
    """The progress remaining to give schedules now, and the count at which to ask them again.

    A run has a fixed number of stages, so a schedule costs next to nothing and can be saved as a table.
    """
    stages = SCHEDULE_POINTS if total >= 100_000 else SCHEDULE_POINTS // 10
    stage = min(done * stages // max(total, 1), stages)
    return (stages - stage) / stages, -((stage + 1) * total // -stages)


@dataclass(frozen=True, repr=False)
class TabulatedSchedule:
    """A schedule as its values at every progress that `schedule_stage` can give."""

    values: tuple[float, ...]

    @classmethod
    def of(cls, schedule: Schedule) -> "TabulatedSchedule":
        def value(point: int) -> float:
            try:
                return float(schedule(point / SCHEDULE_POINTS))
            except (ArithmeticError, ValueError):  # such as 1 / 0 at an end that learning never reaches
                return math.nan

        return cls(tuple(map(value, range(SCHEDULE_POINTS + 1))))

    def __call__(self, progress_remaining: float) -> float:
        return self.values[round(progress_remaining * SCHEDULE_POINTS)]

    def __repr__(self) -> str:
        return f"<schedule from {self.values[-1]:g} to {self.values[1]:g}>"
