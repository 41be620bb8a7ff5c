"""SARSA: Sutton & Barto, section 6.4."""

from typing import Any

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.rules.actions import EPSILON_GREEDY, action_value, soft_action
from mc_agents.rules.base import NO_ACTION, Learner, Rules
from mc_agents.temporal_difference.base import TemporalDifferenceAgent, step_toward


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    next_action, next_value = NO_ACTION, 0.0
    if not terminated:
        next_action = soft_action(action_value, agent, next_state, agent.settings.epsilon)
        next_value = agent.Q[next_state, next_action].value
    step_toward(agent, agent.Q[state, action], reward + agent.settings.gamma * next_value)
    return next_action


class SARSA(TemporalDifferenceAgent):
    """Learns the values of its own epsilon-greedy policy, one step at a time.

    Args:
        epsilon: The chance of an action drawn from all of them, or a schedule.
        step_size: A rate or schedule. By default a pair's nth update has rate 1/n^0.6.
        gamma: The discount.
    """

    rules = Rules(EPSILON_GREEDY, after_step=update)

    def _state_values(self, states: Indices) -> Any:
        return self._policy_values(states)
