"""SARSA: Sutton & Barto, section 6.4."""

from typing import Any

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.rules.actions import EPSILON_GREEDY, action_value, soft_action
from mc_agents.rules.base import NO_ACTION, Learner, Rules
from mc_agents.rules.control import explore, watch_on_policy
from mc_agents.rules.scouting import is_scouting, scout_action
from mc_agents.temporal_difference.base import TemporalDifferenceAgent, learn_toward


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    if terminated:
        learn_toward(agent, state, action, reward)
        return NO_ACTION
    next_action = soft_action(action_value, agent, next_state, agent.settings.epsilon)
    learn_toward(agent, state, action, reward + agent.settings.gamma * agent.Q[next_state, next_action].value)
    # A scout goes its own way, but the target is still what the policy would have done.
    if agent.settings.chooses_epsilon and is_scouting(agent):
        return scout_action(agent, next_state)
    return next_action


class SARSA(TemporalDifferenceAgent):
    """Learns the values of its own epsilon-greedy policy, one step at a time.

    It also takes the arguments of `ControlAgent`. Where no state recurs, a pair's nth update has step size
    1/n^0.6 by default.

    Args:
        epsilon: The chance of an action drawn from all of them, or a schedule. By default it is 0.1, and
            fades where states recur.
    """

    rules = Rules(EPSILON_GREEDY, after_step=update, after_episode=watch_on_policy, behavior=explore)

    def _state_values(self, states: Indices) -> Any:
        return self._policy_values(states)
