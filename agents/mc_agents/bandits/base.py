"""The base of the bandit agents, and what lets several workers learn as one."""

import os
from copy import copy
from dataclasses import dataclass
from threading import RLock
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakSet

import numpy as np

from gym_mc.random import Rng, new_rng
from gym_mc.spaces import Floats
from mc_agents.bandits.forgetting import PULL_FIELDS
from mc_agents.bandits.journal import Journal
from mc_agents.bandits.pulls import ARM, OBSERVATION, REWARD
from mc_agents.bandits.ranking import RANKING_FIELDS
from mc_agents.bandits.serving import Serving
from mc_agents.bandits.uncertainty import ARM_FIELDS, REVIEW_FIELDS
from mc_agents.engine.request import Request
from mc_agents.engine.training import Training
from mc_agents.logs.categories import labels_of
from mc_agents.parameters import Fields
from mc_agents.saving import File
from mc_agents.settings import setting, settings_of

_UNRECORDED = (
    "It has no record of them: a worker records only what update gives it after it is loaded or copied, up "
    "to 512 MiB. Merge into the agent that it came from, and first merge any earlier file of it."
)

_every_agent: "WeakSet[BanditAgent]" = WeakSet()


class _Updates(NamedTuple):
    """A worker's journal, with the labels that its indices stand for."""

    counts: dict[int, int]
    writer: int | None
    pulls: Floats
    observations: list[Any]
    active: list[Any]
    removed: list[Any]


@dataclass(kw_only=True, eq=False, repr=False)
class BanditAgent(Serving):
    """An agent that seeks the best immediate reward, with one row of estimates for each observation.

    Args:
        n_arms: Makes the agent ready to `choose` and `update` with no environment. Its arms are 0, 1, ...
        arms: The same with names.
        half_life: After this many more pulls at its observation, a reward counts half as much. By default
            nothing is forgotten.
    """

    half_life: float | None = setting(None, low=1)

    state_fields: ClassVar[Fields] = PULL_FIELDS + RANKING_FIELDS

    def __post_init__(self) -> None:
        super().__post_init__()
        _every_agent.add(self)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "seed":
            self._use_stream(None)
        elif name in settings_of(type(self)) and name != "epsilon" and self._is_bound:
            self._start_afresh()
            if name == "rewards":  # the puller knows their range
                self._state.queries.clear()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            if tables := copy(self._bound_state):
                tables.observations = copy(tables.observations)
            own = {"_bound_state": tables, "_journal": self._journal.hand_on(self._n_pulls)}
            return super().__getstate__() | own | {"_lock": None, "_choice_rng": copy(self._choice_rng)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._lock = RLock()
        self._choice_rng = None if self.seed is None or self._choice_rng is None else self._choice_rng.copy()
        _every_agent.add(self)

    def merge(self, *workers: Self | File) -> Self:
        """Learn the updates that workers have had since they were loaded or copied, each update only once.

        The agent ends exactly as if it had been given them itself, one worker after another.

        Args:
            *workers: Agents like this one, or the files that they were saved to.
        """
        others = [each if isinstance(each, BanditAgent) else type(self).load(each) for each in workers]
        journals = [self._updates_of(other) for other in others]
        with self._lock:
            counts, news = self._journal.counts(self._n_pulls), []
            for place, updates in enumerate(journals):
                lacking = {author: n - counts.get(author, 0) for author, n in updates.counts.items()}
                writer = updates.writer
                has_all_rows = writer is not None and len(updates.pulls) == updates.counts.get(writer)
                n_new = max(lacking.pop(writer), 0) if writer is not None and has_all_rows else 0
                if missing := sum(n for n in lacking.values() if n > 0):
                    raise ValueError(
                        f"Worker {place} has learnt {missing:,} rewards that this agent lacks. {_UNRECORDED}"
                    )
                if n_new and writer is not None:
                    news.append(updates._replace(pulls=updates.pulls[-n_new:]))
                    self._check_rewards(news[-1].pulls[:, REWARD])
                    counts[writer] = updates.counts[writer]
            for updates in news:
                self._take(updates)
        return self

    @property
    def _n_pulls(self) -> int:
        return int(self._state.V["pulls"].sum()) if self._is_bound else 0

    def _updates_of(self, worker: "BanditAgent") -> _Updates:
        if type(worker) is not type(self) or worker._pulling().width != self._pulling().width:
            raise ValueError(f"{worker!r} on {worker.observation_space} is not an agent like {self!r}.")
        with worker._lock:
            journal = worker._journal
            return _Updates(
                journal.counts(worker._n_pulls),
                journal.writer,
                journal.table(worker._pulling().width),
                [] if worker._state.has_features else labels_of(worker._state.observations.space),
                *worker._active_and_removed(),
            )

    def _take(self, updates: _Updates) -> None:
        pulls, known = updates.pulls, self._pulling().columns
        active, removed = self._active_and_removed()
        if not all(arm in known for arm in updates.active + updates.removed):
            active += [arm for arm in updates.active if arm not in known]
            self._set_arms(active, removed + [arm for arm in updates.removed if arm not in known])
        columns = np.array([self._column(arm) for arm in updates.active + updates.removed])
        pulls[:, ARM] = columns[pulls[:, ARM].astype(np.int64)]
        if updates.observations:
            self._meet(updates.observations)
            pulls[:, OBSERVATION] = self._states(updates.observations)[pulls[:, OBSERVATION].astype(np.int64)]
        self._pulling().update(pulls)
        assert updates.writer is not None
        self._journal.inherited[updates.writer] = updates.counts[updates.writer]

    def _start_afresh(self) -> None:
        self._state.V["ranked"] = False

    def _become_worker(self, journal: Journal) -> None:
        self._journal = journal
        self._use_stream(new_rng(None))

    def _use_stream(self, rng: Rng | None) -> None:
        self._choice_rng = rng
        if self._is_bound:
            self._state.queries.clear()

    def _before_saving(self) -> None:
        self._state.extras |= self._journal.arrays(self._n_pulls)

    def _after_loading(self) -> None:
        state, journal = self._state, Journal.from_arrays(self._state.extras, self._n_pulls)
        state.V["ranked"], state.V["leader"] = False, 0
        self._become_worker(journal)
        self._pulling().check(journal.table(self._pulling().width))

    def _training(self, env: Any, request: Request, log_name: str) -> Training:
        if self._is_bound and (removed := self._active_and_removed()[1] if vars(self)["arms"] else None):
            raise ValueError(
                f"An environment offers every arm, but {removed[0]!r} has been removed. Add it back."
            )
        return super()._training(env, request, log_name)


class GuardedAgent(BanditAgent):
    """A bandit agent whose rules come from `uncertainty.guarded`."""

    cell_fields: ClassVar[Fields] = ARM_FIELDS
    state_fields: ClassVar[Fields] = BanditAgent.state_fields + REVIEW_FIELDS

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._state.V["review_at"] = 0


def _after_fork() -> None:
    """A server may load an agent and then fork its workers."""
    for agent in _every_agent:
        agent._lock = RLock()
        agent._become_worker(agent._journal.hand_on(agent._n_pulls))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
