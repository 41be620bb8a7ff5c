"""Read a map that is typed as text."""

import re
from collections.abc import Mapping
from typing import Any

WALL, FLOOR, START = "#", ".", "S"
_COMMON_LETTERS = {"#": WALL, "X": WALL, ".": FLOOR, "S": START}
_SEPARATORS = re.compile(r"[\s,;|]+")

Grid = tuple[str, ...]


def read_map(text: Any, named: Mapping[str, str], letters: Mapping[str, str], goal: str) -> Grid:
    """The rows of a map, of equal length and with one letter for each kind of cell.

    Args:
        text: A name, lines of text, or a list of rows.
        named: The maps that have names.
        letters: The kind of cell that each letter stands for, beside walls, floor and starts.
        goal: The kind of cell that the map must have, as well as a start.
    """
    if isinstance(text, str):
        text = named.get(text.strip().lower(), text)
    letters = {**_COMMON_LETTERS, **letters}
    advice = f"Give {', '.join(map(repr, named))} or a map drawn with {' '.join(letters)}."
    try:
        rows = _rows(text.splitlines() if isinstance(text, str) else list(map("".join, text)))
    except TypeError:
        raise ValueError(f"A map must be text or a list of rows of letters. {advice}") from None
    for number, row in enumerate(rows, 1):
        if unknown := [letter for letter in row if letter != " " and letter.upper() not in letters]:
            raise ValueError(f"Row {number} of the map, {row!r}, has {unknown[0]!r}. {advice}")
    grid = _without_spaces([row.upper().translate(str.maketrans(letters)) for row in rows])
    for number, row in enumerate(grid, 1):
        if len(row) != len(grid[0]):
            raise ValueError(f"Row {number} of the map has {len(row)} cells, and row 1 has {len(grid[0])}.")
    if missing := [kind for kind in (START, goal) if not cells(grid, kind)]:
        raise ValueError(f"The map has no {missing[0]}. {advice}")
    return grid


def cells(grid: Grid, kinds: str) -> list[tuple[int, int]]:
    """The row and column of each cell of these kinds."""
    return [(r, c) for r, row in enumerate(grid) for c, kind in enumerate(row) if kind in kinds]


def cell_at(grid: Grid, row: int, column: int) -> str:
    """The kind of a cell. All around the map is wall."""
    return grid[row][column] if 0 <= row < len(grid) and 0 <= column < len(grid[0]) else WALL


def _rows(lines: list[str]) -> list[str]:
    """The lines without the empty ones, their margin, or separators between their cells."""
    lines = [line.lstrip("\ufeff") for line in lines]
    filled = [line for line in lines if line.strip()]
    split = [_SEPARATORS.split(line.strip(" \t,;|")) for line in filled]
    if len(set(map(len, split))) == 1 and all(len(cell) == 1 for row in split for cell in row):
        return list(map("".join, split))
    if filled and all(line.strip()[0] == line.strip()[-1] == "|" for line in filled):
        return [line.strip()[1:-1] for line in filled]
    if not filled or len(set(map(len, lines))) == 1:
        return lines if any(line[-1] != " " for line in filled) else [line.rstrip() for line in filled]
    # Text that begins right after its quotes has no margin on that line.
    rows = [line.strip() for line in filled]
    if (
        lines[0][:1].strip()
        and len({(len(row), line.index(row)) for row, line in zip(rows[1:], filled[1:], strict=True)}) == 1
        and len(rows[0]) == len(rows[1])
    ):
        return rows
    left = min(line.index(row) for row, line in zip(rows, filled, strict=True))
    right = max(len(line.rstrip()) for line in filled)
    # A line of nothing but spaces is a row if it is as wide as one, and other rows have spaces too.
    has_spaces = any(" " in line[left:right] for line in filled)
    return [line[left:right] for line in lines if line.strip() or (has_spaces and len(line) == right)]


def _without_spaces(rows: list[str]) -> Grid:
    """A space is floor, unless the map draws its floor and no walls: then it is wall."""
    text = "".join(rows)
    if " " not in text:
        return tuple(rows)
    if FLOOR not in text:
        return tuple(row.replace(" ", FLOOR) for row in rows)
    if WALL in text:
        number = next(number for number, row in enumerate(rows, 1) if " " in row)
        raise ValueError(
            f"Row {number} of the map has a space, which could be wall or floor. Write # or a dot."
        )
    return tuple(row.ljust(max(map(len, rows))).replace(" ", WALL) for row in rows)
