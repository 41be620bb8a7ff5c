"""Draw `rgb_array` frames with Matplotlib, without a display."""

from collections.abc import Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.typing import NDArray

# Walls, floor, starts, goals, finish cells, holes and cliffs.
_CELL_COLOURS = {
    letter: to_rgb(colour)
    for letter, colour in zip(
        "#.SGFHC", ("#4a4f57", "#f4f1ea", "#9ec5e8", "#5fb878", "#5fb878", "#1c1f24", "#b5655a"), strict=True
    )
}


def new_frame(background: str) -> Figure:
    """An empty figure of 480 × 320 pixels."""
    return Figure(figsize=(4.8, 3.2), dpi=100, facecolor=background)


def pixels(figure: Figure) -> NDArray[np.uint8]:
    """The figure as an array of shape `(height, width, 3)`."""
    rgba, (width, height) = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return np.frombuffer(rgba, np.uint8).reshape(height, width, 4)[..., :3].copy()


def map_picture(grid: Sequence[str], player: tuple[int, int], caption: str) -> NDArray[np.uint8]:
    """A text map in colours, with a dot at the player's row and column."""
    figure = new_frame("white")
    height, width = len(grid), len(grid[0])
    # A single long row would be too thin to see if its cells were square.
    thin = width > 12 * height
    axes = figure.add_axes((0.03, 0.4, 0.94, 0.12) if thin else (0.03, 0.03, 0.94, 0.86))
    axes.set_axis_off()
    colours = [[_CELL_COLOURS[cell] for cell in row] for row in grid]
    axes.pcolormesh(np.array(colours), edgecolors="#c9c6bf", linewidth=0.4 if max(height, width) < 120 else 0)
    axes.set(aspect="auto" if thin else "equal", ylim=(height, 0))
    size = np.clip(0.7 * min(320 / width, 195 / height), 5, 24)
    axes.plot(player[1] + 0.5, player[0] + 0.5, "o", color="#e8590c", markersize=size)
    figure.text(0.5, 0.93, caption, ha="center", size=11)
    return pixels(figure)
