"""Standard errors, for the agents that can have them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Floats, Indices
from mc_agents.agent import Agent
from mc_agents.engine.queries import greedy_actions
from mc_agents.rules.estimates import MIN_SAMPLES, has_spread, range_of_returns, standard_error

# An action whose recent returns were unlucky is left alone, so an estimate that forgets stays too low.
_NEGLECT = 1.5
# How many hardly tried actions an episode may pass, on average, before its return says nothing.
_MOST_UNTRIED = 6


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
        cells = self._state.Q[states]
        errors = self._sampling_errors(cells)
        if getattr(self, "step_size", None) is not None:
            errors = errors * _NEGLECT
        return errors if self.rules.after_episode is None else self._control_errors(cells, errors)

    def _sampling_errors(self, cells: NDArray[Any]) -> Floats:
        # Only equal returns need the pass over the whole table.
        equal = (cells["count"] > 0) & ~has_spread(cells)
        return standard_error(cells, range_of_returns(self._state.Q) if equal.any() else np.inf)

    def _control_errors(self, cells: NDArray[Any], errors: Floats) -> Floats:
        """A return is off by whatever was lost at each later choice, made while the policy was worse.

        A choice is seldom wrong by much more than its standard error, so allow that much for each. The loss
        has no bound if episodes keep passing actions that have hardly been tried.
        """
        Q, length = self._state.Q, max(self.num_timesteps / max(self.num_episodes, 1), 1)
        visits = Q["count"].sum(axis=1)
        hardly_tried = ((Q["count"] < MIN_SAMPLES) & ~Q["blocked"]).any(axis=1)
        if (length - 1) * visits[hardly_tried].sum() > _MOST_UNTRIED * visits.sum():
            return np.full_like(errors, np.inf)
        horizon = self._bootstrap_horizon(length)
        if horizon is None or not np.isfinite(errors).any():
            return errors * math.hypot(1, length - 1)
        # Every step to the true end may pass on a typical error. An estimate that is seldom updated may
        # also date from when the others were anywhere in their range.
        tried = Q[Q["count"] > 0]
        all_errors = self._sampling_errors(tried)
        known = np.isfinite(all_errors)
        typical = np.average(all_errors[known], weights=tried["count"][known])
        staleness = np.ptp(tried["value"]) * np.sqrt(cells["sum_squared_weights"])
        return np.asarray(np.hypot(horizon * np.maximum(errors, typical), staleness))

    def _bootstrap_horizon(self, length: float) -> float | None:
        """How many steps an estimate looks ahead, or None if states never recur and nothing is cut short."""
        task = self._state.memory.get("task")
        if task is None or "truncated_share" not in (task.dtype.names or ()):
            return None
        truncated, gamma = task["truncated_share"][0], self._settings["gamma"][0]
        if not truncated and not task["revisits"][0]:
            return None
        return float(min(length / max(1 - truncated, 0.01), 1 / max(1 - gamma, 1e-9)))
