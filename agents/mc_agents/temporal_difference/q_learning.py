"""Q-learning: Sutton & Barto, section 6.5."""

from gym_mc.jit import inline
from mc_agents.bases.batch import BatchQLearning
from mc_agents.bases.temporal_difference import TemporalDifferenceAgent, learn_toward
from mc_agents.rules.actions import EPSILON_GREEDY, action_value, leader
from mc_agents.rules.base import Learner, Rules
from mc_agents.rules.control import explore, watch


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
    best_next_value = 0.0 if terminated else leader(action_value, agent, next_state)[1]
    learn_toward(agent, state, action, reward + agent.settings.gamma * best_next_value)


class QLearning(TemporalDifferenceAgent, BatchQLearning):
    """Learns the optimal values one step at a time, while acting epsilon-greedily.

    It also takes the arguments of `ControlAgent`. Where no state recurs, a pair's nth update has step size
    1/n^0.6 by default.

    Args:
        epsilon: The chance of an action drawn from all of them, or a schedule. By default it is 0.1.
    """

    rules = Rules(EPSILON_GREEDY, after_step=update, after_episode=watch, behavior=explore)
