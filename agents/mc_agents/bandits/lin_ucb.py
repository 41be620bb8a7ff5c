"""LinUCB with disjoint models: Li, Chu, Langford & Schapire 2010."""

from gym_mc.jit import inline
from mc_agents.bandits.linear import LinearAgent, linear_rules, posterior
from mc_agents.bandits.regression import read_context
from mc_agents.rules.actions import Row, highest
from mc_agents.rules.base import Learner


@inline
def fill_scores(agent: Learner, state: int, scores: Row) -> None:
    read_context(agent)
    for arm in range(len(scores)):
        mean, bonus = posterior(agent, state, arm)
        scores[arm] = mean + bonus


class LinUCB(LinearAgent):
    """Pulls the arm with the highest θ·x + alpha·σ·sqrt(xᵀA⁻¹x)."""

    rules = linear_rules(highest(fill_scores))
