"""Values, policies and trajectories on a map."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gym_mc import rollouts
from gym_mc.exact import Solution
from gym_mc.policies import policy_table
from gym_mc.recognition import Env
from gym_mc.spaces import Floats, Indices, extent
from mc_agents.agent import Agent
from mc_agents.plots.canvas import BLACK, COLOURS, GREY, PALE_GREY, figure_of, flat_axes
from mc_agents.plots.estimates import require_values, state_values
from mc_agents.plots.layouts import Grid, Layout, Moves, layout_of, numbers_in

# The cells in which no action is taken: wall, goal, finish, hole and cliff.
_FILLS = {"#": GREY, "G": "#9FDCC3", "F": "#9FDCC3", "H": "#F2B999", "C": "#F2B999"}
_START, _START_FILL = "S", "#FBE3A8"
# The longest side that leaves room in a cell for a number, and for a letter or an arrow.
_MOST_NUMBERED, _MOST_MARKED = 16, 60
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center_baseline"}


def grid_values(
    env: Env,
    source: Agent | Solution,
    *,
    arrows: bool = True,
    grid: Grid | None = None,
    moves: Moves | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Each cell's value, and the policy's arrows. Cells that an agent never visited are pale grey.

    Args:
        env: The environment, for its map. Where observations share a cell, it shows the best of their values.
        source: An agent or an exact solution.
        arrows: Whether to draw the policy, if the actions are moves.
        grid: The map, if the environment has none that is known: `(height, width)`, or its rows as text.
        moves: Likewise, each action's change in row and column.
        ax: Where to draw.
    """
    require_values(source)
    layout = layout_of(env, grid, moves)
    states, rows, columns, values = _best_in_each_cell(layout, source)
    ax, unit = _draw_map(layout, ax, 1.3)
    table = np.full(layout.cells.shape, np.nan)
    table[rows, columns] = values
    image = ax.imshow(table, cmap="viridis", interpolation="nearest")
    figure_of(ax).colorbar(image, ax.inset_axes((1.03, 0, 0.18 / (unit * len(table.T)), 1)), label="Value")
    inks = np.where(np.asarray(image.norm(values)) > 0.6, BLACK, "white")
    has_arrows, has_numbers = arrows and layout.moves is not None, max(table.shape) <= _MOST_NUMBERED
    if has_numbers:
        places = int(np.clip(2 - np.floor(np.log10(np.abs(values).max(initial=1e-4))), 0, 5))
        places = min(places, 2) if np.abs(values).max(initial=0) >= 0.1 else places
        for row, column, value, ink in zip(rows, columns, values, inks, strict=True):
            text = f"{value:.{places}f}".replace("-", "−")
            ax.text(column, row + 0.32 * has_arrows, text, color=ink, size=min(17 * unit, 10), **_CENTRED)
    if has_arrows:
        lift, length = (0.13, 0.28) if has_numbers else (0, 0.42)
        _draw_arrows(ax, layout, _chances(layout, source, states), rows - lift, columns, inks, length)
    return figure_of(ax)


def grid_policy(
    env: Env, policy: Any, *, grid: Grid | None = None, moves: Moves | None = None, ax: Axes | None = None
) -> Figure:
    """An arrow for each action that a policy takes, shorter if it is less likely. A dot means staying put.

    Args:
        env: The environment, for its map.
        policy: An agent, an exact solution or any other policy.
        grid: As for `grid_values`.
        moves: As for `grid_values`.
        ax: Where to draw.
    """
    layout = layout_of(env, grid, moves)
    if layout.moves is None:
        raise ValueError("Arrows need moves=, each action's change in row and column.")
    if isinstance(policy, Agent | Solution):
        states, rows, columns, _ = _best_in_each_cell(layout, policy, needs_values=False)
    else:
        states, rows, columns = layout.placed(list(_FILLS))
    ax, _ = _draw_map(layout, ax)
    _draw_arrows(ax, layout, _chances(layout, policy, states), rows, columns, np.full(len(rows), BLACK), 0.4)
    return figure_of(ax)


