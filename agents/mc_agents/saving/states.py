"""An agent's state as a snapshot, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mc_agents.rules.base import NO_ACTION, STEP
from mc_agents.rules.memory import Arrays
from mc_agents.saving.snapshot import Snapshot
from mc_agents.settings import Setting
from mc_agents.state import TAPE_LENGTH, AgentState, ResumePoint

_TAPE = ("returns", "lengths", "terminated")


def capture(
    kind: type, parameters: dict[str, Any], tables: Arrays, state: AgentState, compiled: bool
) -> Snapshot:
    tape = dict(zip(_TAPE, state.latest_episodes(TAPE_LENGTH), strict=True))
    counters = {name: state.counters[name][0] for name in ("timesteps", "episodes", "total_return")}
    arrays = (
        tables
        | _fields_of(_tables(state))
        | {f"extras.{name}": array for name, array in state.extras.items()}
    )
    resume_point = None
    if point := state.resume_point:
        resume_point = {"driver": point.driver, "cursor": point.cursor, "random_state": point.random_state}
        arrays |= _fields_of({f"episode.{name}": array for name, array in point.arrays.items()})
    return Snapshot(
        kind.__name__,
        kind.__module__,
        parameters,
        state.observations.space,
        state.actions.space,
        {name: state.settings[name][0] for name in state.settings.dtype.names or ()},
        counters | tape,
        state.masked,
        compiled,
        resume_point,
        arrays,
    )


def restore(state: AgentState, snapshot: Snapshot, moving_settings: Mapping[str, Setting]) -> None:
    """Fill a new state. What the snapshot lacks stays as it starts, and what the state lacks is dropped."""
    _fill(_tables(state), snapshot.arrays)
    extras = (name for name in snapshot.arrays if name.startswith("extras."))
    state.extras = {name.removeprefix("extras."): np.array(snapshot.arrays[name]) for name in extras}
    for name in moving_settings.keys() & snapshot.settings.keys():
        state.settings[name] = moving_settings[name].checked(name, snapshot.settings[name])
    counters, episodes = snapshot.counters, snapshot.counters["episodes"]
    state.counters["timesteps"], state.counters["episodes"] = counters["timesteps"], episodes
    state.counters["total_return"] = counters.get("total_return", 0.0)
    for name in _TAPE:
        state.counters[name][0, np.arange(episodes - len(counters[name]), episodes) % TAPE_LENGTH] = counters[
            name
        ]
    state.masked = bool(snapshot.masked)
    if snapshot.resume_point:
        state.resume_point = point = ResumePoint(**snapshot.resume_point)
        if point.cursor:
            point.arrays = {f"memory.{name}": array[0] for name, array in state.episode_memory(1).items()}
            point.arrays["steps"] = np.zeros(len(snapshot.arrays.get("episode.steps.state", ())), STEP)
            _fill({f"episode.{name}": array for name, array in point.arrays.items()}, snapshot.arrays)
    _check_ranges(state)


def _tables(state: AgentState) -> Arrays:
    memory = {
        f"memory.{name}": array for name, array in state.memory.items() if state.layout.memory[name].saved
    }
    return {
        "Q": state.Q,
        "V": state.V,
        "deck": state.deck,
        "rng": state.rng,
        "predict_rng": state.predict_rng,
        **memory,
    }


def _fields_of(arrays: Arrays) -> Arrays:
    """Views of plain arrays, one for each field of a record, so that records may gain and lose fields."""
    views = {name: array for name, array in arrays.items() if not array.dtype.names}
    for name, array in arrays.items():
        views |= {
            f"{name}.{field}": array[field] for field in array.dtype.names or () if field != "first_visit"
        }
    return views


def _fill(arrays: Arrays, saved: Arrays) -> None:
    for name, array in _fields_of(arrays).items():
        if name in saved:
            if (saved[name].shape, saved[name].dtype) != (array.shape, array.dtype):
                raise ValueError(f"{name} does not have the shape and type that the spaces call for")
            if saved[name].any() or array.any():  # zeros that are never written take no memory
                array[...] = saved[name]


def _check_ranges(state: AgentState) -> None:
    """Compiled code will index with these, or loop on them."""
    Q, V, deck, point = state.Q, state.V, state.deck, state.resume_point
    if not all(np.isfinite(table[name]).all() for table in (Q, V) for name in ("value", "count")):
        raise ValueError("its values or counts are something other than finite numbers")
    ranges: list[tuple[Any, int, float]] = [
        (deck, 0, Q.size + 1),
        (deck[0], 0, len(deck)),
        (deck[1:], 0, Q.size),
    ]
    counts = Q["count"], V["count"], state.counters["timesteps"], state.counters["episodes"]
    ranges += [(count, 0, np.inf) for count in counts]
    named = dict(state.memory)
    if point and (cursor := point.cursor):
        steps = point.arrays["steps"]
        ranges += [
            (cursor["observation"], 0, len(Q)),
            (cursor["action"], NO_ACTION, Q.shape[1]),
            (cursor["length"], 0, np.inf),
        ]
        ranges += [(steps["state"], 0, len(Q)), (steps["action"], 0, Q.shape[1])]
        named |= {
            name.removeprefix("memory."): array for name, array in point.arrays.items() if name != "steps"
        }
    for name, array in named.items():
        sizes = state.layout.memory[name].indexes
        if isinstance(sizes, Mapping):
            ranges += [(array[field], -1, state.size_of(size)) for field, size in sizes.items()]
        elif sizes is not None:
            ranges.append((array, -1, state.size_of(sizes)))
    if Q["blocked"].all(axis=1).any() or not all(
        np.all((low <= values) & (values < high)) for values, low, high in ranges
    ):
        raise ValueError("it holds a count or an index that is out of range")
