"""Recognise the environments whose model tells all that `step` would do."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv, blackjack
from gymnasium.wrappers import (
    OrderEnforcing,
    PassiveEnvChecker,
    RecordEpisodeStatistics,
    RecordVideo,
    RenderCollection,
    TimeLimit,
)

from gym_mc.envs.bandit import KArmedBanditEnv
from gym_mc.envs.base import WorldEnv
from gym_mc.envs.blackjack import BlackjackInfiniteEnv
from gym_mc.envs.blackjack.model import model_for
from gym_mc.envs.blackjack.rules import OBSERVATION_SIZES, RANK_NAMES, RANK_VALUES, Rules
from gym_mc.envs.finite_mdp import FiniteMDPEnv
from gym_mc.model import Model
from gym_mc.spaces import indexer_for
from gym_mc.worlds.base import World

Env = gym.Env[Any, Any]

_OURS = (BlackjackInfiniteEnv, KArmedBanditEnv, FiniteMDPEnv)
_KNOWN = (*_OURS, BlackjackEnv, FrozenLakeEnv, CliffWalkingEnv, TaxiEnv)
_TRANSPARENT = (PassiveEnvChecker, OrderEnforcing, TimeLimit)
_RECORDERS = (RecordEpisodeStatistics, RecordVideo, RenderCollection)
# By name, because importing it would load torch.
_SB3_MONITOR = ("stable_baselines3.common.monitor", "Monitor")

# For each toy_text environment: its P and initial distribution when last seen, and their model.
_table_models: WeakKeyDictionary[Env, tuple[Any, bytes, Model]] = WeakKeyDictionary()


class UnknownEnvironment(ValueError):
    """The environment might behave in a way that no model here describes."""


@dataclass(frozen=True)
class RecognisedEnv:
    """A recognised environment.

    Attributes:
        env: The environment without its wrappers.
        time_limit: The smallest `TimeLimit` around it, or None.
    """

    env: Any
    time_limit: int | None
    _model: Model | None

    @property
    def model(self) -> Model:
        """Its outcomes: the same object for as long as the environment is unchanged."""
        if self._model is None:
            raise UnknownEnvironment("A bandit has no table of outcomes: read its attributes instead.")
        return self._model

    def world(self) -> World:
        """The environment as it is now, for compiled code."""
        from gym_mc.worlds.table import table_world  # loads Numba

        return self.env.world() if isinstance(self.env, WorldEnv) else table_world(self.model)

    def reset_to(self, wrapped_env: Env, observation: Any) -> tuple[Any, dict[str, Any]]:
        """Reset through the wrappers and start in `observation`. Returns what `reset` does."""
        env = self.env
        if type(env) in _OURS:
            return wrapped_env.reset(options={"state": observation})
        if type(env) is BlackjackEnv:
            dealer_card, player_cards = _gymnasium_rules(env).starting_cards(observation)
            _, info = wrapped_env.reset()
            env.dealer[0], env.player = dealer_card, player_cards
            env.dealer_top_card_value_str = "K" if dealer_card == 10 else RANK_NAMES[dealer_card - 1]
            return env._get_obs(), info
        state = indexer_for(env.observation_space).index(observation)
        _, info = wrapped_env.reset()
        env.s = state
        if type(env) is TaxiEnv:
            info["action_mask"] = env.action_mask(state)
        return state, info


def time_limit(env: Env) -> int | None:
    """The smallest `TimeLimit` among any environment's wrappers. `env.spec` misreports nested ones."""
    limits = [layer._max_episode_steps for layer in _layers(env) if isinstance(layer, TimeLimit)]
    return min(limits, default=None)


