"""Turn the columns of a table into arrays of numbers or codes, without losing or guessing a value."""

import copy
import re
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gym_mc.spaces import Flags, Floats
from mc_agents.logs.categories import Categories, categorise, joined, labelled, plain
from mc_agents.logs.columns import Origin
from mc_agents.logs.tables import TEXT, WRITTEN, Table, as_written

# "1,234" and "1.234" may be a thousand or so. The other numbers in the table show which mark is decimal.
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
# Other ways to write a number or a time, each as a pattern and what Arrow reads in its place.
Forms = tuple[tuple[str, str], ...]
_NUMBER_FORMS = (
    (",", "."),
    (r"\s*%$", "e-2"),
    ("(?i)^(true|t|yes|y)$", "1"),
    ("(?i)^(false|f|no|n)$", "0"),
    (r"^−(.*)|^\(([\d.]+)\)$", r"-\1\2"),
    (r"[\x{a0}\x{202f}](\d{3})", r"\1"),
)
_TIME_FORMS = ((" ?UTC$", "Z"), (r" ([-+]\d\d:?\d\d)$", r"\1"), ("/", "-"))
# Leading zeros and unsigned exponents are left to identifiers, such as "007" and "12e4".
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(?P<fraction>([.,][0-9]+)?([eE][-+][0-9]+)?)")
# How a tuple, list or array of integers and booleans prints: "(13, 2, True)", "[13  2  1]".
_PART = re.compile(r"-?[0-9]+|True|False")
_PARTS = rf" *(?:{_PART.pattern})(?:[, ]+(?:{_PART.pattern}))*,? *"
_SEQUENCE = re.compile(rf"\({_PARTS}\)|\[{_PARTS}\]")


