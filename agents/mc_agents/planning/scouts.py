"""Scouts that plan their way, with the learnt model, to the pairs that have been tried least.

A pair's `wear`, which `rules.scouting` estimates from episodes, is here its discounted cost to go in the
model. An untried pair costs nothing, and any other from 0.5 to 1, by how often it has been tried.
"""

import math
from collections.abc import Callable

from gym_mc.jit import inline
from mc_agents.planning.model import total_over_outcomes
from mc_agents.rules.base import Episode, Learner, n_actions
from mc_agents.rules.control import watch
from mc_agents.rules.loops import needed_discount, on_loops
from mc_agents.rules.memory import Array
from mc_agents.rules.scouting import least_wear

# The least wear of a state's actions, and the state in which the last episode began.
STATE_WEAR_FIELD = ("wear", "f8")
START_MEMORY = {"last_start": Array(dtype="i8", indexes="states")}
_DISCOUNT = 0.95

Plan = Callable[[Learner, int, int], None]


@inline
def plans_scouts(agent: Learner) -> bool:
    return bool(on_loops(agent) and agent.settings.chooses_epsilon and agent.settings.planning_steps > 0)


@inline
def note_start(agent: Learner, state: int) -> None:
    agent.memory.last_start[0] = state


@inline
def _state_wear(agent: Learner, state: int) -> float:
    return float(agent.V[state].wear)


@inline
def plan_wear(agent: Learner, state: int, action: int) -> None:
    count = agent.Q[state, action].count
    later, listed = total_over_outcomes(_state_wear, agent, state, action)
    later += (count - listed) * _state_wear(agent, agent.memory.last_start[0])  # an ending leads to a start
    agent.memory.pairs[state, action].wear = 1 - 0.5 / math.sqrt(count) + _DISCOUNT * later / count
    agent.V[state].wear = least_wear(agent, state)


@inline
def plan_nearby(plan: Plan, agent: Learner, state: int, action: int, next_state: int, ended: bool) -> None:
    """Update the pair just tried and those to choose from next, or a scout would act on stale costs."""
    task = agent.memory.task[0]
    # Scouts that plan need only half their usual share of steps, and one more for each new pair.
    task.scouting_owed += (agent.Q[state, action].count == 1) - task.scouting_share / 2
    plan(agent, state, action)
    for next_action in range(0 if ended else n_actions(agent)):
        if agent.Q[next_state, next_action].count > 0:
            plan(agent, next_state, next_action)


@inline
def watch_and_retrace(plan: Plan, agent: Learner, episode: Episode) -> None:
    """`watch`, for an agent that plans. It then carries what the episode found back along its path."""
    agent.episode.scout[0].was_active &= not plans_scouts(agent)  # wear then comes from the model alone
    if watch(agent, episode) and agent.settings.chooses_gamma:
        agent.settings.gamma = needed_discount(agent, 1 + agent.settings.planning_steps)
    if plans_scouts(agent):
        for t in range(len(episode.steps) - 1, -1, -1):
            plan(agent, episode.steps[t].state, episode.steps[t].action)
