"""What the agents that evaluate a given policy have in common."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.checks import MAX_REWARD
from gym_mc.spaces import Floats, Indices
from mc_agents.monte_carlo.bootstrapped import TRACING_FIELDS, traced_error
from mc_agents.monte_carlo.given_policies import GivenPolicyAgent
from mc_agents.settings import Rate, gamma_setting, setting, step_size_setting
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
    initial_value: float = setting(0.0, low=-MAX_REWARD, high=MAX_REWARD)
    step_size: Rate | None = step_size_setting()
    gamma: float = gamma_setting()

    state_fields = GivenPolicyAgent.state_fields + TRACING_FIELDS

    def __post_init__(self) -> None:
        if self.policy is None:
            raise ValueError("A prediction agent needs a policy to evaluate.")
        super().__post_init__()

    def state_value_error(self, observation: Any) -> Any:
        """The standard error of `state_value`."""
        return self._errors(self._state.V[self._states(observation)])

    def _initialise(self, state: AgentState) -> None:
        state.Q["value"] = state.V["value"] = self.initial_value

    def _errors(self, cells: NDArray[Any]) -> Floats:
        errors, Q = self._sampling_errors(cells), self._state.Q
        if not self._state.V["tracing"][0]:
            return errors
        values = np.append(Q["value"][Q["count"] > 0], self.initial_value)
        return traced_error(cells, errors, float(np.ptp(values)), self._counts_first_visits)

    @property
    def _counts_first_visits(self) -> bool:
        return bool(self._settings["first_visit"][0] == 1)

    def _state_values(self, states: Indices) -> Any:
        return self._state.V["value"][states]
