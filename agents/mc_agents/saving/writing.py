"""Save an agent."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.typing import NDArray

from gym_mc.policies import policy_table
from mc_agents.saving.layout import FORMAT, HEADER, MAX_HEADER_BYTES, VERSION, arrays_of, describe_space
from mc_agents.schedules import TabulatedSchedule
from mc_agents.settings import settings_of
from mc_agents.state import AgentState
from mc_agents.support.files import replacing

if TYPE_CHECKING:
    from mc_agents.agent import Agent, File


def save(agent: "Agent", target: "File") -> None:
    if not isinstance(target, str | os.PathLike):
        _write(agent, target)
        return
    path = Path(target)
    with replacing(path if path.suffix else path.with_suffix(".zip")) as file:
        _write(agent, file)


def _write(agent: "Agent", file: IO[bytes]) -> None:
    arrays, parameters = arrays_of(agent._state), agent.parameters()
    for name, value in parameters.items():
        if name in agent.policies and value is not None:
            arrays[name] = _whole_table(value, agent._state)
            parameters[name] = "table"
        elif name in settings_of(type(agent)) and callable(value):
            arrays[name] = np.array(TabulatedSchedule.of(value).values)
            parameters[name] = {"schedule_now": agent.settings[name][0]}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "agent": type(agent).__name__,
        "parameters": parameters,
        "observation_space": describe_space(agent.observation_space),
        "action_space": describe_space(agent.action_space),
        "tally": {name: agent.tally[name][0] for name in agent.tally.dtype.names or ()},
        "masked": agent._state.masked,
        "compiled": agent.compiled,
        "bookmark": {key: value for key, value in agent.bookmark.items() if key != "env"},
    }
    text = json.dumps(header, default=_plain)
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError(
            f"The agent's labels take more than the {MAX_HEADER_BYTES >> 20} MiB that a file allows."
        )
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(HEADER, text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as entry:
                np.lib.format.write_array(entry, np.ascontiguousarray(array), (1, 0), allow_pickle=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"{value!r} cannot be saved without pickle.")


def _whole_table(policy: Any, tables: AgentState) -> NDArray[np.float64]:
    """The policy everywhere, with NaN wherever it has no answer, as for hands that cannot be dealt."""
    with suppress(Exception):
        return policy_table(policy, tables.observations, tables.actions)
    table = np.full(tables.Q.shape, np.nan)
    for state in np.arange(len(table))[:, None]:
        with suppress(Exception):
            table[state] = policy_table(policy, tables.observations, tables.actions, state)
    return table
