"""Where an environment's observations lie on a map, and which way its actions point."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from gym_mc.envs.grids import grid_and_moves
from gym_mc.recognition import Env
from gym_mc.spaces import Floats, Indexer, Indices, table_indexers
from mc_agents.plots.canvas import kind_of

# The rows of a map, as text, or its height and width.
Grid = str | Sequence[str] | tuple[int, int]
# For each action, its change in row and column.
Moves = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Layout:
    """An environment as a map.

    Attributes:
        cells: A letter for each row and column, as in `GridWorld-v0`.
        moves: A row for each action, or None if they are not known to be moves.
        observations: The numbering of the observations.
        actions: The numbering of the actions.
    """

    cells: NDArray[np.str_]
    moves: Floats | None
    observations: Indexer
    actions: Indexer

    def place(self, observation: Any) -> tuple[int, int] | None:
        """An observation is a cell's number, or begins with its row and column. Others have no place."""
        if isinstance(observation, Integral):
            first = getattr(self.observations.space, "start", 0)
            row, column = divmod(int(observation) - int(first), self.cells.shape[1])
        elif (parts := numbers_in(observation)) and len(parts) >= 2:
            row, column = parts[:2]
        else:
            return None
        is_inside = 0 <= row < self.cells.shape[0] and 0 <= column < self.cells.shape[1]
        return (row, column) if is_inside else None

    def placed(self, letters: Sequence[str]) -> tuple[Indices, Indices, Indices]:
        """The numbers, rows and columns of the observations in cells that have none of these letters."""
        places = (self.place(self.observations.element(index)) for index in range(self.observations.size))
        found = [(index, *at) for index, at in enumerate(places) if at and self.cells[at] not in letters]
        if not found:
            raise ValueError(f"No observation of {self.observations.space} is a cell of the grid.")
        indices, rows, columns = np.transpose(found)
        return indices, rows, columns


def layout_of(env: Env, grid: Grid | None, moves: Moves | None) -> Layout:
    """The environment's own map and moves, where none are given."""
    if not hasattr(env, "unwrapped"):
        raise TypeError(f"A grid plot takes the environment first, not {kind_of(env)}.")
    observations, actions = table_indexers(env.observation_space, env.action_space)
    own_grid, own_moves = grid_and_moves(env.unwrapped)
    is_numbered = isinstance(observations.space, Discrete)
    if grid is None and own_grid is None and not is_numbered:
        corners = [numbers_in(observations.element(index))[:2] for index in range(observations.size)]
        if corners := [each for each in corners if len(each) == 2]:
            own_grid = tuple(np.max(corners, axis=0) + 1)
    cells = _cells(own_grid if grid is None else grid)
    if is_numbered and observations.size not in (cells.size, cells.size + 1):
        raise ValueError(f"A grid of shape {cells.shape} does not fit {observations.size} observations.")
    steps = own_moves if moves is None else np.array(moves, float)
    if steps is not None and np.shape(steps) != (actions.size, 2):
        raise ValueError(f"moves needs a change in row and column for each of {actions.size} actions.")
    return Layout(cells, None if steps is None else np.array(steps, float), observations, actions)


def _cells(grid: Any) -> NDArray[np.str_]:
    if grid is None:
        raise ValueError("This environment has no known map. Give grid=(height, width), or its rows as text.")
    if len(numbers_in(grid)) == 2:
        return np.full(grid, ".")
    rows = grid.split() if isinstance(grid, str) else list(grid)
    if not all(isinstance(row, str) for row in rows) or len(set(map(len, rows))) != 1:
        raise ValueError("grid must be (height, width), or rows of text of one length.")
    return np.array([list(row) for row in rows])


def numbers_in(value: Any) -> list[int]:
    """The whole numbers in a tuple, array or dict, however nested."""
    if isinstance(value, Integral):
        return [int(value)]
    parts = value.values() if isinstance(value, dict) else value
    is_container = isinstance(value, tuple | list | dict | np.ndarray)
    return [number for part in parts for number in numbers_in(part)] if is_container else []
