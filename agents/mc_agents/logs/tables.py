"""Take the wanted columns out of any table, as Arrow arrays, and find columns by name."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat
from operator import is_not
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gym_mc.spaces import Flags
from mc_agents.logs.categories import is_missing, plain

# Arrow's two types of text tell apart a cell as it was written, which may stand for a number, and text
# from a source that has types of its own.
WRITTEN, TEXT = pa.string(), pa.large_string()


def simplified(name: object) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


class Wanted:
    """The names of the columns to read. `a in wanted` also holds for what nests in them or around them."""

    def __init__(self, names: Iterable[object]) -> None:
        self._names = set(map(simplified, names))
        self._starts = {name[:end] for name in self._names for end in range(len(name) + 1)}

    def __contains__(self, name: str) -> bool:
        return simplified(name) in self._starts or not self._names.isdisjoint(_outer_names(name))


@dataclass
class Table:
    """Some columns of a table.

    Attributes:
        names: The names of all its columns. A nested one is named like "decision.arm".
        columns: Those that were read.
        n_rows: How many rows hold data.
        skipped: How many lines of each other kind there were.
        files: The name and the number of rows of each file, if there are several.
    """

    names: list[str] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)
    n_rows: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    files: tuple[tuple[str, int], ...] = ()

    def find(self, name: object, nested: bool = True) -> list[str]:
        """The column with this name, or else one spelt like it, or else those nested in it. May be empty."""
        if str(name) in self.columns:
            return [str(name)]
        key = simplified(name)
        matches = [column for column in self.columns if simplified(column) == key != ""]
        if len(matches) > 1:
            raise ValueError(f"{name!r} could mean any of the columns {', '.join(map(repr, matches))}.")
        if matches or not nested:
            return matches
        return sorted(column for column in self.columns if key in _outer_names(column))

    def require(self, name: object, role: str) -> list[str]:
        """Like `find`, but there must be a column."""
        if columns := self.find(name):
            return columns
        found = ", ".join(repr(column[:60]) for column in self.names[:30])
        raise ValueError(
            f"There is no column {name!r} for the {role}. The columns are {found}. Name one with {role}= "
            f"(--{role.replace('_', '-')})."
        )


def table_of(
    header: Iterable[object], values_at: Callable[[int], Any], wanted: Wanted, *, has_types: bool = True
) -> Table:
    """The wanted columns of a source that gives a column's values by its position, without empty rows."""
    table, names = Table(), [str(name).strip() for name in header]
    for position, name in enumerate(names):
        if name not in wanted:
            table.names.append(name)
        elif has_types and name not in table.columns:
            _add(table, name, values_at(position), wanted)
        elif name not in table.columns:
            table.names.append(name)
            table.columns[name] = values_at(position)
    if len(lengths := {len(column): name for name, column in table.columns.items()}) > 1:
        raise ValueError(f"The columns {' and '.join(map(repr, lengths.values()))} differ in length.")
    is_empty = np.array(True)
    # Nearly always the first column shows that no row is empty, and no other is looked at.
    others = (_as_arrow(values_at(position)) for position in range(len(names)))
    for column in chain(table.columns.values(), others):
        is_empty = is_empty & _is_blank(column)
        table.n_rows = len(column) - int(is_empty.sum())
        if not is_empty.any():
            return table
    table.columns = {name: column.filter(~is_empty) for name, column in table.columns.items()}
    table.skipped["empty rows"] = int(is_empty.sum()) if names else 0
    return table


def table_of_records(records: Sequence[Mapping[Any, Any]], wanted: Wanted) -> Table:
    """The wanted columns of rows that each map names to values. A row may lack any name."""
    # With sparse keys, finding the empty rows column by column would take far longer.
    rows = [row for row in records if any(map(is_not, row.values(), repeat(None)))]
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    table = table_of(keys, lambda position: _picked(rows, keys[position]), wanted)
    table.skipped["empty rows"] += len(records) - len(rows)
    return table


def stacked(tables: Sequence[Table]) -> Table:
    """One table with the rows of all of these. A column that one lacks is missing in its rows."""
    whole = Table(list(dict.fromkeys(name for table in tables for name in table.names)))
    for name in dict.fromkeys(name for table in tables for name in table.columns):
        pieces = [table.columns.get(name, pa.nulls(table.n_rows)) for table in tables]
        try:
            parts = [pa.table([piece], [name]) for piece in pieces]
            whole.columns[name] = pa.concat_tables(parts, promote_options="permissive")[0]
        except pa.ArrowException:  # such as numbers in one and text in the next
            whole.columns[name] = as_written(value for piece in pieces for value in piece.to_pylist())
    whole.n_rows = sum(table.n_rows for table in tables)
    whole.skipped = sum((table.skipped for table in tables), Counter())
    return whole


def as_written(values: Iterable[Any]) -> Any:
    """Values of any types, as they would stand in a CSV file."""
    cells = [None if is_missing(value := plain(each)) else str(value) for each in values]
    return pa.chunked_array([cells], WRITTEN)


def _add(table: Table, name: str, values: Any, wanted: Wanted) -> None:
    """Add a column, or the columns that are nested in it."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"The column {name!r} must hold one value for each row, not {values!r}.")
    if getattr(values, "ndim", 1) > 1 or getattr(values, "dtype", None) == np.object_:
        values = list(values)
    if isinstance(values, list) and isinstance(
        next((each for each in values if each is not None), None), Mapping
    ):
        records = [value if isinstance(value, Mapping) else {} for value in values]
        inner = {key: partial(_picked, records, key) for key in dict.fromkeys(chain.from_iterable(records))}
    elif pa.types.is_struct((column := _as_arrow(values)).type):
        inner = {part.name: partial(pc.struct_field, column, [part.name]) for part in column.type}
    else:
        table.names.append(name)
        table.columns[name] = column
        return
    for key, inner_values in inner.items():
        if f"{name}.{key}" in wanted:
            _add(table, f"{name}.{key}", inner_values(), wanted)
        else:
            table.names.append(f"{name}.{key}")


def _outer_names(name: str) -> list[str]:
    return [simplified(name[:end]) for end, character in enumerate(name) if character == "."]


def _picked(records: Sequence[Mapping[Any, Any]], key: Any) -> list[Any]:
    return [record.get(key) for record in records]


def _as_arrow(values: Any) -> Any:
    """A column in a type that holds every one of its values exactly."""
    column = values
    if not isinstance(values, pa.ChunkedArray):
        try:
            column = pa.chunked_array([pa.array(values, from_pandas=True)])
        except (pa.ArrowException, OverflowError, TypeError):
            return as_written(values)
    if pa.types.is_dictionary(column.type):
        kind = TEXT if column.type.value_type == pa.string_view() else column.type.value_type
        parts = [part.dictionary.cast(kind).take(part.indices) for part in column.chunks]
        column = pa.chunked_array(parts, kind)
    # Arrow gives each time in a list the zone of the first, and takes pandas' intervals apart.
    if (isinstance(values, list) and pa.types.is_temporal(column.type)) or hasattr(
        column.type, "storage_type"
    ):
        return as_written(column.to_pylist() if values is column else values)
    return column.cast(TEXT) if column.type in (pa.string(), pa.string_view()) else column


def _is_blank(column: Any) -> Flags:
    if column.type in (WRITTEN, TEXT):
        is_blank = pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))
        return np.asarray(is_blank.fill_null(True))
    return np.asarray(column.is_null(nan_is_null=True))
