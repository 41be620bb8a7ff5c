"""The names of a live agent's arms and observations."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc.spaces import Indexer, Indices, Labels


def checked_label(label: Any, what: str) -> Hashable:
    """The label as plain Python, if it is one that a saved file can hold."""
    label = label.item() if isinstance(label, np.generic) or getattr(label, "shape", None) == () else label
    if isinstance(label, tuple):
        return tuple(checked_label(part, what) for part in label)
    if isinstance(label, str | int) or (isinstance(label, float) and np.isfinite(label)):
        return label
    raise ValueError(f"{what} must be a name, a finite number or a tuple of those, not {label!r}.")


def checked_arms(arms: Any) -> list[Hashable]:
    if isinstance(arms, str | set | frozenset) or not isinstance(arms, Iterable):
        raise ValueError(f"arms must be a list of names, not {arms!r}.")
    names = [checked_label(tuple(arm) if isinstance(arm, list) else arm, "An arm") for arm in arms]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"arms must be one or more names, each given once, not {names!r:.200}.")
    return names


def is_batch(values: Any) -> bool:
    """Whether these are several labels. A tuple is one label."""
    return isinstance(values, list | range) or getattr(values, "ndim", 0) > 0


def listed(values: Any) -> list[Any]:
    """A batch as a list, with a tuple for each row of a table."""
    values = np.asarray(values).tolist() if hasattr(values, "ndim") else values
    return [tuple(value) if isinstance(value, list) else value for value in values]


def space_of(labels: list[Hashable]) -> spaces.Space[Any]:
    is_count = all(type(label) is int and label == index for index, label in enumerate(labels))
    return spaces.Discrete(len(labels)) if is_count else Labels(labels)


class OpenLabels(Indexer):
    """A numbering of labels that can take one more at any time, at a constant cost."""

    def __init__(self, labels: list[Hashable]) -> None:
        self.labels = labels
        self._remembered = self.numbers = {label: index for index, label in enumerate(labels)}
        self.size = len(labels)
        self._space: spaces.Space[Any] | None = None

    def __copy__(self) -> "OpenLabels":
        return OpenLabels(self.labels[:])

    @property
    def space(self) -> spaces.Space[Any]:  # type: ignore[override]
        if self._space is None:
            self._space = space_of(self.labels)
        return self._space

    def unseen(self, observation: Any) -> list[Hashable]:
        """The labels in an observation, or a batch, that have no number yet."""
        if type(observation) in (int, str) and observation in self.numbers:
            return []
        if is_batch(observation):
            is_numbers = isinstance(observation, np.ndarray) and observation.dtype.kind in "iu"
            labels = listed(np.unique(observation) if is_numbers and observation.ndim == 1 else observation)
        else:
            labels = [observation]
        with suppress(TypeError):  # something is unhashable, and is named below
            labels = [label for label in dict.fromkeys(labels) if label not in self.numbers]
        labels = [checked_label(label, "An observation") for label in labels]
        if fraction := next((label for label in labels if isinstance(label, float) and label % 1), None):
            raise ValueError(
                f"The observation {fraction} is a measurement, not a label. Use LinUCB or LinearThompson "
                "for features, or put it in a bin."
            )
        return [label for label in dict.fromkeys(labels) if label not in self.numbers]

    def add(self, labels: list[Hashable]) -> None:
        self.numbers.update(zip(labels, range(self.size, self.size + len(labels)), strict=True))
        self.labels += labels
        self.size, self._space = len(self.labels), None

    def indices(self, elements: Any) -> Indices:
        return self._indices(elements) if is_batch(elements) else np.array(self.index(elements))

    def element(self, index: int) -> Any:
        return self.labels[index]

    def elements(self, indices: Indices) -> Any:
        if isinstance(self.space, spaces.Discrete):
            return indices.copy()
        return np.fromiter(self.labels, object, self.size)[indices, ...]

    def _index(self, element: Any) -> int:
        index = self.numbers.get(checked_label(element, "An observation"))
        if index is None:
            raise ValueError("there is no such label")
        return index

    def _indices(self, elements: Any) -> Indices:
        if isinstance(elements, np.ndarray) and elements.ndim == 1 and elements.dtype.kind in "iu":
            distinct, position = np.unique(elements, return_inverse=True)
            return self._indices(distinct.tolist())[position]
        return np.array([self.index(label) for label in listed(elements)], np.int64)
