"""What `solve` and `evaluate` return."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Floats, Indexer, Indices


class NeverEnds(ValueError):
    """An episode may go on for ever, so its undiscounted return is not defined."""


class Solution(ABC):
    """A policy with its exact values. It is itself a policy.

    Each accessor takes one observation or a batch. Values ignore a `TimeLimit`. They are 0 for an
    observation seen only as an episode ends, and NaN for one that no episode reaches.

    Attributes:
        observation_space: The environment's observation space.
        action_space: Its action space.
        gamma: The discount.
        mean_return: The policy's expected discounted return from `reset`, within any `TimeLimit`.
    """

    mean_return: float

    def __init__(
        self, spaces: tuple[Indexer, Indexer], decisions: Indices, policy: Floats, gamma: float
    ) -> None:
        """`policy` has a row for each of `decisions`, the numbers of the observations that need an action."""
        self._observations, actions = spaces
        self.observation_space, self.action_space = self._observations.space, actions.space
        self.gamma = float(gamma)
        self._decisions = decisions
        self._policy = np.zeros((self._observations.size, actions.size))
        self._policy[:, 0] = 1.0
        self._policy[decisions] = policy

    def __repr__(self) -> str:
        return f"Solution(mean_return={self.mean_return:.7g}, gamma={self.gamma:g})"

    @cached_property
    def observations(self) -> list[Any]:
        """The observations in which some episode can call for an action."""
        return [self._observations.element(index) for index in self._decisions.tolist()]

    @property
    @abstractmethod
    def best_return(self) -> float:
        """The highest mean return of any policy, including one that counts the steps left to a time limit."""

    def state_value(self, observation: Any) -> Any:
        """The expected return from an observation. Raises `NeverEnds` where there is none."""
        return self._look_up(self._values[0], observation)

    def action_values(self, observation: Any) -> Floats:
        """The expected return of each action and then the policy. Raises `NeverEnds` where there is none."""
        return np.asarray(self._look_up(self._values[1], observation))

    def action_probabilities(self, observation: Any) -> Floats:
        """The probability that the policy takes each action."""
        return self._policy.take(self._observations.indices(observation), axis=0)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[NDArray[np.int64], None]:
        """The policy's action, as Stable-Baselines3 gives it: the likeliest if `deterministic`."""
        weights = self.action_probabilities(observation)
        if not deterministic:
            # Of exponential clocks with these rates, each rings first with its action's probability.
            weights = weights / self._rng.standard_exponential(weights.shape)
        return np.asarray(weights.argmax(axis=-1)), None

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @property
    @abstractmethod
    def _values(self) -> tuple[Floats, Floats]:
        """State and action values of every observation. NaN in a decision means that it never ends."""

    def _look_up(self, table: Floats, observation: Any) -> Any:
        indices = self._observations.indices(observation)
        values = table.take(indices, axis=0)
        if np.isnan(values).any():
            undefined = indices.ravel()[np.isnan(values).reshape(indices.size, -1).any(axis=1)]
            if len(endless := np.intersect1d(undefined, self._decisions)):
                raise NeverEnds(
                    f"The policy never ends some episodes from observation "
                    f"{self._observations.element(int(endless[0]))}, so it has no value there. Use gamma < 1."
                )
        return values
