"""The world of any finite `Model`."""

from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import Kernel, inline, prefetch
from gym_mc.model import Model
from gym_mc.random import Rng, random_bits, scale
from gym_mc.spaces import Flags, Indices
from gym_mc.worlds.base import ANY_START, Dynamics, World

_ROW = np.dtype([("first", np.uint32), ("width", np.uint32)])
# A slot and its own outcome share a record, which spares a large model one cache miss a step.
# `ahead` is the first slot of the state that the outcome leads to.
_SLOT = np.dtype(
    [
        ("threshold", "u8"),
        ("reward", "f8"),
        ("alias", "u4"),
        ("state", "u4"),
        ("ahead", "u4"),
        ("terminated", "?"),
    ],
    align=True,
)


class TableSampler(NamedTuple):
    """A model as alias tables (Walker 1977), which sample any distribution with one draw.

    Each state-action pair has a row of equally likely slots, and the last row holds the first states.
    The rows before it, counting back, each hold the starts that share one observation.
    A slot yields its own outcome or, past its threshold, the outcome that is its alias.
    """

    n_actions: int
    rows: NDArray[Any]
    slots: NDArray[Any]
    observation: NDArray[np.uint32]
    chosen_start: NDArray[np.uint32]
    legal: Flags


_SLOTS_IN_CACHE = 2**15


@inline
def _draw(sampler: TableSampler, row_index: int, rng: Rng) -> Any:
    row = sampler.rows[np.uint64(row_index)]
    bits, width = random_bits(rng), np.uint64(row.width)
    own = np.uint64(row.first) + scale(bits, width)
    slot = sampler.slots[own]
    alias = np.uint64(slot.alias)
    # The low half of bits * width is uniform too, whichever slot the high half chose.
    return sampler.slots[own if bits * width < slot.threshold else alias]


@inline
def _reset(sampler: TableSampler, observation: int, rng: Rng) -> int:
    """A state that looks like `observation`, or for `ANY_START` one drawn as `reset` would."""
    if observation == ANY_START:
        return int(np.int64(_draw(sampler, len(sampler.rows) - 1, rng).state))
    start = np.int64(sampler.chosen_start[np.uint64(observation)])
    if start >= len(sampler.observation):  # it stands for a row of look-alikes
        start = np.int64(
            _draw(sampler, len(sampler.rows) - 2 - (int(start) - len(sampler.observation)), rng).state
        )
    return int(start)


@inline
def _observe(sampler: TableSampler, state: int) -> int:
    return int(np.int64(sampler.observation[np.uint64(state)]))


@inline
def _step(sampler: TableSampler, state: int, action: int, rng: Rng) -> tuple[int, float, bool]:
    outcome = _draw(sampler, state * sampler.n_actions + action, rng)
    if len(sampler.slots) > _SLOTS_IN_CACHE:
        # Fetch the next state's slots while the agent waits for its own table, and not afterwards.
        prefetch(
            np.int64(sampler.rows.ctypes.data) + outcome.state * sampler.n_actions * sampler.rows.itemsize
        )
        for offset in (0, 64, 128, 192, 256):
            prefetch(np.int64(sampler.slots.ctypes.data) + outcome.ahead * sampler.slots.itemsize + offset)
    return int(np.int64(outcome.state)), outcome.reward, outcome.terminated


@inline
def _legal(sampler: TableSampler, state: int, action: int) -> bool:
    return bool(sampler.legal[state, action])


TABLE = Dynamics(_reset, _step, _observe)

_worlds: WeakKeyDictionary[Model, World] = WeakKeyDictionary()


def table_world(model: Model) -> World:
    """The model's world, built once."""
    if model not in _worlds:
        _worlds[model] = _build_world(model)
    return _worlds[model]


def _build_world(model: Model) -> World:
    states, dynamics, legal = model.decision_states, TABLE, None
    seen = model.observation[states]
    if model.legal is not None:
        legal = np.ones((model.observation.max() + 1, model.n_actions), bool)
        legal[seen] = model.legal[states]
        if (legal[seen] != model.legal[states]).any():
            dynamics = TABLE._replace(legal=_legal)
    rewards = float(model.reward.min()), float(model.reward.max())
    can_resume = partial(_is_decision, states, seen)
    return World(dynamics, _build_table_sampler(model), np.unique(seen), rewards, can_resume, legal)


def _is_decision(states: Indices, seen: Indices, state: int, observation: int, steps: int) -> bool:
    nearest = min(int(states.searchsorted(state)), len(states) - 1)
    return bool(states[nearest] == state and seen[nearest] == observation)


def _build_table_sampler(model: Model) -> TableSampler:
    starts, firsts = np.flatnonzero(model.start_weights), np.flatnonzero(model.initial)
    n_alike = np.bincount(model.observation[starts])
    shared = np.flatnonzero(n_alike > 1)
    alike = starts[n_alike[model.observation[starts]] > 1]
    alike = alike[np.argsort(-model.observation[alike], kind="stable")]
    first_states = np.concatenate([alike, firsts])
    probability = np.concatenate([model.probability, model.start_weights[alike], model.initial[firsts]])
    alike_ends = len(model.probability) + np.cumsum(n_alike[shared[::-1]])
    offsets = np.concatenate([model.offsets, alike_ends, [len(probability)]])
    rows = np.empty(len(offsets) - 1, _ROW)
    rows["first"], rows["width"] = offsets[:-1], np.diff(offsets)

    slots = np.zeros(len(probability), _SLOT)
    slots["state"] = np.concatenate([model.next_state, first_states])
    slots["ahead"] = rows["first"][slots["state"].astype(np.int64) * model.n_actions]
    slots["reward"][: len(model.reward)] = model.reward
    slots["terminated"][: len(model.reward)] = model.terminated

    mass = probability * np.repeat(rows["width"] / np.add.reduceat(probability, offsets[:-1]), rows["width"])
    alias = np.arange(len(mass))
    _level_slots(offsets, mass, alias)
    slots["threshold"], slots["alias"] = np.clip(mass, 0, 1 - 2.0**-53) * 2.0**64, alias

    chosen_start = np.zeros(model.observation.max() + 1, np.uint32)
    chosen_start[model.observation[starts]] = starts
    chosen_start[shared] = model.n_states + np.arange(len(shared))
    observation = model.observation.astype(np.uint32)
    legal = np.ones((0, 0), bool) if model.legal is None else model.legal.copy()
    return TableSampler(int(model.n_actions), rows, slots, observation, chosen_start, legal)


@Kernel
def _level_slots(offsets: NDArray[np.int64], mass: NDArray[np.float64], alias: NDArray[np.int64]) -> None:
    """Top up each slot of less than unit mass from one that has more, which becomes its alias."""
    for row in range(len(offsets) - 1):
        donor, end = offsets[row], offsets[row + 1]
        for slot in range(offsets[row], end):
            needy = slot
            while mass[needy] < 1 and alias[needy] == needy:
                while donor < end and mass[donor] < 1:
                    donor += 1
                if donor == end:  # only rounding error is left
                    break
                alias[needy] = donor
                mass[donor] -= 1 - mass[needy]
                needy = donor
