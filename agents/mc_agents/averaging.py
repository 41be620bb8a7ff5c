"""Standard errors, for the agents that can have them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gym_mc.spaces import Floats
from mc_agents.agent import Agent
from mc_agents.engine.kernels import greedy_actions
from mc_agents.rules.estimates import standard_error


@dataclass(kw_only=True, eq=False, repr=False)
class AveragingAgent(Agent):
    """An agent whose estimates are averages of sampled returns, and so have standard errors."""

    def standard_errors(self, observation: Any) -> Floats:
        """The standard error of each action's value, infinite until it has two samples.

        It treats the returns as independent draws from one distribution.
        """
        return standard_error(self._state.Q[self._states(observation)])

    def undecided_states(self, z: float = 2.0) -> list[Any]:
        """The visited observations whose best action leads another by under `z` standard errors."""
        states = np.flatnonzero(self._state.Q["count"].any(axis=1))
        cells = self._state.Q[states]
        best = (np.arange(len(states)), self._ask(greedy_actions, states))
        values, errors = cells["value"], standard_error(cells)
        close = values[best][:, None] - values < z * np.hypot(errors[best][:, None], errors)
        close[best] = False
        undecided = (close & ~cells["blocked"]).any(axis=1)
        return [self._state.observations.element(state) for state in states[undecided].tolist()]
