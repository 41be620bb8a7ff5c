"""Number the observations and read the masks that an environment gives."""

from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gym_mc.spaces import Indexer, Indices, Labels, table_indexers
from gym_mc.tabulation.errors import StepFailed
from gym_mc.tabulation.fields import UNREAD
from gym_mc.tabulation.snapshots import ATOMS
from gym_mc.tabulation.uniform import Uniform


def label(observation: Any) -> Any:
    """An observation as nested tuples, with arrays flattened and a dict's values in the order of its keys."""
    kind = type(observation)
    if kind in ATOMS:
        return observation
    if kind in UNREAD:
        observation.needed()
    if kind is Uniform:
        observation.refuse()
    if isinstance(observation, np.ndarray):
        if observation.ndim > 1:
            return label(observation.ravel())
        observation = observation.tolist()
    if isinstance(observation, dict):
        return tuple([label(observation[key]) for key in sorted(observation)])
    if isinstance(observation, tuple | list):
        return tuple(observation if ATOMS.issuperset(map(type, observation)) else map(label, observation))
    return (
        observation if observation is None or isinstance(observation, np.generic | str) else int(observation)
    )


class Observations:
    """The observations met so far, numbered in that order."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.numbers: dict[Any, int] = {}
        self.values: list[Any] = []
        self._space = env.observation_space
        self._indexer: Indexer | None = None
        self._indices: list[int] = []
        with suppress(ValueError):
            self._indexer = table_indexers(self._space, env.action_space)[0]

    def number(self, observation: Any) -> int:
        kind = type(observation)
        if kind is int:
            key = observation
        elif kind is np.ndarray and not observation.dtype.hasobject:
            key = observation.tobytes(), observation.dtype
        else:
            key = label(observation)
        if (number := self.numbers.get(key)) is None:
            number = self.numbers[key] = self._add(observation)
        return number

    def _add(self, observation: Any) -> int:
        value = label(observation)
        if self._indexer is not None:
            try:
                index = self._indexer.index(observation)
            except ValueError as error:
                raise StepFailed(f"The environment gave an observation outside its space. {error}.") from None
        # One observation may come in several types.
        if (number := self.numbers.setdefault((Observations, value), len(self.values))) == len(self.values):
            self.values.append(value)
            self._indices.append(number if self._indexer is None else index)
        return number

    def space_of(self, numbers: Indices) -> tuple[spaces.Space[Any], Indices]:
        """A finite space that holds these observations, and their indices in it.

        It is the environment's own if a table can hold that. Otherwise it lists the observations.
        """
        if self._indexer is not None:
            return self._space, np.array(self._indices)[numbers]
        used, indices = np.unique(numbers, return_inverse=True)
        return Labels(self.values[number] for number in used), indices