def recognise(env: Env, *, through_recorders: bool = False) -> RecognisedEnv:
    """Identify an environment, if nothing in or around it could depart from its model.

    Args:
        env: An environment with its wrappers.
        through_recorders: Also pass wrappers that only record, such as Stable-Baselines3's `Monitor`.

    Raises:
        UnknownEnvironment: With the reason.
    """
    *wrappers, core = _layers(env)
    if type(core) not in _KNOWN:
        raise UnknownEnvironment(
            f"{type(core).__name__} has no known model. Those known, without subclasses, are "
            f"{', '.join(cls.__name__ for cls in _KNOWN)}."
        )
    for wrapper in wrappers:
        cls = type(wrapper)
        records = cls in _RECORDERS or (cls.__module__, cls.__qualname__) == _SB3_MONITOR
        if cls not in _TRANSPARENT and not (records and through_recorders):
            effect = "records every step" if records else "may change what the environment does"
            raise UnknownEnvironment(f"The wrapper {cls.__name__} {effect}.")
    for layer in (*wrappers, core):
        _require_unpatched(layer)
    if core.render_mode == "human":
        raise UnknownEnvironment("The environment shows every step, with render_mode='human'.")
    try:
        model = _model_of(core)
    except ValueError as error:
        raise UnknownEnvironment(f"{type(core).__name__} has no usable model. {error}") from None
    _require_own_spaces(env, core, model)
    return RecognisedEnv(core, time_limit(env), model)


def _layers(env: Any) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _require_unpatched(layer: Env) -> None:
    for name in ("step", "reset"):
        patched = name in vars(layer)
        for cls in type(layer).__mro__:
            if (method := vars(cls).get(name)) is not None:
                # A function's code and globals say where it was written, even after functools.wraps.
                patched |= (
                    type(method) is not FunctionType
                    or method.__code__.co_qualname != f"{cls.__qualname__}.{name}"
                    or method.__globals__.get("__name__") != cls.__module__
                )
        if patched:
            raise UnknownEnvironment(f"{type(layer).__name__}.{name} has been replaced.")


def _require_own_spaces(env: Env, core: Env, model: Model | None) -> None:
    """Tables are sized by the spaces and indexed by the model, so the two must agree."""
    if isinstance(core, KArmedBanditEnv):
        expected = [1], [core.k]
    elif isinstance(core, BlackjackInfiniteEnv | BlackjackEnv):
        expected = list(OBSERVATION_SIZES), [2]
    else:
        assert model is not None
        expected = [model.n_states], [model.n_actions]
    if (_sizes(env.observation_space), _sizes(env.action_space)) != expected:
        raise UnknownEnvironment(f"The spaces of {type(core).__name__} do not match its model.")


def _sizes(space: spaces.Space[Any]) -> list[int]:
    """The size of each component, or 0 for one that is not counted from zero."""
    if isinstance(space, spaces.Tuple):
        return [size for part in space.spaces for size in _sizes(part)]
    if isinstance(space, spaces.MultiDiscrete) and not np.count_nonzero(space.start):
        return list(space.nvec.tolist())
    return [int(space.n) if isinstance(space, spaces.Discrete) and not space.start else 0]


def _model_of(env: Any) -> Model | None:
    if isinstance(env, KArmedBanditEnv):
        env.check_settings()
        return None
    if isinstance(env, FiniteMDPEnv):
        return env.model
    if isinstance(env, BlackjackInfiniteEnv):
        return model_for(env.rules)
    if isinstance(env, BlackjackEnv):
        if tuple(blackjack.deck) != RANK_VALUES:
            raise ValueError("Its deck has been changed.")
        return model_for(_gymnasium_rules(env))
    if isinstance(env, TaxiEnv) and env.fickle_passenger:
        raise ValueError("A fickle passenger changes destination in a way that P does not show.")
    return _table_model(env)


def _gymnasium_rules(env: BlackjackEnv) -> Rules:
    sab = bool(env.sab)
    return Rules(sab, natural=bool(env.natural) and not sab, dealer_hits_soft_17=False, auto_hit=False)


def _table_model(env: Any) -> Model:
    initial = np.asarray(env.initial_state_distrib, dtype=np.float64).tobytes()
    if env in _table_models:
        seen_table, seen_initial, model = _table_models[env]
        with suppress(ValueError):  # a P that holds arrays cannot be compared, and is read afresh
            if initial == seen_initial and seen_table == env.P:
                return model
    model = Model.from_table(env.P, env.initial_state_distrib)
    _table_models[env] = _snapshot(env.P), initial, model
    return model


def _snapshot(table: Any, depth: int = 3) -> Any:
    """A copy of P that shares its outcome tuples, so that comparing the two is mostly by identity."""
    if isinstance(table, dict):
        return {key: _snapshot(value, depth - 1) for key, value in table.items()}
    if isinstance(table, list):
        return [_snapshot(value, depth - 1) for value in table]
    return table if depth == 0 and isinstance(table, tuple) else deepcopy(table)
