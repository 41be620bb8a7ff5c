"""What one call of `learn` asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from gym_mc.checks import whole_number

NO_LIMIT = 2**61
_MOST_JOBS = 1024


class Counts(NamedTuple):
    timesteps: int
    episodes: int


class Callback(Protocol):
    """Something to call after each step of the environment, or of all a vector's copies.

    Attributes:
        is_periodic: Whether it acts only now and then, at steps that it can foretell, and reads no step.
    """

    is_periodic: bool

    def call(self, **step: Any) -> bool:
        """Returns whether learning should go on."""

    def quiet_calls(self) -> int:
        """How many of the coming calls would do nothing but count."""

    def skip(self, calls: int) -> None:
        """Count calls that were not made."""


@dataclass
class Request:
    """The arguments of `Agent.learn`, checked. Learning pauses at each of `stages` and ends at the last."""

    unit: str
    stages: Sequence[Any]
    max_episode_steps: int | None
    callback: Callback | None = None
    log_interval: Any = "auto"
    reset_num_timesteps: bool = True
    use_action_mask: bool | None = None
    n_jobs: int = 1

    def __post_init__(self) -> None:
        if self.unit not in Counts._fields:
            raise ValueError(f'unit must be "timesteps" or "episodes", not {self.unit!r}.')
        self.stages = [whole_number(f"total_{self.unit}", count) for count in self.stages]
        if not self.stages or self.stages != sorted(self.stages):
            raise ValueError("The counts must be one or more numbers, in increasing order.")
        if self.log_interval not in (None, "auto"):
            self.log_interval = whole_number("log_interval", self.log_interval, low=1)
        if self.max_episode_steps is not None:
            self.max_episode_steps = whole_number("max_episode_steps", self.max_episode_steps, low=1)
        if self.n_jobs != 1:
            from joblib import effective_n_jobs

            self.n_jobs = effective_n_jobs(whole_number("n_jobs", self.n_jobs, -_MOST_JOBS, _MOST_JOBS))
