"""One line with its band, thinned to what a picture can show."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from mc_agents.plots.canvas import COLOURS, GREY, StandaloneFigure, add_grid, add_legend, figure_of, flat_axes

_BUCKETS = 1000
_MOST_INSIDE, _MOST_IN_COLUMN = 8, 30
_BESIDE_LEGEND = 7.0, 1.1  # inches of width for the plot, and of height for its title and axis
_DASHES = ("-", "--", ":", "-.")
_CURVE, _REFERENCE = "curve", "reference"


def curve(
    x: ArrayLike,
    y: ArrayLike,
    band: tuple[ArrayLike, ArrayLike] | None = None,
    label: str | None = None,
    *,
    reference: bool = False,
    marker: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Add a line in the next colour. A long one is thinned, keeping its peaks and troughs.

    Args:
        x: Increasing positions.
        y: The value at each, or one value for all.
        band: The low and high edges of a band around the line.
        label: Its entry in the legend, as plain text.
        reference: Draw it grey and dashed, as befits an exact value or a bound.
        marker: Matplotlib's marker for each point.
        ax: Where to draw.
    """
    positions, *values = _columns(x, y, *(() if band is None else band))
    ax = flat_axes(ax)
    kept = _outline(values[0])
    style = _next_style(ax, reference)
    (line,) = ax.plot(
        positions[kept], values[0][kept], marker="o" if len(kept) == 1 else marker, ms=4, **style
    )
    if band is not None:
        low, high = values[1][kept], values[2][kept]
        ax.fill_between(positions[kept], low, high, color=style["color"], alpha=0.2, linewidth=0)
    add_grid(ax)
    if label is not None:
        line.set_label(str(label))
        _list_lines(ax)
    return figure_of(ax)


def _list_lines(ax: Axes) -> None:
    """A short legend goes inside the plot. A long one goes beside it, and our own figure grows to hold it."""
    lines = [each for each in ax.lines if not str(each.get_label()).startswith("_child")]
    if len(lines) <= _MOST_INSIDE:
        return add_legend(ax, lines)
    columns, figure = math.ceil(len(lines) / _MOST_IN_COLUMN), figure_of(ax)
    add_legend(ax, lines, loc="upper left", bbox_to_anchor=(1.01, 1), ncols=columns, borderaxespad=0)
    if isinstance(figure, StandaloneFigure) and len(figure.axes) == 1 and (legend := ax.get_legend()):
        needed = np.divide(legend.get_window_extent().size, figure.dpi) + _BESIDE_LEGEND
        figure.set_size_inches(*np.maximum(figure.get_size_inches(), needed))
    return None


def _columns(x: ArrayLike, *others: ArrayLike) -> list[NDArray[np.float64]]:
    columns = [np.asarray(column, np.float64) for column in (x, *others)]
    shape = columns[0].shape
    if len(shape) != 1 or not shape[0] or any(column.shape not in (shape, ()) for column in columns):
        shapes = ", ".join(str(column.shape) for column in columns)
        raise ValueError(f"A curve needs one-dimensional arrays of one length, not of shapes {shapes}.")
    return [np.broadcast_to(column, shape) for column in columns]


def _next_style(ax: Axes, reference: bool) -> dict[str, Any]:
    role = _REFERENCE if reference else _CURVE
    drawn = sum(str(line.get_gid()).startswith(role) for line in ax.lines)
    lap, turn = divmod(drawn, len(COLOURS))
    colour, dashes = (GREY, 1 + drawn % 3) if reference else (COLOURS[turn], lap % len(_DASHES))
    return {"color": colour, "linestyle": _DASHES[dashes], "linewidth": 1.3, "gid": f"{role}-{drawn}"}


def _outline(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """The ends, and the extremes of buckets that are narrow on a linear and on a logarithmic axis alike."""
    count = len(values)
    if count <= 4 * _BUCKETS:
        return np.arange(count)
    edges = np.unique(np.r_[np.linspace(0, count, _BUCKETS), np.geomspace(1, count, _BUCKETS)].astype(int))
    extremes = [
        start + pick(values[start:stop]) for start, stop in pairwise(edges) for pick in (np.argmin, np.argmax)
    ]
    return np.unique([0, *extremes, count - 1])
