"""Share one `learn` among threads. Each plays on its own copy of the tables, merged between rounds."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from gym_mc.recognition import RecognisedEnv
from mc_agents.engine.algorithm import Algorithm
from mc_agents.engine.compiled import CompiledDriver
from mc_agents.engine.cursors import Run
from mc_agents.engine.request import NO_LIMIT, Counts, Request
from mc_agents.rules.base import NO_ACTION, Learner
from mc_agents.rules.merging import merge_averages
from mc_agents.state import AgentState

# A thread does not see what the others learn until the round ends. So a round adds at most this share to
# what is known, and Python sees Ctrl-C after this many steps of each.
_GROWTH, _LONGEST_SHARE = 1 / 4, 2**23
# A share that is shorter than this, or than this many steps for each cell, is not worth a merge.
_SHORTEST_SHARE, _STEPS_PER_CELL = 2**15, 4
_CACHE_LINE = 128


class _Worker(NamedTuple):
    learner: Learner
    run: Run
    data: Any


class ParallelDriver(CompiledDriver):
    """The first thread works on the agent's own arrays."""

    def __init__(
        self, state: AgentState, algorithm: Algorithm, env: Any, request: Request, copies: list[RecognisedEnv]
    ) -> None:
        if algorithm.is_mergeable is None:
            raise ValueError(
                "n_jobs is for Monte Carlo prediction and control, whose averages can be merged."
            )
        if not copies:
            raise ValueError(
                "n_jobs needs compiled learning, and this environment or callback has to be stepped. "
                "gym_mc.tabulate(env) makes an environment that need not be."
            )
        super().__init__(state, algorithm, env, request, copies)
        self._is_mergeable = algorithm.is_mergeable
        self._n_jobs, self._workers = request.n_jobs, list[_Worker]()
        self._serial_chunk, self.chunk = self.chunk, 2 * _LONGEST_SHARE * self._n_jobs
        self._rows = self.world.decision_observations  # play changes no others, and there may be many
        cells = len(self._rows) * state.actions.size
        self._shortest = max(_SHORTEST_SHARE, min(_STEPS_PER_CELL * cells, _LONGEST_SHARE))
        self._known_steps = int(state.Q["count"][self._rows].sum()) - self.counts().timesteps * (
            not request.reset_num_timesteps
        )

    def advance(self, stop: Counts) -> None:
        now = self.counts()
        # Threads finish their episodes, so they leave a little of the way for one thread to go exactly.
        steps, episodes = (
            int(0.995 * (end - done)) // self._n_jobs for end, done in zip(stop, now, strict=True)
        )
        fair = int(_GROWTH * (self._known_steps + now.timesteps)) // self._n_jobs
        share = Counts(min(steps, fair, _LONGEST_SHARE), episodes)
        if min(share) >= self._shortest and not self._recorders and self._can_merge():
            self._round(share)
        else:
            serial = min(self._serial_chunk, self._shortest * self._n_jobs)
            super().advance(stop._replace(timesteps=min(stop.timesteps, now.timesteps + serial)))

    def _can_merge(self) -> bool:
        return all(
            self._is_mergeable(each.memory)
            for each in (self.learner, *(each.learner for each in self._workers))
        )

    def _round(self, share: Counts) -> None:
        self.reserve(self.run.max_length)
        if not self._workers:
            self._workers = [self._new_worker() for _ in range(self._n_jobs - 1)]
        Q, V, counters, now = self.state.Q, self.state.V, self.state.counters, self.counts()
        origin = Q.take(self._rows, axis=0), V.take(self._rows), self.state.settings.copy()
        with ThreadPoolExecutor(len(self._workers)) as threads:
            shares = [threads.submit(self._play_share, worker, *origin, share) for worker in self._workers]
            self._play(self.learner, self.run, self.world.data, *np.add(now, share).tolist())
        for each in shares:
            each.result()
        if not self._can_merge():  # the task has turned out to need other estimates; the first thread goes on
            return
        for name, own, shared in (("Q", Q, origin[0]), ("V", V, origin[1])):
            tables = [own, *(getattr(worker.learner, name) for worker in self._workers)]
            merged, *others = (table.take(self._rows, axis=0) for table in tables)
            merge_averages([merged, *others], shared)
            _put_rows(own, self._rows, merged)
        self.algorithm.after_merge(self._rows)
        tape_end = counters["episodes"].item()
        for name in ("timesteps", "episodes", "total_return"):
            counters[name] += sum(worker.run.counters[name] for worker in self._workers)
        for name in ("returns", "lengths", "terminated"):  # the tape still ends with the latest episode
            counters[name] = np.roll(counters[name], counters["episodes"].item() - tape_end)

    def _play_share(self, worker: _Worker, Q: Any, V: Any, settings: Any, share: Counts) -> None:
        learner, run, _ = worker
        _put_rows(learner.Q, self._rows, Q)
        _put_rows(learner.V, self._rows, V)
        learner.settings[:] = settings
        run.counters["timesteps"] = run.counters["episodes"] = run.counters["total_return"] = 0
        self._play(*worker, *share)
        if run.cursors["action"][0] != NO_ACTION:
            self._play(*worker, NO_LIMIT, run.counters["episodes"].item() + 1)

    def _new_worker(self) -> _Worker:
        world = self.world
        data = _apart(world.data) if world.has_memory or not world.dynamics.reset_is_pure else world.data
        worker = _Worker(_apart(self.learner), _apart(self.run), data)
        words = np.random.SeedSequence(self.state.rng.tolist()).generate_state(3, np.uint64)
        worker.learner.rng[:], self.state.rng[0] = words[:2], words[2]
        worker.run.cursors["action"] = NO_ACTION
        return worker


def _put_rows(table: Any, rows: Any, records: Any) -> None:
    whole = f"V{table.itemsize}"  # much quicker than field by field
    table.view(whole)[rows] = records.view(whole)


def _apart(value: Any) -> Any:
    """A copy whose arrays share no cache line with any other, or threads would fight over them."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_apart, value))
    if not isinstance(value, np.ndarray):
        return value
    room = np.empty(value.nbytes + 2 * _CACHE_LINE, np.uint8)[_CACHE_LINE:-_CACHE_LINE]
    room[:] = value.ravel().view(np.uint8)
    return room.view(value.dtype).reshape(value.shape)