class Cells:
    """The values of a table's columns.

    Args:
        table: The table.
        numeric: The columns whose text decides between decimal points and decimal commas.
    """

    def __init__(self, table: Table, numeric: Iterable[str] = ()) -> None:
        self._columns = table.columns
        self._numeric = [
            column for name in numeric if (column := table.columns[name]).type in (WRITTEN, TEXT)
        ]
        self._refuse: Callable[[str, int, str], NoReturn] = Origin({}, files=table.files).refuse

    def numbers(self, name: str, wanted: str = "a number") -> Floats:
        """A column as floats, with true and false as 1 and 0, and 5% as 0.05."""
        column = self._present(name)
        if self._decimal_comma and column.type in (WRITTEN, TEXT):
            column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return _gathered(
                (chunk.cast(pa.float64(), safe=False) for chunk in column.chunks), len(column), float
            )
        texts, codes = self._texts(name)
        mark, other = (",", r"\.") if self._decimal_comma else (r"\.", ",")
        is_grouped = _matches(texts, rf"^[-+]?\d{{1,3}}({other}\d{{3}})+{mark}\d+$")
        spelt = pc.replace_substring(texts, other[-1], "?")
        spelt = pc.if_else(is_grouped, pc.replace_substring(spelt, "?", ""), spelt)
        wanted += " with a decimal comma, as elsewhere in the file" if self._decimal_comma else ""
        return self._parsed(name, spelt, _NUMBER_FORMS, pa.float64(), wanted, texts, codes)

    def features(self, name: str) -> Floats:
        """A column of numbers, or of lists of them, as rows by features."""
        parts = self._elements(name)
        return np.column_stack([cells.numbers(name) for cells in parts or [self]])

    def times(self, name: str) -> NDArray[Any]:
        """A column of numbers, or of ISO 8601 times, as values that sort in the same order."""
        column = self._present(name)
        if pa.types.is_temporal(column.type) and not pa.types.is_time(column.type):
            return np.asarray(column)
        if (integers := _cast(column, pa.int64())) is not None:
            return np.asarray(integers)
        texts, codes = self._texts(name)
        if not re.match(r"\d{4}[-/]", first := texts[0].as_py()):
            return self.numbers(name, "a number or a time like 2024-03-01 12:00")
        # A time with no zone is taken at face value, which no clock change can reorder.
        zone = "UTC" if re.search("[-+Z]|UTC", first[10:]) else None
        wanted = f"a time like 2024-03-01 12:00, {'with' if zone else 'without'} a zone as in the first row"
        return self._parsed(name, texts, _TIME_FORMS, pa.timestamp("ns", zone), wanted, texts, codes)

    def ids(self, name: str) -> NDArray[Any] | Categories:
        """A column as integers that are equal where its values are, or as labels if case may matter."""
        column = self._present(name)
        if pa.types.is_integer(column.type):
            return np.asarray(column)
        texts, codes = self._texts(name)
        if (integers := _cast(texts, pa.int64())) is not None and integers.cast(texts.type).equals(texts):
            return np.asarray(np.asarray(integers)[codes])
        if len(pc.utf8_lower(texts).unique()) < len(texts):
            return labelled(codes, texts.to_pylist())
        return np.asarray(np.asarray(pc.rank(texts)).astype(np.int64)[codes])

    def labels(self, name: str) -> Categories:
        """A column as codes. Text stands for numbers, booleans or tuples only if all of it does.

        A source with types means its text as text, but for tuples, which it may have no other way to hold.
        """
        column = self._present(name)
        if len(parts := self._elements(name)) > 1:
            return joined([cells.labels(name) for cells in parts])
        if pa.types.is_nested(column.type):
            return categorise(np.fromiter(column.to_pylist(), object), name, partial(self._refuse, name))
        if pa.types.is_primitive(column.type) and not pa.types.is_temporal(column.type):
            return categorise(np.asarray(column), name, partial(self._refuse, name))
        texts, codes = self._texts(name)
        composed = [normalize("NFC", text) for text in texts.to_pylist()]  # macOS stores é as e and an accent
        each = labelled(np.arange(len(texts)), self._meanings(composed, column.type == TEXT))
        return Categories(each.codes.take(codes, out=codes, mode="clip"), each.space)  # "clip" needs no copy

    def ignoring(self, name: str, rows: Flags) -> "Cells":
        """A column with another of its cells in these rows, whatever they held."""
        positions = np.where(rows, rows.argmin(), np.arange(len(rows)))
        return self._with(name, self._columns[name].take(positions))

    def _meanings(self, texts: list[str], is_text: bool) -> list[Hashable]:
        if all(map(_SEQUENCE.fullmatch, texts)):
            return [tuple(map(_whole_or_boolean, _PART.findall(text))) for text in texts]
        if is_text:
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

    def _present(self, name: str) -> Any:
        column = self._columns[name]
        if column.null_count:
            self._refuse(name, pc.index(column.is_null(), True).as_py(), "the value is missing")
        return column

    def _texts(self, name: str) -> tuple[Any, NDArray[Any]]:
        """The column's distinct cells as trimmed text, in order of appearance, and each row's among them."""
        column = self._columns[name]
        if column.type not in (WRITTEN, TEXT):
            is_plain = pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
            is_plain &= not pa.types.is_duration(column.type)  # which would lose its unit
            column = column.cast(WRITTEN) if is_plain else as_written(column.to_pylist())
        chunks = column.dictionary_encode().chunks  # which share one dictionary
        texts, codes = (
            chunks[-1].dictionary,
            _gathered((each.indices for each in chunks), len(column), np.int64),
        )
        # A quote counts only at the start of a field, so one after a space is still there.
        if pc.starts_with(texts, ' "').true_count:
            texts = pc.replace_substring_regex(texts, '^ "(.*)" *$', r"\1")
        texts = pc.utf8_trim_whitespace(texts)
        if (blank := pc.index(texts, "").as_py()) >= 0:
            self._refuse(name, int(np.argmax(codes == blank)), "the value is missing")
        return texts, codes

    def _parsed(
        self, name: str, spelt: Any, forms: Forms, kind: Any, wanted: str, texts: Any, codes: Any
    ) -> NDArray[Any]:
        rewrites = iter(forms)
        while (values := _cast(spelt, kind)) is None and (rewrite := next(rewrites, None)):
            spelt = pc.replace_substring_regex(spelt, *rewrite)
        if values is None:
            bad = _first_failure(spelt, kind)
            self._refuse(name, int(np.argmax(codes == bad)), f"{texts[bad].as_py()[:60]!r} is not {wanted}")
        return np.asarray(np.take(values.to_numpy(), codes))

    def _elements(self, name: str) -> list["Cells"]:
        """The first, second, ... elements of a column of lists of one length. None for other columns."""
        column = self._present(name)
        if (
            not hasattr(column.type, "value_field")
            or len(lengths := pc.list_value_length(column).unique()) > 1
        ):
            return []
        parts = [pc.list_element(column, index) for index in range(lengths[0].as_py())]
        return [self._with(name, part.cast(TEXT) if part.type == WRITTEN else part) for part in parts]

    def _with(self, name: str, column: Any) -> "Cells":
        cells = copy.copy(self)
        cells._columns = {name: column}
        return cells

    @cached_property
    def _decimal_comma(self) -> bool:
        """Whether the first numbers with a decimal mark mostly have a comma. The others are then refused."""
        for rows in (slice(1000), slice(None)):
            balance = 0
            for column in self._numeric:
                texts = pc.utf8_trim_whitespace(column[rows].unique())
                clear = texts.filter(pc.invert(_matches(texts, _THOUSANDS)))
                balance += _matches(clear, ",[^.]*$").true_count - _matches(clear, r"\.[^,]*$").true_count
            if balance:
                break
        return balance > 0


def _gathered(chunks: Iterable[Any], n_rows: int, dtype: type) -> NDArray[Any]:
    """The chunks in one array. Copying each as it is made spares a second array of that size."""
    array: NDArray[Any] = np.empty(n_rows, dtype)
    start = 0
    for chunk in chunks:
        array[start : (start := start + len(chunk))] = chunk
    return array


def _cast(column: Any, kind: Any) -> Any:
    """The column in another type, or None unless every value fits."""
    try:
        return column.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _first_failure(column: Any, kind: Any) -> int:
    """The position of the first value that does not fit a type, which Arrow's error leaves out."""
    low, high = 0, len(column)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _cast(column[low:middle], kind) is None else (middle, high)
    return low


def _matches(texts: Any, pattern: str) -> Any:
    return pc.match_substring_regex(texts, pattern)


def _whole_or_boolean(text: str) -> int:
    return text == "True" if text.isalpha() else int(text)
