"""Casino Blackjack's strategy card, and the player's edge by true count."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gym_mc.counting import Edges
from gym_mc.envs.casino.card import DEALER_NAMES, LETTERS, Panel
from gym_mc.envs.casino.rules import ACTION_NAMES
from gym_mc.spaces import Flags, Indices
from mc_agents.plots.canvas import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    PALE_GREY,
    PURPLE,
    SKY,
    add_grid,
    add_legend,
    figure_of,
    flat_axes,
    kind_of,
)

# A light green and a yellow join three of the usual colours, so that black letters show on all.
_ACTION_COLOURS = ORANGE, SKY, "#5FCB9F", PURPLE, "#F0E442"
_PANEL_PITCH = 12.2
# Rarer counts have intervals so wide that they would flatten the rest of the plot.
_LEAST_SHARE = 0.002


def draw_card(
    panels: list[Panel], has_learnt: Callable[[Indices], Flags], has_optimum: bool, ax: Axes | None
) -> Figure:
    """The panels side by side, with a frame round each departure from the optimum."""
    ax = flat_axes(ax, 3.3 * len(panels) + 0.2, 5.1)
    colours = ListedColormap(_ACTION_COLOURS).with_extremes(bad=PALE_GREY)
    frame: dict[str, Any] = {"fill": False, "edgecolor": BLACK, "linewidth": 2}
    write = partial(ax.text, ha="center", va="center", fontsize="small")
    shown: list[float] = []
    departures = 0
    for place, panel in enumerate(panels):
        x, y = place * _PANEL_PITCH + np.arange(len(DEALER_NAMES)), np.arange(len(panel.hands))
        known = has_learnt(panel.observations.reshape(len(x) * len(y), -1)).reshape(len(y), len(x))
        cells = np.where(known, panel.actions, np.nan)
        ax.pcolormesh(x, y, cells, cmap=colours, vmin=-0.5, vmax=4.5, edgecolor="white", linewidth=0.5)
        write(x.mean(), -2, panel.name, fontsize="large")
        for column, name in zip(x, DEALER_NAMES, strict=True):
            write(column, -1, name)
        for row, name in enumerate(panel.hands):
            write(x[0] - 0.7, row, name, ha="right")
        for row, column in np.argwhere(known):
            write(x[column], row, panel.letters[row, column])
        for row, column in np.argwhere(known & panel.departures):
            ax.add_patch(Rectangle((x[column] - 0.45, row - 0.45), 0.9, 0.9, **frame))
            departures += 1
        shown.extend(cells.flat)

    handles = [
        Patch(color=colour, label=f"{LETTERS[action]}  {ACTION_NAMES[action]}")
        for action, colour in enumerate(_ACTION_COLOURS)
        if action in shown
    ]
    if any(len(letters) > 1 for panel in panels for letters in panel.letters.flat):
        handles.append(Patch(visible=False, label="s  Stand if that is not allowed"))
    if np.isnan(shown).any():
        handles.append(Patch(color=PALE_GREY, label="Unvisited"))
    if has_optimum:
        handles.append(Patch(**frame, label=f"Not optimal: {departures} of {np.sum(~np.isnan(shown))}"))
    ax.set(xlim=(-1.6, x[-1] + 0.6), ylim=(len(panels[0].hands) - 0.4, -2.6))
    ax.set_axis_off()
    add_legend(ax, handles, loc="lower right", ncols=len(panels) - 1)
    return figure_of(ax)


def count_edges(edges: Edges, ax: Axes | None = None) -> Figure:
    """The player's edge at each true count, with 95% intervals. Counts rarer than 1 in 500 are left out.

    Args:
        edges: The result of `gym_mc.counting.edge_by_count`.
        ax: Where to draw.
    """
    if not isinstance(edges, Edges):
        raise TypeError(f"count_edges takes the result of edge_by_count, not {kind_of(edges)}.")
    shares = edges.rounds / edges.rounds.sum()
    counts, _, means, errors = (column[shares >= _LEAST_SHARE] for column in edges)
    ax = flat_axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.errorbar(counts, means, 1.96 * errors, fmt="o-", color=BLUE, capsize=3)
    ax.set(xlabel="True count before the deal", ylabel="Player's edge")
    ax.xaxis.set_major_locator(MaxNLocator(21, integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_grid(ax)
    return figure_of(ax)
