"""Visit every state that an environment can reach, and list each action's outcomes."""

from array import array
from collections.abc import Callable, Collection
from itertools import chain, islice
from random import Random
from typing import Any, NamedTuple

import numpy as np

from gym_mc.envs.finite_mdp.completion import gathered, nearest_legal
from gym_mc.masks import legal_actions
from gym_mc.model import Model
from gym_mc.spaces import Flags, Floats
from gym_mc.tabulation.chance import odds
from gym_mc.tabulation.errors import CannotTabulate, StepFailed
from gym_mc.tabulation.growth import Growth
from gym_mc.tabulation.replay import TRUNCATED, Replayer, Snapshot
from gym_mc.tabulation.summaries import SHORT_EPISODE, Refined, Summaries

# The work that a state may take on average, if there are as many as `max_states`.
CALLS_PER_STATE = 100
# Past this much work, an attribute that grows is summarised if it can be.
_CALLS_TO_SPARE = 3_000_000
_TEST_RUNS = 20_000
_MAX_WAYS_TO_START = 8
_VALUES_TO_RESET_FROM = 40


class Found(NamedTuple):
    """A model in which observations have the replayer's numbers.

    Attributes:
        model: Truncation ends an episode in it, as termination does.
        truncates: For each state, whether entering it truncates the episode.
        other_starts: The first states' probabilities after earlier episodes, where those leave a trace.
        carried: The attributes that hold that trace.
    """

    model: Model
    truncates: Flags
    other_starts: list[Floats]
    carried: list[str]


