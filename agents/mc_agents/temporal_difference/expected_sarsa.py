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
from mc_agents.rules.estimates import rate_after
from mc_agents.saving.format_1 import STAND_IN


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
        return (
            super()._state_values(states) if STAND_IN in self._state.extras else self._policy_values(states)
        )

    def _next_values(self, states: Indices, table: Floats) -> Floats:
        epsilon = rate_after(self._settings["epsilon"][0], self._state.Q["count"][states].sum(axis=1))
        return np.asarray((1 - epsilon) * table.max(axis=1) + epsilon * table.mean(1, where=table > -np.inf))

    def _after_loading(self) -> None:
        if STAND_IN in self._state.extras:  # the class that saved it was the textbook's, with greedy values
            self._settings["textbook"] = vars(self)["textbook"] = True
