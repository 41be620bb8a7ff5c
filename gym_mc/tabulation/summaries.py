"""Keep only a summary of an attribute that is read and has too many values, such as a history.

A stand-in cannot show that such an attribute is harmless, so tests must. States with equal summaries are
played with the same draws, and a difference between them calls for a summary that keeps more.
"""

import collections
import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, product
from math import inf
from numbers import Real
from random import Random
from typing import Any

from gym_mc.tabulation.chance import odds
from gym_mc.tabulation.errors import CannotTabulate, StepFailed
from gym_mc.tabulation.fields import EXACT, Field
from gym_mc.tabulation.histories import tail_read
from gym_mc.tabulation.replay import GOES_ON, TRUNCATED, Replayer, State
from gym_mc.tabulation.snapshots import Thawer, is_composite, items_of

Summary = Callable[[Any], Any]

SHORT_EPISODE, LONG_EPISODE = 100, 1_024
_MAX_SPECIAL_VALUES = 2
_TRIALS_OF_A_PAIR = 100
_TRIES = 3
_LEADERS_WITH_LONG_HISTORIES = 200


class Refined(Exception):
    """A summary now keeps more, so states must be grouped again."""


def size_of(frozen: Any) -> float:
    """The length of a collection, or the magnitude of a number."""
    if (items := items_of(frozen)) is not None:
        return len(items)
    return abs(float(frozen)) if isinstance(frozen, Real) else 0


def _nothing(frozen: Any) -> None:
    return None


def _if_among(special: set[Any], frozen: Any) -> Any:
    return frozen if frozen in special else None


def _last(count: int, frozen: Any) -> Any:
    return tuple(items_of(frozen) or ())[-count:]


def _size_up_to(count: int, frozen: Any) -> float:
    return min(size_of(frozen), count)


def _unordered(frozen: Any) -> Any:
    return frozenset(collections.Counter(items_of(frozen) or ()).items())


_LAST_ITEMS: dict[Any, int] = {partial(_last, count): count for count in range(1, 13)}
_OF_COLLECTIONS: list[Summary] = [
    *_LAST_ITEMS,
    *(partial(_size_up_to, count) for count in (*range(1, 13), 16, 24, 32, 64)),
    size_of,
    _unordered,
]


