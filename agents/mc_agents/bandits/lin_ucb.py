"""LinUCB with disjoint models: Li, Chu, Langford & Schapire 2010."""

from gym_mc.jit import inline
from mc_agents.bandits.linear import LinearAgent, add_means, linear_rules
from mc_agents.rules.actions import Row, highest
from mc_agents.rules.base import Learner


@inline
def fill_scores(agent: Learner, state: int, scores: Row) -> None:
    for arm in range(len(scores)):
        scores[arm] = 1.0  # one deviation above the mean
    add_means(agent, scores)


class LinUCB(LinearAgent):
    """Pulls the arm with the highest θ·x + alpha·σ·sqrt(xᵀA⁻¹x)."""

    rules = linear_rules(highest(fill_scores))
