"""What every plot shares: a figure that needs no pyplot, colours, and a legend."""

from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

# Okabe & Ito's colours, which colour-blind readers can tell apart. Their yellow is too pale for lines.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#000000",
)
GREY, PALE_GREY = "#555555", "#E6E6E6"


class StandaloneFigure(Figure):
    """A figure that pyplot does not track, so it is freed like any object and a notebook shows it once."""

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot and show it."""
        import matplotlib.pyplot as plt

        if self.canvas.manager is None:
            plt.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]
        plt.show()

    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def new_figure(width: float = 7.0, height: float = 4.2, title: str | None = None) -> Figure:
    """An empty figure to lay plots out in. It needs no display, and its size is in inches."""
    figure = StandaloneFigure(figsize=(width, height), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1))
    if title:
        figure.suptitle(title, parse_math=False)
    return figure


def flat_axes(ax: Axes | None, width: float = 7.0, height: float = 4.2) -> Axes:
    """The axes given, or those of a new figure."""
    if ax is None:
        return new_figure(width, height).add_subplot()
    if not isinstance(ax, Axes) or ax.name == "3d":
        raise TypeError(f"ax must be one two-dimensional Matplotlib Axes, not {kind_of(ax)}.")
    return ax


def figure_of(ax: Axes) -> Figure:
    """The whole figure, even for axes in a subfigure."""
    part: Any = ax.figure
    while not isinstance(part, Figure):
        part = part.figure
    return part


def add_grid(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=PALE_GREY, linewidth=0.6)
    ax.set_axisbelow(True)


def add_legend(ax: Axes, handles: list[Any], **options: Any) -> None:
    """A legend that shows labels as written: Matplotlib would typeset `$...$` and drop `_name`."""
    defaults: dict[str, Any] = {"loc": "best", "fontsize": "small", "edgecolor": "none"}
    legend = ax.legend(handles, ["label"] * len(handles), **defaults | options)
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), parse_math=False, usetex=False)


def kind_of(value: object) -> str:
    """What to call a wrong argument in an error."""
    return f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
