"""Decide whether learning may play a world in place of calling `step`: only if nobody could tell."""

from dataclasses import fields, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv

from gym_mc.envs.vector import CompiledVectorEnv
from gym_mc.recognition import RecognisedEnv, UnknownEnvironment, recognise
from mc_agents.engine.recorders import can_be_fed
from mc_agents.engine.request import Request

# By name, because importing it would load torch.
_SB3_DUMMY_VEC_ENV = ("stable_baselines3.common.vec_env.dummy_vec_env", "DummyVecEnv")


def recognised_copies(env: Any, request: Request, chooses_starts: bool) -> list[RecognisedEnv]:
    """The environment, or a vector's identical copies. The list is empty if it has to be stepped."""
    if request.callback and not request.callback.is_periodic:
        return []
    try:
        copies = _copies(env, request)
        if not copies or not all(map(can_be_fed, copies)):
            return []
        world = copies[0].world()
    except UnknownEnvironment:
        return []
    if request.use_action_mask and world.legal is None and not hasattr(copies[0].env, "action_masks"):
        return []
    if (chooses_starts and not world.chosen_starts) or (world.has_memory and not isinstance(env, gym.Env)):
        return []
    return copies if all(_alike(copies[0], other) for other in copies[1:]) else []


def _copies(env: Any, request: Request) -> list[RecognisedEnv]:
    def recognised(single: Any) -> RecognisedEnv:
        return recognise(single, through_recorders=True, use_action_mask=bool(request.use_action_mask))

    if isinstance(env, gym.Env):
        return [recognised(env)]
    if "step" in vars(env):
        return []
    if (type(env).__module__, type(env).__qualname__) == _SB3_DUMMY_VEC_ENV:
        return list(map(recognised, env.envs))
    if request.callback:  # Gymnasium's vectors spend calls on resets, so it could not fire on time
        return []
    if type(env) is SyncVectorEnv:
        return list(map(recognised, env.envs))
    if isinstance(env, CompiledVectorEnv) and type(env).__module__.startswith("gym_mc."):
        return [replace(recognised(env.single), time_limit=env.time_limit)]
    return []


def _alike(first: RecognisedEnv, other: RecognisedEnv) -> bool:
    if type(first.env) is not type(other.env) or first.time_limit != other.time_limit:
        return False
    try:
        parts = [
            (getattr(first.model, each.name), getattr(other.model, each.name)) for each in fields(first.model)
        ]
    except UnknownEnvironment:  # a world with no table
        parts = list(zip(first.world().data, other.world().data, strict=True))
    return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in parts)
