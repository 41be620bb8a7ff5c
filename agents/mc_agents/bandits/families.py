"""Bandit agents that assume a family of reward distributions: Bernoulli, or Gaussian."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from gym_mc.jit import inline
from mc_agents.bandits.base import GuardedAgent
from mc_agents.bandits.uncertainty import Assumptions, assuming
from mc_agents.engine.attributes import env_attribute
from mc_agents.rules.base import Learner
from mc_agents.settings import setting

FAMILIES = ("gaussian", "bernoulli")
BERNOULLI = FAMILIES.index("bernoulli")

# Keeps logarithms finite at probabilities of 0 and 1.
EDGE = 1e-15


@inline
def family_assumptions(agent: Learner, state: int) -> Assumptions:
    # No reward in [0, 1] has a deviation above 1/2.
    sigma = 0.5 if agent.settings.rewards == BERNOULLI else agent.settings.sigma
    return assuming(sigma, agent.settings.robust > 0)


@inline
def bernoulli_kl(p: float, q: float) -> float:
    p, q = min(max(p, EDGE), 1 - EDGE), min(max(q, EDGE), 1 - EDGE)
    return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))


@dataclass(kw_only=True, eq=False, repr=False)
class FamilyAgent(GuardedAgent):
    """A bandit agent that knows what kind of rewards to expect.

    Args:
        rewards: "bernoulli", which takes any rewards in [0, 1], or "gaussian". By default it is the
            `rewards` attribute of the agent's first environment, or else "gaussian".
        sigma: The standard deviation of Gaussian rewards. By default it is estimated from them.
        robust: Estimate each arm's own noise, and give every arm a slowly growing quota of pulls. False is
            the textbook: one noise for all arms, and untried arms first.
    """

    rewards: Literal["gaussian", "bernoulli"] | None = setting(None, choices=FAMILIES)
    sigma: float | None = setting(None, positive=True)
    robust: bool = setting(True)

    @property
    def _reward_range(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.rewards == "bernoulli" else super()._reward_range

    def set_env(self, env: Any) -> None:
        super().set_env(env)
        if self.rewards is None and not self._state.V["count"].any():
            declared = env_attribute(self.env, "rewards")
            self.rewards = (
                "bernoulli" if isinstance(declared, str) and declared == "bernoulli" else "gaussian"
            )
