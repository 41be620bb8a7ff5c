"""Make one table of whatever `read_log` is given: files, a data frame, columns or rows."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from mc_agents.logs.files import FileReader
from mc_agents.logs.minari import is_minari
from mc_agents.logs.tables import WRITTEN, Table, simplified, stacked, table_of, table_of_records


def read_table(source: Any, reader: FileReader) -> Table:
    """The columns that the reader wants. Only local files are opened."""
    parts = source if isinstance(source, list | tuple) else [source]
    if parts and all(isinstance(part, str | os.PathLike) for part in parts):
        return _files([path for part in parts for path in _paths(part)], reader)
    if parts is source and all(isinstance(part, Mapping) for part in parts):
        return table_of_records(source, reader.wanted)
    if isinstance(source, Mapping):
        return table_of(source, list(source.values()).__getitem__, reader.wanted)
    if hasattr(source, "iloc"):  # pandas, whose own conversion to Arrow fails on any column of mixed types
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = source.reset_index(levels) if levels else source
        return table_of(frame.columns, lambda position: frame.iloc[:, position], reader.wanted)
    if not isinstance(source, pa.Table):
        raise ValueError(
            f"Cannot read this {type(source).__name__}. Give files, a data frame, a dict of columns or a "
            "list of dicts."
        )
    return table_of(source.column_names, source.column, reader.wanted)


def in_memory(source: Any) -> Any:
    """The source in a form that can be read twice. Lazy frames, Arrow datasets and streams are not."""
    kind = type(source)
    if hasattr(kind, "__arrow_c_stream__"):
        return source if hasattr(kind, "iloc") else pa.table(source)
    if hasattr(kind, "to_table"):
        return source.to_table()
    return in_memory(source.collect()) if hasattr(kind, "collect") else source


def _paths(name: str | os.PathLike[str]) -> list[Path]:
    """The file, or the files in the folder or matching the pattern, with part-2 before part-10."""
    path = Path(name).expanduser()
    if path.is_file():
        return [path]
    if is_minari(path):
        raise IsADirectoryError(f"{path} is a Minari dataset. Read it with read_minari.")
    pattern = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path)
    found = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    # Spark and others leave markers such as _SUCCESS among the parts.
    files = [each for each in found if each.is_file() and not (path.is_dir() and each.name[0] == "_")]
    if not files:
        raise FileNotFoundError(f"There is no file {'in ' * path.is_dir()}{path}.")
    return sorted(files, key=lambda each: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(each)))


def _files(paths: list[Path], reader: FileReader) -> Table:
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("A file is named twice, so its rows would count twice.")
    tables = [reader.read(path) for path in paths]
    root = os.path.commonpath([path.absolute() for path in paths])
    spelling = {simplified(name): name for table in tables[::-1] for name in table.columns}
    for path, table in zip(paths, tables, strict=True):
        for name in list(table.columns):
            if (first := spelling[simplified(name)]) not in table.columns:
                table.columns[first] = table.columns.pop(name)
        # A partitioned dataset keeps a column in its folders' names, as in day=3/part-0.parquet.
        partitions = re.findall(r"([^/=]+)=([^/]*)/", path.absolute().relative_to(root).as_posix())
        for name, value in [("file", str(path)), *((name, unquote(value)) for name, value in partitions)]:
            if name in reader.wanted and name not in table.columns:
                table.columns[name] = pa.repeat(pa.scalar(value, WRITTEN), table.n_rows)
    whole = stacked(tables)
    if len(paths) > 1:
        whole.files = tuple((str(path), table.n_rows) for path, table in zip(paths, tables, strict=True))
    return whole
