"""Policies and schedules are code, so a file keeps them as tables of their answers."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.policies import policy_table
from mc_agents.rules.memory import Arrays
from mc_agents.saving.snapshot import Snapshot
from mc_agents.schedules import SCHEDULE_POINTS, ByVisits, TabulatedSchedule
from mc_agents.state import AgentState


def pack_parameters(
    given: dict[str, Any], policies: Collection[str], state: AgentState
) -> tuple[dict[str, Any], Arrays]:
    """The parameters as plain data, and the tables that stand for the others."""
    parameters, arrays = dict(given), {}
    for name, value in given.items():
        if name in policies and value is not None:
            parameters[name], arrays[f"parameter.{name}"] = "table", _whole_table(value, state)
        elif isinstance(value, ByVisits):
            parameters[name] = {"by_visits": value.n0}
        elif callable(value) and name in (state.settings.dtype.names or ()):
            parameters[name], arrays[f"parameter.{name}"] = (
                "schedule",
                np.array(TabulatedSchedule.of(value).values),
            )
    return parameters, arrays


def unpack_parameters(snapshot: Snapshot) -> dict[str, Any]:
    parameters = dict(snapshot.parameters)
    # An id would make Gymnasium import whatever module it names.
    if "env" in parameters or parameters.get("n_arms") not in (None, snapshot.arrays["Q.value"].shape[1]):
        raise ValueError("its parameters do not fit")
    for name, value in snapshot.parameters.items():
        if isinstance(value, dict) and value.keys() == {"by_visits"}:
            parameters[name] = ByVisits(value["by_visits"])
        elif (table := snapshot.arrays.get(f"parameter.{name}")) is not None:
            is_schedule = value == "schedule"
            parameters[name] = (
                TabulatedSchedule(tuple(table.reshape(SCHEDULE_POINTS + 1).tolist()))
                if is_schedule
                else table
            )
    return parameters


def _whole_table(policy: Any, state: AgentState) -> NDArray[np.float64]:
    """The policy everywhere, with NaN wherever it has no answer, as for hands that cannot be dealt."""
    with suppress(Exception):
        return policy_table(policy, state.observations, state.actions)
    table = np.full(state.Q.shape, np.nan)
    for observation in np.arange(len(table))[:, None]:
        with suppress(Exception):
            table[observation] = policy_table(policy, state.observations, state.actions, observation)
    return table
