"""KL-UCB: Garivier & Cappé 2011."""

import math

from gym_mc.jit import inline
from mc_agents.bandits.families import BERNOULLI, EDGE, FamilyAgent, bernoulli_kl, family_assumptions
from mc_agents.bandits.uncertainty import guarded, learn_with_bonus, upper_bound
from mc_agents.rules.actions import Row, highest
from mc_agents.rules.base import Learner, allowed


@inline
def largest_plausible_mean(mean: float, divergence: float) -> float:
    """The largest q with kl(mean, q) ≤ divergence, by Newton's method from Pinsker's bound above it."""
    q = min(mean + math.sqrt(divergence / 2), 1 - EDGE)
    while q > mean:
        excess = bernoulli_kl(mean, q) - divergence
        lower = q - excess * q * (1 - q) / (q - mean)
        if excess <= 1e-9 * divergence or lower >= q:
            break
        q = lower
    return q


@inline
def fill_scores(agent: Learner, state: int, scores: Row) -> None:
    top, log_n = 0.0, agent.V[state].width ** 2
    for action in range(len(scores)):
        cell = agent.Q[state, action]
        if agent.settings.rewards != BERNOULLI or cell.count == 0:
            scores[action] = upper_bound(agent, state, action, math.sqrt(2))
        elif cell.value < top and cell.count * bernoulli_kl(cell.value, top) > 1.001 * log_n:
            scores[action] = -math.inf  # it cannot reach the top, so there is no need to solve for it
        elif allowed(agent, state, action):
            scores[action] = largest_plausible_mean(cell.value, log_n / cell.count)
            top = max(top, scores[action])


class KLUCB(FamilyAgent):
    """Pulls the arm with the largest q such that n_j·kl(mean, q) ≤ ln n."""

    rules = guarded(highest(fill_scores), family_assumptions, learn_with_bonus)
