"""One call of `learn`: pick a driver, then run it in stretches between schedules, logs and the bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from gym_mc.checks import whole_number
from gym_mc.recognition import UnknownEnvironment, recognise
from mc_agents.engine.base import NO_LIMIT, Counts, Driver
from mc_agents.engine.compiled import CompiledDriver
from mc_agents.engine.stepping import SteppingDriver
from mc_agents.engine.vector import VectorDriver
from mc_agents.schedules import schedule_stage, schedules_of

if TYPE_CHECKING:
    from mc_agents.agent import Agent

_AUTO_LOG_ENTRIES = 20


@dataclass
class Request:
    """The arguments of `Agent.learn`, checked. Learning pauses at each of `stages` and ends at the last."""

    unit: str
    stages: Sequence[Any]
    max_episode_steps: int | None
    tb_log_name: str
    callback: Any = None
    log_interval: Any = "auto"
    reset_num_timesteps: bool = True
    progress_bar: bool = False
    use_action_mask: bool = False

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
        if self.callback:
            from mc_agents.sb3 import as_callback

            self.callback = as_callback(self.callback)


def train(agent: "Agent", env: Any, request: Request) -> Iterator[int]:
    """Learn as requested, yielding the count of each stage as it is reached."""
    if env is not None:
        agent.set_env(env)
    if agent.env is None:
        raise ValueError("There is no environment to learn in: call learn(env, n).")
    driver = _choose_driver(agent, request)
    agent.compiled = isinstance(driver, CompiledDriver)
    if request.reset_num_timesteps:
        agent.tally.fill(0)
    run = _Run(agent, driver, request)

    if callback := request.callback:
        callback.init_callback(agent)
        # SB3's progress bar takes an infinite total to mean that there is no telling.
        total_timesteps = run.total if request.unit == "timesteps" else float("inf")
        names = {"self": agent, "total_timesteps": total_timesteps, "tb_log_name": request.tb_log_name}
        callback.on_training_start(names, {})
        callback.on_rollout_start()
        driver.callback = callback
    *pauses, amount = request.stages
    agent.bookmark = {}
    try:
        with _progress_bar(type(agent).__name__, amount, request.progress_bar) as show:
            for count in pauses:
                run.proceed(count, show)
                agent.bookmark = driver.bookmark()
                yield count
                agent.bookmark = {}
            run.proceed(NO_LIMIT, show)
    finally:
        agent.bookmark = driver.bookmark()
    if callback:
        callback.on_rollout_end()
        callback.on_training_end()
    yield amount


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


class _Run:
    """Stretches end only where something is due, and where they end never changes what is learnt."""

    def __init__(self, agent: "Agent", driver: Driver, request: Request) -> None:
        self._agent, self._driver, self._unit = agent, driver, request.unit
        now, amount = driver.counts(), request.stages[-1]
        self._start = getattr(now, self._unit)
        self.total = self._start + amount
        driver.budget = Counts(NO_LIMIT, NO_LIMIT)._replace(**{self._unit: self.total})
        self._schedules = schedules_of(agent)

        logged = agent.start_logs(request.tb_log_name, request.reset_num_timesteps)
        self._log_unit, self._log_interval = "episodes", (logged and request.log_interval) or NO_LIMIT
        if self._log_interval == "auto":
            self._log_unit, self._log_interval = self._unit, max(amount // _AUTO_LOG_ENTRIES, 1)
        self._next_log = getattr(now, self._log_unit) + self._log_interval

    def proceed(self, until: int, show: Callable[[int], None]) -> None:
        """Learn until this much of the request is done, or all of it."""
        driver, now, pause = self._driver, self._driver.counts(), self._start + until
        while not driver.finished(now) and getattr(now, self._unit) < pause:
            driver.advance(self._next_stop(now, pause))
            now = driver.counts()
            overdue = getattr(now, self._log_unit) - self._next_log
            if overdue >= 0:
                self._agent.dump_logs()
                self._next_log += (overdue // self._log_interval + 1) * self._log_interval
            show(getattr(now, self._unit) - self._start)

    def _next_stop(self, now: Counts, pause: int) -> Counts:
        stop = {"timesteps": now.timesteps + self._driver.stretch, "episodes": NO_LIMIT}
        done, due = getattr(now, self._unit), self.total
        if done >= self.total:  # a Monte Carlo agent is finishing its episode
            due, stop["episodes"] = NO_LIMIT, now.episodes + 1
        elif self._schedules:
            progress_remaining, due = schedule_stage(done, self.total)
            self._schedules(progress_remaining)
        stop[self._unit] = min(stop[self._unit], due, pause)
        stop[self._log_unit] = min(stop[self._log_unit], self._next_log)
        return Counts(stop["timesteps"], stop["episodes"])


@contextmanager
def _progress_bar(name: str, total: int, wanted: bool) -> Iterator[Callable[[int], None]]:
    if not wanted:
        yield lambda done: None
        return
    from rich.progress import Progress

    with Progress() as bar:
        task = bar.add_task(name, total=total)
        yield lambda done: bar.update(task, completed=done)
