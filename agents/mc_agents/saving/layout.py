"""What the writer and the reader agree on."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gym_mc.spaces import Labels
from mc_agents.state import AgentState

FORMAT = "gym-mc agent"
VERSION = 2
HEADER = "agent.json"
MAX_HEADER_BYTES = 64 * 2**20
_MAX_COMPONENTS = 10_000


def arrays_of(tables: AgentState) -> dict[str, NDArray[Any]]:
    """Views of the tables, by their names in the file. A field apiece lets the cells' layout change."""
    cells = {
        f"{letter}.{name}": table[name]
        for letter, table in (("Q", tables.Q), ("V", tables.V))
        for name in table.dtype.names or ()
        if name != "first_visit"
    }
    return {**cells, "deck": tables.deck, "rng": tables.rng, "predict_rng": tables.predict_rng}


def describe_space(space: Any) -> dict[str, Any]:
    match space:
        case spaces.Discrete():
            return {"type": "Discrete", "n": space.n, "start": space.start, "dtype": str(space.dtype)}
        case spaces.MultiDiscrete():
            return {
                "type": "MultiDiscrete",
                "nvec": space.nvec,
                "start": space.start,
                "dtype": str(space.dtype),
            }
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": space.n}
        case spaces.Tuple():
            return {"type": "Tuple", "parts": [describe_space(part) for part in space.spaces]}
        case spaces.Dict():
            return {"type": "Dict", "parts": [[key, describe_space(part)] for key, part in space.items()]}
    return {"type": "Labels", "labels": space.labels}


def build_space(description: dict[str, Any]) -> spaces.Space[Any]:
    match description:
        case {"type": "Discrete", "n": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=dtype)
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start, "dtype": dtype}:
            if np.size(nvec) <= _MAX_COMPONENTS:
                return spaces.MultiDiscrete(nvec, start=start, dtype=dtype)
        case {"type": "MultiBinary", "n": n}:
            if math.prod(np.ravel(n).tolist()) <= _MAX_COMPONENTS:
                return spaces.MultiBinary(n)
        case {"type": "Tuple", "parts": parts}:
            return spaces.Tuple(map(build_space, parts))
        case {"type": "Dict", "parts": parts}:
            return spaces.Dict([(key, build_space(part)) for key, part in parts])
        case {"type": "Labels", "labels": labels}:
            return Labels(tuple(label) if isinstance(label, list) else label for label in labels)
    raise ValueError("a space is unknown or too large")
