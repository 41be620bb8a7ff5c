"""The part of a bandit agent that knows its arms and observations, both of which may change as it runs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gym_mc.checks import whole_number
from gym_mc.spaces import MAX_TABLE_CELLS, Flags, Indices, Labels
from mc_agents.averaging import AveragingAgent
from mc_agents.bandits.labels import OpenLabels, checked_arms, space_of
from mc_agents.bases.offline import OfflineBandit
from mc_agents.logs.categories import labels_of


class _ActiveArms:
    """`agent.arms` takes the constructor's argument, and reads as the arms that can now be chosen."""

    def __get__(self, agent: "Roster | None", owner: type) -> list[Any] | None:
        if agent is None or not agent._is_bound:
            return None if agent is None else cast(Any, vars(agent).get("arms"))
        return labels_of(agent._state.actions.space)[: agent._n_active]

    def __set__(self, agent: "Roster", arms: Any) -> None:
        vars(agent)["arms"] = None if arms is None else checked_arms(arms)


@dataclass(kw_only=True, eq=False, repr=False)
class Roster(OfflineBandit, AveragingAgent):
    """A table has a column for each of `arms`, and after those for each removed arm, which is masked."""

    n_arms: int | None = None
    arms: Any = _ActiveArms()

    # The fields of a cell that describe the arm, and so are the same at every observation.
    _arm_fields: ClassVar[tuple[str, ...]] = ("blocked",)

    def __post_init__(self) -> None:
        arms = vars(self)["arms"]
        if arms is not None and self.n_arms not in (None, len(arms)):
            raise ValueError(f"n_arms is {self.n_arms}, but {len(arms)} arms are named.")
        super().__post_init__()
        if not self._is_bound and (actions := self._given_arms()) and (observations := self._live_space()):
            self._bind(observations, actions)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "n_arms" and value is not None:
            value = whole_number(name, value, low=1, high=MAX_TABLE_CELLS)
        if name in ("arms", "n_arms") and self._is_bound and value != getattr(self, name):
            raise ValueError(
                f"{name} cannot be set once the agent has its tables. Use add_arm and remove_arm."
            )
        super().__setattr__(name, value)

    @property
    def _n_active(self) -> int:
        arms = vars(self)["arms"]
        return len(arms) if arms else self._state.actions.size

    def _given_arms(self) -> spaces.Space[Any] | None:
        arms = vars(self)["arms"]
        return space_of(arms) if arms else spaces.Discrete(self.n_arms) if self.n_arms else None

    def _live_space(self) -> spaces.Space[Any] | None:
        """The observations of an agent that has no environment, if it can tell them."""
        return spaces.Discrete(1)

    def _bind(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        arms = vars(self)["arms"]
        if arms:
            names = getattr(action_space, "labels", None) or range(getattr(action_space, "n", 0))
            fits = list(names[: len(arms)]) == arms
        else:
            fits = self.n_arms is None or action_space == spaces.Discrete(self.n_arms)
        if not fits:
            own = self._given_arms()
            raise ValueError(f"The agent's action space is {own}, but the environment's is {action_space}.")
        # Arms alone make tables with one row, which give way to those of a file or an environment.
        is_blank = (
            self._is_bound and (arms or self.n_arms) and self.env is None and not self._state.has_learnt
        )
        if is_blank and (self.observation_space, self.action_space) != (observation_space, action_space):
            blank, self._bound_state = self._bound_state, None
            try:
                super()._bind(observation_space, action_space)
            finally:
                self._bound_state = self._bound_state or blank
        else:
            super()._bind(observation_space, action_space)

    def _widen(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        super()._widen(observation_space, action_space)
        self._start_afresh()

    def _best_overall(self, legal: Flags) -> Indices:
        self._rank_actions()  # arms may have moved, and live rewards come in, since the log was learnt
        return super()._best_overall(legal)

    def _start_afresh(self) -> None:
        """Have the rules work out again all that they derive from the estimates."""

    def _set_arms(self, active: list[Hashable], removed: list[Hashable]) -> None:
        self._widen(self.observation_space, space_of(active + removed))
        state = self._state
        state.Q["blocked"], state.masked = np.arange(state.actions.size) >= len(active), bool(removed)
        is_numbered = not removed and isinstance(state.actions.space, spaces.Discrete)
        vars(self).update(arms=None if is_numbered else active, n_arms=len(active) if is_numbered else None)

    def _unseen(self, observation: Any) -> list[Hashable]:
        """The labels that would get a new row. An environment's observations are all declared."""
        state = self._state
        if self.env is not None:
            return []
        if not isinstance(state.observations, OpenLabels):
            space, is_live = state.observations.space, vars(self)["arms"] or self.n_arms
            is_count = isinstance(space, spaces.Discrete) and not space.start and (is_live or space.n == 1)
            if not (is_count or isinstance(space, Labels)):
                return []
            state.observations = OpenLabels(labels_of(state.observations.space))
            state.queries.clear()
        return state.observations.unseen(observation)

    def _meet(self, observation: Any) -> None:
        """Give a row to each label that has none."""
        if not (unseen := self._unseen(observation)):
            return
        state = self._state
        n_rows = state.observations.size + len(unseen)
        if n_rows * state.actions.size > MAX_TABLE_CELLS:
            raise ValueError(f"A table holds at most {MAX_TABLE_CELLS:,} pairs of an observation and an arm.")
        if state.Q.base is None or len(state.Q.base) < n_rows:
            blank = self._new_state(spaces.Discrete(1), state.actions.space)
            state.Q, state.V = _with_room(state.Q, blank.Q, n_rows), _with_room(state.V, blank.V, n_rows)
        state.Q, state.V = cast(Any, state.Q.base)[:n_rows], cast(Any, state.V.base)[:n_rows]
        for name in self._arm_fields:
            state.Q[name][-len(unseen) :] = state.Q[name][0]
        cast(OpenLabels, state.observations).add(unseen)
        state.queries.clear()  # they hold the old tables


def _with_room(table: NDArray[Any], blank_row: NDArray[Any], n_rows: int) -> NDArray[Any]:
    """The table as a view of a longer one, so that rows can be added without a copy for each."""
    longer = np.empty((n_rows + len(table) // 2, *table.shape[1:]), table.dtype)
    longer[: len(table)], longer[len(table) :] = table, blank_row
    return longer[: len(table)]
