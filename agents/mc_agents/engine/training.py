"""One call of `learn`: pick a driver, then run it in chunks between schedules, callbacks and logs."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from mc_agents.engine.algorithm import Algorithm
from mc_agents.engine.base import Driver
from mc_agents.engine.bypass import recognised_copies
from mc_agents.engine.compiled import CompiledDriver
from mc_agents.engine.parallel import ParallelDriver
from mc_agents.engine.request import NO_LIMIT, Counts, Request
from mc_agents.engine.stepping import SteppingDriver
from mc_agents.engine.vector import VectorDriver
from mc_agents.schedules import schedule_stage
from mc_agents.state import AgentState

_AUTO_LOG_ENTRIES = 20


def _choose_driver(state: AgentState, algorithm: Algorithm, env: Any, request: Request) -> Driver:
    copies = recognised_copies(env, request, algorithm.rules.start is not None)
    if request.n_jobs > 1:
        return ParallelDriver(state, algorithm, env, request, copies)
    if copies:
        return CompiledDriver(state, algorithm, env, request, copies)
    return (SteppingDriver if isinstance(env, gym.Env) else VectorDriver)(state, algorithm, env, request)


class Training:
    """Chunks end only where something is due, and where they end never changes what is learnt.

    Attributes:
        compiled: Whether it bypasses the environment's `step`.
        total: The count at which it ends, in the request's unit.
    """

    def __init__(self, state: AgentState, algorithm: Algorithm, env: Any, request: Request) -> None:
        self._state, self._request, self._move_schedules = state, request, algorithm.move_schedules
        self._driver = driver = _choose_driver(state, algorithm, env, request)
        self.compiled = isinstance(driver, CompiledDriver)
        if request.reset_num_timesteps:
            state.counters["timesteps"] = state.counters["episodes"] = state.counters["total_return"] = 0
        self._unit, self._start = request.unit, driver.counts()
        self.total = getattr(self._start, self._unit) + request.stages[-1]
        driver.budget = Counts(NO_LIMIT, NO_LIMIT)._replace(**{self._unit: self.total})

        self._periodic, self._calls = None, 0
        if request.callback and request.callback.is_periodic and not isinstance(driver, VectorDriver):
            self._periodic = request.callback
        else:
            driver.callback = request.callback
        self._log: Callable[[], None] | None = None
        self._log_unit, self._log_interval, self._next_log = "episodes", NO_LIMIT, NO_LIMIT

    def log_with(self, log: Callable[[], None]) -> None:
        """Call this at the request's `log_interval`."""
        self._log, self._log_interval = log, self._request.log_interval or NO_LIMIT
        if self._request.log_interval == "auto":
            self._log_unit, self._log_interval = (
                self._unit,
                max(self._request.stages[-1] // _AUTO_LOG_ENTRIES, 1),
            )
        self._next_log = getattr(self._start, self._log_unit) + self._log_interval

    def proceed(self, until: int = NO_LIMIT, show: Callable[[int], None] = lambda done: None) -> None:
        """Learn until this much of the request is done, or all of it, showing how much is."""
        driver, now, start = self._driver, self._driver.counts(), getattr(self._start, self._unit)
        self._state.resume_point = None
        try:
            while not driver.finished(now) and getattr(now, self._unit) < start + until:
                driver.advance(self._next_stop(now, start + until))
                now = driver.counts()
                if self._periodic:
                    self._call_back(now)
                overdue = getattr(now, self._log_unit) - self._next_log
                if self._log and overdue >= 0:
                    self._log()
                    self._next_log += (overdue // self._log_interval + 1) * self._log_interval
                show(getattr(now, self._unit) - start)
        finally:
            self._state.resume_point = driver.resume_point()

    def _next_stop(self, now: Counts, pause: int) -> Counts:
        stop = {"timesteps": now.timesteps + self._driver.chunk, "episodes": NO_LIMIT}
        done, due = getattr(now, self._unit), self.total
        if done >= self.total:  # a Monte Carlo agent is finishing its episode
            due, stop["episodes"] = NO_LIMIT, now.episodes + 1
        elif self._move_schedules:
            progress_remaining, due = schedule_stage(done, self.total)
            self._move_schedules(progress_remaining)
        if self._periodic:
            next_call = (self._calls + self._periodic.quiet_calls() + 1) * self._driver.steps_per_call
            stop["timesteps"] = min(stop["timesteps"], self._start.timesteps + next_call)
        stop[self._unit] = min(stop[self._unit], due, pause)
        stop[self._log_unit] = min(stop[self._log_unit], self._next_log)
        return Counts(stop["timesteps"], stop["episodes"])

    def _call_back(self, now: Counts) -> None:
        """Bring a periodic callback up to date. Only the last of the calls that it is owed can act."""
        assert self._periodic is not None
        calls, remainder = divmod(now.timesteps - self._start.timesteps, self._driver.steps_per_call)
        calls += bool(remainder) and self._driver.finished(now)
        if calls > self._calls:
            self._periodic.skip(calls - self._calls - 1)
            self._calls = calls
            self._state.resume_point = self._driver.resume_point()  # a checkpoint holds it
            self._driver.stopped = not self._periodic.call()
            self._state.resume_point = None
