"""Exploring starts for an agent that must act by its own policy, in any environment.

Some episodes begin with a lead-in, in which a scout walks to somewhere little visited. The policy takes over
from there, and learns only from its own steps. Without them it would stay poor away from its usual route,
and so would never find that another route is better.
"""

from collections.abc import Callable

from gym_mc.jit import inline
from gym_mc.random import uniform
from mc_agents.rules.base import ActionRule, Episode, Learner
from mc_agents.rules.loops import fading, on_loops
from mc_agents.rules.scouting import scout_action

# For `control_memory`. A lead-in takes from 1 to 1 + `longest_lead_in` steps.
LEAD_IN_FIELD = ("longest_lead_in", "f8")


@inline
def plan_lead_in(agent: Learner, state: int) -> None:
    """An `on_episode_start`."""
    task, scout = agent.memory.task[0], agent.episode.scout[0]
    if task.scouting_owed > 0:
        scout.steps_left = 1 + int(uniform(agent.rng) * task.longest_lead_in)
        scout.began = scout.was_active = True


def after_lead_in(policy: ActionRule) -> Callable[[Learner, int], tuple[int, float]]:
    """A `behavior` that follows the policy once any lead-in is over. Until then, propensities are 0."""
    sample = policy.sample

    @inline
    def behave(agent: Learner, state: int) -> tuple[int, float]:
        scout = agent.episode.scout[0]
        if scout.steps_left > 0:
            scout.steps_left -= 1
            return scout_action(agent, state), 0.0
        return sample(agent, state), 1.0

    return behave


@inline
def review_lead_in(agent: Learner, episode: Episode) -> int:
    """Call it after each episode. Returns the length of its lead-in."""
    task, steps, length = agent.memory.task[0], episode.steps, 0
    while length < len(steps) and steps[length].propensity == 0:
        length += 1
    if length:
        # Lead-ins grow until one in five uses up its whole episode.
        growth = 0.96 if length == len(steps) else 1.01
        task.longest_lead_in = min(max(growth * task.longest_lead_in, 1.0), 10 + task.states)
    if on_loops(agent):
        task.scouting_owed += len(steps) * (fading(agent, 100_000.0) / 2 - (length > 0))
    return length
