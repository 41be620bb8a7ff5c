"""What the agents that evaluate a given policy have in common."""

from dataclasses import dataclass
from typing import Any

from gym_mc.spaces import Indices
from mc_agents.monte_carlo.given_policies import GivenPolicyAgent
from mc_agents.rules.estimates import standard_error


@dataclass(eq=False, repr=False)
class PredictionAgent(GivenPolicyAgent):
    """An agent that evaluates `policy`. `predict` follows that policy, or takes its likeliest action."""

    policy: Any

    def __post_init__(self) -> None:
        if self.policy is None:
            raise ValueError("A prediction agent needs a policy to evaluate.")
        super().__post_init__()

    def state_value_error(self, observation: Any) -> Any:
        """The standard error of `state_value`."""
        return standard_error(self._state.V[self._states(observation)])

    def _state_values(self, states: Indices) -> Any:
        return self._state.V["value"][states]

    def _greedy_actions(self, states: Indices) -> Any:
        return self._probabilities(states).argmax(axis=-1)
