"""Turn the columns of a table into arrays of numbers or codes, without losing or guessing a value."""

import re
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Floats
from mc_agents.logs.categories import Categories, labelled, plain
from mc_agents.logs.columns import Origin
from mc_agents.logs.tables import Table

# "1,234" may be a thousand or so, and is no evidence of decimal commas.
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")
# Leading zeros and unsigned exponents are left to identifiers, such as "007" and "12e4".
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(?P<fraction>([.,][0-9]+)?([eE][-+][0-9]+)?)")
# How a tuple, list or array of integers and booleans prints: "(13, 2, True)", "[13  2  1]".
_PART = re.compile(r"-?[0-9]+|True|False")
_SEQUENCE = re.compile(rf"[(\[] *(?:{_PART.pattern})(?:[, ]+(?:{_PART.pattern}))*,? *[)\]]")


class Cells:
    """The chosen columns of a table, read once. Rows with nothing in any column are left out.

    Args:
        table: The open table.
        columns: The columns to read.
        numeric: Those of them whose text decides between decimal points and decimal commas.

    Attributes:
        n_rows: How many rows hold data.
        n_empty: How many do not.
    """

    def __init__(self, table: Table, columns: Iterable[str], numeric: Iterable[str]) -> None:
        self._sql = table.connection.execute
        self._types = table.types
        self._is_typed = table.separator is None
        # Past this point the SQL holds only these aliases, never a user's text.
        self._alias = {column: f"c{index}" for index, column in enumerate(dict.fromkeys(columns))}
        chosen = ", ".join(f"{self._selected(column)} AS {alias}" for column, alias in self._alias.items())
        empty = " AND ".join(f"{_quoted(column)} IS NULL" for column in [*self._alias, *table.types])
        marks = f"{empty} AS empty, {self._column_with_rows(table)} AS swallowed"
        self._sql(f"CREATE TABLE every_row AS SELECT {chosen}, {marks} FROM source")
        self._sql("CREATE VIEW cells AS FROM every_row WHERE NOT empty")
        self.n_rows, self.n_empty = self._sql(
            "SELECT count(*) FILTER (NOT empty), count(*) FILTER (empty) FROM every_row"
        ).fetchone()
        self._refuse_swallowed_rows()
        self._decimal_comma = self._has_decimal_commas([each for each in numeric if self._is_text(each)])

    def numbers(self, column: str) -> Floats:
        """A column as floats, with true and false as 1 and 0."""
        mark = " with a decimal comma, as elsewhere in the file" if self._decimal_comma else ""
        return self._complete(column, self._number(column), f"a number{mark}")

    def times(self, column: str) -> NDArray[Any]:
        """A column of numbers, or of ISO 8601 times, as values that sort in the same order."""
        name = self._alias[column]
        if self._is_whole(column):
            return self._complete(column, f"{name}::BIGINT", "a number")
        time = f"TRY_CAST({name}::VARCHAR AS TIMESTAMPTZ)"
        # The parser would take the 02 of 02/03/21 for a year.
        is_time = f"regexp_matches({name}::VARCHAR, '^\\s*\\d{{4}}-')"
        if not self._sql(f"SELECT {is_time} FROM cells LIMIT 1").fetchone()[0]:
            return self._complete(column, self._number(column), "a number or a time like 2024-03-01 12:00")
        return self._complete(column, f"epoch_us({time})", "a time like 2024-03-01 12:00")

    def ids(self, column: str) -> NDArray[Any]:
        """A column as integers that are equal where its values are."""
        if self._is_whole(column):
            return self._complete(column, f"{self._alias[column]}::BIGINT", "an id")
        return self._codes(column)

    def labels(self, column: str) -> Categories:
        """A column as codes. Text stands for numbers, booleans or tuples only if all of it does.

        A source with types means its text as text, but for tuples, which it may have no other way to hold.
        """
        name = self._alias[column]
        codes = self._codes(column)
        if self._types[column].endswith("]"):
            query = f"SELECT DISTINCT {name}::VARCHAR AS text, {name} FROM cells ORDER BY text"
            return labelled(codes, [plain(values) for _, values in self._sql(query).fetchall()])
        texts = self._sql(f"SELECT enum_range(NULL::{name}_values)").fetchone()[0]
        return labelled(codes, self._meanings(column, texts))

    def _column_with_rows(self, table: Table) -> str:
        """SQL for the position of a field that spans lines and holds a whole row's separators, or NULL."""
        if table.separator is None:
            return "NULL"
        self._sql("SET VARIABLE separator = ?", [table.separator])
        cases = (
            f"WHEN (contains({name}, chr(10)) OR contains({name}, chr(13))) "
            f"AND len(string_split({name}, getvariable('separator'))) >= {len(table.types)} THEN {position}"
            for position, name in enumerate(map(_quoted, table.types))
        )
        return f"CASE {' '.join(cases)} END"

    def _refuse_swallowed_rows(self) -> None:
        """Two stray quotes make one valid field of all the rows between them."""
        if self._sql("SELECT count(swallowed) FROM every_row").fetchone()[0]:
            positions = self._sql("SELECT coalesce(swallowed, -1) AS at FROM cells").fetchnumpy()["at"]
            row = int(np.argmax(positions >= 0))
            problem = (
                'a quote (") opens a field that spans lines and seems to hold other rows. Remove the quote '
                "if it is a stray one, or else pass the log as a data frame or as Parquet"
            )
            self._refuse(list(self._types)[positions[row]], row, problem)

    def _codes(self, column: str) -> NDArray[Any]:
        """Each value's position among the distinct ones, so that millions of strings stay in DuckDB."""
        name = self._alias[column]
        self._sql(
            f"CREATE OR REPLACE TYPE {name}_values AS ENUM (SELECT DISTINCT trim(raw) AS text FROM "
            f"(SELECT DISTINCT {name}::VARCHAR AS raw FROM cells) WHERE text <> '' ORDER BY text)"
        )
        code = f"enum_code(TRY_CAST({name}::VARCHAR AS {name}_values))"
        trimmed = f"enum_code(TRY_CAST(trim({name}::VARCHAR) AS {name}_values))"
        return self._complete(column, f"coalesce({code}, {trimmed})", "a label")

    def _meanings(self, column: str, texts: list[str]) -> list[Hashable]:
        if all(map(_SEQUENCE.fullmatch, texts)):
            return [tuple(map(_whole_or_boolean, _PART.findall(text))) for text in texts]
        if self._is_typed and self._is_text(column) and self._types[column] != "JSON":
            return list(texts)
        if all(text.lower() in ("true", "false") for text in texts):
            return [text.lower() == "true" for text in texts]
        matches = [_NUMBER.fullmatch(text) for text in texts]
        if not all(matches) or any(("." if self._decimal_comma else ",") in text for text in texts):
            return list(texts)
        values = [
            plain(float(match[0].replace(",", "."))) if match["fraction"] else int(match[0])
            for match in filter(None, matches)
        ]
        # 1 and 1.0 are one number, but 1.1 and 1.10 in one column are two versions of something.
        fractions = [value for value in values if isinstance(value, float)]
        return values if len(set(fractions)) == len(fractions) else list(texts)

    def _number(self, column: str) -> str:
        name = self._alias[column]
        if not self._is_text(column):
            return f"TRY_CAST({name} AS DOUBLE)"
        text = f"replace(replace({name}, '.', '?'), ',', '.')" if self._decimal_comma else name
        return f"coalesce(TRY_CAST({text} AS DOUBLE), TRY_CAST(trim({name}) AS BOOLEAN)::DOUBLE)"

    def _complete(self, column: str, expression: str, wanted: str) -> NDArray[Any]:
        """The expression's value in every row. It gives NULL for a cell that is not what is wanted."""
        values = self._sql(f"SELECT {expression} AS value FROM cells").fetchnumpy()["value"]
        if np.ma.is_masked(values):
            row = int(values.mask.argmax())
            query = f"SELECT trim({self._alias[column]}::VARCHAR) FROM cells LIMIT 1 OFFSET ?"
            text = self._sql(query, [row]).fetchone()[0]
            self._refuse(column, row, f"{text[:60]!r} is not {wanted}" if text else "the value is missing")
        return np.asarray(values)

    def _has_decimal_commas(self, columns: list[str]) -> bool:
        """Whether most of the first numbers with a decimal mark have a comma. The others are then refused."""
        marked: list[str] = []
        for name in map(self._alias.get, columns):
            query = (
                f"SELECT {name} FROM cells WHERE contains({name}, ',') OR contains({name}, '.') LIMIT 1000"
            )
            marked += [text for (text,) in self._sql(query).fetchall() if not _THOUSANDS.fullmatch(text)]
        return sum("," in text for text in marked) > len(marked) / 2

    def _is_whole(self, column: str) -> bool:
        name = self._alias[column]
        if self._types[column] in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT"):
            return True
        unchanged = f"TRY_CAST({name} AS BIGINT)::VARCHAR IS NOT DISTINCT FROM {name}"
        return self._is_text(column) and self._sql(f"SELECT bool_and({unchanged}) FROM cells").fetchone()[0]

    def _is_text(self, column: str) -> bool:
        return self._types[column] in ("VARCHAR", "JSON") or self._types[column].startswith("ENUM")

    def _selected(self, column: str) -> str:
        if self._types[column] == "JSON":  # values of mixed types
            return f"({_quoted(column)} ->> '$')"
        return _quoted(column) + ("::VARCHAR" if self._is_text(column) else "")

    def _refuse(self, column: str, row: int, problem: str) -> NoReturn:
        Origin({column: column}).refuse(column, row, problem)


def _whole_or_boolean(text: str) -> int:
    return text == "True" if text.isalpha() else int(text)


def _quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'
