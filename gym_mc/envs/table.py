"""Any `Model`, over any finite spaces, as an environment."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded

from gym_mc.checks import NO_EPISODE, checked_action, chosen_start
from gym_mc.envs.base import WorldEnv
from gym_mc.model import Model
from gym_mc.spaces import Flags, Floats, Indices, indexer_for


class TableEnv(WorldEnv):
    """An environment that draws each step from a model.

    `reset(options={"state": observation})` starts from a chosen observation. If the model forbids any
    action, `action_masks()` and `info["action_mask"]` say which are legal.

    Args:
        model: Its outcomes.
        observation_space: The space whose elements `model.observation` numbers.
        action_space: A space of `model.n_actions` elements.
        truncates: For each state, whether an episode that ends in it is reported as truncated.
        drawing: The `grid` and `moves` that plots show it with, as `GridWorldEnv` has them.
    """

    def __init__(
        self,
        model: Model,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        truncates: Flags | None = None,
        drawing: tuple[Any, Any] | None = None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self._model, self.truncates = model, truncates
        if drawing is not None:
            self.grid, self.moves = drawing
        self._observations, self._actions = indexer_for(observation_space), indexer_for(action_space)
        if model.observation.max() >= self._observations.size or model.n_actions != self._actions.size:
            raise ValueError(f"The model does not fit {observation_space} and {action_space}.")
        if truncates is not None and (truncates.shape != (model.n_states,) or truncates.dtype != bool):
            raise ValueError("truncates must have a flag for each state.")
        self._actions_are_indices = isinstance(action_space, spaces.Discrete) and not action_space.start
        self._observations_are_indices = (
            isinstance(observation_space, spaces.Discrete) and not observation_space.start
        )
        self._state: int | None = None
        self._playing = False
        # A subclass elsewhere may play differently, and so cannot be made again from the model alone.
        if type(self).__module__.startswith("gym_mc."):
            self.spec = EnvSpec(
                f"{type(self).__name__.removesuffix('Env')}-v0",
                entry_point=f"{__name__}:TableEnv",
                vector_entry_point=f"{__name__}:make_vector",
                kwargs={
                    "model": model,
                    "observation_space": observation_space,
                    "action_space": action_space,
                    "truncates": truncates,
                    "drawing": drawing,
                },
                order_enforce=False,
                disable_env_checker=True,
            )

    @property
    def model(self) -> Model:
        """The table, checked and read-only."""
        return self._model

    @property
    def start_states(self) -> list[Any]:
        """The observations in which an episode can call for an action, which exploring starts cover."""
        seen = np.unique(self._model.observation[self._model.decision_states])
        return list(map(self._observations.element, seen.tolist()))

    def action_masks(self) -> Flags:
        """For each action, whether it is legal now."""
        if self._state is None:
            raise ResetNeeded(NO_EPISODE)
        legal = self._model.legal
        return np.ones(self._model.n_actions, bool) if legal is None else legal[self._state].copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start from a random state, or from `options["state"]`."""
        start = chosen_start(options)
        state = None if start is None else self._state_that_shows(start)
        super().reset(seed=seed)
        if state is None:
            starts, bounds = self._starts
            state = int(starts[bisect_right(bounds, self.np_random.random())])
        elif self._has_look_alikes:
            seen, weights = self._model.observation, self._model.start_weights
            alike = np.flatnonzero((seen == seen[state]) & (weights > 0))
            if len(alike):
                state = int(self.np_random.choice(alike, p=weights[alike] / weights[alike].sum()))
        self._playing = True
        return self._enter(state)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Draw one of the action's outcomes."""
        if self._state is None or not self._playing:
            raise ResetNeeded(NO_EPISODE)
        model, bounds = self._model, self._outcome_bounds
        index = (
            checked_action(action, model.n_actions)
            if self._actions_are_indices
            else self._actions.index(action)
        )
        pair = self._state * model.n_actions + index
        first, end = model.offsets.item(pair), model.offsets.item(pair + 1)
        outcome = bisect_right(bounds, bounds.item(first) + self.np_random.random(), first + 1, end) - 1
        terminated = model.terminated.item(outcome)
        self._playing = not terminated
        observation, info = self._enter(model.next_state.item(outcome))
        truncated = terminated and self.truncates is not None and self.truncates.item(self._state)
        return observation, model.reward.item(outcome), terminated and not truncated, truncated, info

    def _enter(self, state: int) -> tuple[Any, dict[str, Any]]:
        """Move to a state. Returns its observation and info."""
        self._state = state
        seen, legal = self._model.observation.item(state), self._model.legal
        return (
            seen if self._observations_are_indices else self._observations.element(seen),
            {} if legal is None else {"action_mask": legal[state].astype(np.int8)},
        )

    def _state_that_shows(self, observation: Any) -> int:
        state = int(self._chosen_starts[self._observations.index(observation)])
        if state < 0:
            raise ValueError(f"No episode can be in the state {observation!r}.")
        return state

    @cached_property
    def _has_look_alikes(self) -> bool:
        return bool(np.count_nonzero(self._chosen_starts >= 0) < self._model.n_states)

    @cached_property
    def _chosen_starts(self) -> Indices:
        """For each observation, the state to start in, or -1."""
        model, states = self._model, np.full(self._observations.size, -1)
        states[model.observation] = np.arange(model.n_states)
        if np.count_nonzero(states >= 0) < model.n_states:
            seen, first = np.unique(model.observation[model.decision_states], return_index=True)
            states[seen] = model.decision_states[first]
        return states

    @cached_property
    def _starts(self) -> tuple[Indices, Floats]:
        starts = np.flatnonzero(self._model.initial)
        return starts, np.cumsum(self._model.initial[starts])[:-1]

    @cached_property
    def _outcome_bounds(self) -> Floats:
        return np.concatenate([[0.0], np.cumsum(self._model.probability)])


def name_of(env: gym.Env[Any, Any]) -> str:
    """Its id, or else the name of its class. A table goes by the name of what was tabulated."""
    if isinstance(env.unwrapped, TableEnv) and "name" in env.metadata:
        return str(env.metadata["name"])
    return env.spec.id if env.spec else type(env.unwrapped).__name__


def with_limit(env: TableEnv, time_limit: int | None) -> gym.Env[Any, Any]:
    """The environment within a `TimeLimit`, if there is one."""
    return env if time_limit is None else gym.wrappers.TimeLimit(env, time_limit)


def vector_maker(make_env: Callable[..., TableEnv]) -> Callable[..., Any]:
    """The `vector_entry_point` that goes with an `entry_point`."""

    def make_vector(
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: Any = "NextStep",
        **kwargs: Any,
    ) -> Any:
        from gym_mc.envs.vector import TableVectorEnv  # loads Numba

        return TableVectorEnv(make_env(**kwargs), num_envs, max_episode_steps, autoreset_mode)

    return make_vector


make_vector = vector_maker(TableEnv)
