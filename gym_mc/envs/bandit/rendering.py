"""Show a bandit's arms and its last pull, an `(arm, reward)` or None."""

import numpy as np
from numpy.typing import NDArray


def as_text(means: NDArray[np.float64], pull: tuple[int, float] | None) -> str:
    """The means, and a line for the pull."""
    return f"Means: {np.array2string(means, precision=2)}\n{_caption(pull)}\n"


def as_picture(means: NDArray[np.float64], pull: tuple[int, float] | None) -> NDArray[np.uint8]:
    """A bar for each mean, and a dot for the reward."""
    from gym_mc.envs.picture import new_frame, pixels

    figure = new_frame("white")
    axes = figure.add_axes((0.15, 0.15, 0.81, 0.74), title=_caption(pull), xlabel="Arm", ylabel="Mean reward")
    axes.vlines(np.arange(len(means)), 0, means, linewidth=min(20, 180 / len(means)), color="#0072b2")
    axes.set_xlim(-0.6, len(means) - 0.4)
    axes.locator_params(axis="x", integer=True)
    if pull is not None:
        axes.plot(*pull, "o", color="#d55e00")
    return pixels(figure)


def _caption(pull: tuple[int, float] | None) -> str:
    return "No pull yet" if pull is None else f"Arm {pull[0]} paid {pull[1]:.2f}"
