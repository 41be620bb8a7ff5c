"""Dyna-Q and prioritised sweeping: Sutton & Barto, sections 8.2 and 8.4."""

from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.bases.temporal_difference import learn_toward
from mc_agents.planning.model import expected_target, random_tried_pair, record
from mc_agents.planning.model_based import ModelBasedAgent
from mc_agents.planning.sweeping import next_outcome, raise_priority
from mc_agents.rules.actions import EPSILON_GREEDY, action_value, leader
from mc_agents.rules.base import Learner, Rules
from mc_agents.rules.control import explore, watch
from mc_agents.rules.estimates import UNSET
from mc_agents.settings import setting


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
    best_next_value = 0.0 if terminated else _refresh_value(agent, next_state)
    learn_toward(agent, state, action, reward + agent.settings.gamma * best_next_value)
    _refresh_value(agent, state)
    record(agent, state, action, reward, next_state, terminated)
    for _ in range(int(agent.settings.planning_steps)):
        place = next_outcome(agent)
        if place:
            state, action = agent.memory.outcomes[place].state, agent.memory.outcomes[place].action
        else:
            state, action = random_tried_pair(agent)
        _plan(agent, state, action)


@inline
def _plan(agent: Learner, state: int, action: int) -> None:
    """An expected update. Its target has no noise, so by default Q goes all the way to it."""
    cell, step_size = agent.Q[state, action], agent.settings.step_size
    step_size = 1.0 if step_size == UNSET else step_size
    cell.value += step_size * (expected_target(agent, state, action) - cell.value)
    _refresh_value(agent, state)


@inline
def _refresh_value(agent: Learner, state: int) -> float:
    """V(S) ← max Q(S, ·), which every update of a pair that leads here will read."""
    value = leader(action_value, agent, state)[1]
    change, agent.V[state].value = abs(value - agent.V[state].value), value
    if agent.settings.prioritized and change > 1e-9 * abs(value):
        raise_priority(agent, state, change)
    return value


@dataclass(kw_only=True, eq=False, repr=False)
class DynaQ(ModelBasedAgent):
    """Q-learning that also learns a model, and between steps makes further updates from that.

    It takes the arguments of `QLearning`. The model counts every outcome, so the task may be stochastic.

    Args:
        planning_steps: How many updates from the model follow each real step.
        prioritized: Update first the pairs that lead to states whose values have changed most. Otherwise
            they are drawn from all that have been tried.
    """

    planning_steps: int = setting(20, high=1_000_000, whole=True)
    prioritized: bool = setting(False)

    rules = Rules(EPSILON_GREEDY, after_step=update, after_episode=watch, behavior=explore)
