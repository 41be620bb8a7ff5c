"""Dyna-Q and prioritised sweeping: Sutton & Barto, sections 8.2 and 8.4."""

from dataclasses import dataclass

from gym_mc.jit import inline, outline
from mc_agents.bases.temporal_difference import learn_toward
from mc_agents.planning.model import expected_target, random_tried_pair, record
from mc_agents.planning.model_based import ModelBasedAgent
from mc_agents.planning.scouts import note_start, plan_nearby, plan_wear, plans_scouts, watch_and_retrace
from mc_agents.planning.sweeping import next_pair, raise_priority
from mc_agents.rules.actions import EPSILON_GREEDY, action_value, greedy_value, leader
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.control import explore
from mc_agents.rules.estimates import UNSET, given_step_size
from mc_agents.settings import setting


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
    best_next_value = 0.0 if terminated else _refresh_value(agent, next_state)
    learn_toward(agent, state, action, reward + agent.settings.gamma * best_next_value)
    _refresh_value(agent, state)
    record(agent, state, action, reward, next_state, terminated)
    for step in range(int(agent.settings.planning_steps)):
        # Scouts' costs are not in the queue, so every other update is left to chance for their sake.
        sweeps = agent.settings.prioritized and not (step % 2 and plans_scouts(agent))
        planned_state, planned_action = next_pair(agent) if sweeps else random_tried_pair(agent)
        plan(agent, planned_state, planned_action)
    if plans_scouts(agent):
        plan_nearby(plan, agent, state, action, next_state, terminated)


@outline
def plan(agent: Learner, state: int, action: int) -> None:
    """An expected update. Its target has no noise, so by default Q goes all the way to it."""
    cell = agent.Q[state, action]
    step_size = 1.0 if agent.settings.step_size == UNSET else given_step_size(agent, cell)
    cell.value += step_size * (expected_target(agent, state, action) - cell.value)
    _refresh_value(agent, state)
    if plans_scouts(agent):
        plan_wear(agent, state, action)


@inline
def _refresh_value(agent: Learner, state: int) -> float:
    """V(S) ← max Q(S, ·), which the update of every pair that leads here will read."""
    # With scouts to find the untried actions, their initial values need not lure the policy.
    value = greedy_value(agent, state) if plans_scouts(agent) else leader(action_value, agent, state)[1]
    change, agent.V[state].value = abs(value - agent.V[state].value), value
    if agent.settings.prioritized and change > 1e-9 * abs(value):
        raise_priority(agent, state, change)
    return value


@inline
def review(agent: Learner, episode: Episode) -> None:
    watch_and_retrace(plan, agent, episode)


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

    rules = Rules(
        EPSILON_GREEDY, after_step=update, after_episode=review, behavior=explore, on_episode_start=note_start
    )
