"""A gridworld from a text map, such as those of Examples 6.5, 6.6 and 8.1 in Sutton and Barto."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc.checks import checked_choice, whole_number
from gym_mc.envs.table import vector_maker
from gym_mc.envs.textbook.base import Outcome, RulesEnv, checked_probability
from gym_mc.envs.textbook.maps import FLOOR, START, WALL, cell_at, cells, read_map

GOAL, HOLE, CLIFF = "G", "H", "C"
# For each action, the change in row and column: up, right, down, left, the four diagonals, and staying.
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1), (-1, 1), (1, 1), (1, -1), (-1, -1), (0, 0))
LAYOUTS = {
    "maze": ".......#G\n..#....#.\nS.#....#.\n..#......\n.....#...\n.........",
    "windy": "..........\n" * 3 + "S......G..\n" + "..........\n" * 3,
    "cliff": "............\n" * 3 + "SCCCCCCCCCCG",
}
_WINDS = {"windy": (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)}
_REWARDS = {"maze": {"step": 0.0, "goal": 1.0}}


class GridWorldEnv(RulesEnv):
    """Walk from a start cell to a goal. A move into a wall or off the map stays put.

    The observation is `row * width + column`. The actions are up, right, down and left.

    Args:
        layout: `"maze"`, `"windy"`, `"cliff"`, or a map: `#` wall, `.` floor, `S` start, `G` goal, `H` a hole
            that ends the episode, `C` a cliff that leads back to a start.
        wind: For each column, how many cells a move from it is pushed up.
        slip: The probability of moving at a right angle to the action, half to each side.
        rewards: What a move pays by where it ends: any of `"step"`, `"goal"`, `"hole"` and `"cliff"`. A step
            pays -1, a goal the same as a step, and the others -100. In the maze only the goal pays, 1.
        moves: 4; 8 to add the diagonals; or 9 to add staying put as well.
        render_mode: `"ansi"`, `"rgb_array"` or None.

    Attributes:
        grid: The rows of the map.
        moves: For each action, its change in row and column.
        wind: The wind in each column.
    """

    no_end = "No goal can be reached from a start."

    def __init__(
        self,
        layout: Any = "maze",
        wind: Sequence[int] | None = None,
        slip: float = 0.0,
        rewards: Mapping[str, float] | None = None,
        moves: int = 4,
        render_mode: str | None = None,
    ) -> None:
        self.grid = read_map(layout, LAYOUTS, {"G": GOAL, "H": HOLE, "C": CLIFF, "F": FLOOR}, GOAL)
        name = layout.strip().lower() if isinstance(layout, str) else ""
        self._width = width = len(self.grid[0])
        wind = _WINDS.get(name, [0] * width) if wind is None else wind
        if np.shape(wind) != (width,):
            raise ValueError(f"wind must list a number for each of the {width} columns, not {wind!r}.")
        self.wind = tuple(
            whole_number("wind", each, low=-len(self.grid), high=len(self.grid)) for each in wind
        )
        self.moves = MOVES[: checked_choice("moves", moves, (4, 8, 9))]
        self._slip = checked_probability("slip", slip)
        self._rewards = _by_cell(_REWARDS.get(name, {}), rewards or {})
        self._start_cells, floor = (
            [r * width + c for r, c in cells(self.grid, kind)] for kind in (START, FLOOR)
        )
        places = spaces.Discrete(len(self.grid) * width)
        super().__init__(self._start_cells, places, len(self.moves), render_mode, others=floor)

    def outcomes(self, state: int, action: int) -> Iterator[Outcome]:
        down, right = self.moves[action]
        yield from self._move(1 - self._slip, state, down, right)
        if self._slip:
            yield from self._move(self._slip / 2, state, right, -down)
            yield from self._move(self._slip / 2, state, -right, down)

    def _move(self, probability: float, state: int, down: int, right: int) -> list[Outcome]:
        row, column = divmod(state, self._width)
        wind = self.wind[column]
        if not wind:
            path = [(down, right)]
        else:  # across, and then up or down by the sum of the move and the wind, as far as walls allow
            path = [(0, right)] + [(1 if down > wind else -1, 0)] * abs(down - wind)
        for rows, columns in path:
            if cell_at(self.grid, row + rows, column + columns) != WALL:
                row, column = row + rows, column + columns
        kind = self.grid[row][column]
        if kind == CLIFF:
            share = probability / len(self._start_cells)
            return [(share, start, self._rewards[kind], False) for start in self._start_cells]
        return [(probability, row * self._width + column, self._rewards[kind], kind in (GOAL, HOLE))]

    def scene(self, state: int) -> tuple[Sequence[str], tuple[int, int], str]:
        row, column = divmod(state, self._width)
        return self.grid, (row, column), f"Row {row}, column {column}"


def _by_cell(usual: Mapping[str, float], given: Any) -> dict[str, float]:
    """The reward for a move that ends in each kind of cell."""
    if not isinstance(given, Mapping):
        raise ValueError(f"rewards must be a dict such as {{'step': -1, 'goal': 10}}, not {given!r}.")
    paid = {"step": -1.0, "hole": -100.0, "cliff": -100.0, **usual, **given}
    for key, reward in paid.items():
        checked_choice("A key of rewards", key, ("step", "goal", "hole", "cliff"))
        if not isinstance(reward, Real):
            raise ValueError(f"The reward for {key} must be a number, not {reward!r}.")
    step = paid["step"]
    return {FLOOR: step, START: step, GOAL: paid.get("goal", step), HOLE: paid["hole"], CLIFF: paid["cliff"]}


make_vector = vector_maker(GridWorldEnv)
