"""Put an environment in a state, call `step` or `reset`, and name the state that results."""

import traceback
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple, NoReturn

import gymnasium as gym
import numpy as np

from gym_mc.spaces import indexer_for
from gym_mc.tabulation.chance import Script
from gym_mc.tabulation.errors import CannotTabulate, StepFailed
from gym_mc.tabulation.fields import EXACT, UNREAD, Clock, Deadline, Field
from gym_mc.tabulation.generators import scripted_generators
from gym_mc.tabulation.observations import Observations, label
from gym_mc.tabulation.sandbox import Sandbox, Slot, is_guarded
from gym_mc.tabulation.snapshots import (
    ATOMS,
    Freezer,
    Same,
    Thawer,
    is_composite,
    is_record,
    kept_values,
    name_of,
)

GOES_ON, TERMINATED, TRUNCATED = range(3)

# The frozen attributes that change, and apart from them the values of the summarised fields.
Snapshot = tuple[tuple[Any, ...], tuple[tuple[Field, Any], ...]]
# The number of the next state, and the reward.
Outcome = tuple[int, float]


class State(NamedTuple):
    """Where a run leaves an episode. One that has ended has no snapshot."""

    snapshot: Any
    observation: int
    mask: Any
    end: int


class _Absent:
    """The value of an attribute that does not exist."""


_ABSENT = (Thawer.same, Same(_Absent))
_IMMUTABLE = (Thawer.same, Thawer.unread, Thawer.counter)


class Knowledge:
    """What has been learnt about an environment's attributes. It outlasts each restart.

    Attributes:
        changing: The attributes that play changes. All others are constants.
        listed: The names of those that the user says are the state, if any.
    """

    def __init__(self, sandbox: Sandbox, listed: frozenset[str] | None, use_action_mask: bool) -> None:
        self.sandbox, self.listed, self.use_action_mask = sandbox, listed, use_action_mask
        self.script = Script()
        self.clock = Clock(self.script, sandbox.time_limit)
        self.generators = scripted_generators(self.script)
        self.changing: dict[Slot, Field] = {}
        self.calls = 0

    def note_change(self, *slots: Slot) -> NoReturn:
        for slot in slots:
            listed = self.listed if slot[0] == len(self.sandbox.layers) - 1 else None
            self.changing.setdefault(slot, Field(self.sandbox.name_of(slot), self.clock, listed))
        self.clock.restart()

    def fields(self) -> Iterator[Field]:
        waiting = list(self.changing.values())
        while waiting:
            yield (field := waiting.pop())
            waiting += field.children.values()


