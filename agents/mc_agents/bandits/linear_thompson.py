"""Thompson sampling with linear rewards: Agrawal & Goyal 2013, with a model for each arm."""

from typing import ClassVar

from gym_mc.jit import inline
from gym_mc.random import fill_normal
from mc_agents.bandits.best_arm import POSTERIORS, fill_chances
from mc_agents.bandits.linear import LinearAgent, add_means, linear_rules, posterior
from mc_agents.bandits.regression import read_context
from mc_agents.rules.actions import Row, best_action, scratch_score
from mc_agents.rules.base import ActionRule, Learner
from mc_agents.rules.memory import Array


@inline
def sample(agent: Learner, state: int) -> int:
    """Drawing θ from its posterior gives θ·x a normal distribution, so one draw an arm is enough."""
    fill_normal(agent.rng, agent.scratch)
    add_means(agent, agent.scratch)
    return best_action(scratch_score, agent, state)


@inline
def probabilities(agent: Learner, state: int, out: Row) -> None:
    read_context(agent)
    fill_chances(posterior, agent, state, False, out)


class LinearThompson(LinearAgent):
    """Draws each arm's weights θ from their posterior, and pulls the arm with the highest θ·x."""

    rules = linear_rules(ActionRule(sample, probabilities))
    memory: ClassVar[dict[str, Array]] = LinearAgent.memory | POSTERIORS
