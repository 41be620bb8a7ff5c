"""Observations that are rows of numbers, for agents whose `memory` has `"features"`."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc.checks import MAX_REWARD
from gym_mc.spaces import Floats, Indexer, Indices


class FeatureRows(Indexer):
    """Gives every observation the number 0, so that tables have one row. `rows` gives the features."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        if not isinstance(space, spaces.Box):
            raise ValueError(f"This agent needs observations that are a Box of features, not {space}.")
        super().__init__(space, 1)
        self._shape, self.n_features = space.shape, math.prod(space.shape)

    def rows(self, observations: Any) -> Floats:
        """One observation as a row, or a batch as a matrix."""
        try:
            array = np.array(observations, np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise self._outside(observations, error) from None
        if self._shape not in (array.shape, array.shape[1:]):
            fault = f"its shape is {array.shape}, not {self._shape} or a batch of that"
            raise self._outside(observations, ValueError(fault))
        if array.size and not abs(array).max() <= MAX_REWARD:
            raise self._outside(observations, ValueError(f"a feature is NaN or beyond ±{MAX_REWARD:g}"))
        return array.reshape(self.n_features if array.shape == self._shape else (-1, self.n_features))

    def index(self, element: Any) -> int:
        return self._index(element)

    def indices(self, elements: Any) -> Indices:
        return self._indices(elements)

    def element(self, index: int) -> Any:
        return np.zeros(self._shape)

    def elements(self, indices: Indices) -> Any:
        return np.zeros(indices.shape + self._shape)

    def _index(self, element: Any) -> int:
        return int(self._indices(element))

    def _indices(self, elements: Any) -> Indices:
        return np.zeros(self.rows(elements).shape[:-1], np.int64)
