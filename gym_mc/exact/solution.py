"""What `solve` and `evaluate` return."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from gym_mc.exact.views import Views
from gym_mc.spaces import Flags, Floats, Indexer, Indices


class NeverEnds(ValueError):
    """An episode may gain or lose for ever, so its undiscounted return is not defined."""


class Solution(ABC):
    """A policy with its exact values. It is itself a policy.

    Each accessor takes one observation or a batch. Values ignore a `TimeLimit`. They are 0 for an
    observation seen only as an episode ends, and NaN for one that no episode reaches. Where states that look
    alike allow different actions, `action_masks` says which of them is meant.

    Attributes:
        observation_space: The environment's observation space.
        action_space: Its action space.
        gamma: The discount.
        mean_return: The policy's expected discounted return from `reset`, within any `TimeLimit`.
    """

    mean_return: float

    def __init__(self, spaces: tuple[Indexer, Indexer], views: Views, policy: Floats, gamma: float) -> None:
        """`policy` has a row for each of `views`."""
        self._observations, self._actions = spaces
        self.observation_space, self.action_space = self._observations.space, self._actions.space
        self.gamma = gamma
        self._views, self._view_policy = views, policy

    def __repr__(self) -> str:
        return f"Solution(mean_return={self.mean_return:.7g}, gamma={self.gamma:g})"

    @cached_property
    def observations(self) -> list[Any]:
        """The observations in which some episode can call for an action."""
        return [self._observations.element(index) for index in np.unique(self._views.observation).tolist()]

    @property
    @abstractmethod
    def best_return(self) -> float:
        """The highest mean return of any policy, including one that counts the steps left to a time limit.

        Where states that look alike want different actions, it is the return of the policy `solve` finds.
        """

    @property
    @abstractmethod
    def upper_bound(self) -> float:
        """What `best_return` would be for a player who could tell all states apart."""

    def state_value(self, observation: Any, action_masks: Any = None) -> Any:
        """The expected return from an observation. Raises `NeverEnds` where there is none."""
        return self._look_up(self._state_values, observation, action_masks)

    def action_values(self, observation: Any, action_masks: Any = None) -> Floats:
        """The expected return of each action and then the policy. Raises `NeverEnds` where there is none.

        An illegal action is worth minus infinity.
        """
        return np.asarray(self._look_up(self._action_values, observation, action_masks))

    def action_probabilities(self, observation: Any, action_masks: Any = None) -> Floats:
        """The probability that the policy takes each action."""
        _, rows, masks = self._locate(observation, action_masks)
        policy = self._policy.take(rows, axis=0)
        return policy if masks is None else self._kept_to(masks, policy, rows)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The policy's action, as Stable-Baselines3 gives it: the likeliest if `deterministic`."""
        weights = self.action_probabilities(observation, action_masks)
        if not deterministic:
            # Of exponential clocks with these rates, each rings first with its action's probability.
            weights = weights / self._rng.standard_exponential(weights.shape)
        actions = self._actions.elements(np.asarray(weights.argmax(axis=-1)))
        return np.asarray(actions) if isinstance(actions, np.generic) else actions, None

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    # The next three tables have a row for each observation, and then one for each of `views.ambiguous`.

    @property
    @abstractmethod
    def _state_values(self) -> Floats:
        """NaN in a decision means that it never ends."""

    @property
    @abstractmethod
    def _action_values(self) -> Floats: ...

    @cached_property
    def _policy(self) -> Floats:
        views, ambiguous = self._views, self._views.ambiguous
        table = np.zeros((self._observations.size + len(ambiguous), self._actions.size))
        table[:, 0] = 1.0
        table[views.observation] = self._view_policy
        table[self._observations.size :] = self._view_policy[ambiguous]
        if views.legal is not None and len(ambiguous):
            # Without a mask, act as where least is allowed, and only in ways that all look-alikes allow.
            by_choice = ambiguous[views.legal[ambiguous].sum(axis=1).argsort(kind="stable")]
            rows, first, row = np.unique(views.observation[by_choice], return_index=True, return_inverse=True)
            shared = views.legal[by_choice[first]]
            np.logical_and.at(shared, row, views.legal[by_choice])
            shared |= ~shared.any(axis=1, keepdims=True)
            table[rows] = self._kept_to(shared, self._view_policy[by_choice[first]], rows)
        return table

    def _kept_to(self, masks: Flags, policy: Floats, rows: Indices) -> Floats:
        """The policy among the actions that `masks` allows, or the best of them where it takes none."""
        kept = policy * masks
        if (stuck := ~kept.any(axis=-1, keepdims=True)).any():
            values = np.nan_to_num(self._action_values[rows], nan=-np.inf).clip(min=-1e308)
            best = np.where(masks, values, -np.inf).argmax(axis=-1, keepdims=True)
            kept = np.where(stuck, np.arange(self._actions.size) == best, kept)
        return np.asarray(kept / kept.sum(axis=-1, keepdims=True))

    @cached_property
    def _ambiguous_rows(self) -> dict[tuple[int, bytes], int]:
        views = self._views
        assert views.legal is not None
        numbered = enumerate(views.ambiguous.tolist(), self._observations.size)
        return {(views.observation.item(view), views.legal[view].tobytes()): row for row, view in numbered}

    def _locate(self, observation: Any, action_masks: Any) -> tuple[Indices, Indices, Flags | None]:
        """The observations' numbers, their rows in the tables, and their masks."""
        indices = self._observations.indices(observation)
        if action_masks is None:
            return indices, indices, None
        masks, n_actions = np.asarray(action_masks, dtype=bool), self._actions.size
        if masks.shape[-1:] != (n_actions,) or masks.size != indices.size * n_actions:
            raise ValueError(
                f"action_masks must have shape {(*indices.shape, n_actions)}, not {masks.shape}."
            )
        if not masks.any(axis=-1).all():
            raise ValueError("action_masks must allow some action for each observation.")
        rows = indices
        if len(self._views.ambiguous):
            asked = zip(indices.ravel().tolist(), masks.reshape(-1, n_actions), strict=True)
            found = [self._ambiguous_rows.get((index, mask.tobytes()), index) for index, mask in asked]
            rows = np.array(found, dtype=np.int64).reshape(indices.shape)
        return indices, rows, masks.reshape(*indices.shape, n_actions)

    def _look_up(self, table: Floats, observation: Any, action_masks: Any) -> Any:
        indices, rows, _ = self._locate(observation, action_masks)
        values = table.take(rows, axis=0)
        if np.isnan(values).any():
            undefined = indices.ravel()[np.isnan(values).reshape(indices.size, -1).any(axis=1)]
            if len(endless := np.intersect1d(undefined, self._views.observation)):
                raise NeverEnds(
                    f"The policy never ends some episodes from observation "
                    f"{self._observations.element(int(endless[0]))}, so it has no value there. Use gamma < 1."
                )
        return values
