"""SARSA, n-step SARSA and SARSA(λ): Sutton & Barto, sections 6.4, 7.2 and 12.7."""

from dataclasses import dataclass
from typing import Any

from gymnasium import Space

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.bases.temporal_difference import TemporalDifferenceAgent, learn_toward, step_size_for
from mc_agents.rules.actions import EPSILON_GREEDY, action_value, soft_action
from mc_agents.rules.base import NO_ACTION, Learner, Rules, n_actions
from mc_agents.rules.control import explore, watch_on_policy
from mc_agents.rules.estimates import UNSET
from mc_agents.rules.memory import Array
from mc_agents.rules.n_step import N_STEP_MEMORY, learn_n_step
from mc_agents.rules.scouting import is_scouting, scout_action
from mc_agents.rules.traces import TRACE_MEMORY, current_value, learn_with_traces, pair_cell
from mc_agents.state import AgentState
from mc_agents.temporal_difference.look_ahead import LookAheadAgent

# What `_choose_next` would give after the last step.
_END = NO_ACTION, 0.0, False
_LAST_VISIT = {"last_visit": Array("states", "actions", dtype=[("value", "f8"), ("step_size", "f8")])}


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    if terminated:
        learn_toward(agent, state, action, reward)
        return NO_ACTION
    next_action, next_value, scouts = _choose_next(agent, next_state)
    learn_toward(agent, state, action, reward + agent.settings.gamma * next_value)
    return scout_action(agent, next_state) if scouts else next_action


@inline
def update_n_step(
    agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
) -> int:
    next_action, next_value, scouts = _END if terminated else _choose_next(agent, next_state)
    learn_n_step(learn_toward, agent, state, action, reward, next_value, terminated or truncated or scouts)
    return scout_action(agent, next_state) if scouts else next_action


@inline
def update_with_traces(
    agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
) -> int:
    if not terminated:
        for each in range(n_actions(agent)):  # a value collects what its trace has earned when it is read
            current_value(pair_cell, agent, next_state, each)
    next_action, next_value, scouts = _END if terminated else _choose_next(agent, next_state)
    error = reward + agent.settings.gamma * next_value - current_value(pair_cell, agent, state, action)
    step_size = _traced_step_size(agent, state, action)
    bounded, is_last = agent.settings.step_size == UNSET, terminated or truncated or scouts
    learn_with_traces(pair_cell, agent, state, action, error, step_size, bounded, is_last)
    return scout_action(agent, next_state) if scouts else next_action


@inline
def _traced_step_size(agent: Learner, state: int, action: int) -> float:
    """α adapts to all the errors that reached the pair since its last visit, of which δ was only one."""
    cell, last = agent.Q[state, action], agent.memory.last_visit[state, action]
    errors = (cell.value - last.value) / last.step_size if last.step_size else 0.0
    step_size = step_size_for(agent, cell, agent.memory.pairs[state, action], errors)
    last.value, last.step_size = cell.value, step_size
    return step_size


@inline
def _choose_next(agent: Learner, next_state: int) -> tuple[int, float, bool]:
    """A', Q(S', A'), and whether a scout acts instead. A return then stops there, with the policy's value."""
    next_action = soft_action(action_value, agent, next_state, agent.settings.epsilon)
    scouts = agent.settings.chooses_epsilon and is_scouting(agent)
    return next_action, agent.Q[next_state, next_action].value, scouts


@dataclass(kw_only=True, eq=False, repr=False)
class SARSA(LookAheadAgent, TemporalDifferenceAgent):
    """Learns the values of its own epsilon-greedy policy.

    It also takes the arguments of `ControlAgent`. Where no state recurs, a pair's nth update has step size
    1/n^0.6 by default.

    Args:
        epsilon: The chance of an action drawn from all of them, or a schedule. By default it is 0.1, and
            fades where states recur.
        n: How many rewards a target holds before it takes an estimate for the rest.
        trace_decay: λ, for eligibility traces in place of `n`.
    """

    @property
    def rules(self) -> Rules:  # type: ignore[override]
        rule: Any = update_with_traces if self.trace_decay else update_n_step if self.n > 1 else update
        return Rules(EPSILON_GREEDY, after_step=rule, after_episode=watch_on_policy, behavior=explore)

    def _new_state(self, observation_space: Space[Any], action_space: Space[Any]) -> AgentState:
        # Only what is used, since each episode's memory takes time to clear.
        further = TRACE_MEMORY | _LAST_VISIT if self.trace_decay else N_STEP_MEMORY if self.n > 1 else {}
        vars(self)["memory"] = {**type(self).memory, **further}
        return super()._new_state(observation_space, action_space)

    def _state_values(self, states: Indices) -> Any:
        return self._policy_values(states)
