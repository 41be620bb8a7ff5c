"""What the agents that evaluate a given policy have in common."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from gym_mc.spaces import Floats, Indices
from mc_agents.bases.given_policies import GivenPolicyAgent
from mc_agents.rules.lineage import LINEAGE_MEMORY, traced_error
from mc_agents.settings import Rate, gamma_setting, initial_value_setting, step_size_setting
from mc_agents.state import AgentState


@dataclass(eq=False, repr=False)
class PredictionAgent(GivenPolicyAgent):
    """An agent that evaluates `policy`. `predict` follows that policy, or takes its likeliest action.

    Args:
        policy: The policy to evaluate.
        initial_value: Every estimate before its first return.
        step_size: A rate or schedule, for constant-α Monte Carlo. By default returns are averaged.
        gamma: The discount.
    """

    policy: Any
    _: KW_ONLY
    initial_value: float = initial_value_setting()
    step_size: Rate | None = step_size_setting()
    gamma: float = gamma_setting()

    memory = LINEAGE_MEMORY

    def __post_init__(self) -> None:
        if self.policy is None:
            raise ValueError("A prediction agent needs a policy to evaluate.")
        super().__post_init__()

    def state_value_error(self, observation: Any) -> Any:
        """The standard error of `state_value`."""
        return self._table_errors("V", self._states(observation))[()]

    def _initialise(self, state: AgentState) -> None:
        super()._initialise(state)
        if self.initial_value:  # zeros that are never written take no memory
            state.Q["value"] = state.V["value"] = self.initial_value

    def _is_mergeable(self, memory: Any) -> bool:
        return super()._is_mergeable(memory) and not memory.task["traced"][0]

    def _errors(self, states: Indices) -> Floats:
        return self._table_errors("Q", states)

    def _table_errors(self, table: Literal["Q", "V"], states: Indices) -> Floats:
        state = self._state
        cells = getattr(state, table)[states]
        errors = self._sampling_errors(cells)
        if not state.memory["task"]["traced"][0]:
            return errors
        values = np.append(state.Q["value"][state.Q["count"] > 0], self.initial_value)
        lineage = state.memory[f"{table}_lineage"][states]
        return traced_error(
            cells, lineage, errors, float(np.ptp(values)), self._settings["first_visit"][0] == 1
        )

    def _state_values(self, states: Indices) -> Any:
        return self._state.V["value"][states]
