"""Load an agent, trusting nothing in the file."""

import json
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, TypeVar
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from gym_mc.random import new_rng
from gym_mc.spaces import table_indexers
from mc_agents.engine.lanes import LANE
from mc_agents.rules.base import NO_ACTION
from mc_agents.saving.format_1 import stored_name
from mc_agents.saving.layout import FORMAT, HEADER, MAX_HEADER_BYTES, VERSION, arrays_of, build_space
from mc_agents.schedules import SCHEDULE_POINTS, TabulatedSchedule

if TYPE_CHECKING:
    from mc_agents.agent import Agent, File

Loaded = TypeVar("Loaded", bound="Agent")

_SIGNS_OF_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError, TokenError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError),
)


def load(wanted: type[Loaded], source: "File", overrides: dict[str, Any]) -> Loaded:
    if isinstance(source, str | os.PathLike):
        path, zipped = Path(source), Path(f"{source}.zip")
        with (zipped if zipped.is_file() and not path.is_file() else path).open("rb") as file:
            return load(wanted, file, overrides)

    name = getattr(source, "name", "The file")
    unreadable = f"{name} is not a saved gym-mc agent, or is cut off"
    with _refusing(unreadable):
        archive = ZipFile(source)
    if "_stable_baselines3_version" in archive.namelist():
        raise ValueError(
            f"{name} is a Stable-Baselines3 model, not a gym-mc agent. In Python, load it with its own "
            "class, such as PPO.load, and pass the model as the policy."
        )
    with _refusing(unreadable):
        header = _read_header(archive)
        version, kind = int(header["version"]), str(header["agent"])
    if version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, newer than {VERSION}. Upgrade gym-mc to open it."
        )
    agent_class = next((each for each in _family(wanted) if each.__name__ == kind), None)
    if agent_class is None:
        raise ValueError(f"{name} holds a {kind}, which is not a known kind of {wanted.__name__}.")
    with _refusing(f"{name} is damaged"):
        agent = _restore(agent_class, archive, header)
    if agent.seed is None:  # or a server that loads the file for each request would repeat one draw
        agent._state.predict_rng[:] = new_rng(None)
    for parameter, value in overrides.items():
        if parameter not in agent.parameters():
            raise TypeError(f"{kind} has no parameter {parameter!r}.")
        setattr(agent, parameter, value)
    return agent


@contextmanager
def _refusing(verdict: str) -> Iterator[None]:
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        raise ValueError(f"{verdict}: {error}") from error


def _family(agent_class: type[Loaded]) -> Iterator[type[Loaded]]:
    import_module("mc_agents.catalogue")
    yield agent_class
    for subclass in agent_class.__subclasses__():
        yield from _family(subclass)


def _read_header(archive: ZipFile) -> dict[str, Any]:
    size = archive.getinfo(HEADER).file_size
    if size > MAX_HEADER_BYTES:
        raise ValueError(f"its header is too large, over the limit of {MAX_HEADER_BYTES >> 20} MiB")
    with archive.open(HEADER) as entry:
        header: dict[str, Any] = json.loads(entry.read(size))
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    return header


def _read_array(archive: ZipFile, name: str, shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray[Any]:
    """Reads no more than the spaces call for, whatever the entry claims."""
    with archive.open(f"{name}.npy") as entry:
        np.lib.format.read_magic(entry)
        if np.lib.format.read_array_header_1_0(entry) != (shape, False, dtype):
            raise ValueError(f"{name} does not have the shape and type that the spaces call for")
        data = entry.read(math.prod(shape) * np.dtype(dtype).itemsize + 1)
    return np.frombuffer(data, dtype).reshape(shape)


def _restore(agent_class: type[Loaded], archive: ZipFile, header: dict[str, Any]) -> Loaded:
    spaces = build_space(header["observation_space"]), build_space(header["action_space"])
    shape = tuple(numbering.size for numbering in table_indexers(*spaces))
    if archive.getinfo("Q.value.npy").file_size < 8 * math.prod(shape):
        raise ValueError("its table is smaller than its spaces")

    parameters, schedules_now = dict(header["parameters"]), {}
    # An id here would make Gymnasium import whatever module it names.
    if "env" in parameters or parameters.get("n_arms") not in (None, shape[1]):
        raise ValueError("its parameters do not fit")
    for name, value in parameters.items():
        if name in agent_class.policies and value is not None:
            parameters[name] = _read_array(archive, name, shape)
        elif isinstance(value, dict):
            values = _read_array(archive, name, (SCHEDULE_POINTS + 1,))
            parameters[name] = TabulatedSchedule(tuple(values.tolist()))
            schedules_now[name] = value["schedule_now"]

    agent = agent_class(**parameters)
    agent._bind(*spaces)
    for name, value in schedules_now.items():
        agent.settings[name] = value
    for name, array in arrays_of(agent._state).items():
        if f"{stored_name(header, name)}.npy" not in archive.namelist() and header["version"] == 1:
            continue
        saved = _read_array(archive, stored_name(header, name), array.shape, array.dtype)
        if not np.isfinite(saved).all():
            raise ValueError(f"{name} holds something other than finite numbers")
        if saved.any() or array.any():  # zeros that are never written take no memory
            array[...] = saved
    for name in agent.tally.dtype.names or ():
        agent.tally[name] = header["tally"][name]
    agent._state.masked, agent.compiled = bool(header["masked"]), bool(header["compiled"])
    agent.bookmark = dict(header["bookmark"])
    _check_indices(agent)
    return agent


def _check_indices(agent: "Agent") -> None:
    """Compiled code will index with these, or loop on them."""
    Q, deck = agent._state.Q, agent._state.deck
    lane = np.array(tuple(agent.bookmark["lane"]), LANE) if "lane" in agent.bookmark else np.zeros((), LANE)
    if not (
        0 <= deck.min() <= deck.max() < Q.size
        and deck[0] < len(deck)
        and 0 <= lane["state"] < Q.shape[0]
        and NO_ACTION <= lane["action"] < Q.shape[1]
        and lane["length"] >= 0
        and min(Q["count"].min(), agent._state.V["count"].min(), agent.num_timesteps, agent.num_episodes) >= 0
        and not Q["blocked"].all(axis=1).any()
    ):
        raise ValueError("it holds a count or an index that is out of range")
