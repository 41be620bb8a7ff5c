"""Sample a known environment from compiled code.

There are two kinds of sampler with the same three functions. `first_state` starts an episode, `observe`
gives the index of what an agent sees in a state, and `transition` takes a step.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import Kernel, inline, prefetch
from gym_mc.model import Model
from gym_mc.random import Rng, normal, random_bits, scale, uniform

if TYPE_CHECKING:
    from gym_mc.envs.bandit import KArmedBanditEnv

_ROW = np.dtype([("first", np.uint32), ("width", np.uint32)])
# A slot and its own outcome share a record, which spares a large model one cache miss a step.
_SLOT = np.dtype(
    [("threshold", "u8"), ("reward", "f8"), ("alias", "u4"), ("state", "u4"), ("terminated", "?")], align=True
)


class TableSampler(NamedTuple):
    """A model as alias tables (Walker 1977), which sample any distribution with one draw.

    Each state-action pair has a row of equally likely slots, and the last row holds the first states.
    A slot yields its own outcome or, past its threshold, the outcome that is its alias.
    """

    n_actions: int
    rows: NDArray[Any]
    slots: NDArray[Any]
    observation: NDArray[np.uint32]
    chosen_start: NDArray[np.uint32]


class BanditSampler(NamedTuple):
    """A bandit's arms. Its state is the number of pulls so far in the episode."""

    means: NDArray[np.float64]
    bernoulli: bool
    sigma: float
    drift: float
    horizon: int


class Dynamics(NamedTuple):
    """The functions that go with one kind of sampler."""

    first_state: Callable[[Any, int, Rng], int]
    observe: Callable[[Any, int], int]
    transition: Callable[[Any, int, int, Rng], tuple[int, float, bool]]


ANY_START = -1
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
def table_first_state(sampler: TableSampler, observation: int, rng: Rng) -> int:
    """A state that looks like `observation`, or for `ANY_START` one drawn as `reset` would."""
    if observation == ANY_START:
        return int(np.int64(_draw(sampler, len(sampler.rows) - 1, rng).state))
    return int(np.int64(sampler.chosen_start[np.uint64(observation)]))


@inline
def table_observe(sampler: TableSampler, state: int) -> int:
    return int(np.int64(sampler.observation[np.uint64(state)]))


@inline
def table_transition(sampler: TableSampler, state: int, action: int, rng: Rng) -> tuple[int, float, bool]:
    outcome = _draw(sampler, state * sampler.n_actions + action, rng)
    if len(sampler.slots) > _SLOTS_IN_CACHE:
        # Fetch the next state's slots while the agent waits for its own table, and not afterwards.
        first = sampler.rows[np.uint64(outcome.state * sampler.n_actions)].first
        for offset in (0, 64, 128, 192, 256):
            prefetch(np.int64(sampler.slots.ctypes.data) + first * sampler.slots.itemsize + offset)
    return int(np.int64(outcome.state)), outcome.reward, outcome.terminated


@inline
def _bandit_first_state(sampler: BanditSampler, observation: int, rng: Rng) -> int:
    return 0


@inline
def _bandit_observe(sampler: BanditSampler, state: int) -> int:
    return 0


@inline
def best_mean(means: NDArray[np.float64]) -> float:
    best: float = means[0]
    for mean in means:
        best = max(best, mean)
    return best


@inline
def pull(sampler: BanditSampler, means: NDArray[np.float64], arm: int, rng: Rng) -> float:
    """The reward of one pull on arms with these means, which then drift."""
    mean: float = means[np.uint64(arm)]
    reward = 1.0 * (uniform(rng) < mean) if sampler.bernoulli else mean + sampler.sigma * normal(rng)
    if sampler.drift > 0:
        for other in range(len(means)):
            moved = means[other] + sampler.drift * normal(rng)
            means[other] = min(max(moved, 0.0), 1.0) if sampler.bernoulli else moved
    return reward


@inline
def _bandit_transition(sampler: BanditSampler, state: int, action: int, rng: Rng) -> tuple[int, float, bool]:
    return state + 1, pull(sampler, sampler.means, action, rng), state + 1 >= sampler.horizon


DYNAMICS = {
    TableSampler: Dynamics(table_first_state, table_observe, table_transition),
    BanditSampler: Dynamics(_bandit_first_state, _bandit_observe, _bandit_transition),
}


def bandit_sampler(env: "KArmedBanditEnv") -> BanditSampler:
    """A sampler that shares the environment's `means`, so that their drift shows there too."""
    if np.shape(env.means) != (env.k,) or not np.isfinite(env.means).all():
        raise ValueError(f"The bandit's means must be {env.k} finite numbers, not {env.means}.")
    means = np.require(env.means, np.float64, ["C_CONTIGUOUS", "WRITEABLE"])
    return BanditSampler(
        means, env.rewards == "bernoulli", float(env.sigma), float(env.drift), int(env.horizon)
    )


_table_samplers: WeakKeyDictionary[Model, TableSampler] = WeakKeyDictionary()


def table_sampler(model: Model) -> TableSampler:
    """The model's sampler, built once."""
    if model not in _table_samplers:
        _table_samplers[model] = _build_table_sampler(model)
    return _table_samplers[model]


def _build_table_sampler(model: Model) -> TableSampler:
    first_states = np.flatnonzero(model.initial)
    probability = np.concatenate([model.probability, model.initial[first_states]])
    offsets = np.append(model.offsets, len(probability))
    rows = np.empty(len(offsets) - 1, _ROW)
    rows["first"], rows["width"] = offsets[:-1], np.diff(offsets)

    slots = np.zeros(len(probability), _SLOT)
    slots["state"] = np.concatenate([model.next_state, first_states])
    slots["reward"][: len(model.reward)] = model.reward
    slots["terminated"][: len(model.reward)] = model.terminated

    mass = probability * np.repeat(rows["width"] / np.add.reduceat(probability, offsets[:-1]), rows["width"])
    alias = np.arange(len(mass))
    _level_slots(offsets, mass, alias)
    slots["threshold"], slots["alias"] = np.clip(mass, 0, 1 - 2.0**-53) * 2.0**64, alias

    starts = model.decision_states
    seen, first = np.unique(model.observation[starts], return_index=True)
    chosen_start = np.zeros(model.observation.max() + 1, np.uint32)
    chosen_start[seen] = starts[first]
    observation = model.observation.astype(np.uint32)
    return TableSampler(int(model.n_actions), rows, slots, observation, chosen_start)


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
