"""Spaces as JSON."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc.spaces import Labels

_MAX_COMPONENTS = 10_000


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
        case spaces.Box():
            return {"type": "Box", "low": space.low, "high": space.high, "dtype": str(space.dtype)}
        case spaces.Tuple():
            return {"type": "Tuple", "parts": [describe_space(part) for part in space.spaces]}
        case spaces.Dict():
            return {"type": "Dict", "parts": [[key, describe_space(part)] for key, part in space.items()]}
    return {"type": "Labels", "labels": list(map(_describe_label, space.labels))}


def build_space(description: dict[str, Any]) -> spaces.Space[Any]:
    match description:
        case {"type": "Discrete", "n": n, "start": start, "dtype": "int64"}:
            return spaces.Discrete(n, start=start)
        case {"type": "Discrete", "n": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=dtype)
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start, "dtype": dtype}:
            if np.size(nvec) <= _MAX_COMPONENTS:
                return spaces.MultiDiscrete(nvec, start=start, dtype=dtype)
        case {"type": "MultiBinary", "n": n}:
            if math.prod(np.ravel(n).tolist()) <= _MAX_COMPONENTS:
                return spaces.MultiBinary(n)
        case {"type": "Box", "low": low, "high": high, "dtype": dtype}:
            return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
        case {"type": "Tuple", "parts": parts}:
            return spaces.Tuple(map(build_space, parts))
        case {"type": "Dict", "parts": parts}:
            return spaces.Dict([(key, build_space(part)) for key, part in parts])
        case {"type": "Labels", "labels": labels}:
            return Labels(map(_build_label, labels))
    raise ValueError("a space is unknown or too large")


def _describe_label(label: Any) -> Any:
    if isinstance(label, frozenset):
        return {"frozenset": list(map(_describe_label, label))}
    return list(map(_describe_label, label)) if isinstance(label, tuple) else label


def _build_label(description: Any) -> Any:
    if isinstance(description, dict):
        return frozenset(map(_build_label, description["frozenset"]))
    return tuple(map(_build_label, description)) if isinstance(description, list) else description
