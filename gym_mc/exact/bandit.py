"""A bandit's values, in closed form for any horizon."""

import math

import numpy as np

from gym_mc.exact.solution import Solution
from gym_mc.recognition import RecognisedEnv
from gym_mc.spaces import Floats, Indexer


class BanditSolution(Solution):
    """The values are those of an episode's first pull, which first-visit Monte Carlo converges to."""

    def __init__(
        self, known: RecognisedEnv, spaces: tuple[Indexer, Indexer], policy: Floats, gamma: float
    ) -> None:
        super().__init__(spaces, np.array([0]), policy, gamma)
        self._means, self._horizon = known.env.means.copy(), known.env.horizon
        self._mean_reward = float(policy[0] @ self._means)
        self._pulls = min(self._horizon, known.time_limit or self._horizon)
        self.mean_return = self._mean_reward * self._discounted(self._pulls)

    @property
    def best_return(self) -> float:
        return float(self._means.max()) * self._discounted(self._pulls)

    @property
    def _values(self) -> tuple[Floats, Floats]:
        later = self.gamma * self._mean_reward * self._discounted(self._horizon - 1)
        return np.array([self._mean_reward + later]), self._means[None] + later

    def _discounted(self, pulls: int) -> float:
        """The sum of the first `pulls` powers of gamma."""
        if self.gamma == 1:
            return float(pulls)
        return (1 - math.pow(self.gamma, pulls)) / (1 - self.gamma)
