"""Recognise the environments whose model tells all that `step` would do."""

import sys
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import takewhile
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv, blackjack
from gymnasium.wrappers import (
    OrderEnforcing,
    PassiveEnvChecker,
    RecordEpisodeStatistics,
    RecordVideo,
    RenderCollection,
    TimeLimit,
)

from gym_mc.envs.base import NoModel, WorldEnv
from gym_mc.envs.blackjack.model import as_dealt, model_for
from gym_mc.envs.blackjack.rules import OBSERVATION_SIZES, RANK_NAMES, RANK_VALUES, Rules
from gym_mc.model import Model
from gym_mc.spaces import extent, indexer_for
from gym_mc.worlds.base import World
from gym_mc.wrapping import is_monitor, layers

Env = gym.Env[Any, Any]

_GYMNASIUM = (BlackjackEnv, FrozenLakeEnv, CliffWalkingEnv, TaxiEnv)
_TRANSPARENT = (PassiveEnvChecker, OrderEnforcing, TimeLimit)
_RECORDERS = (RecordEpisodeStatistics, RecordVideo, RenderCollection)

# What a subclass may define without changing how an episode goes.
_HARMLESS = frozenset({"__init__", "render", "close", "metadata", "_abc_impl"})
_PLAY = {"step", "reset", "_get_obs", "action_mask", "action_masks"}
_ADVICE = "gym_mc.tabulate(env) can work out a model."

# For each toy_text environment: its P and initial distribution when last seen, and their model.
_table_models: WeakKeyDictionary[Env, tuple[Any, bytes, Model]] = WeakKeyDictionary()
_masked_models: WeakKeyDictionary[Model, Model] = WeakKeyDictionary()


class UnknownEnvironment(ValueError):
    """The environment might behave in a way that no model here describes."""


@dataclass(frozen=True)
class RecognisedEnv:
    """A recognised environment.

    Attributes:
        env: The environment without its wrappers.
        time_limit: The smallest `TimeLimit` around it, or None.
        recorders: The wrappers around it that only record.
    """

    env: Any
    time_limit: int | None
    recorders: tuple[Any, ...]
    _model: Model | str

    @property
    def model(self) -> Model:
        """Its outcomes: the same object for as long as the environment is unchanged."""
        if isinstance(self._model, str):
            raise UnknownEnvironment(self._model)
        return self._model

    def world(self) -> World:
        """The environment as it is now, for compiled code."""
        from gym_mc.worlds.table import table_world  # loads Numba

        return self.env.world() if isinstance(self.env, WorldEnv) else table_world(self.model)

    def reset_to(self, wrapped_env: Env, observation: Any) -> tuple[Any, dict[str, Any]]:
        """Reset through the wrappers and start in `observation`. Returns what `reset` does."""
        env = self.env
        if isinstance(env, WorldEnv):
            return wrapped_env.reset(options={"state": observation})
        if type(env) is BlackjackEnv:
            rules = _gymnasium_rules(env)
            dealer_card, cards = rules.starting_cards(observation)
            _, info = wrapped_env.reset()
            env.dealer[0], env.player = dealer_card, as_dealt(rules, cards, env.np_random)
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
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
    return min(limits, default=None)


