"""UCB1: Auer, Cesa-Bianchi & Fischer 2002, and Sutton & Barto, section 2.7."""

import math
from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.bandits.base import GuardedAgent
from mc_agents.bandits.ranking import MATCH_FIELDS, ranked, rerank
from mc_agents.bandits.uncertainty import Assumptions, assuming, guarded, learn_with_bonus
from mc_agents.rules.base import Learner
from mc_agents.rules.estimates import UNSET
from mc_agents.settings import Rate, setting


@inline
def assumptions(agent: Learner, state: int) -> Assumptions:
    """A given c is the whole weight of the bonus. The paper's √2 is for rewards as far apart as 0 and 1."""
    robust = agent.settings.c == UNSET
    return assuming(UNSET if robust and agent.V[state].graded else 1.0, robust)


@inline
def line(agent: Learner, state: int, action: int) -> tuple[float, float]:
    """The mean, and σ / sqrt(n_j)."""
    return agent.Q[state, action].center, agent.Q[state, action].error


@inline
def weight(agent: Learner, state: int) -> float:
    """c·sqrt(ln n)."""
    return float((math.sqrt(2) if agent.settings.c == UNSET else agent.settings.c) * agent.V[state].width)


@inline
def learn(agent: Learner, state: int, action: int, reward: float) -> None:
    if not agent.V[state].graded and reward * reward != reward:  # it is neither 0 nor 1
        agent.V[state].graded, agent.V[state].review_at = True, 0
    learn_with_bonus(agent, state, action, reward)
    rerank(line, agent, state, action)


@dataclass(kw_only=True, eq=False, repr=False)
class UCB1(GuardedAgent):
    """Pulls the arm with the highest mean + c·sqrt(ln n / n_j).

    Args:
        c: The weight of the bonus, or a schedule. Giving it selects the textbook's form. By default it is √2
            for rewards of 0 or 1, and for others √2 times each arm's noise, with a quota of pulls for each.
    """

    c: Rate | None = setting(None, schedulable=True)

    rules = guarded(ranked(line, weight), assumptions, learn)
    cell_fields = GuardedAgent.cell_fields + MATCH_FIELDS
    state_fields = (*GuardedAgent.state_fields, ("graded", "?"))
