"""Double Q-learning: Sutton & Barto, section 6.7."""

from typing import ClassVar

from gym_mc.jit import inline
from gym_mc.random import integer
from gym_mc.spaces import Floats, Indices
from mc_agents.bases.batch import BatchQLearning
from mc_agents.bases.temporal_difference import TemporalDifferenceAgent, step_size_for
from mc_agents.rules.actions import EPSILON_GREEDY, best_action, scratch_score
from mc_agents.rules.base import Learner, Rules, n_actions
from mc_agents.rules.control import control_memory, explore, watch
from mc_agents.rules.estimates import step_toward
from mc_agents.rules.memory import Array
from mc_agents.rules.step_sizes import DRIFT_FIELDS
from mc_agents.state import AgentState


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
    tables, one = agent.memory.tables, integer(agent.rng, 2)
    target = reward
    if not terminated:
        # One table picks the best next action, and the other says what it is worth.
        for next_action in range(n_actions(agent)):
            agent.scratch[next_action] = tables[next_state, next_action, one].value
        best = best_action(scratch_score, agent, next_state)
        target += agent.settings.gamma * tables[next_state, best, 1 - one].value
    cell = tables[state, action, one]
    step_toward(cell, target, step_size_for(agent, cell, cell, target - cell.value))

    # The agent acts on the mean of the two.
    agent.Q[state, action].value = (cell.value + tables[state, action, 1 - one].value) / 2
    agent.Q[state, action].count += 1


class DoubleQLearning(TemporalDifferenceAgent, BatchQLearning):
    """Q-learning with two tables that judge each other's choices, so that luck is not mistaken for value.

    It takes the arguments of `QLearning`. Its action values are the mean of the two tables.
    """

    rules = Rules(EPSILON_GREEDY, after_step=update, after_episode=watch, behavior=explore)
    memory: ClassVar = control_memory() | {
        "tables": Array("states", "actions", 2, dtype=[("value", "f8"), ("count", "f8"), *DRIFT_FIELDS])
    }

    def _initialise(self, state: AgentState) -> None:
        super()._initialise(state)
        if self.initial_value:
            state.memory["tables"]["value"] = self.initial_value

    def _store_values(self, cells: tuple[Indices, Indices], values: Floats) -> None:
        super()._store_values(cells, values)
        self._state.memory["tables"]["value"][cells] = values[:, None]
