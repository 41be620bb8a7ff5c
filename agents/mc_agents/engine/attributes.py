"""Read an attribute that an environment may have, through wrappers and vectors."""

from typing import Any

from gymnasium import Env
from gymnasium.vector import VectorEnv

from gym_mc.envs.base import WorldEnv
from gym_mc.envs.vector import CompiledVectorEnv


def has_attribute(env: Any, name: str) -> bool:
    """Whether an environment has it, or else the copies in a vector do."""
    if isinstance(env, Env):
        return env.has_wrapper_attr(name)
    vector: Any = env.unwrapped
    if not hasattr(vector, "get_attr"):
        return hasattr(vector, name) or (
            isinstance(vector, CompiledVectorEnv) and hasattr(vector.single, name)
        )
    return bool(
        all(vector.call("has_wrapper_attr", name)) if isinstance(env, VectorEnv) else vector.has_attr(name)
    )


def env_attribute(env: Any, name: str) -> Any:
    """The attribute of an environment or of a vector's first copy, or None if it has no such one."""
    if not has_attribute(env, name):  # asking a worker process for what it lacks would end the process
        return None
    if isinstance(env, Env):
        return env.get_wrapper_attr(name)
    vector: Any = env.unwrapped
    if hasattr(vector, "get_attr"):
        return vector.get_attr(name)[0]
    return getattr(vector if hasattr(vector, name) else vector.single, name)


def gives_masks(env: Any) -> bool:
    """Whether it has sb3-contrib's `action_masks()`, and is not one of ours that allows every action."""
    if isinstance(env.unwrapped, CompiledVectorEnv):
        env = env.unwrapped.single
    if not isinstance(env, Env):
        return has_attribute(env, "action_masks")
    masks = env_attribute(env, "action_masks")
    if isinstance(env.unwrapped, WorldEnv) and getattr(masks, "__module__", "").startswith("gym_mc."):
        return env.unwrapped.world().legal is not None
    return callable(masks)
