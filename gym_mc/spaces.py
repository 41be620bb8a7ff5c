"""Number the elements of a finite space 0, 1, 2, ..., so that tables can be indexed by them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

MAX_TABLE_CELLS = 50_000_000
_MAX_REMEMBERED = 1 << 18


class Labels(spaces.Space[Any]):
    """A finite set of names, numbers or tuples of them, such as the values found in a log."""

    def __init__(self, labels: Iterable[Hashable]) -> None:
        super().__init__()
        self.labels = tuple(labels)

    def contains(self, x: Any) -> bool:
        with suppress(TypeError):  # it is unhashable
            return x in self._members
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        weights = probability if mask is None else np.divide(mask, np.sum(mask))
        return self.labels[self.np_random.choice(len(self.labels), p=weights)]

    @property
    def is_np_flattenable(self) -> bool:
        return False

    @cached_property
    def _members(self) -> frozenset[Hashable]:
        return frozenset(self.labels)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self.labels == other.labels

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.labels[:8]))
        return f"Labels({shown}{', ...' if len(self.labels) > 8 else ''})"


class Indexer(ABC):
    """A numbering of a space's elements. Get one from `indexer_for`."""

    def __init__(self, space: spaces.Space[Any], size: int) -> None:
        self.space = space
        self.size = size
        self._remembered: dict[Hashable, int] = {}

    def index(self, element: Any) -> int:
        """The number of one element. Raises ValueError if it is not in the space."""
        try:
            key = tuple(element.tolist()) if type(element) is np.ndarray and element.ndim else element
            return self._remembered[key]
        except KeyError:
            index = self._checked_index(element)
            if len(self._remembered) < _MAX_REMEMBERED:
                self._remembered[key] = index
            return index
        except TypeError:  # unhashable
            return self._checked_index(element)

    def indices(self, elements: Any) -> Indices:
        """The numbers of a batch, shape `(n,)`, or of one element, shape `()`."""
        first = elements[0] if type(elements) is tuple and elements else elements
        if isinstance(first, int) or getattr(elements, "shape", ...) == self.space.shape:
            try:
                return np.array(self.index(elements))  # much quicker for one element
            except ValueError:
                pass  # a tuple may yet be a batch
        try:
            indices = self._indices(elements)
            if indices.ndim > 1:
                raise ValueError("it has too many dimensions")
        except (ValueError, TypeError, LookupError) as error:
            raise self._outside(elements, error) from None
        return indices

    @abstractmethod
    def element(self, index: int) -> Any:
        """The element with this number, in the form an environment would give it."""

    @abstractmethod
    def elements(self, indices: Indices) -> Any:
        """The elements with these numbers, batched as a vector environment would give them."""

    @abstractmethod
    def _index(self, element: Any) -> int: ...

    @abstractmethod
    def _indices(self, elements: Any) -> Indices: ...

    def _checked_index(self, element: Any) -> int:
        try:
            return self._index(element)
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise self._outside(element, error) from None

    def _outside(self, element: Any, cause: Exception) -> ValueError:
        shown = " ".join(f"{element!r}".split())[:100]
        return ValueError(f"{shown} is not in {self.space}: {cause}")


class _Integers(Indexer):
    """An integer, or an array of them, each with its own range."""

    def __init__(self, space: spaces.Space[Any], starts: Any, counts: Any) -> None:
        self._shape = np.shape(counts)
        self._starts = np.broadcast_to(starts, self._shape).astype(np.int64).ravel()
        self._counts = np.ravel(counts).astype(np.int64)
        self._ranges = list(zip(self._starts.tolist(), self._counts.tolist(), strict=True))
        super().__init__(space, math.prod(self._counts.tolist()))

    def element(self, index: int) -> Any:
        digits = []
        for start, count in reversed(self._ranges):
            index, digit = divmod(index, count)
            digits.append(start + digit)
        return np.array(digits[::-1], self.space.dtype).reshape(self._shape) if self._shape else digits[0]

    def elements(self, indices: Indices) -> Any:
        if not self._shape:
            return indices + self._ranges[0][0]
        digits = np.stack(np.unravel_index(indices, self._counts), axis=-1) + self._starts
        return digits.reshape(indices.shape + self._shape).astype(self.space.dtype)

    def _index(self, element: Any) -> int:
        array = np.asarray(element)
        if array.shape != self._shape:
            raise ValueError(f"its shape is {array.shape}, not {self._shape}")
        index = 0
        for value, (start, count) in zip(array.ravel().tolist(), self._ranges, strict=True):
            if value != int(value) or not start <= value < start + count:
                raise ValueError(f"{value!r} is not a whole number from {start} to {start + count - 1}")
            index = index * count + int(value) - start
        return index

    def _indices(self, elements: Any) -> Indices:
        array = np.asarray(elements)
        batch_shape = array.shape[: array.ndim - len(self._shape)]
        if batch_shape + self._shape != array.shape:
            raise ValueError(f"its shape is {array.shape}, not {self._shape} or a batch of that")
        if array.dtype.kind not in "iub" and not np.all(np.isfinite(array) & (array == np.floor(array))):
            raise ValueError("it holds something other than whole numbers")
        rows = array.reshape(-1, len(self._ranges))
        if rows.dtype.kind == "f":  # a huge value must stay out of range without overflowing the cast
            rows = rows.astype(np.float64).clip(-(2.0**62), 2.0**62)
        digits = rows.astype(np.int64, copy=False)
        if self._starts.any():
            digits = digits - self._starts
        try:
            return np.asarray(np.ravel_multi_index(tuple(digits.T), self._counts)).reshape(batch_shape)
        except ValueError:
            self._index(rows[((digits < 0) | (digits >= self._counts)).any(1).argmax()].reshape(self._shape))
            raise


