"""UCB1-Tuned: Auer, Cesa-Bianchi & Fischer 2002."""

import math

from gym_mc.jit import inline
from mc_agents.bandits.families import BERNOULLI, FamilyAgent, sigma, update
from mc_agents.rules.actions import greedy
from mc_agents.rules.base import Learner, Rules
from mc_agents.rules.confidence import upper_bound
from mc_agents.rules.estimates import variance


@inline
def score(agent: Learner, state: int, action: int) -> float:
    # The paper's rewards lie in [0, 1], where no variance exceeds 1/4. Gaussian ones scale to match.
    ceiling = 0.25 if agent.settings.rewards == BERNOULLI else sigma(agent, state) ** 2
    arm = agent.Q[state, action]
    variance_bound = variance(arm) + 4 * ceiling * math.sqrt(2) * agent.V[state].width * arm.width
    return upper_bound(agent, state, action, math.sqrt(min(ceiling, variance_bound)))


class UCB1Tuned(FamilyAgent):
    """UCB1 with a bonus that shrinks for arms of low variance. It takes `rewards` and `sigma`."""

    rules = Rules(greedy(score), after_step=update)
