"""Stand-ins for the generators of NumPy and of `random`, whose draws a script decides."""

import math
import random
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from gym_mc.tabulation.chance import MAX_BRANCHES, TAIL, Script
from gym_mc.tabulation.uniform import Uniform

Options = tuple[Sequence[Any], Sequence[float]]

_MERGEABLE = frozenset((int, float, str, bool))


def _among(values: Any, weights: Any = None) -> Options:
    """The values that can be drawn, with equal ones joined, as the four tens of a suit are."""
    if weights is None:
        weights = [1.0] * len(values)
    total, joined = math.fsum(weights), dict[Any, list[Any]]()
    for index, (value, weight) in enumerate(zip(values, weights, strict=True)):
        if weight > 0:
            key = (
                (type(value), value) if type(value) in _MERGEABLE or isinstance(value, np.generic) else index
            )
            joined.setdefault(key, [value, 0.0])[1] += float(weight) / total
    if not joined:
        raise ValueError("There is nothing to choose from.")
    return [value for value, _ in joined.values()], [share for _, share in joined.values()]


def _places(weights: Any) -> Options:
    weights = np.asarray(weights, dtype=np.float64)
    places = np.flatnonzero(weights > 0)
    return places.tolist(), (weights[places] / weights.sum()).tolist()


@lru_cache(maxsize=256)
def _counts(name: str, *parameters: float) -> Options:
    """The values of one of SciPy's distributions, short of its far tails."""
    from scipy import stats

    distribution = getattr(stats, name)(*parameters)
    low, high = distribution.support()
    if math.isnan(low):
        raise ValueError(f"{parameters} are not parameters of {name}.")
    if high - low > 100:
        low, high = distribution.ppf(TAIL / 2), distribution.isf(TAIL / 2)
    values = np.arange(max(low, 0), min(high, low + MAX_BRANCHES) + 1).astype(int)
    return _among(values.tolist(), distribution.pmf(values))


@lru_cache(maxsize=256, typed=True)
def _elements(*values: Any) -> Options:
    return _among(np.array(values))


class _Scripted:
    """The draws that all kinds of generator have."""

    _script: Script

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        if size is None:
            return Uniform(self._script, 0.0, 1.0, [0.0, 1.0])
        return self._each(self.random, size, object)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._each(lambda low, high: low + (high - low) * self.random(), size, object, low, high)

    def shuffle(self, items: Any, axis: int = 0) -> None:
        if isinstance(items, np.ndarray):
            n = items.shape[axis]
            items[...] = items.take(self._order(n, n, items.tolist()), axis)
        else:
            for place, item in enumerate(
                [items[index] for index in self._order(len(items), len(items), items)]
            ):
                items[place] = item

    def seed(self, seed: Any = None, *_: Any, **__: Any) -> None:
        if seed is not None:
            self._script.refuse(f"draws after seed({seed!r})", "they are the same every time")

    def _range(self, low: int, high: int, kind: Callable[[int], Any] = int) -> Options:
        if high - low > MAX_BRANCHES:
            self._script.refuse(f"a draw from {int(high - low):,} integers", "there are too many")
        if high <= low:
            raise ValueError(f"There is no integer from {low} up to {high}.")
        values = list(map(kind, range(int(low), int(high))))
        return values, [1 / len(values)] * len(values)

    def _order(self, n: int, k: int, items: Any = None) -> list[int]:
        """`k` different numbers below `n`. If they will index `items`, equal items are not told apart."""
        if k > n:
            raise ValueError(f"{k} different items cannot be drawn from {n}.")
        is_plain = items is not None and _MERGEABLE.issuperset(map(type, items))
        labels = [(type(item), item) for item in items] if is_plain else list(range(n))
        if math.perm(len(set(labels)), min(k, len(set(labels)))) > MAX_BRANCHES:
            self._script.refuse(
                f"shuffling {n} items", "there are too many orders. Draw each item when it is needed"
            )
        left, order = list(range(n)), []
        for _ in range(k):
            first = {labels[index]: index for index in reversed(left)}
            order.append(self._script.choose(_among, [first[labels[index]] for index in left]))
            left.remove(order[-1])
        return order

    def _each(self, draw: Callable[..., Any], size: Any, dtype: Any, *parameters: Any) -> Any:
        """One draw, or an array of them if there is a size or a parameter is an array."""
        if size is None and (
            _MERGEABLE.issuperset(map(type, parameters)) or not any(map(np.ndim, parameters))
        ):
            return draw(*parameters)
        values = np.empty(np.broadcast(*parameters).shape if size is None else size, dtype)
        columns = [np.broadcast_to(parameter, values.shape).ravel().tolist() for parameter in parameters]
        for index in range(values.size):
            values.flat[index] = draw(*(column[index] for column in columns))
        return values


