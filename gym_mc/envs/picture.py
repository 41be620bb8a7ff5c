"""Draw `rgb_array` frames with Matplotlib, without a display."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray


def new_frame(background: str) -> Figure:
    """An empty figure of 480 × 320 pixels."""
    return Figure(figsize=(4.8, 3.2), dpi=100, facecolor=background)


def pixels(figure: Figure) -> NDArray[np.uint8]:
    """The figure as an array of shape `(height, width, 3)`."""
    rgba, (width, height) = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return np.frombuffer(rgba, np.uint8).reshape(height, width, 4)[..., :3].copy()
