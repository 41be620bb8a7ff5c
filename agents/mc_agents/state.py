"""All that an agent has learnt and counted, and where it stopped. The engine and saving work on this."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gym_mc.random import Rng
from gym_mc.spaces import MAX_TABLE_CELLS, Flags, Indexer, Indices, extent, table_indexers
from mc_agents.features import FeatureRows
from mc_agents.rules.base import Learner
from mc_agents.rules.memory import Array, Arrays, as_tuple

# The tape is a ring of the latest finished episodes. Its length is a power of two.
TAPE_LENGTH = 1024
COUNTERS = np.dtype(
    [
        ("timesteps", "i8"),
        ("episodes", "i8"),
        ("total_return", "f8"),
        ("returns", "f8", TAPE_LENGTH),
        ("lengths", "i8", TAPE_LENGTH),
        ("terminated", "u1", TAPE_LENGTH),
    ]
)
_MAX_MEMORY_BYTES = 200 * MAX_TABLE_CELLS
# Each costs a compilation of its own. These are the numbers of actions in the two Blackjacks.
_UNROLLED_WIDTHS = (2, 5)
_OWN_ARRAYS = ("Q", "V", "deck", "rng", "predict_rng", "counters", "memory", "extras")


class Layout(NamedTuple):
    """What an algorithm keeps: the cells of `Q` and `V`, a deck if it chooses starts, and named arrays."""

    Q: np.dtype[Any]
    V: np.dtype[Any]
    has_deck: bool
    memory: Mapping[str, Array]


@dataclass
class ResumePoint:
    """Where a driver stopped, so that the next can carry on as if it had not.

    Attributes:
        driver: Its name.
        cursor: The episode in progress, if there is one, by the fields of the engine's cursor.
        arrays: That episode's steps and its own memory.
        random_state: The state of a stepped environment's generator.
        env: The environment, which is not saved.
    """

    driver: str
    cursor: dict[str, Any] | None = None
    arrays: Arrays = field(default_factory=dict)
    random_state: dict[str, Any] | None = None
    env: Any = None


class AgentState:
    """An agent's arrays, with the numbering of its spaces.

    Attributes:
        memory: The algorithm's named arrays, apart from those of each running episode.
        extras: Arrays of any shape that Python code keeps for the agent. They are saved too.
        masked: Whether rules must heed the `blocked` field of `Q`.
        seeds_env: Whether `learn` gives a stepped environment a seed.
        prepared_for: The world whose observations and masks the tables were last made ready for.
        queries: Compiled questions, each bound to these arrays.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        layout: Layout,
        settings: NDArray[Any],
        seed: int | None,
    ) -> None:
        self.layout, self.settings = layout, settings
        self.observations, self.actions = _indexers(observation_space, action_space, layout)
        self.has_features = isinstance(self.observations, FeatureRows)
        self._extents = extent(observation_space), extent(action_space)
        n_states, n_actions = self.observations.size, self.actions.size
        self.Q, self.V = np.zeros((n_states, n_actions), layout.Q), np.zeros(n_states, layout.V)
        self.deck = np.zeros(1 + self.Q.size if layout.has_deck else 1, np.int64)
        self.memory = self._allocate(per_episode=False)
        self.extras: Arrays = {}
        self.counters = np.zeros(1, COUNTERS)
        self.predict_rng, self.rng = np.empty(1, np.uint64), np.empty(2, np.uint64)
        self.reseed(seed)
        self.masked = False
        self.prepared_for: Any = None
        self.queries: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"prepared_for": None, "queries": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib hands workers read-only views, which compiled code would write to regardless.
        vars(self).update(state | {name: _owned(state[name]) for name in _OWN_ARRAYS})

    @property
    def has_learnt(self) -> bool:
        return bool(self.counters["timesteps"][0] or self.Q["count"].any() or self.V["count"].any())

    def reseed(self, seed: int | None) -> None:
        """Predicting, learning and the environment's starts each have a stream of their own."""
        self.predict_rng[0], *self.rng[:] = np.random.default_rng(seed).bit_generator.random_raw(3)
        self.seeds_env = seed is not None
        self.resume_point: ResumePoint | None = None

    def next_env_seed(self) -> int | None:
        """A seed for the environment that follows from the agent's, and is new each time."""
        if not self.seeds_env:
            return None
        seed, self.rng[1] = np.random.SeedSequence(self.rng.tolist()).generate_state(2, np.uint64)
        return int(seed) >> 33  # SB3 adds each copy's index, and the sum must fit 32 bits

    def latest_episodes(self, count: int) -> list[NDArray[Any]]:
        """The returns, lengths and `terminated` flags of up to `count` episodes on the tape, in order."""
        episodes = self.counters["episodes"].item()
        slots = np.arange(max(episodes - count, 0), episodes) % TAPE_LENGTH
        return [self.counters[name][0, slots] for name in ("returns", "lengths", "terminated")]

    def learner(self, rng: Rng | None = None, n_envs: int = 1, unrolled: bool = False) -> Learner:
        """What Python passes to compiled code, with fresh memory for this many running episodes.

        `unrolled` is for loops that stay in compiled code, where a loop over the actions costs most.
        """
        rng, scratch = self.rng if rng is None else rng, np.empty(self.actions.size)
        actions = tuple(range(len(scratch))) if unrolled and len(scratch) in _UNROLLED_WIDTHS else scratch
        declared = self.layout.memory
        named = (
            [as_tuple(each, declared) for each in (self.memory, self.episode_memory(n_envs))]
            if declared
            else ()
        )
        return Learner(self.Q, self.V, self.settings, rng, scratch, self.deck, self.masked, actions, *named)

    def episode_memory(self, n_envs: int) -> Arrays:
        """New arrays for this many running episodes."""
        return self._allocate(True, n_envs)

    def check_spaces(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        for name, own, own_extent, given in (
            ("observation", self.observations.space, self._extents[0], observation_space),
            ("action", self.actions.space, self._extents[1], action_space),
        ):
            if own_extent != extent(given):
                raise ValueError(f"The agent's {name} space is {own}, but the environment's is {given}.")

    def restrict(self, observations: Indices, legal: Flags) -> Indices:
        """Remember which actions these observations allow. Returns those for which that has changed."""
        if not (has_action := legal.any(axis=1)).all():
            observation = self.observations.element(int(observations[has_action.argmin()]))
            raise ValueError(f"The action mask allows no action at observation {observation}.")
        changed = (self.Q["blocked"][observations] == legal).any(axis=1)
        self.Q["blocked"][observations], self.masked, self.prepared_for = ~legal, True, None
        return np.asarray(observations[changed])

    def lift_masks(self) -> Indices:
        """Allow every action again. Returns the observations that had a mask."""
        observations = np.flatnonzero(self.Q["blocked"].any(axis=1))
        self.Q["blocked"], self.masked, self.prepared_for = False, False, None
        return observations

    def take_over(self, old: "AgentState") -> None:
        """Copy in all that `old` knows of the observations and actions that both have."""
        shared = {
            "states": _shared(self.observations, old.observations),
            "actions": _shared(self.actions, old.actions),
        }
        arrays: list[Any] = [(self.Q, old.Q, ("states", "actions")), (self.V, old.V, ("states",))]
        for name, array in self.memory.items():
            if (declared := self.layout.memory[name]).saved:
                arrays.append((array, old.memory[name], declared.shape))
        for new, source, sizes in arrays:
            axes = [shared.get(size, (np.arange(n),) * 2) for size, n in zip(sizes, new.shape, strict=True)]
            new[np.ix_(*(here for here, _ in axes))] = source[np.ix_(*(there for _, there in axes))]
        self.Q["blocked"][self.Q["blocked"].all(axis=1)] = False
        for name in ("rng", "predict_rng", "counters", "extras", "masked", "seeds_env"):
            setattr(self, name, getattr(old, name))

    def size_of(self, size: int | str) -> int:
        """The number that a size in an `Array` stands for."""
        if isinstance(size, int):
            return size
        if size in (self.settings.dtype.names or ()):
            return int(self.settings[size][0])
        sizes = {"states": self.observations.size, "actions": self.actions.size}
        if isinstance(self.observations, FeatureRows):
            sizes["features"] = self.observations.n_features
        if size not in sizes:
            raise ValueError(f'A size in memory is a number, "states", "actions" or a setting, not {size!r}.')
        return sizes[size]

    def _allocate(self, per_episode: bool, *copies: int) -> Arrays:
        arrays = {}
        for name, declared in self.layout.memory.items():
            if declared.per_episode == per_episode:
                shape = *copies, *map(self.size_of, declared.shape)
                if math.prod(shape) * declared.dtype.itemsize > _MAX_MEMORY_BYTES:
                    raise ValueError(f"The agent's {name} would have shape {shape}, which is over 10 GB.")
                arrays[name] = np.zeros(shape, declared.dtype)
        return arrays


def _indexers(
    observations: spaces.Space[Any], actions: spaces.Space[Any], layout: Layout
) -> tuple[Indexer, Indexer]:
    if "features" in layout.memory:
        return FeatureRows(observations), table_indexers(spaces.Discrete(1), actions)[1]
    return table_indexers(observations, actions)


def _owned(value: Any) -> Any:
    return (
        {name: np.array(each) for name, each in value.items()} if isinstance(value, dict) else np.array(value)
    )


def _shared(new: Indexer, old: Indexer) -> tuple[Indices, Indices]:
    """The numbers in each of the elements that both have."""
    if new.size == old.size and extent(new.space) == extent(old.space):
        return np.arange(new.size), np.arange(new.size)
    pairs = []
    for index in range(old.size):
        with suppress(ValueError):  # it has been dropped
            pairs.append((new.index(old.element(index)), index))
    here, there = np.array(pairs, np.int64).reshape(-1, 2).T
    return here, there
