"""Indexed minimum empirical divergence (IMED)."""

import math

from gym_mc.jit import inline
from mc_agents.bandits.families import BERNOULLI, FamilyAgent, bernoulli_kl, family_assumptions
from mc_agents.bandits.uncertainty import guarded
from mc_agents.rules.actions import Row, greedy_value, highest
from mc_agents.rules.base import Learner


@inline
def fill_scores(agent: Learner, state: int, scores: Row) -> None:
    best_mean = greedy_value(agent, state)
    for action in range(len(scores)):
        cell = agent.Q[state, action]
        if cell.value == best_mean:
            divergence = 0.0
        elif agent.settings.rewards == BERNOULLI:
            divergence = bernoulli_kl(cell.value, best_mean)
        else:
            divergence = (best_mean - cell.value) ** 2 / (2 * cell.sigma**2)
        index = cell.count * divergence + math.log(cell.count)
        scores[action] = -index if cell.count > 0 else cell.center


class IMED(FamilyAgent):
    """Pulls the arm with the least n_j·kl(mean, best mean) + ln n_j."""

    rules = guarded(highest(fill_scores), family_assumptions)
