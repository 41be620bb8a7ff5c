"""Turn a column of actions, observations or episode ids into integer codes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gym_mc.spaces import Indexer, Indices, Labels, indexer_for
from mc_agents.logs.columns import as_array

Refuse = Callable[[int, str], NoReturn]

_FIRST_LOOK = 1 << 16


@dataclass(frozen=True, eq=False)
class Categories:
    """A column of values, each held as its number in a finite space."""

    codes: Indices
    space: spaces.Space[Any]

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def indexer(self) -> Indexer:
        """The numbering that the codes follow."""
        return indexer_for(self.space)

    def recoded(self, space: spaces.Space[Any], refuse: Refuse) -> "Categories":
        """The same values, numbered in another space. `refuse` is told of a row that lies outside it."""
        if space == self.space:
            return self
        used, positions = distinct(self.codes)
        indexer = indexer_for(space)
        new_codes = np.empty_like(used)
        for position, code in enumerate(used.tolist()):
            value = self.indexer.element(code)
            try:
                new_codes[position] = indexer.index(_shaped_for(space, value))
            except ValueError as error:
                refuse(int(np.argmax(self.codes == code)), str(error))
        return Categories(self.codes if np.array_equal(new_codes, used) else new_codes[positions], space)


def categorise(values: Any, field: str, refuse: Refuse) -> Categories:
    """Number the distinct values, or distinct rows of values, in sorted order."""
    if isinstance(values, Categories):
        return values
    if hasattr(values, "factorize") and values.dtype.kind == "O" and values.dtype != object:
        # pandas numbers its own text and categories without making an object of each.
        codes, used = values.factorize(use_na_sentinel=False)
        return _checked(codes, [plain(value) for value in used], refuse)
    array = as_array(values, field)
    if array.ndim > 2:
        raise ValueError(f"{field} must have one or two dimensions, but its shape is {array.shape}.")
    if array.ndim == 2:
        return joined([categorise(column, field, refuse) for column in array.T])
    if array.dtype.kind == "b":
        used, codes = distinct(array.astype(np.int64))
        return Categories(codes, Labels(used.astype(np.bool_).tolist()))
    if array.dtype.kind in "iu" and array.dtype != np.uint64:
        used, codes = distinct(array.astype(np.int64, copy=False))
        return Categories(codes, _space_of(used.tolist()))
    if array.dtype.kind == "O":
        labels, codes = _distinct_objects(array, refuse)
    else:
        used, codes = _factorised(array)
        labels = [plain(value) for value in used.tolist()]
    return _checked(codes, labels, refuse)


def labelled(codes: Indices, labels: Sequence[Hashable]) -> Categories:
    """The column `labels[codes]`, for labels that may repeat and come in any order."""
    ordered: list[Any] = list(dict.fromkeys(labels))
    try:
        ordered.sort()
    except TypeError:  # text among numbers
        ordered.sort(key=repr)
    position = {label: index for index, label in enumerate(ordered)}
    new_codes = np.array([position[label] for label in labels], dtype=np.int64)
    is_unchanged = np.array_equal(new_codes, np.arange(len(labels))) and codes.dtype == np.int64
    return Categories(codes if is_unchanged else new_codes.take(codes), _space_of(ordered))


def chained(first: Categories, second: Categories) -> Categories:
    """The rows of one column and then those of another, in a space with the values of both."""
    labels = [
        plain(each.indexer.element(code)) for each in (first, second) for code in range(each.indexer.size)
    ]
    return labelled(np.concatenate((first.codes, second.codes + first.indexer.size)), labels)


def row_codes(columns: Sequence[Indices]) -> Indices:
    """Integers that are equal, and in order, where the rows of these columns of integers are."""
    codes = columns[0]
    for column in columns[1:]:
        # Renumbering before each product keeps it within 64 bits.
        used, positions = distinct(column)
        codes = distinct(codes)[1] * len(used) + positions
    return codes


def joined(columns: Sequence[Categories]) -> Categories:
    """One column whose values are tuples, with a part from each of these. A lone column stays as it is."""
    if len(columns) == 1:
        return columns[0]
    used, codes = distinct(row_codes([column.codes for column in columns]))
    example = np.empty(len(used), dtype=np.int64)
    example[codes] = np.arange(len(codes))
    parts = [column.indexer.elements(column.codes[example]).tolist() for column in columns]
    return Categories(codes, Labels(zip(*parts, strict=True)))


def distinct(integers: Indices) -> tuple[Indices, Indices]:
    """What `np.unique(integers, return_inverse=True)` gives, without a sort if the range is modest."""
    low, high = int(integers.min()), int(integers.max())
    span = high - low + 1
    if span > 4 * len(integers) + _FIRST_LOOK:
        return _factorised(integers)
    shifted = integers - low if low else integers
    present = np.zeros(span, dtype=np.bool_)
    for part in (shifted[:_FIRST_LOOK], shifted[_FIRST_LOOK:]):
        present[part] = True
        if present.all():
            return np.arange(span) + low, shifted
    return np.flatnonzero(present) + low, (np.cumsum(present) - 1).take(shifted)


def labels_of(space: spaces.Space[Any]) -> list[Any]:
    """The elements of a space, in order and in built-in types."""
    indexer = indexer_for(space)
    return list(map(plain, indexer.elements(np.arange(indexer.size))))


def plain(value: Any) -> Any:
    """A value in built-in types: sequences become tuples, and whole floats integers."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def is_missing(label: Any) -> bool:
    """Whether a plain value, or a part of it, stands for no value."""
    if isinstance(label, tuple):
        return any(map(is_missing, label))
    # NaN and NaT differ from themselves, and pandas' NA answers with NA.
    return label is None or (label == label) is not True


def _checked(codes: Indices, labels: list[Any], refuse: Refuse) -> Categories:
    if missing := [code for code, label in enumerate(labels) if is_missing(label)]:
        refuse(int(np.isin(codes, missing).argmax()), "the value is missing")
    return labelled(codes, labels)


def _factorised(array: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    from mc_agents.logs.factorising import factorised  # loads Numba, which most files never need

    return factorised(array)


def _space_of(ordered: list[Any]) -> spaces.Space[Any]:
    """`Discrete` for a run of consecutive integers, else `Labels`."""
    are_integers = all(type(label) is int and abs(label) < 2**62 for label in ordered)
    if are_integers and ordered[-1] - ordered[0] == len(ordered) - 1:
        return spaces.Discrete(len(ordered), start=ordered[0])
    return Labels(ordered)


def _distinct_objects(array: NDArray[Any], refuse: Refuse) -> tuple[list[Any], Indices]:
    seen: dict[Hashable, int] = defaultdict(count().__next__)
    with suppress(TypeError):  # lists and arrays must become tuples first
        codes = np.fromiter(map(seen.__getitem__, array), np.int64, len(array))
        return list(map(plain, seen)), codes
    codes = np.empty(len(array), dtype=np.int64)
    for row, value in enumerate(array):
        try:
            codes[row] = seen[plain(value)]
        except TypeError:
            refuse(row, f"{value!r} is not a number, a text or a tuple of them")
    return list(map(plain, seen)), codes


def _shaped_for(space: spaces.Space[Any], value: Any) -> Any:
    """Bridge the forms that a table cannot tell apart: a lone column for a vector, columns for a dict."""
    if isinstance(space, Labels):
        return plain(tuple(value.values()) if isinstance(value, Mapping) else value)
    if isinstance(space, spaces.Dict) and isinstance(value, tuple) and len(value) == len(space):
        return dict(zip(space.keys(), value, strict=True))
    return (value,) if space.shape == (1,) and np.ndim(value) == 0 else value
