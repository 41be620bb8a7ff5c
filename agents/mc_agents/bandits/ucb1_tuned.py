"""UCB1-Tuned: Auer, Cesa-Bianchi & Fischer 2002."""

import math

from gym_mc.jit import inline
from mc_agents.bandits.families import FamilyAgent, family_assumptions
from mc_agents.bandits.uncertainty import guarded, learn_with_bonus, upper_bound
from mc_agents.rules.actions import greedy
from mc_agents.rules.base import Learner
from mc_agents.rules.estimates import variance


@inline
def score(agent: Learner, state: int, action: int) -> float:
    # The paper's rewards lie in [0, 1], where σ² is 1/4. Others scale to match.
    arm = agent.Q[state, action]
    share = variance(arm) / (arm.sigma**2 + 1e-300) + 4 * math.sqrt(2) * agent.V[state].width * arm.width
    return upper_bound(agent, state, action, 1.0 if share >= 1 else math.sqrt(share))


class UCB1Tuned(FamilyAgent):
    """UCB1 with a bonus that shrinks for arms of low variance."""

    rules = guarded(greedy(score), family_assumptions, learn_with_bonus)
