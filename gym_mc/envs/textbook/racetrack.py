"""The racetrack: Exercise 5.12 of Sutton and Barto."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import pairwise, product
from typing import Any

from gymnasium import spaces

from gym_mc.checks import whole_number
from gym_mc.envs.table import vector_maker
from gym_mc.envs.textbook import tracks
from gym_mc.envs.textbook.base import Outcome, RulesEnv, checked_probability
from gym_mc.envs.textbook.maps import START, WALL, cell_at, cells, read_map

FINISH = "F"
TRACKS = {"left": tracks.LEFT, "right": tracks.RIGHT}
# For each action, the change in the speeds up and to the right.
ACCELERATIONS = tuple(product((-1, 0, 1), repeat=2))

Car = tuple[int, int, int, int]


class RacetrackEnv(RulesEnv):
    """Drive from a start cell to a finish cell in few steps. A crash sends the car back to a start.

    The observation is `(row, column, speed up, speed to the right)`. Action `3 * (up + 1) + (right + 1)`
    changes the speeds by `up` and `right`, each -1, 0 or 1. Each step costs 1.

    Args:
        track: `"left"` or `"right"` of the book's Figure 5.5, or a map: `#` wall, `.` track, `S` start,
            `F` finish.
        slip: The probability that an acceleration is ignored.
        max_speed: The limit on each of the two speeds.
        render_mode: `"ansi"`, `"rgb_array"` or None.

    Attributes:
        grid: The rows of the map.
    """

    no_end = "No finish cell can be reached: the car moves only up and to the right."

    def __init__(
        self, track: Any = "left", slip: float = 0.1, max_speed: int = 4, render_mode: str | None = None
    ) -> None:
        self.grid = read_map(track, TRACKS, {"F": FINISH, "G": FINISH}, FINISH)
        self._slip = checked_probability("slip", slip)
        self._max_speed = whole_number("max_speed", max_speed, low=1)
        self._start_line = [(*cell, 0, 0) for cell in cells(self.grid, START)]
        cars = spaces.MultiDiscrete([len(self.grid), len(self.grid[0]), *[self._max_speed + 1] * 2])
        super().__init__(self._start_line, cars, len(ACCELERATIONS), render_mode)

    def outcomes(self, state: Car, action: int) -> Iterator[Outcome]:
        row, column, up, right = state
        more_up, more_right = ACCELERATIONS[action]
        speeds = min(max(up + more_up, 0), self._max_speed), min(max(right + more_right, 0), self._max_speed)
        yield from self._drive(1 - self._slip, row, column, *(speeds if any(speeds) else (up, right)))
        yield from self._drive(self._slip, *state)

    def _drive(self, probability: float, row: int, column: int, up: int, right: int) -> list[Outcome]:
        for rows_up, columns_right in _cells_crossed(up, right):
            place = row - rows_up, column + columns_right
            kind = cell_at(self.grid, *place)
            if kind == FINISH:
                return [(probability, (*place, up, right), -1.0, True)]
            if kind == WALL:
                return [(probability / len(self._start_line), car, -1.0, False) for car in self._start_line]
        return [(probability, (row - up, column + right, up, right), -1.0, False)]

    def scene(self, state: Car) -> tuple[Sequence[str], tuple[int, int], str]:
        row, column, up, right = state
        return self.grid, (row, column), f"Speed: {up} up, {right} right"


@cache
def _cells_crossed(up: int, right: int) -> list[tuple[int, int]]:
    """In order, the cells whose inside meets the line from the centre of (0, 0) to that of (up, right)."""
    borders = {Fraction(2 * cell + 1, 2 * speed) for speed in (up, right) for cell in range(speed)}
    middles = [(enters + leaves) / 2 for enters, leaves in pairwise([*sorted(borders), Fraction(1)])]
    return [(round(time * up), round(time * right)) for time in middles]


make_vector = vector_maker(RacetrackEnv)