class Replayer:
    """Runs an environment from any snapshot, for as long as the knowledge of it stands.

    Attributes:
        states: Each state met, by its number.
        original: The snapshot of the environment as it was given.
        endings: Snapshots in which episodes ended, the latest last.
    """

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge, self.script, self.clock = knowledge, knowledge.script, knowledge.clock
        self.script.interruption = None
        sandbox = knowledge.sandbox
        self._within = within = sandbox.fill(knowledge.generators, knowledge.changing, knowledge.note_change)
        if unguarded := [slot for slot in within if not all(map(_can_be_watched, within[slot]))]:
            knowledge.note_change(*unguarded)
        self.env = env = sandbox.layers[0]
        self.observations = Observations(env)
        self.action_indexer = actions = indexer_for(env.action_space)
        self.actions = [actions.element(index) for index in range(actions.size)]
        has_masks = knowledge.use_action_mask and env.has_wrapper_attr("action_masks")
        self._masks = env.get_wrapper_attr("action_masks") if has_masks else None
        self.states: list[State] = []
        self._numbers: dict[Any, int] = {}
        self.endings: dict[Snapshot, None] = {}
        self._last_player: tuple[Any, Any] = None, None

        layers = [vars(layer) for layer in sandbox.layers]
        self._slots = [(layers[number], name, field) for (number, name), field in knowledge.changing.items()]
        shared = {id(each): each for objects in (sandbox.all_layers, *within.values()) for each in objects}
        self._freezer, self._thawer = Freezer(shared, self._stand_in), Thawer()
        self.clock.in_step = False
        self.original = self._freeze_quietly([holder.pop(name, _Absent) for holder, name, _ in self._slots])
        self._records = [
            (slot, vars(each))
            for slot, objects in within.items()
            for each in objects
            if is_record(each) and not isinstance(each, gym.Space)
        ]
        self._constants = [*layers, *(attributes for _, attributes in self._records)]
        self._constants_before = [dict(attributes) for attributes in self._constants]

    def runner(self, snapshot: Snapshot, action: int | None) -> Callable[[], Outcome]:
        """A function that plays an action from a snapshot, or with None resets."""
        env, clock, script, knowledge = self.env, self.clock, self.script, self.knowledge
        play, freeze, number_of, numbers = (
            self._player(snapshot),
            self._freeze,
            self.observations.number,
            self._numbers,
        )
        element = None if action is None else self.actions[action]
        reads_info = knowledge.use_action_mask and self._masks is None
        is_shareable = type(element) in ATOMS
        endings_seen: set[Any] = set()

        def call() -> Any:
            reward: Any
            truncated: Any
            if action is None:
                observation, info = env.reset()
                reward, terminated, truncated = 0.0, False, False
            else:
                observation, reward, terminated, truncated, info = env.step(
                    element if is_shareable else deepcopy(element)
                )
            if type(reward) in UNREAD:
                reward.needed()
            if terminated:
                return number_of(observation), float(reward), TERMINATED, None
            if type(truncated) is Deadline and not truncated.early:
                truncated = False
            elif clock.guess and action is not None and not clock.was_asked:
                clock.reject()
            mask = _mask(info["action_mask"]) if reads_info and info and "action_mask" in info else None
            return number_of(observation), float(reward), TRUNCATED if truncated else GOES_ON, mask

        def run() -> Outcome:
            knowledge.calls += 1
            clock.in_step, clock.was_asked = action is not None, False
            (observation, reward, end, mask), values = play(call, action)
            if clock.was_asked:
                self._check_last_step(lambda: play(call, action)[0], observation, reward, end)
            if end:
                key: Any = None, observation, mask, end
                if (observation, reward) not in endings_seen:
                    endings_seen.add((observation, reward))
                    self.endings.pop(ending := self._freeze_quietly(values), None)
                    self.endings[ending] = None
            else:
                key = freeze(values), observation, mask, end
            if script.interruption:
                raise script.interruption
            if (number := numbers.get(key)) is None:
                number = self._add(State(*key))
            return number, reward

        return run

    def try_step(self, snapshot: Snapshot, action: int) -> Any:
        """Play an action from a snapshot and read its results, but name no state."""

        def call() -> Any:
            observation, reward, terminated, truncated, _ = self.env.step(deepcopy(self.actions[action]))
            return label(observation), float(reward), bool(terminated or truncated)

        self.clock.in_step = True
        return self._player(snapshot)(call, action)[0]

    def state_with(self, state: State, snapshot: Snapshot) -> int:
        """The number of a state with another snapshot."""
        key = state._replace(snapshot=snapshot)
        return self._numbers[key] if key in self._numbers else self._add(key)

    def kept(self, snapshot: Snapshot) -> Iterator[tuple[Field, Any]]:
        """The innermost fields that a snapshot holds in full, with their frozen values."""
        for (_, _, outer), frozen in zip(self._slots, snapshot[0], strict=True):
            yield from (each for each in kept_values(frozen, outer) if each[0].mode is EXACT)

    def _add(self, state: State) -> int:
        number = self._numbers[state] = len(self.states)
        if self._masks is not None and not state.end:
            masks = self._masks
            state = state._replace(mask=self._player(state.snapshot)(lambda: _mask(masks()), None)[0])
        self.states.append(state)
        return number

    def _player(self, snapshot: Snapshot) -> Callable[[Callable[[], Any], int | None], tuple[Any, list[Any]]]:
        """A function that makes a call from the snapshot, and returns its result and the attributes."""
        if snapshot is self._last_player[0]:  # one action after another is played from each
            return self._last_player[1]  # type: ignore[no-any-return]
        thawer, slots, clock, script = self._thawer, self._slots, self.clock, self.script
        constants, before = self._constants, self._constants_before
        ready, to_build = [], []
        for (holder, name, _), frozen in zip(slots, snapshot[0], strict=True):
            if is_composite(frozen) and frozen[0] not in _IMMUTABLE:
                to_build.append((holder, name, frozen[0], frozen[1:]))
            elif frozen is not _ABSENT:
                ready.append((holder, name, thawer.thaw(frozen)))

        def play(call: Callable[[], Any], action: int | None) -> tuple[Any, list[Any]]:
            for holder, name, value in ready:
                holder[name] = value
            if to_build:
                thawer.made, thawer.summarised = [], iter(snapshot[1])
                for holder, name, build, parts in to_build:
                    holder[name] = build(thawer, *parts)
            try:
                result = call()
            except Exception as error:
                self._explain(error, action)
            finally:
                values = [holder.pop(name, _Absent) for holder, name, _ in slots]
            if script.interruption:
                raise script.interruption
            clock.is_paused = True
            try:
                is_same = constants == before
            except ValueError:  # an array was replaced
                is_same = False
            finally:
                clock.is_paused = False
            if not is_same:
                self.knowledge.note_change(*self._changed_constants())
            return result, values

        self._last_player = snapshot, play
        return play

    def _freeze(self, values: list[Any]) -> Snapshot:
        freezer = self._freezer
        freezer.begin()
        frozen = [
            value
            if field.mode is EXACT and type(value) in ATOMS
            else _ABSENT
            if value is _Absent
            else freezer.field(value, field)
            for value, (_, _, field) in zip(values, self._slots, strict=False)
        ]
        return tuple(frozen), tuple(freezer.summarised)

    def _freeze_quietly(self, values: list[Any]) -> Snapshot:
        """Freeze between episodes, where a step counter need not have counted."""
        self.clock.is_paused = True
        try:
            return self._freeze(values)
        finally:
            self.clock.is_paused = False

    def _check_last_step(self, call: Callable[[], Any], observation: int, reward: float, end: int) -> None:
        """Play the same draws as if time were up. That must truncate the episode, and do nothing else."""
        script, clock = self.script, self.clock
        draws, script.depth, clock.is_late = script.depth, 0, True
        try:
            late = call()[:3]
        finally:
            clock.is_late = False
        if late != (observation, reward, end or TRUNCATED) or script.depth != draws:
            clock.reject()

    def _changed_constants(self) -> list[Slot]:
        n_layers, changed = len(self._constants) - len(self._records), []
        for number, (now, before) in enumerate(zip(self._constants, self._constants_before, strict=True)):
            for name in {**before, **now}:
                if now.get(name, _Absent) is not before.get(name, _Absent):
                    changed.append(
                        (number, name) if number < n_layers else self._records[number - n_layers][0]
                    )
        return changed

    def _explain(self, error: Exception, action: int | None) -> NoReturn:
        """Restart if the error came of a wrong guess, and otherwise report it."""
        knowledge, text = self.knowledge, str(error)
        if self.script.interruption:
            raise self.script.interruption
        if "read-only" in text:
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            arrays = [
                (slot[1] not in frame.f_code.co_names, each.size, slot)
                for slot, objects in self._within.items()
                for each in objects
                if type(each) is np.ndarray
            ]
            if arrays:
                knowledge.note_change(min(arrays)[2])
        for holder, name, _ in self._slots:
            holder.pop(name, None)
        if changed := self._changed_constants():
            knowledge.note_change(*changed)
        if isinstance(error, CannotTabulate):
            raise error
        if "Uniform" in text:
            line = traceback.extract_tb(error.__traceback__)[-1]
            raise CannotTabulate(f"`{line.line}` uses a uniform number in a continuous way.") from error
        call = "reset()" if action is None else f"step({self.actions[action]!r})"
        raise StepFailed(
            f"The environment's {call} raised {error!r} in a state that it can reach."
        ) from error

    def _stand_in(self, generator: Any, field: Field | None) -> Any:
        if not any(generator is each for each in self.knowledge.generators):
            raise CannotTabulate(
                f"{name_of(field)} gets a new generator with a seed of its own during play, "
                "so its draws are not chance. Pass on the seed that reset is given."
            )
        return generator


def _mask(mask: Any) -> bytes:
    """A byte for each entry. The parts of a `MultiDiscrete` space's mask are joined."""
    return np.asarray(np.hstack(mask) if type(mask) is tuple else mask, bool).tobytes()


def _can_be_watched(value: Any) -> bool:
    return is_guarded(value) or type(value) is np.ndarray or is_record(value)