def recognise(env: Env, *, through_recorders: bool = False, use_action_mask: bool = False) -> RecognisedEnv:
    """Identify an environment, if nothing in or around it could depart from its model.

    Args:
        env: An environment with its wrappers.
        through_recorders: Also pass wrappers that only record, such as Stable-Baselines3's `Monitor`.
        use_action_mask: Make the mask of Gymnasium's Taxi, which is only advice, part of its model.

    Raises:
        UnknownEnvironment: With the reason.
    """
    *wrappers, core = layers(env)
    if type(core) not in _GYMNASIUM and (not isinstance(core, WorldEnv) or _overrides_play(type(core))):
        raise UnknownEnvironment(f"{type(core).__name__} has no known model. {_ADVICE}")
    recorders = tuple(each for each in wrappers if type(each) in _RECORDERS or is_monitor(each))
    if recorders and not through_recorders:
        raise UnknownEnvironment(f"The wrapper {type(recorders[0]).__name__} records every step.")
    if others := [each for each in wrappers if type(each) not in _TRANSPARENT and each not in recorders]:
        raise UnknownEnvironment(
            f"The wrapper {type(others[0]).__name__} may change what the environment does. {_ADVICE}"
        )
    for layer in (*wrappers, core):
        _require_unpatched(layer)
    if core.render_mode == "human":
        raise UnknownEnvironment("The environment shows every step, with render_mode='human'.")
    model: Model | str
    try:
        model = _model_of(core, use_action_mask)
    except NoModel as reason:
        model = str(reason)
    except ValueError as error:
        raise UnknownEnvironment(f"{type(core).__name__} has no usable model. {error}") from None
    # Tables are sized by the spaces and indexed by the model, so the two must agree.
    if (extent(env.observation_space), extent(env.action_space)) != _extents_of(core, model):
        raise UnknownEnvironment(f"The spaces of {type(core).__name__} do not match its model.")
    return RecognisedEnv(core, time_limit(env), recorders, model)


def _overrides_play(kind: type) -> bool:
    """Whether a subclass of one of our environments replaces anything that an episode relies on."""
    if kind.__module__.startswith("gym_mc."):
        return False
    ours = [cls for cls in kind.__mro__ if cls.__module__.startswith("gym_mc.")]
    relied_on = {"step", "reset", "np_random", "action_masks"}.union(*map(vars, ours)) - _HARMLESS
    others = takewhile(lambda cls: cls not in ours, kind.__mro__)
    return any(name in relied_on and not name.startswith("__") for cls in others for name in vars(cls))


def _is_original(function: Any, module: str, name: str) -> bool:
    # A function's code and globals say where it was written, even after functools.wraps.
    return (
        type(function) is FunctionType
        and function.__code__.co_qualname == name
        and function.__globals__.get("__name__", "").startswith(module)
    )


def _require_unpatched(layer: Env) -> None:
    patched = vars(layer).keys() & _PLAY
    for cls in type(layer).__mro__:
        for name in vars(cls).keys() & _PLAY:
            if not _is_original(vars(cls)[name], cls.__module__, f"{cls.__qualname__}.{name}"):
                patched.add(name)
    if patched:
        raise UnknownEnvironment(f"{type(layer).__name__}.{min(patched)} has been replaced. {_ADVICE}")
    if type(layer) in _GYMNASIUM:  # their rules are partly functions beside the class, such as `is_bust`
        for name, helper in vars(sys.modules[type(layer).__module__]).items():
            if (
                callable(helper)
                and name.islower()
                and not isinstance(helper, type)
                and not _is_original(helper, "gymnasium.", name)
            ):
                raise UnknownEnvironment(f"{type(layer).__module__}.{name} has been replaced. {_ADVICE}")


def _extents_of(env: Any, model: Any) -> Any:
    if isinstance(env, WorldEnv):
        return env.model_extents
    if isinstance(env, BlackjackEnv):
        return [(0, size) for size in OBSERVATION_SIZES], (0, 2)
    return (0, model.n_states), (0, model.n_actions)


def _model_of(env: Any, use_action_mask: bool) -> Model:
    if isinstance(env, WorldEnv):
        return env.model
    if isinstance(env, BlackjackEnv):
        if tuple(blackjack.deck) != RANK_VALUES:
            raise ValueError(f"Its deck has been changed. {_ADVICE}")
        return model_for(_gymnasium_rules(env))
    if getattr(env, "fickle_passenger", False):
        raise ValueError(f"A fickle passenger changes destination in a way that P does not show. {_ADVICE}")
    model = _table_model(env)
    if use_action_mask and isinstance(env, TaxiEnv):
        if model not in _masked_models:
            legal = np.array([env.action_mask(state) for state in range(model.n_states)], bool)
            _masked_models[model] = replace(model, legal=legal)
        return _masked_models[model]
    return model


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
