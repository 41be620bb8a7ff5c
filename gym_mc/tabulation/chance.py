"""Run a function once for every way that its random draws can fall."""

import math
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain
from random import Random
from typing import Any, NoReturn, TypeVar

from gym_mc.tabulation.errors import CannotTabulate, Restart, calling_line

Result = TypeVar("Result", bound=Hashable)

# The probability that may be left out of a draw with endless outcomes, such as a Poisson's.
TAIL = 1e-12
MAX_BRANCHES = 2_000_000
# A run with more draws than this may be in a loop that draws until it likes the result.
_MANY_DRAWS = 40
_RUNS_BEFORE_ESTIMATE = 20_000
_REPEATS = 64


class _TooDeep(BaseException):
    """Abandons a run whose draws show no sign of ending."""


class Draw:
    """One draw of a run: its options, the one taken, and the probability of getting as far as it."""

    __slots__ = ("index", "probabilities", "reach", "values")

    def __init__(self, values: Sequence[Any], probabilities: Sequence[float], reach: float) -> None:
        self.values, self.probabilities, self.reach, self.index = values, probabilities, reach, 0


class _LoopDraw(Draw):
    """A draw that later ones may turn out to be retrying."""

    site: list[int]
    first_run: int
    retry: list[int]


class Script:
    """Decides every draw that the stand-in generators are asked for.

    Attributes:
        path: The draws of the current run. Those from `depth` on are yet to be replayed.
        interruption: What was raised through the environment's code, in case that swallows it.
        on_first_cast: Arranges for `int` and `float` to let stand-ins through.
    """

    def __init__(self) -> None:
        self.path: list[Any] = []
        self.depth = 0
        self.interruption: BaseException | None = None
        self.on_first_cast: Callable[[], Any] | None = None
        self._pick: Callable[[Sequence[float]], int] | None = None
        self._has_loops: set[str] = set()
        self._watching_loops = False
        self._naming = False
        self._widest = (0, "")

    def interrupt(self, error: BaseException) -> NoReturn:
        self.interruption = error
        raise error

    def note_cast(self) -> None:
        """`int` or `float` may have been called on a stand-in. The first time, start again."""
        if arrange := self.on_first_cast:
            self.on_first_cast = None
            arrange()
            self.interrupt(Restart())

    def refuse(self, draw: str, why: str) -> NoReturn:
        self.interrupt(CannotTabulate(f"The outcomes of {draw} in {calling_line()} cannot be listed: {why}."))

    def choose(self, options: Callable[..., tuple[Sequence[Any], Sequence[float]]], *arguments: Any) -> Any:
        """The value of the next draw. Only a new draw asks `options` for its values and probabilities."""
        depth, path = self.depth, self.path
        if depth < len(path):
            self.depth = depth + 1
            draw = path[depth]
            return draw.values[draw.index]
        values, probabilities = options(*arguments)
        reach = (last := path[-1]).reach * last.probabilities[last.index] if path else 1.0
        draw = Draw(values, probabilities, reach)
        if self._pick:
            draw.index = self._pick(probabilities)
            if self._naming:
                self._widest = max(self._widest, (len(values), calling_line()))
        elif self._watching_loops:
            draw = _LoopDraw(values, probabilities, reach)
            draw.site, draw.retry = _call_site(), []
            if depth > _MANY_DRAWS and reach < TAIL / 1000:
                self.interrupt(_TooDeep())
        elif depth > _MANY_DRAWS:
            self.interrupt(_TooDeep())
        path.append(draw)
        self.depth = depth + 1
        return values[draw.index]

    def sample(
        self, run: Callable[[], Result], rng: Random, first: Iterable[int] = (), evenly: bool = False
    ) -> tuple[Result, list[Draw]]:
        """One run and its draws. They take the options `first`, then random ones: all alike if `evenly`."""
        given = iter(first)

        def pick(probabilities: Sequence[float]) -> int:
            if (index := next(given, None)) is not None:
                return index % len(probabilities)
            # Options that are all alike could keep a loop going for much longer than it should.
            if evenly and self.depth < _MANY_DRAWS:
                return int(rng.random() * len(probabilities))
            return rng.choices(range(len(probabilities)), probabilities)[0]

        outer = self.path, self._pick
        self.path, self.depth, self._pick = [], 0, pick
        try:
            return run(), self.path
        finally:
            self.path, self._pick = outer

    def outcomes(self, run: Callable[[], Result], name: str) -> dict[Result, float]:
        """The probability of each result of `run`, which is the environment's method of this name."""
        if name in self._has_loops:
            return self._outcomes_with_loops(run, name)
        path: list[Any] = []
        self.path = path
        found: dict[Result, float] = {}
        runs = 0
        try:
            while True:
                self.depth = 0
                result = run()
                if not path:
                    return {result: 1.0}
                draw = path[-1]
                found[result] = found.get(result, 0.0) + draw.reach * draw.probabilities[draw.index]
                while draw.index + 1 == len(draw.values):
                    path.pop()
                    if not path:
                        return found
                    draw = path[-1]
                draw.index += 1
                runs += 1
                if runs >= _RUNS_BEFORE_ESTIMATE:
                    self._limit_runs(run, name, runs)
        except _TooDeep:
            self.interruption = None
            self._has_loops.add(name)
            return self._outcomes_with_loops(run, name)

    def _outcomes_with_loops(self, run: Callable[[], Result], name: str) -> dict[Result, float]:
        """The same, where a draw may be rejected and made again, which gives endless paths.

        A retry has the outcomes of the draw that it repeats. So it is not followed, and the other outcomes
        of that draw share its probability.
        """
        path: list[Any] = []
        self.path = path
        results: list[Any] = []
        weights: list[float] = []
        rng, runs = Random(0), 0
        while path or not runs:
            known, result, self.depth, self._watching_loops = len(path), None, 0, True
            runs += 1
            try:
                result = run()
            except _TooDeep:
                self.interruption = None
            finally:
                self._watching_loops = False
            for depth in range(known, len(path)):
                path[depth].first_run = len(results)
                if (start := self._start_of_retry(run, depth, rng)) is not None:
                    result = None
                    results.append(path[start])
                    weights.append(path[depth].reach)
                    path[start].retry = [draw.index for draw in path[start:depth]]
                    del path[depth:]
                    break
            if result is not None:
                results.append(result)
                weights.append(path[-1].reach * path[-1].probabilities[path[-1].index] if path else 1.0)
            while path and path[-1].index + 1 == len(path[-1].values):
                if path[-1].retry:
                    self._share_retries(run, name, results, weights, rng)
                path.pop()
            if path:
                path[-1].index += 1
            self._limit_runs(run, name, runs)
        found: dict[Result, float] = {}
        for result, weight in zip(results, weights, strict=True):
            if weight:
                found[result] = found.get(result, 0.0) + weight
        if sum(found.values()) < 1 - 1000 * TAIL:
            raise CannotTabulate(f"The draws of one {name} cannot be listed: they may go on for ever.")
        return found

    def _start_of_retry(self, run: Callable[[], Any], depth: int, rng: Random) -> int | None:
        """The earlier draw that this one makes again, if the draws since have had no effect."""
        draw = self.path[depth]
        for start in reversed(range(max(depth - _MANY_DRAWS, 0), depth)):
            earlier = self.path[start]
            if earlier.site == draw.site and earlier.probabilities == draw.probabilities:
                retry = [each.index for each in self.path[start:depth]]
                if all(self._has_no_effect(run, start, retry * n, rng) for n in (1, _REPEATS, 1, 1, 2)):
                    return start
        return None

    def _has_no_effect(self, run: Callable[[], Any], start: int, extra: list[int], rng: Random) -> bool:
        """Whether a random run is the same when these options are taken first at `start`."""
        before = [draw.index for draw in self.path[:start]]
        result, draws = self.sample(run, rng, before, evenly=True)
        after = draws[start:]
        longer, draws = self.sample(run, rng, chain(before, extra, (draw.index for draw in after)))
        return bool(longer == result and odds(draws[start + len(extra) :]) == odds(after))

    def _share_retries(
        self, run: Callable[[], Any], name: str, results: list[Any], weights: list[float], rng: Random
    ) -> None:
        draw, retried = self.path[-1], 0.0
        runs = range(draw.first_run, len(results))
        for each in runs:
            if results[each] is draw:
                retried, weights[each] = retried + weights[each] / draw.reach, 0.0
        # A loop that gives up in the end is no loop, unless it all but never comes to that.
        repeats = math.log(TAIL) / math.log(retried) if retried < 1 - 1e-5 else math.inf
        if repeats > _REPEATS and not (
            repeats < math.inf
            and self._has_no_effect(run, len(self.path) - 1, draw.retry * int(repeats), rng)
        ):
            raise CannotTabulate(f"The draws of one {name} cannot be listed: a loop retries too many times.")
        for each in runs:
            weights[each] /= 1 - retried

    def _limit_runs(self, run: Callable[[], Any], name: str, runs: int) -> None:
        """Refuse if there are too many paths, or if nearly all random ones suggest so."""
        if runs not in (_RUNS_BEFORE_ESTIMATE, MAX_BRANCHES):
            return
        rng, self._naming, self._widest = Random(0), True, (0, "")
        paths = [self.sample(run, rng)[1] for _ in range(30)]
        self._naming = False
        if (
            runs == MAX_BRANCHES
            or min(math.prod(len(d.values) for d in path) for path in paths) > MAX_BRANCHES
        ):
            raise CannotTabulate(
                f"The draws of one {name} cannot be listed: together they have over {MAX_BRANCHES:,} "
                f"outcomes. The draw with most is in {self._widest[1]}."
            )


def odds(draws: list[Draw]) -> list[Sequence[float]]:
    """The probabilities that each draw offered."""
    return [draw.probabilities for draw in draws]


def _call_site() -> list[int]:
    frame: Any = sys._getframe(2)
    site = []
    while frame.f_globals is not globals():
        site.append(frame.f_lasti)
        frame = frame.f_back
    return site
