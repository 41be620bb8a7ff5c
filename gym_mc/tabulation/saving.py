"""Save a tabulated environment as arrays and JSON, so that loading it runs no code."""

import json
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import gymnasium as gym
import numpy as np

from gym_mc.checks import whole_number
from gym_mc.envs.grids import grid_and_moves
from gym_mc.envs.table import TableEnv, with_limit
from gym_mc.files import replacing
from gym_mc.model import Model
from gym_mc.space_json import build_space, describe_space
from gym_mc.tabulation.sandbox import Sandbox

_FORMAT = 1
_ARRAYS = [field.name for field in fields(Model) if field.name != "n_actions"]


def save_env(env: gym.Env[Any, Any], path: str | PathLike[str]) -> None:
    """Write the result of `tabulate`, or a `FiniteMDPEnv`, with its time limit.

    `.npz` is added to a path with no suffix.
    """
    sandbox = Sandbox(env)
    table = sandbox.layers[0]
    if (
        not isinstance(table, TableEnv)
        or type(table).step is not TableEnv.step
        or type(table).reset is not TableEnv.reset
    ):
        raise ValueError(f"{type(table).__name__} is not a table. Save the result of tabulate(env).")
    header = {
        "format": _FORMAT,
        "n_actions": table.model.n_actions,
        "time_limit": sandbox.time_limit,
        "spaces": [describe_space(space) for space in (table.observation_space, table.action_space)],
        "drawing": grid_and_moves(table),
    }
    arrays: dict[str, Any] = {"truncates": table.truncates} | {
        name: getattr(table.model, name) for name in _ARRAYS
    }
    arrays["header"] = np.frombuffer(json.dumps(header, default=_plain).encode(), np.uint8)
    with replacing(_with_suffix(path)) as file:
        np.savez_compressed(file, **{name: array for name, array in arrays.items() if array is not None})


def load_env(path: str | PathLike[str]) -> gym.Env[Any, Any]:
    """The environment that `save_env` wrote."""
    with (Path(path) if Path(path).is_file() else _with_suffix(path)).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
            header = json.loads(arrays.pop("header").tobytes())
            if header["format"] != _FORMAT:
                raise ValueError(f"its format is {header['format']!r}, and this version reads {_FORMAT}")
            truncates, limit = arrays.pop("truncates", None), header["time_limit"]
            observation_space, action_space = map(build_space, header["spaces"])
            model = Model(header["n_actions"], **arrays)
            table = TableEnv(model, observation_space, action_space, truncates, header["drawing"])
            return with_limit(table, limit and whole_number("Its time limit", limit))
        except (ValueError, TypeError, LookupError, AttributeError, EOFError, BadZipFile, ZlibError) as error:
            raise ValueError(f"{path} is not an environment that save_env wrote: {error}") from None


def _with_suffix(path: str | PathLike[str]) -> Path:
    return Path(path) if Path(path).suffix else Path(f"{path}.npz")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise ValueError(
        f"{value!r} cannot be saved: a state or action must be a number, text or a tuple of them."
    )
