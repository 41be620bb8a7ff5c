"""Bandit agents that assume a family of reward distributions: Bernoulli, or Gaussian with one variance."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from gym_mc.jit import inline
from mc_agents.bandits.base import BanditAgent
from mc_agents.engine.attributes import env_attribute
from mc_agents.rules.base import NO_ACTION, Learner
from mc_agents.rules.confidence import WIDTH_FIELD, average_and_narrow
from mc_agents.rules.estimates import UNSET
from mc_agents.settings import setting

FAMILIES = ("gaussian", "bernoulli")
BERNOULLI = FAMILIES.index("bernoulli")

# Keeps logarithms finite at probabilities of 0 and 1.
EDGE = 1e-15


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    arm, all_arms = agent.Q[state, action], agent.V[state]
    arm_error, overall_error = reward - arm.value, reward - all_arms.value
    all_arms.repeats += arm.count > 0
    average_and_narrow(agent, state, action, reward)
    all_arms.value += overall_error * (1 / all_arms.count)  # a reciprocal need not wait for the reward
    all_arms.squares_within += arm_error * (reward - arm.value)
    all_arms.squares_overall += overall_error * (reward - all_arms.value)
    # It is slow to work out, and soon barely moves.
    if all_arms.count < 64 or int(all_arms.count) % 16 == 0:
        # Until arms are pulled again, the variance of all rewards has to stand in for that within arms.
        pooled = all_arms.squares_within + all_arms.squares_overall / all_arms.count
        all_arms.sigma = math.sqrt(pooled / (all_arms.repeats + 1))
    return NO_ACTION


@inline
def sigma(agent: Learner, state: int) -> float:
    """The standard deviation of Gaussian rewards, as given or as estimated."""
    return float(agent.V[state].sigma if agent.settings.sigma == UNSET else agent.settings.sigma)


@inline
def bernoulli_kl(p: float, q: float) -> float:
    p, q = min(max(p, EDGE), 1 - EDGE), min(max(q, EDGE), 1 - EDGE)
    return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))


@dataclass(kw_only=True, eq=False, repr=False)
class FamilyAgent(BanditAgent):
    """A bandit agent that knows what kind of rewards to expect.

    Args:
        rewards: "bernoulli", which takes any rewards in [0, 1], or "gaussian". By default it is the
            `rewards` attribute of the agent's first environment, or else "gaussian".
        sigma: The standard deviation of Gaussian rewards. By default it is estimated from them.
    """

    rewards: Literal["gaussian", "bernoulli"] | None = setting(None, choices=FAMILIES)
    sigma: float | None = setting(None, positive=True)

    cell_fields = WIDTH_FIELD
    state_fields = tuple((name, "f8") for name in ("repeats", "squares_within", "squares_overall", "sigma"))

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
