"""Q-learning: Sutton & Barto, section 6.5."""

from gym_mc.jit import inline
from mc_agents.rules.actions import EPSILON_GREEDY, action_value, leader
from mc_agents.rules.base import NO_ACTION, Learner, Rules
from mc_agents.temporal_difference.base import TemporalDifferenceAgent, step_toward
from mc_agents.temporal_difference.batch import BatchQLearning


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    best_next_value = 0.0 if terminated else leader(action_value, agent, next_state)[1]
    step_toward(agent, agent.Q[state, action], reward + agent.settings.gamma * best_next_value)
    return NO_ACTION


class QLearning(TemporalDifferenceAgent, BatchQLearning):
    """Learns the optimal values one step at a time, while acting epsilon-greedily.

    Args:
        epsilon: The chance of an action drawn from all of them, or a schedule.
        step_size: A rate or schedule. By default a pair's nth update has rate 1/n^0.6.
        gamma: The discount.
    """

    rules = Rules(EPSILON_GREEDY, after_step=update)
