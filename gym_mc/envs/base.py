"""The base of the environments that compiled code can play without calling `step`."""

from typing import Any

import gymnasium as gym

from gym_mc.model import Model
from gym_mc.spaces import extent
from gym_mc.worlds.base import World


class NoModel(ValueError):
    """The environment has no finite table of outcomes. The message says why."""


class WorldEnv(gym.Env[Any, Any]):
    """An environment that can say all that its `reset` and `step` would do.

    A subclass gives its `model`, or else a `world` of its own. If it forbids some actions it has
    sb3-contrib's `action_masks()`, and agents obey that unasked.
    """

    def __init__(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        # The model numbers observations and actions by these, whatever is assigned later.
        self.model_extents = extent(observation_space), extent(action_space)

    @property
    def model(self) -> Model:
        """Its outcomes: the same object for as long as the environment is unchanged."""
        raise NoModel(f"{type(self).__name__} has no table of outcomes.")

    def world(self) -> World:
        """The environment as it is now, for compiled code."""
        from gym_mc.worlds.table import table_world  # loads Numba

        return table_world(self.model)