class _ScriptedNumPy(_Scripted):
    """The draws that NumPy's two kinds of generator share."""

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Any:
        if high is None:
            low, high = 0, low
        choose, kind = self._script.choose, dtype if isinstance(dtype, type) else np.dtype(dtype).type
        if size is None and type(low) is type(high) is int:
            return choose(self._range, low, high + endpoint, kind)
        return self._each(
            lambda low, high: choose(self._range, low, high + endpoint, kind), size, dtype, low, high
        )

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        choose = self._script.choose
        if size is None and p is None and type(a) is list and a and type(a[0]) in _MERGEABLE:
            return choose(_elements, *a)
        items: Any = a if type(a) is int else np.asarray(a)
        is_count = type(a) is int or not items.ndim
        n = int(items) if is_count else items.shape[axis]
        if size is None or replace:
            places = self._each(lambda: choose(self._weighted, n, p), size, np.int64)
        else:
            weights = np.ones(n) if p is None else np.array(p, dtype=np.float64)
            places = np.empty(size, np.int64)
            for index in range(places.size):
                places.flat[index] = place = choose(_places, weights)
                weights[place] = 0
        return places if is_count else items.take(places, axis)

    def _weighted(self, n: int, p: Any) -> Options:
        if p is not None and (len(p) != n or abs(np.sum(p) - 1) > 1e-3):
            raise ValueError(f"p must be {n} probabilities that sum to 1.")
        return self._range(0, n) if p is None else _places(p)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        items = np.array(x) if np.ndim(x) else np.arange(x)
        self.shuffle(items, axis)
        return items

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._count("binom", size, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._count("poisson", size, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._count("geom", size, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._count("nbinom", size, n, p)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        return self._count("hypergeom", size, np.add(ngood, nbad), ngood, nsample)

    def multinomial(self, n: int, pvals: Any, size: Any = None) -> Any:
        counts = np.zeros((*np.empty(() if size is None else size).shape, len(pvals)), np.int64)
        weights = [*pvals[:-1], max(1 - sum(pvals[:-1]), 0)]
        for row in counts.reshape(-1, len(pvals)):
            for _ in range(n):
                row[self._script.choose(_places, np.round(weights, 14))] += 1
        return counts

    def _count(self, name: str, size: Any, *parameters: Any) -> Any:
        def options(*given: Any) -> Options:
            return _counts(name, *map(float, given))

        return self._each(lambda *given: self._script.choose(options, *given), size, np.int64, *parameters)


def _refusing_the_rest(cls: Any) -> Any:
    """Make each public method that the class would inherit from the real generator refuse."""

    def refusal(name: str) -> Any:
        def method(self: _Scripted, *_: Any, **__: Any) -> NoReturn:
            self._script.refuse(f"{name}()", "it is continuous, or not among the draws that can be followed")

        return property(method) if name == "bit_generator" else method

    for name in dir(real := cls.__bases__[-1]):
        if not name.startswith("_") and not any(
            name in vars(base) for base in cls.__mro__[: cls.__mro__.index(real)]
        ):
            setattr(cls, name, refusal(name))
    return cls


@_refusing_the_rest
class _Generator(_ScriptedNumPy, np.random.Generator):  # type: ignore[misc]
    pass


@_refusing_the_rest
class _RandomState(_ScriptedNumPy, np.random.RandomState):  # type: ignore[misc]
    random_sample = sample = ranf = _Scripted.random

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self.integers(low, high, size, dtype)


@_refusing_the_rest
class _Random(_Scripted, random.Random):  # type: ignore[misc]
    def randrange(self, start: int, stop: int | None = None, step: int = 1) -> int:
        return int(self.choice(range(start) if stop is None else range(start, stop, step)))

    def randint(self, a: int, b: int) -> int:
        return int(self._script.choose(self._range, a, b + 1))

    def getrandbits(self, k: int, /) -> int:
        return self.randint(0, 2**k - 1)

    def choice(self, seq: Any) -> Any:
        return seq[self._script.choose(self._place_in, seq)]

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> list[Any]:
        if cum_weights is not None:
            weights = [right - left for left, right in pairwise([0, *cum_weights])]
        weights = None if weights is None else list(weights)
        return [population[self._script.choose(self._place_in, population, weights)] for _ in range(k)]

    def sample(self, population: Any, k: int, *, counts: Any = None) -> list[Any]:
        if counts is not None:
            population = [item for item, count in zip(population, counts, strict=True) for _ in range(count)]
        return [population[index] for index in self._order(len(population), k, population)]

    def _place_in(self, items: Any, weights: Any = None) -> Options:
        # A place, since the items themselves may be copies that belong to one run.
        places = self._range(0, len(items))[0]
        if _MERGEABLE.issuperset(map(type, items)):
            first = {(type(item), item): place for place, item in enumerate(items)}
            places = [first[type(item), item] for item in items]
        return _among(places, weights)


GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def scripted_generators(script: Script) -> list[Any]:
    """A stand-in for each kind in `GENERATORS`."""
    generators: list[Any] = [_Generator(np.random.PCG64(0)), _RandomState(), _Random.__new__(_Random)]
    for generator in generators:
        generator._script = script
    return generators


def real_generators() -> list[Any]:
    """A seeded generator of each kind in `GENERATORS`."""
    return [np.random.default_rng(0), np.random.RandomState(1), random.Random(2)]


def stand_in_for(generator: Any, generators: list[Any]) -> Any:
    """The one of `generators` that is of the same kind."""
    return next(
        each for kind, each in zip(GENERATORS, generators, strict=True) if isinstance(generator, kind)
    )
