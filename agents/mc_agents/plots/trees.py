"""The top levels of a search tree."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mc_agents.planning.mcts import MCTS
from mc_agents.planning.planner import Branch
from mc_agents.plots.canvas import BLUE, GREY, PALE_GREY, figure_of, flat_axes, kind_of

_MOST_ACTIONS, _MOST_OUTCOMES = 6, 3


def search_tree(
    agent: MCTS, observation: Any, depth: int = 2, action_names: Sequence[str] = (), ax: Axes | None = None
) -> Figure:
    """Each action tried with its value and count, and the commonest outcomes. The best actions are in blue.

    Args:
        agent: An `MCTS`.
        observation: Where to search from.
        depth: How many moves to show. Only the best action's outcomes are opened.
        action_names: A name for each action, in order.
        ax: Where to draw.
    """
    if not isinstance(agent, MCTS):
        raise TypeError(f"Only MCTS has a search tree, not {kind_of(agent)}.")
    actions, branches = agent._state.actions, agent.search_tree(observation, depth)
    if action_names and len(action_names) != actions.size:
        raise ValueError(f"There are {actions.size} actions, but {len(action_names)} names.")
    # Each box is (column, row, text, whether it is on the best line), and each link two boxes and a share.
    boxes: list[tuple[int, float, str, bool]] = []
    links: list[tuple[int, int, float]] = []
    rows = count()

    def place(column: int, text: str, is_best: bool, children: list[tuple[int, float]]) -> int:
        row = (boxes[children[0][0]][1] + boxes[children[-1][0]][1]) / 2 if children else next(rows)
        boxes.append((column, row, text, is_best))
        links.extend((len(boxes) - 1, child, share) for child, share in children)
        return len(boxes) - 1

    def place_actions(column: int, tried: list[Branch]) -> list[tuple[int, float]]:
        placed, total = [], sum(branch.count for branch in tried)
        for rank, branch in enumerate(sorted(tried, key=lambda branch: -branch.value)[:_MOST_ACTIONS]):
            outcomes = []
            for outcome in branch.outcomes[
                : _MOST_OUTCOMES * ((rank == 0 and column < 2 * depth - 1) or column == 1)
            ]:
                text = f"{_label(outcome.observation)}  {outcome.share:.0%}"
                below = place_actions(column + 2, outcome.branches) if rank == 0 else []
                outcomes.append((place(column + 1, text, rank == 0, below), outcome.share))
            name = action_names[actions.index(branch.action)] if action_names else f"action {branch.action}"
            text = f"{name}  Q={branch.value:.3g}  n={branch.count:,}"
            placed.append((place(column, text, rank == 0, outcomes), branch.count / total))
        return placed

    place(0, _label(observation), True, place_actions(1, branches))
    columns, height = 1 + max(box[0] for box in boxes), next(rows)
    ax = flat_axes(ax, 2.1 * columns, 0.8 + 0.28 * height)
    for parent, child, share in links:
        (left, top, *_), (right, bottom, _, is_best) = boxes[parent], boxes[child]
        x, y = [left, left + 0.5, left + 0.5, right], [top, top, bottom, bottom]
        ax.plot(x, y, color=BLUE if is_best else GREY, linewidth=0.5 + 2 * share, zorder=1 + is_best)
    for column, row, text, is_best in boxes:
        box = {
            "boxstyle": "round",
            "fc": "white" if column % 2 else PALE_GREY,
            "ec": BLUE if is_best else GREY,
        }
        ax.text(column, row, text, ha="center", va="center", fontsize=8, bbox=box, parse_math=False)
    ax.set(xlim=(-0.4, columns - 0.5), ylim=(height - 0.3, -0.7))
    ax.set_title(f"{int(agent.simulations):,} simulations from {_label(observation)}", parse_math=False)
    ax.set_axis_off()
    return figure_of(ax)


def _label(observation: Any) -> str:
    if isinstance(observation, np.ndarray) and observation.ndim:
        return str(tuple(observation.tolist()))
    return "end" if observation is None else str(observation)
