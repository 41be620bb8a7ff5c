"""Standard errors, for the agents that can have them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Floats, Indices
from mc_agents.agent import Agent
from mc_agents.engine.queries import greedy_actions
from mc_agents.rules.control_errors import (
    Episodes,
    bootstrapped_errors,
    ends_in_the_unknown,
    whole_return_widening,
)
from mc_agents.rules.estimates import has_spread, range_of_returns, standard_error
from mc_agents.state import TAPE_LENGTH

# An action whose recent returns were unlucky is left alone, so an estimate that forgets stays too low.
_NEGLECT = 1.5


@dataclass(kw_only=True, eq=False, repr=False)
class AveragingAgent(Agent):
    """An agent whose estimates are averages of sampled returns, and so have standard errors."""

    def standard_errors(self, observation: Any) -> Floats:
        """The standard error of each action's value, infinite where the returns so far cannot tell."""
        return self._errors(self._states(observation))

    def undecided_states(self, z: float = 2.0) -> list[Any]:
        """The visited observations whose best action leads another by no more than `z` standard errors."""
        if not 0 < z < np.inf:
            raise ValueError(f"z must be a number above 0, not {z!r}.")
        states = np.flatnonzero(self._state.Q["count"].any(axis=1))
        cells = self._state.Q[states]
        best = (np.arange(len(states)), self._ask(greedy_actions, states))
        values, errors = cells["value"], self._errors(states)
        close = values[best][:, None] - values <= z * np.hypot(errors[best][:, None], errors)
        close[best] = False
        undecided = (close & ~cells["blocked"]).any(axis=1)
        return [self._state.observations.element(state) for state in states[undecided].tolist()]

    def _errors(self, states: Indices) -> Floats:
        """The standard errors of Q in these states, with all that the agent's way of sampling adds."""
        cells, Q = self._state.Q[states], self._state.Q
        errors = self._sampling_errors(cells)
        if getattr(self, "step_size", None) is not None:
            errors = errors * _NEGLECT
        if self.rules.after_episode is None:
            return errors
        terminated = self._state.latest_episodes(TAPE_LENGTH)[2]
        episodes = Episodes(
            length=max(self.num_timesteps / max(self.num_episodes, 1), 1),
            truncated=1 - terminated.mean() if len(terminated) else 0.0,
        )
        if getattr(self, "_bootstraps", False):
            if ends_in_the_unknown(Q, self._state.V["cuts"], episodes):
                return np.full_like(errors, np.inf)
            gamma, is_chosen = self._settings["gamma"][0], self._settings["chooses_gamma"][0]
            return bootstrapped_errors(Q, cells, errors, episodes, gamma, is_chosen)
        return errors * whole_return_widening(Q, episodes, getattr(self, "textbook", False))

    def _sampling_errors(self, cells: NDArray[Any]) -> Floats:
        # Only equal returns need the pass over the whole table.
        equal = (cells["count"] > 0) & ~has_spread(cells)
        return standard_error(cells, range_of_returns(self._state.Q) if equal.any() else np.inf)
