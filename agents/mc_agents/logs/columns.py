"""Check a column of numbers, and name the place of a bad value in the user's own terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from gym_mc.checks import MAX_REWARD
from gym_mc.spaces import Flags, Floats

# The least and the most that each kind of number may be, and how to say so.
_RANGES = {
    "rewards": (-MAX_REWARD, MAX_REWARD, f"a finite number (of size at most {MAX_REWARD:g})"),
    "propensities": (1e-100, 1.0, "a probability above 0 and at most 1"),
    "target_probabilities": (0.0, 1.0, "a probability from 0 to 1"),
    "features": (-1e100, 1e100, "a finite number"),
    "steps": (-np.inf, np.inf, "a number or a time"),
    "terminated": (0.0, 1.0, "true or false"),
    "truncated": (0.0, 1.0, "true or false"),
}


@dataclass(frozen=True)
class Origin:
    """Where a log's rows came from.

    Attributes:
        columns: For a table, the user's name for the column behind each argument of `Log`.
        notes: What was in the table besides data.
        files: The name and the number of rows of each file, if there are several.
    """

    columns: Mapping[str, str] | None = None
    notes: tuple[str, ...] = ()
    files: tuple[tuple[str, int], ...] = ()

    def refuse(self, field: str, row: int, problem: str) -> NoReturn:
        """Raise a ValueError about one value."""
        if self.columns is None:
            raise ValueError(f"Row {row} of {field} (counting from 0): {problem}.")
        file = ""
        for name, n_rows in self.files:
            if row < n_rows:
                file = f" of {name}"
                break
            row -= n_rows
        raise ValueError(f"Data row {row + 1}{file}, column {self.columns.get(field, field)!r}: {problem}.")


def as_array(values: Any, field: str) -> NDArray[Any]:
    """The values as an array, with None for masked ones."""
    if np.ma.is_masked(values):
        values = values.tolist()
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"The rows of {field} differ in length.") from None
    if array.ndim == 0:
        raise ValueError(f"{field} must hold one value for each row, not {values!r}.")
    if isinstance(values, list | tuple) and (
        array.dtype.kind == "U" or (array.dtype.kind == "f" and (np.abs(array) >= 2**53).any())
    ):
        # NumPy would turn the numbers among text into text, and round large integers among other numbers.
        return np.asarray(values, dtype=object)
    return array


def numbers(values: Any, field: str, origin: Origin) -> Floats:
    """The values as floats, each within the range that this field allows."""
    array = as_array(values, field)
    if array.ndim != 1:
        raise ValueError(f"{field} must hold one number for each row, but its shape is {array.shape}.")
    return _in_range(array, field, origin)


def constant_column(value: Any, field: str, n_rows: int) -> Floats:
    """One number for every row."""
    low, high, wanted = _RANGES[field]
    if not low <= value <= high:
        raise ValueError(f"One number for all the {field} must be {wanted}, not {value!r}.")
    return np.full(n_rows, float(value))


def feature_rows(values: Any, origin: Origin) -> Floats:
    """The values as finite floats, rows by features. A single number for each row is one feature."""
    array = as_array(values, "features")
    if array.ndim > 2 or not array.size:
        raise ValueError(f"features must hold some numbers for each row, but its shape is {array.shape}.")
    return _in_range(array.reshape(len(array), -1), "features", origin)


def flags(values: Any, field: str, origin: Origin) -> Flags:
    """The values as booleans. Each must be one already, or 0 or 1."""
    array = as_array(values, field)
    if array.dtype == np.bool_ and array.ndim == 1:
        return array
    floats = numbers(array, field, origin)
    booleans = floats.astype(np.bool_)
    if (between := floats != booleans).any():
        row = int(between.argmax())
        origin.refuse(field, row, f"{floats[row]} is not true or false")
    return booleans


def _in_range(array: NDArray[Any], field: str, origin: Origin) -> Floats:
    low, high, wanted = _RANGES[field]
    if array.dtype.kind in "biuf":
        floats = np.ascontiguousarray(array, dtype=np.float64)
    else:
        floats = np.array([_number_or_nan(value) for value in array.ravel().tolist()]).reshape(array.shape)
    if floats.size and not low <= floats.min() <= floats.max() <= high:
        cell = int(np.argmin((floats >= low) & (floats <= high)))
        origin.refuse(field, cell // floats[0].size, f"{array.item(cell)!r} is not {wanted}")
    return floats


def _number_or_nan(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan
