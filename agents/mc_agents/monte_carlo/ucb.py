"""Monte Carlo control that treats each state as a UCB bandit whose rewards are returns."""

import math
from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.averaging import AveragingAgent
from mc_agents.rules.actions import greedy_value
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.confidence import UCB, WIDTH_FIELD, average_and_narrow
from mc_agents.rules.returns import mark_first_visits
from mc_agents.settings import Rate, gamma_setting, setting


@inline
def update(agent: Learner, episode: Episode) -> None:
    steps = episode.steps
    mark_first_visits(agent, steps)
    G = 0.0 if episode.terminated else greedy_value(agent, episode.last_state)
    for t in range(len(steps) - 1, -1, -1):
        G = agent.settings.gamma * G + steps[t].reward
        if agent.Q[steps[t].state, steps[t].action].first_visit == t:
            average_and_narrow(agent, steps[t].state, steps[t].action, G)


@dataclass(kw_only=True, eq=False, repr=False)
class MCUCB(AveragingAgent):
    """Explores by upper confidence bounds, so it needs no chosen starts and leaves settled states alone.

    Args:
        c: The weight of the bonus c·sqrt(ln n / n_j). Scale it with the range of the returns.
        gamma: The discount.
    """

    c: Rate = setting(math.sqrt(2), schedulable=True)
    gamma: float = gamma_setting()

    rules = Rules(UCB, after_episode=update)
    cell_fields = WIDTH_FIELD
