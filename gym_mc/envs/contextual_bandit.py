"""A bandit whose best arm depends on a row of features."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from gym_mc.checks import MAX_REWARD, NO_EPISODE, checked_action, checked_scale, chosen_start, whole_number
from gym_mc.envs.bandit.env import arm_generator
from gym_mc.envs.base import WorldEnv
from gym_mc.spaces import Floats
from gym_mc.worlds.base import World

MAX_WEIGHTS = 10_000_000
# Far beyond any draw from N(0, 1).
_BOUND = 40.0


def draw_weights(rng: np.random.Generator, k: int, n_features: int) -> Floats:
    """Random arms, whose mean rewards vary from context to context with a deviation of about 1."""
    return np.asarray(rng.standard_normal((k, n_features)) / np.sqrt(n_features))


def _checked_matrix(name: str, values: ArrayLike) -> Floats:
    try:
        matrix = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a table of numbers: {error}") from None
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(
            f"{name} must be a table with a column for each feature, not of shape {matrix.shape}."
        )
    if len(invalid := np.argwhere(~(np.abs(matrix) <= MAX_REWARD))):
        row, column = invalid[0]
        raise ValueError(f"{name}[{row}, {column}] is {matrix[row, column]}, not within ±{MAX_REWARD:g}.")
    return matrix


class ContextualBanditEnv(WorldEnv):
    """Each episode shows a context and takes one pull.

    By default the context is drawn from N(0, I), and an arm pays its weights times the context, plus noise.
    Given a classification table, the context is a random row, and the arm of that row's label pays 1.
    `info["regret"]` is the best mean reward in this context less that of the arm pulled.

    Args:
        k: The number of arms, unless `weights` or a table is given.
        n_features: The length of a context, likewise.
        weights: A row for each arm. By default they come from `draw_weights`.
        sigma: The standard deviation of the noise.
        arm_seed: Seeds the drawing of the weights. `reset` seeds only the contexts and the noise.
        features: The table's rows.
        labels: Each row's class.

    Attributes:
        classes: With a table, the label that each arm stands for, in sorted order.
    """

    def __init__(
        self,
        k: int = 10,
        n_features: int = 10,
        weights: ArrayLike | None = None,
        sigma: float = 1.0,
        arm_seed: int | None = 0,
        features: ArrayLike | None = None,
        labels: ArrayLike | None = None,
    ) -> None:
        if (features is None) != (labels is None) or not (features is None or weights is None):
            raise ValueError("A table needs both features= and labels=, and takes no weights=.")
        self._sigma = checked_scale("sigma", sigma)
        if features is not None:
            self._rows = _checked_matrix("features", features)
            self.classes, self._right_arms = _classes(labels, len(self._rows))
            self._weights = np.zeros((len(self.classes), self._rows.shape[1]))
            # Gymnasium's checker objects to a column whose bounds are equal.
            low, high = np.nextafter(self._rows.min(axis=0), -np.inf), self._rows.max(axis=0)
        else:
            if weights is None:
                k = whole_number("k", k, 1, MAX_WEIGHTS)
                n_features = whole_number("n_features", n_features, 1, MAX_WEIGHTS // k)
                weights = draw_weights(arm_generator(arm_seed), k, n_features)
            self._weights = _checked_matrix("weights", weights)
            self._rows, self._right_arms = self._weights[:0].copy(), np.zeros(0, np.int64)
            low, high = np.full((2, self._weights.shape[1]), [[-_BOUND], [_BOUND]])
        super().__init__(spaces.Box(low, high, dtype=np.float64), spaces.Discrete(len(self._weights)))
        self._context: Floats | None = None
        self._row = 0

    @property
    def weights(self) -> Floats:
        """A copy of each arm's weights. With a table they are zeros."""
        return self._weights.copy()

    @property
    def sigma(self) -> float:
        return self._sigma

    def contexts(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Contexts to score a policy on, `n` draws or the whole table, and the arms' mean rewards there."""
        if len(self._rows):
            return self._rows.copy(), np.eye(len(self._weights))[self._right_arms]
        contexts = rng.standard_normal((whole_number("n", n, 1), self._weights.shape[1]))
        return contexts, contexts @ self._weights.T

    def world(self) -> World:
        from gym_mc.worlds.contextual_bandit import Contexts, contextual_world  # loads Numba

        # joblib hands workers read-only arrays, which compiled code takes for another type.
        weights, rows = (np.require(array, requirements="W") for array in (self._weights, self._rows))
        right_arms = np.require(self._right_arms, np.int64, "W")
        return contextual_world(Contexts(weights, self._sigma, rows, right_arms, np.zeros(rows.shape[1])))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Draw a context."""
        if chosen_start(options) is not None:
            raise ValueError("A contextual bandit draws its own contexts, and cannot start in a chosen one.")
        super().reset(seed=seed)
        if len(self._rows):
            self._row = int(self.np_random.integers(len(self._rows)))
            context = self._context = self._rows[self._row]
        else:
            context = self._context = self.np_random.standard_normal(self._weights.shape[1])
        return context.copy(), {"regret": 0.0}

    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Pull an arm, which ends the episode."""
        if self._context is None:
            raise ResetNeeded(NO_EPISODE)
        arm, context = checked_action(action, len(self._weights)), self._context
        if len(self._rows):
            reward = float(arm == self._right_arms[self._row])
            regret = 1 - reward
        else:
            means = (self._weights @ context).tolist()
            reward, regret = self.np_random.normal(means[arm], self._sigma), max(means) - means[arm]
        self._context = None
        return context.copy(), reward, True, False, {"regret": regret}


def _classes(labels: Any, n_rows: int) -> tuple[Any, Any]:
    labels = np.asarray(labels)
    if labels.shape != (n_rows,):
        raise ValueError(f"labels must have one entry for each of {n_rows:,} rows, not shape {labels.shape}.")
    if len(missing := [row for row, label in enumerate(labels.tolist()) if label is None or label != label]):
        raise ValueError(f"labels[{missing[0]}] is missing.")
    return np.unique(labels, return_inverse=True)
