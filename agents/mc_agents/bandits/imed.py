"""Indexed minimum empirical divergence (IMED)."""

import math

from gym_mc.jit import inline
from mc_agents.bandits.families import BERNOULLI, FamilyAgent, bernoulli_kl, sigma, update
from mc_agents.rules.actions import Row, greedy_value, highest
from mc_agents.rules.base import Learner, Rules


@inline
def fill_scores(agent: Learner, state: int, scores: Row) -> None:
    best_mean, variance = greedy_value(agent, state), sigma(agent, state) ** 2
    for action in range(len(scores)):
        cell = agent.Q[state, action]
        if cell.count == 0 or cell.value == best_mean:
            divergence = 0.0
        elif agent.settings.rewards == BERNOULLI:
            divergence = bernoulli_kl(cell.value, best_mean)
        else:
            divergence = (best_mean - cell.value) ** 2 / (2 * variance)
        # ln 0 puts untried arms first.
        scores[action] = -(cell.count * divergence + math.log(cell.count))


class IMED(FamilyAgent):
    """Pulls the arm with the least n_j·kl(mean, best mean) + ln n_j. It takes `rewards` and `sigma`."""

    rules = Rules(highest(fill_scores), after_step=update)
