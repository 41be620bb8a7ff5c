"""Read an attribute that an environment may have, through wrappers and vectors."""

from typing import Any

from gymnasium import Env
from gymnasium.vector import VectorEnv


def env_attribute(env: Any, name: str) -> Any:
    """The attribute of an environment or of a vector's first member, or None if it has no such one."""
    if isinstance(env, Env):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    vector: Any = env.unwrapped
    if not hasattr(vector, "get_attr"):
        return getattr(vector, name, None)
    # Asking a worker process for an attribute that it lacks would end the process.
    has_it = (
        all(vector.call("has_wrapper_attr", name)) if isinstance(env, VectorEnv) else vector.has_attr(name)
    )
    return vector.get_attr(name)[0] if has_it else None
