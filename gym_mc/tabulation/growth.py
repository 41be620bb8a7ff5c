"""Notice an attribute that multiplies the states, and summarise it or refuse."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from math import inf, isqrt
from numbers import Real
from random import Random
from typing import Any, NamedTuple, NoReturn

from gym_mc.tabulation.chance import Draw
from gym_mc.tabulation.errors import CannotTabulate, StepFailed
from gym_mc.tabulation.fields import SUMMARISED, Field
from gym_mc.tabulation.replay import Outcome, Replayer, Snapshot
from gym_mc.tabulation.snapshots import items_of
from gym_mc.tabulation.summaries import size_of

ADVICE = "If it does not affect outcomes, name the attributes that do with state=[...]."

_SURVEY_STEPS = 300
_EPISODE_STEPS = 150
_TRIES_TO_GO_ON = 6
_MEETING_STEPS = 60
_LONGEST_COLLECTION = 1_000
_SHORT_TAIL = 4
# A field that grows at every step, and for this many in one episode, is taken to count or record steps.
_STEADY_GROWTH = 12


class Step(NamedTuple):
    """A run that was sampled. Its action is None for a reset."""

    snapshot: Snapshot
    action: int | None
    draws: list[Draw]
    outcome: Outcome


def wander(replayer: Replayer, runs: int, episode_steps: int, tries: int = 1) -> Iterator[Step]:
    """Random play, episode after episode. Each step is tried several times if it ends the episode."""
    rng, script, snapshot, steps = Random(0), replayer.script, replayer.original, None
    for _ in range(runs):
        step = None
        for _ in range(tries):
            action = None if steps is None else rng.randrange(len(replayer.actions))
            try:
                outcome, draws = script.sample(replayer.runner(snapshot, action), rng, evenly=True)
            except StepFailed:  # the search will find out whether the action was legal
                if action is None:
                    raise
                continue
            step = Step(snapshot, action, draws, outcome)
            if not replayer.states[outcome[0]].end:
                break
        if step is not None:
            yield step
            state = replayer.states[step.outcome[0]]
            snapshot = next(reversed(replayer.endings)) if state.end else state.snapshot
            steps = 0 if steps is None else steps + 1
            if state.end or steps >= min(episode_steps, replayer.clock.limit or episode_steps):
                steps = None


class Growth:
    """A short survey of play, which also corrects most wrong guesses before much work rests on them.

    Attributes:
        steps: The runs of the survey.
        counts_steps: Whether some part of the state grows at every step.
    """

    def __init__(self, replayer: Replayer) -> None:
        self._replayer = replayer
        self.steps = list(wander(replayer, _SURVEY_STEPS, _EPISODE_STEPS, _TRIES_TO_GO_ON))
        self._shrinks: set[Field] = set()
        self._grows: set[Field] = set()
        streaks: dict[Field, int] = defaultdict(int)
        steady, grew_every_step = set(), dict[Field, bool]()
        for step in self.steps:
            state = replayer.states[step.outcome[0]]
            if step.action is None:
                streaks.clear()
            if step.action is None or state.end:
                continue
            before = dict(replayer.kept(step.snapshot))
            for field, value in replayer.kept(state.snapshot):
                change = size_of(value) - size_of(before.get(field))
                streaks[field] = streaks[field] + 1 if change > 0 else 0
                grew_every_step[field] = grew_every_step.get(field, True) and change > 0
                if change:
                    (self._grows if change > 0 else self._shrinks).add(field)
                if streaks[field] >= min(_STEADY_GROWTH, max((replayer.clock.limit or inf) - 1, 4)):
                    steady.add(field)
                field.is_history |= field in steady or (change > 0 and not step.draws)
        self.counts_steps = any(grew_every_step.values())
        self._reviewed: set[str] = set()
        self._summarise([step.outcome[0] for step in self.steps], set(filter(grew_every_step.get, steady)))

    def review(self, states: Collection[int], n_observations: int, is_costly: bool, max_states: int) -> None:
        """Look, once for each reason, at whether a search that has found these states should go on."""
        if len(states) > 2_000 + 4 * n_observations and "endless" not in self._reviewed:
            self._reviewed.add("endless")
            self._refuse_if_endless(max_states)
        if len(states) > max_states // 20 + 4 * n_observations and "vast" not in self._reviewed:
            self._reviewed.add("vast")
            self._refuse_if_vast(_some(states), max_states)
        if (is_costly and "costly" not in self._reviewed) or len(states) > max_states:
            self._reviewed.add("costly")
            self._summarise(_some(states))

    def _summarise(self, states: Iterable[int], among: set[Field] | None = None) -> None:
        """Restart with a summary of the field that multiplies these states most, if that might do."""
        for field, values in self._multipliers(states):
            is_number = all(isinstance(value, Real) for value in values)
            only_grows = field not in self._shrinks and len(set(map(size_of, values))) > 1
            is_candidate = field.may_be_summarised and (only_grows or is_number)
            if is_candidate and (
                field in among if among is not None else field in self._grows or len(values) > 200
            ):
                field.mode = SUMMARISED
                self._replayer.clock.restart()

    def _refuse_if_endless(self, max_states: int) -> None:
        """Follow one long episode, and refuse if a hidden attribute is still growing at its end."""
        replayer, runs = self._replayer, max(max_states // 50, 2 * _LONGEST_COLLECTION)
        if replayer.clock.limit is not None:
            return
        states: list[int] = []
        for step in wander(replayer, runs, runs, _TRIES_TO_GO_ON * 4):
            if replayer.states[step.outcome[0]].end:
                return
            states.append(step.outcome[0])
            kept = replayer.kept(replayer.states[states[-1]].snapshot)
            if not len(states) % 256 and any(
                len(items_of(value) or ()) > _LONGEST_COLLECTION and field in self._grows
                for field, value in kept
            ):
                break
        early = {field: len(values) for field, values in self._multipliers(states[: len(states) * 4 // 5])}
        for field, values in self._multipliers(states):
            if len(values) > max(len(states) / 50, 1.15 * early.get(field, 0), 200):
                self._summarise(states)
                raise CannotTabulate(
                    f"The attribute {field.name} keeps growing: it took {len(values):,} values in "
                    f"{len(states):,} steps of one episode. {ADVICE} If it does, give episodes a time limit."
                )

    def _refuse_if_vast(self, found: list[int], max_states: int) -> None:
        """Refuse if a hidden number has ever more values, or if random episodes never meet."""
        for field in self._replayer.knowledge.fields():
            if field.mode is SUMMARISED and field.tail > _SHORT_TAIL:
                raise CannotTabulate(
                    f"The last {field.tail} items of the attribute {field.name} are read, which makes over "
                    f"{len(found):,} states. {ADVICE} If it does, keep only what matters of it, such as "
                    "a count, or raise max_states."
                )
        excess = f"There seem to be more than max_states={max_states:,} states."
        for _, values in self._multipliers(found)[:1]:
            most = max(max_states // 200, 5_000) if self._replayer.clock.limit is None else inf
            if len(values) > most and all(isinstance(each, Real) for each in values):
                self._summarise(found)
                self.refuse(found, excess)
        episodes: list[list[int]] = []
        for step in wander(self._replayer, 24 * isqrt(max_states), _MEETING_STEPS, _TRIES_TO_GO_ON):
            if step.action is None:
                episodes.append([])
            elif not self._replayer.states[step.outcome[0]].end:
                episodes[-1].append(step.outcome[0])
        late = [state for episode in episodes for state in set(episode[len(episode) // 2 :])]
        # Among n states, two episodes are in the same one at least once in n times, as with birthdays.
        is_whole = not any(self._replayer.states[state].snapshot[1] for state in late)
        if is_whole and len(late) ** 2 / 2 > 20 * max_states and len(set(late)) == len(late):
            self._summarise(late)
            self.refuse(late, excess)

    def refuse(self, states: Collection[int], excess: str) -> NoReturn:
        """Refuse a task that is too large, and name the attribute most to blame."""
        if multipliers := self._multipliers(_some(states)):
            field, values = multipliers[0]
            raise CannotTabulate(
                f"{excess} The attribute {field.name} multiplies them most, with at least {len(values):,} "
                f"values. {ADVICE}"
            )
        raise CannotTabulate(excess)

    def _multipliers(self, numbers: Iterable[int]) -> list[tuple[Field, set[Any]]]:
        """The fields that observations do not determine, with their values, those with most first."""
        pairs: dict[Field, set[tuple[int, Any]]] = defaultdict(set)
        for number in numbers:
            if not (state := self._replayer.states[number]).end:
                for field, value in self._replayer.kept(state.snapshot):
                    pairs[field].add((state.observation, value))
        hidden = [
            (field, {value for _, value in seen})
            for field, seen in pairs.items()
            if len(seen) > len({observation for observation, _ in seen})
        ]
        return sorted(hidden, key=lambda each: -len(each[1]))


def _some(states: Collection[int]) -> list[int]:
    return list(states)[-50_000:]
