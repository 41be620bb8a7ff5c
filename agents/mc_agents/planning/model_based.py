"""How an agent's learnt model is sized, saved, and moved when a log adds to its spaces."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from gym_mc.spaces import Floats, Indices, table_indexers
from mc_agents.bases.batch import BatchQLearning
from mc_agents.bases.temporal_difference import TemporalDifferenceAgent
from mc_agents.planning.model import fill_model, model_memory, outcomes_of
from mc_agents.planning.scouts import START_MEMORY, STATE_WEAR_FIELD
from mc_agents.planning.sweeping import QUEUE_MEMORY
from mc_agents.state import AgentState


@dataclass(kw_only=True, eq=False, repr=False)
class ModelBasedAgent(TemporalDifferenceAgent, BatchQLearning):
    """It has the arrays of `model`, `sweeping` and `scouts`, and keeps each state's best value in V."""

    state_fields = (*TemporalDifferenceAgent.state_fields, STATE_WEAR_FIELD)
    memory: ClassVar = {**TemporalDifferenceAgent.memory, **QUEUE_MEMORY, **START_MEMORY}

    def _new_state(self, observation_space: Space[Any], action_space: Space[Any]) -> AgentState:
        sizes = (each.size for each in table_indexers(observation_space, action_space))
        vars(self)["memory"] = {**type(self).memory, **model_memory(*sizes)}
        return super()._new_state(observation_space, action_space)

    def _before_saving(self) -> None:
        self._state.extras |= {"outcomes": outcomes_of(self._state), "tried": self._tried()}

    def _after_loading(self) -> None:
        state = self._state
        fill_model(state, state.extras.pop("outcomes"), state.extras.pop("tried"))
        size, outcome = state.memory["queue"][0]
        queued = state.memory["heap"]["state"][:size]
        is_sound = np.array_equal(state.memory["places"][queued], np.arange(size))
        if not (is_sound and size >= 0 and 0 <= outcome <= state.memory["n_outcomes"][0]):
            raise ValueError("its queue does not fit its model")

    def _widen(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        old, outcomes = self._state, outcomes_of(self._state)
        super()._widen(observation_space, action_space)
        new = self._state
        states = new.observations.indices(old.observations.elements(np.arange(len(old.Q))))
        actions = new.actions.indices(old.actions.elements(np.arange(old.actions.size)))
        for column, renumbered in enumerate((states, actions, states)):
            outcomes[:, column] = renumbered[outcomes[:, column].astype(int)]
        fill_model(new, outcomes, np.flatnonzero(new.Q["count"]))
        new.memory["queue"][0] = 0, 0

    def _store_values(self, cells: tuple[Indices, Indices], values: Floats) -> None:
        super()._store_values(cells, values)
        rows = self._state.Q[cells[0]]
        self._state.V["value"][cells[0]] = np.where(rows["blocked"], -np.inf, rows["value"]).max(axis=1)

    def _tried(self) -> NDArray[Any]:
        pairs = self._state.memory["tried"][: self._state.memory["n_tried"][0]]
        return np.asarray(np.ravel_multi_index((pairs["state"], pairs["action"]), self._state.Q.shape))
