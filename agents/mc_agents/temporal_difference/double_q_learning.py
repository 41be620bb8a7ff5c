"""Double Q-learning: Sutton & Barto, section 6.7."""

import math
from typing import ClassVar

from gym_mc.jit import inline
from gym_mc.random import integer
from gym_mc.spaces import Floats, Indices
from mc_agents.bases.batch import BatchQLearning
from mc_agents.bases.temporal_difference import TemporalDifferenceAgent, step_size_for
from mc_agents.rules.actions import EPSILON_GREEDY
from mc_agents.rules.base import Learner, Rules, allowed, n_actions
from mc_agents.rules.control import control_memory, explore, watch
from mc_agents.rules.memory import Array
from mc_agents.rules.step_sizes import DRIFT_FIELDS
from mc_agents.state import AgentState


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
    one = integer(agent.rng, 2)
    Q1, Q2, target = agent.memory.tables[:, one], agent.memory.tables[:, 1 - one], reward
    if not terminated:
        # One table picks the best next action, and the other says what it is worth.
        best, top = 0, -math.inf
        for each in range(n_actions(agent)):
            is_better = allowed(agent, next_state, each) & (Q1[next_state, each] > top)
            best, top = each if is_better else best, Q1[next_state, each] if is_better else top
        target += agent.settings.gamma * Q2[next_state, best]
    error, history = target - Q1[state, action], agent.memory.histories[state, action, one]
    Q1[state, action] += step_size_for(agent, history, history, error) * error
    history.count += 1

    cell = agent.Q[state, action]  # the agent acts on the mean of the two
    cell.value, cell.count = (Q1[state, action] + Q2[state, action]) / 2, cell.count + 1


class DoubleQLearning(TemporalDifferenceAgent, BatchQLearning):
    """Q-learning with two tables that judge each other's choices, so that luck is not mistaken for value.

    It takes the arguments of `QLearning`. Its action values are the mean of the two tables.
    """

    rules = Rules(EPSILON_GREEDY, after_step=update, after_episode=watch, behavior=explore)
    memory: ClassVar = control_memory() | {
        "tables": Array("states", 2, "actions"),
        # What each table's step sizes go by.
        "histories": Array("states", "actions", 2, dtype=[("count", "f8"), *DRIFT_FIELDS]),
    }

    def _initialise(self, state: AgentState) -> None:
        super()._initialise(state)
        if self.initial_value:
            state.memory["tables"][:] = self.initial_value

    def _store_values(self, cells: tuple[Indices, Indices], values: Floats) -> None:
        super()._store_values(cells, values)
        self._state.memory["tables"][cells[0], :, cells[1]] = values[:, None]
