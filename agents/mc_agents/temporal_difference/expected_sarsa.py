"""Expected SARSA: Sutton & Barto, section 6.6."""

from typing import Any

import numpy as np

from gym_mc.jit import inline
from gym_mc.spaces import Floats, Indices
from mc_agents.bases.batch import BatchQLearning
from mc_agents.bases.temporal_difference import TemporalDifferenceAgent, learn_toward
from mc_agents.rules.actions import EPSILON_GREEDY, epsilon_greedy_value
from mc_agents.rules.base import Learner, Rules
from mc_agents.rules.control import explore, watch_on_policy


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
    expected_next_value = 0.0 if terminated else epsilon_greedy_value(agent, next_state)
    learn_toward(agent, state, action, reward + agent.settings.gamma * expected_next_value)


class ExpectedSARSA(TemporalDifferenceAgent, BatchQLearning):
    """SARSA with the mean over the next actions in place of one of them, so its targets vary less.

    It takes the arguments of `QLearning`. Its default epsilon fades where states recur, as SARSA's does.
    """

    rules = Rules(EPSILON_GREEDY, after_step=update, after_episode=watch_on_policy, behavior=explore)

    def _state_values(self, states: Indices) -> Any:
        return self._policy_values(states)

    def _next_values(self, table: Floats) -> Floats:
        epsilon = self._settings["epsilon"][0]
        return np.asarray((1 - epsilon) * table.max(axis=1) + epsilon * table.mean(1, where=table > -np.inf))