class Summaries:
    """The summary of each summarised field, and the tests of them."""

    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._rng = replayer, Random(0)
        self._summary: dict[Field, Summary] = {}
        self._conflicts: dict[Field, list[tuple[Any, Any]]] = collections.defaultdict(list)
        # For an observation, the states, actions and draws that have shown a difference there.
        self._witnesses: dict[int, list[tuple[int, int, Sequence[int]]]] = collections.defaultdict(list)
        self._leaders: dict[Any, int] = {}
        self._leader_of: dict[int, int] = {}

    def growing(self) -> Field | None:
        """A field whose summary grows as it does."""
        return next((field for field, kept in self._summary.items() if kept in (size_of, _unordered)), None)

    def regroup(self) -> None:
        self._leaders, self._leader_of = {}, {}

    def leader(self, number: int) -> int:
        """The first state met with the same summaries, which stands for them all."""
        if (leader := self._leader_of.get(number)) is None:
            state = self._replayer.states[number]
            if state.end or not state.snapshot[1]:
                return number
            leader = self._leader_of[number] = self._leaders.setdefault(self.key(state), number)
        return leader

    def key(self, state: State) -> Any:
        if state.end:
            return state
        frozen, summarised = state.snapshot
        kept = (
            (self._summary.get(field, _nothing)(value), field.tail and _last(field.tail, value))
            for field, value in summarised
        )
        return frozen, *state[1:], *kept

    def test_growth(self, starts: list[int], runs: int, longest: int = LONG_EPISODE) -> list[int]:
        """Seek the largest values that play can reach, testing on the way.

        Returns a state for each number of steps that was reached.
        """
        replayer, actions = self._replayer, list(range(len(self._replayer.actions)))
        largest: dict[int, float] = {}
        firsts = self._rng.sample(starts, min(len(starts), 100))
        waiting = sorted((-self._size(state), 0, state, _TRIES) for state in firsts)
        reached: dict[int, int] = {}
        while waiting and runs > 0 and len(reached) < min(replayer.clock.limit or longest, longest):
            priority, steps, state, tries = heapq.heappop(waiting)
            reached[steps] = state
            if tries > 1:  # its successors may all come to an end
                heapq.heappush(waiting, (priority, steps, state, tries - 1))
            self._rng.shuffle(actions)
            for action in actions:
                runs -= 2
                following = self._compare(state, action, steps)
                if following is None or replayer.states[following].end:
                    continue
                size, leader = self._size(following), self.leader(following)
                if size > largest.get(leader, -1):
                    largest[leader] = size
                    heapq.heappush(waiting, (-size, steps + 1, following, _TRIES))
                    if steps > SHORT_EPISODE and size > -priority:  # long histories are slow to copy
                        break
        if len(reached) == longest and replayer.clock.limit is None and (field := self.growing()):
            raise CannotTabulate(
                f"The attribute {field.name} keeps growing, and changes outcomes. Give episodes a time limit."
            )
        return list(reached.values())

    def test_members(self, runs: int) -> None:
        """Compare states with their leaders, taking each pair of summarised values in turn."""
        states, groups = self._replayer.states, collections.defaultdict(list)
        others = [(state, leader) for state, leader in self._leader_of.items() if state != leader]
        for state, leader in self._rng.sample(others, len(others)):
            groups[states[state].snapshot[1], states[leader].snapshot[1]].append(state)
        # A state that differed from one leader may differ from its next.
        for state, action, taken in list(chain.from_iterable(self._witnesses.values())):
            self._compare(state, action, first=taken)
        for state, _ in others:
            for _, action, taken in self._witnesses.get(states[state].observation, ()):
                self._compare(state, action, first=taken)
        actions = range(len(self._replayer.actions))
        turns = range(max([_TRIALS_OF_A_PAIR, *map(len, groups.values())]))
        members = (
            group[turn % len(group)]
            for turn in turns
            for group in groups.values()
            if turn < max(_TRIALS_OF_A_PAIR, len(group))
        )
        for state in islice(members, runs // (2 * len(actions))):
            for action in actions:
                self._compare(state, action)

    def test_late(self, leaders: list[int], episode: list[int], runs: int) -> None:
        """Give every leader the values from each step of a long episode, the last step first."""
        replayer, actions = self._replayer, range(len(self._replayer.actions))
        if len(episode) < min(replayer.clock.limit or LONG_EPISODE, LONG_EPISODE):
            return
        values = [dict(replayer.states[state].snapshot[1]) for state in episode]
        paths = {
            leader: [(a, path) for a in actions for path in self._paths(leader, a)] for leader in leaders
        }
        affordable = runs // (2 * sum(map(len, paths.values())))
        trials: list[tuple[int | None, Any, list[int]]] = [
            (steps, values[steps], leaders)
            for steps in [len(values) - 1, *range(len(values) - 1)[:affordable]]
        ]
        if (replayer.clock.limit or inf) > LONG_EPISODE:
            trials.append(
                (None, {field: _enlarged(value) for field, value in values[-1].items()}, leaders[:3])
            )
        for steps, given, states in trials:
            for leader in states:
                state = self._with_values(leader, given)
                if self.leader(state) == leader:
                    # With many leaders one path for each action must do.
                    for action, path in paths[leader] if affordable else dict(paths[leader]).items():
                        self._compare(state, action, steps, path)

    def test_histories(self, leaders: list[int], episode: list[int], runs: int) -> None:
        """Keep the items of a history that steps read, in a long episode or elsewhere with its values."""
        states, actions = self._replayer.states, range(len(self._replayer.actions))
        some = self._rng.sample(leaders, min(len(leaders), runs // len(actions)))
        snapshots = [states[state].snapshot for state in (*episode[::-1], *some)]
        longest = dict(snapshots[0][1])
        snapshots += [
            (frozen, tuple((field, longest.get(field, value)) for field, value in summarised))
            for frozen, summarised in snapshots[len(episode) :][:_LEADERS_WITH_LONG_HISTORIES]
        ]
        for field in longest:
            summary = self._summary.get(field)
            # These read every item too, and tests have found out what for.
            is_explained = summary is _unordered or (type(longest[field]) is str and summary in _LAST_ITEMS)
            if field.is_history and field.is_named is None and not is_explained:
                tail = field.tail = max(field.tail, _LAST_ITEMS.get(summary, 0))
                for snapshot, action in product(snapshots, actions):
                    field.tail = tail_read(self._replayer, snapshot, action, field, self._rng)
                if field.tail > tail:
                    raise Refined

    def _paths(self, state: int, action: int) -> list[tuple[int, ...]]:
        """Some of the ways that an action's draws can fall: all of them, if there are very few."""
        paths = {tuple(self._play(state, action, ())[1])}
        if paths != {()}:
            paths |= {tuple(self._play(state, action, (first,))[1]) for first in range(3)}
        return sorted(paths)

    def _size(self, state: int) -> float:
        return sum(size_of(value) for _, value in self._replayer.states[state].snapshot[1])

    def _with_values(self, number: int, values: dict[Field, Any]) -> int:
        state = self._replayer.states[number]
        summarised = tuple((field, values.get(field, value)) for field, value in state.snapshot[1])
        return self._replayer.state_with(state, (state.snapshot[0], summarised))

    def _play(self, state: int, action: int, first: Sequence[int]) -> tuple[Any, Sequence[int], int | None]:
        """All that should agree between two runs, the options taken, and the next state."""
        replayer = self._replayer
        run = replayer.runner(replayer.states[state].snapshot, action)
        try:
            (number, reward), draws = replayer.script.sample(run, self._rng, first, evenly=True)
        except StepFailed:
            return None, first, None
        following = replayer.states[number]
        seen = following.observation, reward, odds(draws)
        return (seen, following.end, self.key(following)), [draw.index for draw in draws], number

    def _compare(
        self, state: int, action: int, steps: int | None = None, first: Sequence[int] = ()
    ) -> int | None:
        """Play a state and its leader with the same draws. Returns the state that follows the first."""
        leader, clock = self.leader(state), self._replayer.clock
        ours, taken, following = self._play(state, action, first)
        if leader == state:
            return following
        theirs = self._play(leader, action, taken)[0]
        if steps is not None and ours and theirs and ours[0] == theirs[0]:
            if (ours[1], theirs[1]) == (TRUNCATED, GOES_ON) and clock.limit in (
                None,
                clock.outer_limit,
                steps + 1,
            ):
                if clock.limit != steps + 1:
                    clock.limit, clock.tested_limit = steps + 1, steps + 1
                return following
            if steps + 1 == clock.tested_limit and not ours[1]:
                theirs = None
        if ours != theirs:
            self._refine(state, leader, action, taken)
        return following

    def _refine(self, state: int, leader: int, action: int, taken: Sequence[int]) -> None:
        states, clock = self._replayer.states, self._replayer.clock
        ours, theirs = dict(states[state].snapshot[1]), dict(states[leader].snapshot[1])
        differing = [field for field in ours if ours[field] != theirs[field]] or list(ours)
        self._witnesses[states[state].observation].append((state, action, taken))
        expected = self._play(leader, action, taken)[0]
        guilty = [
            field
            for field in differing
            if self._play(self._with_values(leader, {field: ours[field]}), action, taken)[0] != expected
        ]
        if clock.tested_limit:
            clock.limit, clock.tested_limit = clock.outer_limit, None
        for field in guilty or differing:
            if field.is_named is False:
                raise CannotTabulate(f"state= leaves out the attribute {field.name}, which changes outcomes.")
            self._conflicts[field].append((ours[field], theirs[field]))
            if fitting := list(self._fitting_summaries(field)):
                met = (each for each in states if not each.end)
                seen = ((each.observation, dict(each.snapshot[1]).get(field)) for each in met)
                pairs = set(islice(seen, 20_000 // (1 + int(size_of(ours[field])) // 10)))
                self._summary[field] = min(fitting, key=lambda kept: len({(o, kept(v)) for o, v in pairs}))
            else:
                field.mode, field.may_be_summarised = EXACT, False
                clock.restart()
        raise Refined

    def _fitting_summaries(self, field: Field) -> Iterator[Summary]:
        """Those that tell apart all the values known to differ."""
        conflicts = self._conflicts[field]
        if any(items_of(value) is None for pair in conflicts for value in pair):
            return
        special = {min(pair, key=size_of) for pair in conflicts}
        few: list[Summary] = [partial(_if_among, special)] if len(special) <= _MAX_SPECIAL_VALUES else []
        for summary in (*few, *_OF_COLLECTIONS):
            if all(summary(ours) != summary(theirs) for ours, theirs in conflicts):
                yield summary


def _enlarged(frozen: Any) -> Any:
    """What a number or a list might grow to in a far longer episode."""
    if is_composite(frozen) and frozen[:2] == (Thawer.flat, list):
        return *frozen[:2], frozen[2] * 20
    return frozen * 1000 if isinstance(frozen, Real) else frozen