def trajectories(
    env: Env,
    policy: Any,
    episodes: int = 3,
    *,
    starts: Sequence[Any] | None = None,
    seed: int = 0,
    max_steps: int = 200,
    grid: Grid | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Episodes as paths on the map, with a dot at each step. A cross marks a crash back to a start.

    Args:
        env: The environment. A copy is played.
        policy: An agent, which acts greedily, or any other policy.
        episodes: How many to play.
        starts: Instead, the observation to start each episode in.
        seed: Fixes the episodes.
        max_steps: Where to stop drawing one that has not ended.
        grid: As for `grid_values`.
        ax: Where to draw.
    """
    layout, traced = layout_of(env, grid, None), _Traced(deepcopy(env), starts)
    episodes = episodes if starts is None else len(starts)
    list(rollouts.play(traced, policy, episodes, seed=seed, max_episode_steps=max_steps))
    ax, _ = _draw_map(layout, ax)
    for number, path in enumerate(traced.paths):
        path = [each for each in path if layout.place(each)]
        points: list[Any] = list(map(layout.place, path))
        # Each path is moved a little, so that those which share cells all show.
        y, x = np.transpose(points) + 0.4 * ((number + 0.5) / episodes - 0.5)
        crashes = [step for step, pair in enumerate(pairwise(path)) if _is_crash(layout, *pair)]
        colour, gaps = COLOURS[number % len(COLOURS)], np.array(crashes, int) + 1
        ax.plot(np.insert(x, gaps, np.nan), np.insert(y, gaps, np.nan), "o-", color=colour, ms=3.5, lw=1.3)
        if crashes:
            ax.plot(x[crashes], y[crashes], "x", color=colour, ms=9, mew=2)
    return figure_of(ax)


class _Traced(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps every observation, the last included."""

    def __init__(self, env: Env, starts: Sequence[Any] | None) -> None:
        super().__init__(env)
        self.paths: list[list[Any]] = []
        self._starts = starts

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        options = options if self._starts is None else {"state": self._starts[len(self.paths)]}
        observation, info = self.env.reset(seed=seed, options=options)
        if options and not np.array_equal(observation, options["state"]):
            raise ValueError("This environment cannot start in a chosen state. gym_mc.tabulate(env) can.")
        self.paths.append([deepcopy(observation)])
        return observation, info

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.paths[-1].append(deepcopy(result[0]))
        return result


def _is_crash(layout: Layout, before: Any, after: Any) -> bool:
    """Whether a step leads back to a start from afar, or leaves a car standing there that was moving."""
    here, there = layout.place(before) or (), layout.place(after) or ()
    stops = any(numbers_in(before)[2:]) and not any(numbers_in(after)[2:])
    return layout.cells[there] == _START and (stops or np.abs(np.subtract(there, here)).max() > 1)


def _best_in_each_cell(
    layout: Layout, source: Agent | Solution, needs_values: bool = True
) -> tuple[Indices, Indices, Indices, Floats]:
    """For each cell that has a value, its best observation's number, the row, the column and that value."""
    if extent(source.observation_space) != extent(layout.observations.space):
        raise ValueError(f"The values are for {source.observation_space}, not {layout.observations.space}.")
    states, rows, columns = layout.placed(list(_FILLS))
    if isinstance(source, Solution):  # it gives 0 where episodes only end
        decides = np.isin(states, [layout.observations.index(each) for each in source.observations])
        states, rows, columns = states[decides], rows[decides], columns[decides]
    if needs_values or isinstance(source, Agent):
        values = state_values(source, layout.observations.elements(states))
    else:  # a policy that never ends has arrows, but no values
        values = np.zeros(len(states))
    order = np.argsort(-values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    kept = order[np.unique((rows * layout.cells.shape[1] + columns)[order], return_index=True)[1]]
    return states[kept], rows[kept], columns[kept], values[kept]


def _chances(layout: Layout, policy: Any, states: Indices) -> Floats:
    """A control agent shows its greedy policy, and whatever evaluates a policy shows that one."""
    if isinstance(policy, Solution) or (isinstance(policy, Agent) and "policy" in policy.policies):
        return np.asarray(policy.action_probabilities(layout.observations.elements(states)))
    return policy_table(policy, layout.observations, layout.actions, states)


def _draw_map(layout: Layout, ax: Axes | None, more_width: float = 0.0) -> tuple[Axes, float]:
    """Returns the axes, and about how many inches wide a cell is."""
    height, width = layout.cells.shape
    unit = min(0.8, 8 / width, 6 / height)
    if ax is None:
        ax = flat_axes(None, unit * width + 0.7 + more_width, max(unit * height + 0.7, 1.6))
    else:
        box = flat_axes(ax).get_window_extent()
        unit = min(box.width / width, box.height / height) / figure_of(ax).dpi
    colours = np.full((height, width, 4), to_rgba(PALE_GREY if more_width else "white"))
    for letter, fill in (_FILLS | {_START: _START_FILL}).items():
        colours[layout.cells == letter] = to_rgba(fill)
    ax.imshow(colours, interpolation="nearest")
    if max(height, width) <= _MOST_MARKED:
        ax.hlines(np.arange(1, height) - 0.5, -0.5, width - 0.5, "#BBBBBB", linewidth=0.4, zorder=1)
        ax.vlines(np.arange(1, width) - 0.5, -0.5, height - 0.5, "#BBBBBB", linewidth=0.4, zorder=1)
        for row, column in np.argwhere(np.isin(layout.cells, list("GFHC"))):
            ax.text(column, row, layout.cells[row, column], size=min(36 * unit, 12), **_CENTRED)
    if max(height, width) <= _MOST_NUMBERED:
        for row, column in np.argwhere(layout.cells == _START):
            tag = {"boxstyle": "square,pad=0.1", "facecolor": _START_FILL, "linewidth": 0}
            ax.text(column - 0.36, row - 0.33, _START, size=min(16 * unit, 9), bbox=tag, **_CENTRED)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.tick_params(length=0, labelsize="small")
    return ax, unit


def _draw_arrows(
    ax: Axes, layout: Layout, chances: Floats, rows: Any, columns: Any, inks: Any, length: float
) -> None:
    """A lone arrow lies across its cell's centre, and several start there."""
    assert layout.moves is not None
    cell, action = np.nonzero(chances > 0.01 * chances.max(axis=1, keepdims=True))
    moves = layout.moves[action]
    sizes = np.maximum(np.hypot(*moves.T), 1e-9)[:, None]
    steps = length * moves / sizes * (chances[cell, action] / chances.max(axis=1)[cell])[:, None]
    is_alone = np.bincount(cell)[cell, None] == 1
    y, x = (np.column_stack([rows, columns])[cell] - 0.8 * steps * is_alone).T
    down, right = (steps * (1 + 0.6 * is_alone)).T
    style: dict[str, Any] = {
        "angles": "xy",
        "scale_units": "xy",
        "scale": 1,
        "units": "xy",
        "width": 0.045,
        "minlength": 3,
    }
    ax.quiver(x, y, right, down, color=inks[cell], headwidth=4, headlength=4, headaxislength=3.6, **style)
