"""Read one file as a table: CSV, JSON, Parquet or a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mc_agents.logs.extras import import_extra
from mc_agents.logs.tables import (
    WRITTEN,
    Table,
    Wanted,
    as_written,
    simplified,
    stacked,
    table_of,
    table_of_records,
)

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
_SEPARATORS = ",;\t|"
# Where to look for the header.
_FIRST_ROWS, _FIRST_CHARACTERS = 100, 130_000
# How much is parsed at a time, which bounds the memory that unused columns take.
_CSV_BYTES, _JSON_CHARACTERS = 1 << 22, 1 << 22
# JSON allows no line break in a string, so this matches only between rows.
_ROW_END = re.compile(r"\}(?=[ \t]*[\r\n]\s*\{)")
_NUMBER = re.compile(r"\s*-?[\d.,]+\s*")


@dataclass(frozen=True)
class FileReader:
    """How to read each file of a log.

    Attributes:
        wanted: The columns to read.
        landmarks: Names that the header holds, by which it is told from a title.
        encoding: That of a text file.
        sheet: The sheet of a workbook, or None for the one with such a header.
    """

    wanted: Wanted
    landmarks: Sequence[object]
    encoding: str
    sheet: str | None

    def read(self, path: Path) -> Table:
        """The file's table. Its suffix names the format, and any unknown one is CSV."""
        readers = dict.fromkeys((".json", ".jsonl", ".ndjson"), self._json)
        readers |= dict.fromkeys((".parquet", ".pq"), self._parquet)
        readers |= dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), self._workbook)
        suffix = Path(path.stem).suffix if path.suffix in _COMPRESSED else path.suffix
        try:
            return readers.get(suffix.lower(), self._csv)(path)
        except (ValueError, OSError, LookupError, RecursionError, csv.Error, pa.ArrowException) as error:
            cause = " ".join(str(error).split())[:500]
            if isinstance(error, UnicodeError) or "invalid UTF8" in cause:
                cause = (
                    f"It is not {self.encoding} text. Give its encoding= (--encoding), such as 'cp1252' for "
                    "Excel's CSV or 'utf-16' for its Unicode text."
                )
            raise ValueError(f"Cannot read {path}: {cause}") from None

    def _csv(self, path: Path) -> Table:
        with self._text(path) as text:
            start = text.read(_FIRST_CHARACTERS).removeprefix("\ufeff")
        if "\0" in start:
            raise UnicodeError
        rows = {each: list(islice(_csv_rows(start, each), _FIRST_ROWS)) for each in _SEPARATORS}
        separator = max(
            rows, key=lambda each: max(map(self._fit, (row for row, _ in rows[each])), default=())
        )
        position = self._header([row for row, _ in rows[separator]])
        header, lines = rows[separator][position]
        if position + 1 == len(rows[separator]) and len(start) < _FIRST_CHARACTERS - 1:
            return self._untyped(header, [as_written([])] * len(header), position)

        # Some programs end the rows with a separator and the header without one, or the reverse.
        first = next((row for row, _ in rows[separator][position + 1 :]), header)
        if any(first) and not any(first[len(header) :] + header[len(first) :]):
            header = (header + [""] * len(first))[: len(first)]
        source: Any = path
        if re.search(f'{re.escape(separator)} "[^"\r\n{separator}]', start):
            source = self._without_spaces_before_quotes(path, separator)
        table = self._rows(path, source, header, separator, lines)
        table.skipped["lines above the header"] = position
        return table

    def _without_spaces_before_quotes(self, path: Path, separator: str) -> io.BytesIO:
        """Arrow takes a quote for one only at the very start of a field."""
        tight = io.StringIO()
        with self._text(path) as text:
            rows = csv.reader(text, delimiter=separator, skipinitialspace=True)
            csv.writer(tight, delimiter=separator).writerows(rows)
        return io.BytesIO(tight.getvalue().encode(self.encoding))

    def _rows(self, path: Path, source: Any, header: list[str], separator: str, lines: int) -> Table:
        ragged = []

        def on_ragged_row(row: Any) -> str:
            if not row.text.replace(separator, "").strip():
                return "skip"
            ragged.append(row)
            return "error"

        keys = [str(index) for index in range(len(header))]
        tables: list[Table] = []
        try:
            for batch in pa.csv.open_csv(
                source,
                pa.csv.ReadOptions(
                    use_threads=False,
                    block_size=_CSV_BYTES,
                    skip_rows=lines,
                    column_names=keys,
                    encoding=self.encoding,
                ),
                pa.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged_row
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(keys, WRITTEN)),
            ):
                _refuse_swallowed_rows(batch, header, separator, sum(table.n_rows for table in tables))
                tables.append(self._untyped(header, pa.table(batch).columns))
        except pa.ArrowInvalid as error:
            if ragged:
                raise ValueError(self._ragged_line(path, ragged[0])) from None
            if "straddl" in str(error):
                raise ValueError('A row is over 4 MB long. Look for a quote (") left open.') from None
            raise
        return stacked(tables)

    def _ragged_line(self, path: Path, row: Any) -> str:
        first = re.split("[\r\n]", row.text)[0]
        with self._text(path) as text:
            numbers = (number for number, line in enumerate(text, 1) if line.rstrip("\r\n") == first)
            return (
                f"Line {next(numbers, row.number)} must have as many fields as the header: {first[:60]!r}. "
                f"Expected: {row.expected_columns}. Found: {row.actual_columns}."
            )

    def _workbook(self, path: Path) -> Table:
        calamine = import_extra("python_calamine")
        try:
            with calamine.CalamineWorkbook.from_path(path) as book:
                if self.sheet is not None and self.sheet not in book.sheet_names:
                    raise ValueError(f"It has no sheet {self.sheet!r}, only {book.sheet_names}.")
                names = book.sheet_names if self.sheet is None else [self.sheet]
                sheets = {
                    name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names
                }
        except calamine.CalamineError as error:
            raise ValueError(error) from None
        fits = {name: max(map(self._fit, rows[:_FIRST_ROWS]), default=()) for name, rows in sheets.items()}
        best = [name for name in names if fits[name] == max(fits.values())]
        if len(best) > 1 and any(fits.values()):
            raise ValueError(f"The log may be on any of the sheets {best}. Name one with sheet= (--sheet).")
        rows = sheets[best[0]]
        position = self._header(rows[:_FIRST_ROWS])
        columns = [as_written(cells[1:]) for cells in zip(*rows[position:], strict=True)]
        return self._untyped(as_written(rows[position]).to_pylist(), columns, position)

    def _json(self, path: Path) -> Table:
        with self._text(path) as file:
            text = file.read().removeprefix("\ufeff")
        tables, start = [], 0
        while start < len(text):
            row_end = _ROW_END.search(text, start + _JSON_CHARACTERS)
            stop = row_end.end() if row_end else len(text)
            try:
                # As one array, rows are parsed twice as fast as one by one.
                records = json.loads(f"[{_ROW_END.sub('},', text[start:stop])}]")
            except json.JSONDecodeError as error:
                line = text.count("\n", 0, start) + error.lineno
                raise ValueError(f"Line {line} is not valid JSON: {error.msg}.") from None
            if len(records) == 1 and type(records[0]) is list:
                records = records[0]
            if strays := [record for record in records if type(record) is not dict]:
                raise ValueError(f"Each row must be a JSON object, and {json.dumps(strays[0])[:60]} is not.")
            tables.append(table_of_records(records, self.wanted))
            start = stop
        return stacked(tables)

    def _parquet(self, path: Path) -> Table:
        with import_extra("pyarrow.parquet").ParquetFile(path) as file:
            names = file.schema_arrow.names
            return table_of(names, lambda position: file.read([names[position]])[0], self.wanted)

    def _text(self, path: Path) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(path), self.encoding, newline="")

    def _fit(self, row: Sequence[Any]) -> tuple[int, ...]:
        """How much a row looks like the header: by the landmarks in it, or failing that by its width."""
        names = set(map(simplified, row)) - {""}
        found = [simplified(name) in names for name in self.landmarks]
        return sum(found), 0 if all(found) else len(names)

    def _header(self, rows: Sequence[Sequence[Any]]) -> int:
        if not rows:
            raise ValueError("It is empty.")
        position = rows.index(max(rows, key=self._fit))
        for row in rows[:position]:
            is_full = len(row) == len(rows[position]) and "" not in row
            if is_full and self._fit(rows[position])[0] and any(_NUMBER.fullmatch(str(cell)) for cell in row):
                raise ValueError(f"A row of data stands above the header: {row}.")
        return position

    def _untyped(self, header: Sequence[str], columns: Sequence[Any], title_lines: int = 0) -> Table:
        table = table_of(header, columns.__getitem__, self.wanted, has_types=False)
        table.skipped["lines above the header"] = title_lines
        return table


def _csv_rows(text: str, separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row that is not a blank line, and the number of the line on which it ends."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return ((row, reader.line_num) for row in reader if row)


def _refuse_swallowed_rows(batch: Any, header: Sequence[str], separator: str, rows_before: int) -> None:
    """Two stray quotes make one valid field of all the rows between them."""
    for name, cells in zip(header, batch.columns, strict=True):
        characters = bytes(cells.buffers()[2])
        if b"\n" in characters or b"\r" in characters:
            holds_a_row = pc.greater_equal(pc.count_substring(cells, separator), len(header) - 1)
            row = pc.index(pc.and_(holds_a_row, pc.match_substring_regex(cells, "[\r\n]")), True).as_py()
            if row >= 0:
                raise ValueError(
                    f'Data row {rows_before + row + 1}, column {name!r}: a quote (") opens a field that '
                    "spans lines and seems to hold other rows. Remove the quote if it is a stray one, or "
                    "else pass the log as a data frame or as Parquet."
                )
