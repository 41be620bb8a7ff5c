"""Explore then commit: an A/B test, followed by its winner."""

import math
from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.bandits.base import BanditAgent
from mc_agents.rules.actions import best_action, greedy, tried_value
from mc_agents.rules.base import NO_ACTION, Learner, Rules, allowed, n_actions
from mc_agents.rules.estimates import average_in
from mc_agents.settings import setting


@inline
def score(agent: Learner, state: int, action: int) -> float:
    arm = agent.Q[state, action]
    if not agent.V[state].committed:
        return float(-arm.count)
    return math.inf if arm.committed else float(arm.value)


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    average_in(agent.Q[state, action], reward)
    if agent.V[state].committed:
        return NO_ACTION
    for arm in range(n_actions(agent)):
        if allowed(agent, state, arm) and agent.Q[state, arm].count < agent.settings.pulls_per_arm:
            return NO_ACTION
    agent.V[state].committed = True
    agent.Q[state, best_action(tried_value, agent, state)].committed = True
    return NO_ACTION


@dataclass(kw_only=True, eq=False, repr=False)
class ExploreThenCommit(BanditAgent):
    """Pulls the arms in turn, and then the one with the best mean for ever.

    Args:
        pulls_per_arm: How often to try each arm.
    """

    pulls_per_arm: int = setting(10, low=1, whole=True)

    rules = Rules(greedy(score), after_step=update)
    cell_fields = (("committed", "?"),)
