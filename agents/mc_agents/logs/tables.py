"""Open a file or a data frame with DuckDB, and find columns in it by name."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

# Extensions are what lets DuckDB reach the network. Those for CSV, JSON and Parquet are built in.
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}

# Text, so that labels such as "no" and "007" stay as written; no comments, so that "#1" is not dropped.
# A guessed quote may be an apostrophe, or none at all if the first quoted field comes late.
_CSV_OPTIONS = """header = true, all_varchar = true, comment = '', quote = '"', escape = '"' """
_CSV = f"read_csv({{path}}, {_CSV_OPTIONS}, hive_partitioning = false)"
# Types guessed from a sample would round a later 0.5 to a whole number.
_JSON = "read_json({path}, sample_size = -1, hive_partitioning = false)"
_PARQUET = "read_parquet({path}, hive_partitioning = false)"
_READERS = {".json": _JSON, ".jsonl": _JSON, ".ndjson": _JSON, ".parquet": _PARQUET, ".pq": _PARQUET}
_PATH = "getvariable('path')"
_SPREADSHEETS = (".xls", ".xlsx", ".ods")


class Table(NamedTuple):
    """A DuckDB connection in which the user's table is the view `source`.

    Attributes:
        connection: The connection.
        types: Each column's name and DuckDB type.
        title_lines: How many lines of a CSV file came before its header.
        separator: That of a CSV file. None for any other source, whose columns have types of their own.
    """

    connection: Any
    types: dict[str, str]
    title_lines: int = 0
    separator: str | None = None

    def find(self, name: str) -> str | None:
        """The column with this name, ignoring case, spaces and punctuation if none has it exactly."""
        name = str(name)  # DuckDB turns a data frame's numbered columns into text
        if name in self.types:
            return name
        matches = [column for column in self.types if simplified(column) == simplified(name) != ""]
        if len(matches) > 1:
            raise ValueError(f"{name!r} could mean any of the columns {', '.join(map(repr, matches))}.")
        return matches[0] if matches else None

    def require(self, name: str, role: str) -> str:
        """Like `find`, but the column must be there."""
        if (column := self.find(name)) is not None:
            return column
        if self.separator is not None:
            self._refuse_ragged_line(name)
        found = ", ".join(repr(column[:60]) for column in list(self.types)[:30])
        advice = "Name the right one"
        if len(self.types) == 1 or self.title_lines or "column1" in self.types:
            advice = "Check that the header comes first and that every row has as many fields as it does"
        raise ValueError(f"There is no column {name!r} for the {role}. The columns are {found}. {advice}.")

    def _refuse_ragged_line(self, name: str) -> None:
        """One ragged line makes DuckDB misread the header, and so lose a column that is there."""
        sql = self.connection.execute
        lenient = f"read_csv({_PATH}, {_CSV_OPTIONS}, store_rejects = true)"
        if Table(self.connection, _types(self.connection, f"FROM {lenient}")).find(name) is None:
            return
        sql(f"CREATE TABLE lenient AS FROM {lenient}")
        query = "SELECT line, csv_line, error_message FROM reject_errors ORDER BY line LIMIT 1"
        for line, text, cause in sql(query).fetchall():
            raise ValueError(f"Line {line} must have as many fields as the header: {text[:60]!r}. {cause}.")


@contextmanager
def open_table(source: Any) -> Iterator[Table]:
    """Open a local file, or a pandas, Polars or Arrow table. DuckDB's errors become ValueErrors."""
    duckdb = import_extra("duckdb")
    is_file = isinstance(source, str | os.PathLike)
    with duckdb.connect(config=_OFFLINE) as connection:
        try:
            connection.execute("SET enable_progress_bar = false")
            if is_file:
                yield _view_file(connection, Path(source).expanduser())
            else:
                connection.register("source", _with_index(source))
                yield Table(connection, _types(connection, "source"))
        except duckdb.Error as error:
            what = os.fspath(source) if is_file else f"this {type(source).__name__}"
            raise ValueError(f"Cannot read {what}: {_cause(error)}") from None


def import_extra(name: str) -> ModuleType:
    """Import a package of the `logs` extra."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(f"Reading this log needs {name}: install gym-mc's logs extra.") from error


def _with_index(frame: Any) -> Any:
    """A pandas frame with the named levels of its index as columns. DuckDB would drop them."""
    names = getattr(getattr(frame, "index", None), "names", ())
    levels = [name for name in names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _types(connection: Any, relation: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in connection.execute(f"DESCRIBE {relation}").fetchall()}


def _view_file(connection: Any, path: Path) -> Table:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. For a Minari dataset, use read_minari.")
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _SPREADSHEETS:
        raise ValueError(f"{path} is a spreadsheet: save it as CSV.")
    # A view takes no parameters, but it can read a variable, so the path never becomes part of the SQL.
    connection.execute("SET VARIABLE path = ?", [glob.escape(str(path.resolve()))])
    reader = _READERS.get(suffix, _CSV)
    connection.execute(f"CREATE VIEW source AS FROM {reader.format(path=_PATH)}")
    sniff = f"SELECT SkipRows, Delimiter FROM sniff_csv({_PATH}, {_CSV_OPTIONS})"
    layout = connection.execute(sniff).fetchone() if reader == _CSV else ()
    return Table(connection, _types(connection, "source"), *layout)


def simplified(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def _cause(error: Exception) -> str:
    """DuckDB's message on one line, without its advice about options that users cannot set."""
    message = re.split(r"\n\s*(?:Possible |The search space|LINE \d|Try |file ?=)", str(error))[0]
    if "sniffing" in message:
        message += " Check that it is UTF-8 text with one kind of line ending and no unclosed quote."
    return " ".join(message.split())[:500]