class _Product(Indexer):
    """A `Tuple` or `Dict` of finite spaces."""

    def __init__(self, space: "spaces.Tuple[Any] | spaces.Dict") -> None:
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        self._parts: dict[Any, Indexer] = {key: indexer_for(part) for key, part in parts}
        self._counts = [part.size for part in self._parts.values()]
        super().__init__(space, math.prod(self._counts))

    def element(self, index: int) -> Any:
        digits = zip(self._parts.values(), np.unravel_index(index, self._counts), strict=True)
        return self._joined(part.element(int(digit)) for part, digit in digits)

    def elements(self, indices: Indices) -> Any:
        digits = zip(self._parts.values(), np.unravel_index(indices, self._counts), strict=True)
        return self._joined(part.elements(digit) for part, digit in digits)

    def _joined(self, values: Iterable[Any]) -> Any:
        is_dict = isinstance(self.space, spaces.Dict)
        return dict(zip(self._parts, values, strict=True)) if is_dict else tuple(values)

    def _split(self, element: Any) -> list[tuple[Indexer, Any]]:
        if len(element) != len(self._parts):
            raise ValueError(f"it has {len(element)} parts, not {len(self._parts)}")
        return [(part, element[key]) for key, part in self._parts.items()]

    def _index(self, element: Any) -> int:
        index = 0
        for part, value in self._split(element):
            index = index * part.size + part.index(value)
        return index

    def _indices(self, elements: Any) -> Indices:
        if isinstance(elements, np.ndarray):
            elements = elements.T
        elif isinstance(elements, list) and all(isinstance(row, tuple | list | Mapping) for row in elements):
            return np.array([self._index(row) for row in elements], dtype=np.int64)
        digits = tuple(part._indices(values) for part, values in self._split(elements))
        return np.asarray(np.ravel_multi_index(digits, self._counts))


class _Named(Indexer):
    def __init__(self, space: Labels) -> None:
        super().__init__(space, len(space.labels))
        self._labels = np.fromiter(space.labels, dtype=object, count=self.size)
        self._remembered = {label: index for index, label in enumerate(space.labels)}

    def element(self, index: int) -> Any:
        return self._labels[index]

    def elements(self, indices: Indices) -> Any:
        return self._labels[indices, ...]

    def _index(self, element: Any) -> int:
        label = element.tolist() if isinstance(element, np.ndarray) else element
        index = self._remembered.get(tuple(label) if isinstance(label, list) else label)
        if index is None:
            raise ValueError("there is no such label")
        return index

    def _indices(self, elements: Any) -> Indices:
        try:
            return np.asarray(self._index(elements))
        except (ValueError, TypeError):
            if not isinstance(elements, list | tuple | np.ndarray) and not hasattr(elements, "tolist"):
                raise
        return np.array([self._index(element) for element in elements], dtype=np.int64)


def indexer_for(space: spaces.Space[Any]) -> Indexer:
    """Number `Discrete`, `MultiDiscrete`, `MultiBinary`, `Labels` or a bounded `Box` of integers.

    A `Tuple` or `Dict` of them will do too. The first component is the most significant digit, as in
    `numpy.ravel_multi_index`.
    """
    if isinstance(space, spaces.Discrete):
        return _Integers(space, space.start, space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return _Integers(space, space.start, space.nvec)
    if isinstance(space, spaces.MultiBinary):
        return _Integers(space, 0, np.full(space.shape, 2))
    if isinstance(space, spaces.Box) and _is_whole(space):
        return _Integers(space, space.low, space.high.astype(np.int64) - space.low + 1)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return _Product(space)
    if isinstance(space, Labels):
        return _Named(space)
    advice = (
        "bin it with gymnasium.wrappers.DiscretizeObservation"
        if isinstance(space, spaces.Box)
        else "use Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of them"
    )
    raise ValueError(f"A table needs a finite space, and a {type(space).__name__} is not one: {advice}.")


def _is_whole(box: spaces.Box) -> bool:
    return box.dtype.kind in "iub" and box.is_bounded() and (box.high - box.low.astype(float)).max() < 2**62


def extent(space: spaces.Space[Any]) -> Any:
    """All that decides how a space is numbered, as a value that later edits to the space leave alone."""
    if isinstance(space, spaces.Discrete):
        return int(space.start), int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return "MultiDiscrete", space.start.tolist(), space.nvec.tolist()
    if isinstance(space, spaces.Box):
        return "Box", space.low.tolist(), space.high.tolist()
    if isinstance(space, spaces.Tuple):
        return [extent(part) for part in space.spaces]
    if isinstance(space, spaces.Dict):
        return [(key, extent(part)) for key, part in space.spaces.items()]
    return type(space), space.labels if isinstance(space, Labels) else space.shape


def table_indexers(
    observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
) -> tuple[Indexer, Indexer]:
    """The numberings of a table's rows and columns. Refuses spaces that no table can hold."""
    if isinstance(action_space, spaces.Box) and not _is_whole(action_space):
        raise ValueError(f"Actions must be discrete, not {action_space}.")
    observations, actions = indexer_for(observation_space), indexer_for(action_space)
    if observations.size * actions.size > MAX_TABLE_CELLS:
        raise ValueError(
            f"The space is too large for a table: {Decimal(observations.size):,.9g} observations × "
            f"{actions.size:,} actions is over the limit of {MAX_TABLE_CELLS:,} pairs."
        )
    return observations, actions
