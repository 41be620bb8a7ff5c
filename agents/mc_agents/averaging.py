"""Standard errors, for the agents that can have them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Floats
from mc_agents.agent import Agent
from mc_agents.engine.kernels import greedy_actions
from mc_agents.rules.estimates import has_spread, range_of_returns, standard_error


@dataclass(kw_only=True, eq=False, repr=False)
class AveragingAgent(Agent):
    """An agent whose estimates are averages of sampled returns, and so have standard errors."""

    def standard_errors(self, observation: Any) -> Floats:
        """The standard error of each action's value, infinite where the returns so far cannot tell."""
        return self._errors(self._state.Q[self._states(observation)])

    def undecided_states(self, z: float = 2.0) -> list[Any]:
        """The visited observations whose best action leads another by no more than `z` standard errors."""
        if not 0 < z < np.inf:
            raise ValueError(f"z must be a number above 0, not {z!r}.")
        states = np.flatnonzero(self._state.Q["count"].any(axis=1))
        cells = self._state.Q[states]
        best = (np.arange(len(states)), self._ask(greedy_actions, states))
        values, errors = cells["value"], self._errors(cells)
        close = values[best][:, None] - values <= z * np.hypot(errors[best][:, None], errors)
        close[best] = False
        undecided = (close & ~cells["blocked"]).any(axis=1)
        return [self._state.observations.element(state) for state in states[undecided].tolist()]

    def _errors(self, cells: NDArray[Any]) -> Floats:
        # Only equal returns need the pass over the whole table.
        equal = (cells["count"] > 0) & ~has_spread(cells)
        return standard_error(cells, range_of_returns(self._state.Q) if equal.any() else np.inf)
