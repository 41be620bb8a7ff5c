"""A bandit's values, in closed form for any horizon."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gym_mc.envs.bandit import KArmedBanditEnv
from gym_mc.exact.solution import Solution
from gym_mc.exact.views import Views
from gym_mc.policies import policy_table
from gym_mc.recognition import UnknownEnvironment
from gym_mc.spaces import Floats, Indexer


@dataclass(frozen=True)
class BanditProblem:
    """A bandit, with all that its returns depend on."""

    env: KArmedBanditEnv
    spaces: tuple[Indexer, Indexer]
    time_limit: int | None
    gamma: float

    def __post_init__(self) -> None:
        if self.env.drift:
            raise UnknownEnvironment("A bandit with drift has no fixed values.")

    def solve(self) -> Solution:
        return self.evaluate(np.arange(self.env.k) == self.env.means.argmax())

    def evaluate(self, policy: Any) -> Solution:
        return BanditSolution(self, policy_table(policy, *self.spaces))


class BanditSolution(Solution):
    """The values are those of an episode's first pull, which first-visit Monte Carlo converges to."""

    def __init__(self, problem: BanditProblem, policy: Floats) -> None:
        super().__init__(problem.spaces, Views.of(np.array([0]), None), policy, problem.gamma)
        self._means, self._horizon = problem.env.means.copy(), problem.env.horizon
        self._mean_reward = float(policy[0] @ self._means)
        self._pulls = min(self._horizon, problem.time_limit or self._horizon)
        self.mean_return = self._mean_reward * self._discounted(self._pulls)

    @property
    def best_return(self) -> float:
        return float(self._means.max()) * self._discounted(self._pulls)

    @property
    def upper_bound(self) -> float:
        return self.best_return

    @property
    def _state_values(self) -> Floats:
        return np.array([self._mean_reward * self._discounted(self._horizon)])

    @property
    def _action_values(self) -> Floats:
        return self._means[None] + self.gamma * self._mean_reward * self._discounted(self._horizon - 1)

    def _discounted(self, pulls: int) -> float:
        """The sum of the first `pulls` powers of gamma."""
        if self.gamma == 1:
            return float(pulls)
        return (1 - math.pow(self.gamma, pulls)) / (1 - self.gamma)