class Search:
    """A breadth-first search. Only the first of the states with equal summaries is played."""

    def __init__(
        self, replayer: Replayer, growth: Growth, max_states: int, show: Callable[..., None]
    ) -> None:
        self._replayer, self._growth, self._max_states, self._show = replayer, growth, max_states, show
        self._summaries = Summaries(replayer)
        self._n_actions = len(replayer.actions)
        # Each snapshot that has been played has a row of outcomes for each action. A failed one is empty.
        self._first_row: dict[Snapshot, int] = {}
        self._offsets, self._next_state = array("q", [0]), array("q")
        self._probability, self._reward = array("d"), array("d")
        self._legal: dict[Any, Flags] = {None: np.ones(self._n_actions, bool)}
        self._calls = 0

    def run(self) -> Found:
        replayer, summaries = self._replayer, self._summaries
        starts = {replayer.original: self._starts_after(replayer.original)}
        first_states = list(starts[replayer.original])
        while True:
            try:
                summaries.regroup()
                if is_summarised := any(state.snapshot and state.snapshot[1] for state in replayer.states):
                    # Testing first saves searching with a summary that a few steps would show to be wrong.
                    list(map(summaries.leader, first_states))
                    summaries.test_growth(first_states, _TEST_RUNS // 4, SHORT_EPISODE)
                    summaries.regroup()
                order = self._visit(starts)
                while (snapshot := self._next_way_to_start(starts, order)) is not None:
                    starts[snapshot] = self._starts_after(snapshot)
                    order = self._visit(starts)
                if is_summarised or any(state.snapshot and state.snapshot[1] for state in replayer.states):
                    runs = max(_TEST_RUNS, self._calls // 8)
                    summaries.test_members(runs)
                    episode = summaries.test_growth(first_states, 4 * runs)
                    leaders = [state for state in order if not replayer.states[state].end]
                    summaries.test_late(leaders, episode, runs)
                    summaries.test_histories(leaders, episode, runs // 4)
                return self._assemble(order, starts)
            except Refined:
                pass

    def _starts_after(self, snapshot: Snapshot) -> dict[int, float]:
        outcomes = self._replayer.script.outcomes(self._replayer.runner(snapshot, None), "reset")
        return {state: probability for (state, _), probability in outcomes.items()}

    def _visit(self, starts: dict[Snapshot, dict[int, float]]) -> dict[int, bool]:
        """The states that can be reached, in order, and for each whether it has been played."""
        states, leader, limit = self._replayer.states, self._summaries.leader, self._replayer.clock.limit
        order = dict.fromkeys(map(leader, chain.from_iterable(starts.values())), False)
        layer, steps, next_review, within_limit = list(order), 0, 0, 0
        while layer:
            if steps == limit:
                # No episode goes further, but values ignore time limits. So go on if little is left.
                if self._growth.counts_steps or self._summaries.growing():
                    break
                within_limit, kept = len(order), dict(order)
            known = len(order)
            try:
                for number in layer:
                    if not states[number].end:
                        row = self._row(number)
                        order[number] = True
                        for following in self._next_state[
                            self._offsets[row] : self._offsets[row + self._n_actions]
                        ]:
                            if following not in order:
                                order.setdefault(leader(following), False)
                    if within_limit and len(order) > min(2 * within_limit + 10_000, self._max_states):
                        return kept
                    if self._calls >= next_review or len(order) > self._max_states:
                        next_review = self._calls + 2_000
                        self._review(order)
            except StepFailed:
                if within_limit:
                    return kept
                raise
            layer, steps = list(islice(reversed(order), len(order) - known))[::-1], steps + 1
        return order

    def _row(self, number: int) -> int:
        """The first of a state's rows of outcomes."""
        replayer, state = self._replayer, self._replayer.states[number]
        if state.snapshot not in self._first_row:
            calls, rows = replayer.knowledge.calls, []
            for action, is_legal in enumerate(self._legal_in(state.mask).tolist()):
                try:
                    rows.append(replayer.script.outcomes(replayer.runner(state.snapshot, action), "step"))
                except StepFailed:
                    if is_legal:
                        raise
                    rows.append({})
                if not self._first_row and not action:  # a first action can be enough to tell
                    reached = {state for state, _ in rows[0] if not replayer.states[state].end}
                    self._limit_work(reached, (replayer.knowledge.calls - calls) * self._n_actions)
            self._first_row[state.snapshot] = len(self._offsets) - 1
            for outcomes in rows:
                for (following, reward), probability in outcomes.items():
                    self._next_state.append(following)
                    self._reward.append(reward)
                    self._probability.append(probability)
                self._offsets.append(len(self._reward))
            self._calls += replayer.knowledge.calls - calls
        return self._first_row[state.snapshot]

    def _legal_in(self, mask: Any) -> Flags:
        if mask not in self._legal:
            legal = legal_actions(self._replayer.action_indexer, [np.frombuffer(mask, bool)])[0]
            self._legal[mask] = legal if legal.any() else ~legal
        return self._legal[mask]

    def _review(self, order: dict[int, bool]) -> None:
        """Show progress, and stop if the work ahead is too much."""
        self._show(played := len(self._first_row), len(order))
        calls_each = self._calls // max(played, 1)
        is_costly = calls_each * len(order) > _CALLS_TO_SPARE
        self._growth.review(order, len(self._replayer.observations.values), is_costly, self._max_states)
        if len(order) > self._max_states:
            self._growth.refuse(order, f"There are more than max_states={self._max_states:,} states.")
        self._limit_work(order, calls_each)

    def _limit_work(self, states: Collection[int], calls_each: int) -> None:
        most = CALLS_PER_STATE * max(self._max_states, 1_000_000)
        if calls_each * len(states) > most:
            self._growth.refuse(
                states,
                f"The {len(states):,} states found so far need about {calls_each:,} calls of step each, "
                f"one for each action and each way that its draws can fall. The limit is {most:,} in all.",
            )

    def _next_way_to_start(self, starts: dict[Snapshot, Any], order: dict[int, bool]) -> Snapshot | None:
        """A snapshot from which `reset` leads to other states than it is known to."""
        replayer = self._replayer

        def sampled_starts(snapshot: Snapshot) -> list[Any]:
            rng, run = Random(0), replayer.runner(snapshot, None)
            samples = (replayer.script.sample(run, rng, evenly=True) for _ in range(3))
            return [
                (self._summaries.key(replayer.states[state]), odds(draws)) for (state, _), draws in samples
            ]

        known = list(map(sampled_starts, starts))
        tried: dict[int, set[Any]] = {}
        during = (replayer.states[state].snapshot for state in reversed(order))
        for snapshot in chain(list(replayer.endings), filter(None, during)):
            is_new = False
            for slot, value in enumerate((*snapshot[0], snapshot[1])):
                if (
                    len(values := tried.setdefault(slot, set())) < _VALUES_TO_RESET_FROM
                    and value not in values
                ):
                    values.add(value)
                    is_new = True
            if is_new and sampled_starts(snapshot) not in known:
                if len(starts) == _MAX_WAYS_TO_START:
                    raise carried_over(self._carried([*starts, snapshot]))
                return snapshot
        return None

    def _carried(self, snapshots: list[Snapshot]) -> list[str]:
        """The attributes whose values in these snapshots change what `reset` does."""
        replayer, names = self._replayer, []

        def started(snapshot: Snapshot) -> list[Any]:
            rng, run = Random(0), replayer.runner(snapshot, None)
            return [replayer.script.sample(run, rng, evenly=True)[0] for _ in range(3)]

        for slot, field in enumerate(replayer.knowledge.changing.values()):
            first = snapshots[0][0][slot]
            for frozen, summarised in snapshots[1:]:
                try:
                    differs = started((frozen, summarised)) != started(
                        ((*frozen[:slot], first, *frozen[slot + 1 :]), summarised)
                    )
                except (CannotTabulate, LookupError, StopIteration):  # the two values do not fit together
                    differs = True
                if differs:
                    names.append(field.name)
                    break
        return names

    def _assemble(self, order: dict[int, bool], starts: dict[Snapshot, dict[int, float]]) -> Found:
        states, leader, n_actions = self._replayer.states, self._summaries.leader, self._n_actions
        place = np.zeros(len(states), np.int64)
        place[list(order)] = np.arange(len(order))
        next_state = np.array(self._next_state)
        for number in np.unique(next_state).tolist():
            place[number] = place[leader(number)]
        found = [states[number] for number in order]
        is_final, ends = ~np.array(list(order.values())), np.array([state.end for state in found])
        rows = np.array([self._first_row.get(state.snapshot, 0) for state in found])[:, None] + np.arange(
            n_actions
        )
        offsets = np.array(self._offsets)
        legal = np.array([self._legal_in(state.mask) for state in found])
        played = np.where(offsets[rows + 1] > offsets[rows], np.arange(n_actions), nearest_legal(legal))
        next_state = place[next_state]
        columns = np.array(self._probability), next_state, np.array(self._reward), ends[next_state] > 0
        outcomes = gathered(np.take_along_axis(rows, played, axis=1), [offsets, *columns], is_final)

        # A state that was not played is past the time limit. It ends the episode only if it is acted in.
        offsets, _, next_state, _, _ = outcomes
        outcomes[-1] = (ends[next_state] > 0) | np.repeat(is_final, np.diff(offsets[::n_actions]))

        initial = np.zeros((len(starts), len(order)))
        for row, probabilities in zip(initial, starts.values(), strict=True):
            np.add.at(row, place[list(map(leader, probabilities))], list(probabilities.values()))
        seen = np.array([state.observation for state in found])
        model = Model(n_actions, seen, initial[0], *outcomes, legal=None if legal.all() else legal)  # type: ignore[misc]
        return Found(model, ends == TRUNCATED, list(initial[1:]), self._carried(list(starts)))


def carried_over(names: list[str]) -> CannotTabulate:
    return CannotTabulate(
        f"reset does not clear the attribute {' or '.join(names) or 'that it reads'}, so one episode affects "
        "the next. If that does not change outcomes, name the attributes that do with state=[...]."
    )
