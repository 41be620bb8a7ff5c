"""One call of `learn`: pick a driver, then run it in stretches between schedules, logs and the bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from gym_mc.known import UnknownEnvironment, recognise
from mc_agents.drivers.base import NO_LIMIT, Counts, Driver
from mc_agents.drivers.compiled import CompiledDriver
from mc_agents.drivers.stepping import SteppingDriver
from mc_agents.drivers.vector import VectorDriver
from mc_agents.settings import schedule_stage, settings_of, whole_number

if TYPE_CHECKING:
    from mc_agents.agent import Agent

_AUTO_LOG_ENTRIES = 20


@dataclass
class Request:
    """The arguments of `Agent.learn`, checked."""

    total_timesteps: Any
    total_episodes: Any
    callback: Any
    log_interval: Any
    tb_log_name: str
    reset_num_timesteps: bool
    progress_bar: bool
    use_action_mask: bool
    max_episode_steps: int | None

    def __post_init__(self) -> None:
        if (self.total_timesteps is None) == (self.total_episodes is None):
            raise ValueError("Give learn either a number of timesteps or total_episodes=.")
        self.unit = "timesteps" if self.total_episodes is None else "episodes"
        self.amount = whole_number(f"total_{self.unit}", getattr(self, f"total_{self.unit}"))
        if self.log_interval not in (None, "auto"):
            self.log_interval = whole_number("log_interval", self.log_interval, low=1)
        if self.max_episode_steps is not None:
            self.max_episode_steps = whole_number("max_episode_steps", self.max_episode_steps, low=1)
        if self.callback:
            from mc_agents.sb3 import as_callback

            self.callback = as_callback(self.callback)


def train(agent: "Agent", request: Request) -> None:
    driver = _choose_driver(agent, request)
    agent.compiled = isinstance(driver, CompiledDriver)
    if request.reset_num_timesteps:
        agent.tally.fill(0)
    total = getattr(driver.counts(), request.unit) + request.amount
    driver.budget = Counts(NO_LIMIT, NO_LIMIT)._replace(**{request.unit: total})
    logged = agent.start_logs(request.tb_log_name, request.reset_num_timesteps)
    log_interval = request.log_interval if logged else None

    if callback := request.callback:
        callback.init_callback(agent)
        # SB3's progress bar needs a number of timesteps, or None where there is no telling.
        known_total = total if request.unit == "timesteps" else float("inf")
        names = {"self": agent, "total_timesteps": known_total, "tb_log_name": request.tb_log_name}
        callback.on_training_start(names, {})
        callback.on_rollout_start()
        driver.callback = callback
    agent.bookmark = {}
    try:
        with _progress_bar(agent, request, total) as show:
            _run(agent, driver, request.unit, log_interval, show)
    finally:
        agent.bookmark = driver.bookmark()
    if callback:
        callback.on_rollout_end()
        callback.on_training_end()


def _choose_driver(agent: "Agent", request: Request) -> Driver:
    if not isinstance(agent.env, gym.Env):
        return VectorDriver(agent, request)
    if request.callback or request.use_action_mask:
        return SteppingDriver(agent, request)
    try:
        known = recognise(agent.env)
    except UnknownEnvironment:
        return SteppingDriver(agent, request)
    return CompiledDriver(agent, request, known)


def _run(agent: "Agent", driver: Driver, unit: str, log_interval: Any, show: Callable[[int], None]) -> None:
    """Stretches end only where something is due, and where they end never changes what is learnt."""
    total, now = getattr(driver.budget, unit), driver.counts()
    log_unit = unit if log_interval == "auto" else "episodes"
    if log_interval == "auto":
        log_interval = max((total - getattr(now, unit)) // _AUTO_LOG_ENTRIES, 1)
    next_log = getattr(now, log_unit) + (log_interval or NO_LIMIT)
    schedules = schedules_of(agent)

    while not driver.finished(now):
        stop = {"timesteps": NO_LIMIT, "episodes": NO_LIMIT}
        if getattr(now, unit) >= total:
            stop["episodes"] = now.episodes + 1
        elif schedules:
            progress_remaining, stop[unit] = schedule_stage(getattr(now, unit), total)
            schedules(progress_remaining)
        else:
            stop[unit] = total
        stop[log_unit] = min(stop[log_unit], next_log)
        driver.advance(Counts(min(stop["timesteps"], now.timesteps + driver.stretch), stop["episodes"]))

        now = driver.counts()
        if getattr(now, log_unit) >= next_log:
            agent.dump_logs()
            next_log += ((getattr(now, log_unit) - next_log) // log_interval + 1) * log_interval
        show(getattr(now, unit))


def schedules_of(agent: "Agent") -> Callable[[float], None] | None:
    """A function that moves the agent's schedules to a progress remaining, or None if it has none."""
    scheduled = [
        (name, declared, getattr(agent, name), agent.settings[name])
        for name, declared in settings_of(type(agent)).items()
        if callable(getattr(agent, name))
    ]

    def move_to(progress_remaining: float) -> None:
        for name, declared, schedule, current in scheduled:
            current[0] = declared.encode(name, schedule, progress_remaining)

    return move_to if scheduled else None


@contextmanager
def _progress_bar(agent: "Agent", request: Request, total: int) -> Iterator[Callable[[int], None]]:
    if not request.progress_bar:
        yield lambda done: None
        return
    from rich.progress import Progress

    with Progress() as bar:
        task = bar.add_task(type(agent).__name__, total=request.amount)
        yield lambda done: bar.update(task, completed=done - total + request.amount)
