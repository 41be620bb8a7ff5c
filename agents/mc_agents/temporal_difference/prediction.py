"""TD(0), n-step TD and TD(λ): Sutton & Barto, sections 6.1, 7.1 and 12.2."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.bases.given_policies import GIVEN_POLICY
from mc_agents.bases.prediction import PredictionAgent
from mc_agents.rules.base import Learner, Rules
from mc_agents.rules.estimates import PLAIN_CELL, UNSET, Cell, given_step_size, step_toward
from mc_agents.rules.n_step import N_STEP_MEMORY, learn_n_step
from mc_agents.rules.step_sizes import DRIFT_FIELDS, adaptive_step_size
from mc_agents.rules.traces import TRACE_MEMORY, current_value, learn_with_traces, state_cell
from mc_agents.temporal_difference.look_ahead import LookAheadAgent


@inline
def update(
    agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
) -> None:
    settings, is_last = agent.settings, terminated or truncated
    if settings.trace_decay > 0:
        next_value = 0.0 if terminated else current_value(state_cell, agent, next_state, 0)
        target = reward + settings.gamma * next_value
        error = target - current_value(state_cell, agent, state, 0)
        step_size = _step_size(agent, agent.V[state], error)
        learn_with_traces(state_cell, agent, state, 0, error, step_size, settings.step_size == UNSET, is_last)
        _learn_action_value(agent, state, action, target)
        return
    next_value = 0.0 if terminated else agent.V[next_state].value
    if settings.n > 1:
        learn_n_step(_learn, agent, state, action, reward, next_value, is_last)
    else:
        _learn(agent, state, action, reward + settings.gamma * next_value)


@inline
def _learn(agent: Learner, state: int, action: int, G: float) -> None:
    """V(S) ← V(S) + α·(G - V(S))."""
    step_toward(agent.V[state], G, _step_size(agent, agent.V[state], G - agent.V[state].value))
    _learn_action_value(agent, state, action, G)


@inline
def _learn_action_value(agent: Learner, state: int, action: int, G: float) -> None:
    """Q has the same targets as V. Unless there is a step size, it is their average, favouring later ones."""
    cell = agent.Q[state, action]
    step_size = given_step_size(agent, cell)
    step_toward(cell, G, 4 / (cell.count + 4) if step_size == UNSET else step_size)


@inline
def _step_size(agent: Learner, cell: Cell, error: float) -> float:
    step_size = given_step_size(agent, cell)
    if step_size != UNSET:
        return step_size
    # The values reported average V's noise away, but not its lag. One step carries least, so it lags most.
    least = 2.0 if agent.settings.n == 1 and agent.settings.trace_decay == 0 else 1.0
    least = min(least / math.sqrt(cell.count + 1), 1.0)
    return max(adaptive_step_size(cell, error, cell.count + 1), least)


@dataclass(kw_only=True, eq=False, repr=False)
class TDPrediction(LookAheadAgent, PredictionAgent):
    """Estimates a policy's V and Q by following it, and moving each estimate toward a later one.

    Args:
        n: How many rewards a target holds before it takes an estimate for the rest.
        trace_decay: λ, for eligibility traces in place of `n`.
    """

    rules = Rules(GIVEN_POLICY, after_step=update)
    policies = ("policy",)
    cell, cell_fields = PLAIN_CELL, (("policy", "f8"),)
    state_fields = (*PredictionAgent.state_fields, *DRIFT_FIELDS)
    memory: ClassVar = N_STEP_MEMORY | TRACE_MEMORY
    _merges = False

    @property
    def _traced_cells(self) -> Any:
        return self._state.V[:, None]

    def _table_errors(self, *_: Any) -> NoReturn:
        raise ValueError("TD's estimates rest on one another, and have no standard errors. Use MCPrediction.")

    def _state_values(self, states: Indices) -> Any:
        if self.step_size is None:
            return self._policy_values(states)  # Σ π·Q is an average over time of V (Polyak & Juditsky 1992)
        return super()._state_values(states)
