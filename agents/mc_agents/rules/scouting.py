"""Exploration that gets somewhere: some episodes head for the pairs that have been tried least.

Random actions take exponentially long to leave a nearby reward behind, or to cross a maze within a time
limit. A scout ignores rewards. Each pair has a `wear`, which rises by 1 when a scout takes it and is then
backed up like a cost to go, as in Korf's learning real-time A* (1990). Taking the least worn action
therefore leads, by a short way, to wherever scouts have been least.
"""

from collections.abc import Callable

from gym_mc.jit import inline
from mc_agents.rules.actions import best_action, leader
from mc_agents.rules.base import ActionRule, Episode, Learner
from mc_agents.rules.loops import fading, on_loops

# What is kept for the task, for each pair and for each running episode.
SHARE_FIELDS = [("scouting_share", "f8"), ("scouting_owed", "f8")]
WEAR_FIELD = [("wear", "f8")]
SCOUT_FIELDS = [("steps_left", "i4"), ("decided", "?"), ("active", "?"), ("began", "?"), ("was_active", "?")]


@inline
def is_scouting(agent: Learner) -> bool:
    """Whether the episode's next action is a scout's. Ask once for each action."""
    if not on_loops(agent):
        return False
    scout, task = agent.episode.scout[0], agent.memory.task[0]
    if scout.steps_left <= 0:
        _decide(agent)
    scout.steps_left -= 1
    task.scouting_owed += task.scouting_share - scout.active
    return bool(scout.active)


@inline
def _decide(agent: Learner) -> None:
    """Choose who acts from here, for long enough to reach any state."""
    scout, task = agent.episode.scout[0], agent.memory.task[0]
    # A policy that has had that long, in a task whose episodes do end, is going round in circles.
    stuck = scout.decided and not scout.active and task.truncated_share < 0.5
    scout.active = stuck or task.scouting_owed > 0
    scout.began |= scout.active and not scout.decided
    scout.was_active |= scout.active
    scout.decided, scout.steps_left = True, 100 + 4 * int(task.states)
    # Scouts get half of the steps at first, and ever fewer once there have been 1,000 for each pair.
    task.scouting_share = fading(agent, 1000.0) / 2


@inline
def _freshness(agent: Learner, state: int, action: int) -> float:
    return float(-agent.memory.pairs[state, action].wear)


@inline
def least_wear(agent: Learner, state: int) -> float:
    return -leader(_freshness, agent, state)[1]


@inline
def scout_action(agent: Learner, state: int) -> int:
    action = best_action(_freshness, agent, state)
    agent.memory.pairs[state, action].wear += 1
    return action


@inline
def back_up_wear(agent: Learner, episode: Episode) -> None:
    """Move each pair's wear halfway to 1 more than the least at the state that it led to."""
    if agent.episode.scout[0].was_active:
        steps = episode.steps
        for t in range(len(steps) - 2, -1, -1):
            pair = agent.memory.pairs[steps[t].state, steps[t].action]
            pair.wear += (1 + least_wear(agent, steps[t + 1].state) - pair.wear) / 2


def with_scouts(policy: ActionRule) -> Callable[[Learner, int], tuple[int, float]]:
    """A `behavior` that follows the policy between scouts. A scout's actions get a propensity of 0."""
    sample = policy.sample

    @inline
    def behave(agent: Learner, state: int) -> tuple[int, float]:
        if is_scouting(agent):
            return scout_action(agent, state), 0.0
        return sample(agent, state), 1.0

    return behave
