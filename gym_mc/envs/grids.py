"""The maps of the environments that are known to have one."""

from typing import Any

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

_UP, _RIGHT, _DOWN, _LEFT = (-1, 0), (0, 1), (1, 0), (0, -1)


def grid_and_moves(core: Any) -> tuple[Any, Any]:
    """The rows of an unwrapped environment's map, and each action's change in row and column, or None."""
    if isinstance(core, FrozenLakeEnv):
        rows = ["".join(row).replace("F", ".") for row in np.asarray(core.desc, str)]
        return rows, (_LEFT, _DOWN, _RIGHT, _UP)
    if isinstance(core, CliffWalkingEnv):
        return ["." * 12] * 3 + ["SCCCCCCCCCCG"], (_UP, _RIGHT, _DOWN, _LEFT)
    # Attributes of these names in other environments may mean anything.
    is_ours = any(kind.__module__.startswith("gym_mc.") for kind in type(core).__mro__)
    return (getattr(core, "grid", None), getattr(core, "moves", None)) if is_ours else (None, None)
