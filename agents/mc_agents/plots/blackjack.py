"""Blackjack's value surfaces and strategy chart."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gym_mc import BlackjackInfiniteEnv
from gym_mc.envs.casino.card import is_casino_space, strategy_card
from gym_mc.exact import Solution
from gym_mc.policies import policy_table
from gym_mc.spaces import Flags, Floats, Indexer, Indices, Labels, table_indexers
from mc_agents.agent import Agent
from mc_agents.bases.prediction import PredictionAgent
from mc_agents.logs.log import NARROW_SPACES
from mc_agents.plots.canvas import (
    BLACK,
    ORANGE,
    PALE_GREY,
    SKY,
    add_legend,
    figure_of,
    flat_axes,
    kind_of,
    new_figure,
)
from mc_agents.plots.casino import draw_card
from mc_agents.plots.estimates import require_values, sample_counts, state_values

_CARDS, _TOTALS = np.meshgrid(np.arange(1, 11), np.arange(12, 22))
_CARD_NAMES = ["A", *map(str, range(2, 11))]
_PANELS = {True: "Usable ace", False: "No usable ace"}
_HANDS = np.array([(total, card, ace) for ace in _PANELS for total in _TOTALS[:, 0] for card in _CARDS[0]])
_ACTION_COLOURS = {"Stick": ORANGE, "Hit": SKY}
# In the chart, the hands without a usable ace stand this many columns to the right of those with one.
_PANEL_OFFSET = 10.6
_TITLE_HEIGHT = 0.97
_TIE = 1e-9


def value_surface(source: Agent | Solution, usable_ace: bool = False, ax: Axes | None = None) -> Figure:
    """Blackjack's state values for totals of 12 to 21. States that an agent never visited are holes.

    Args:
        source: An agent or an exact solution.
        usable_ace: Which hands to show.
        ax: Where to draw: axes made with `projection="3d"`.
    """
    require_values(source)
    _blackjack_indexers(source)
    both = state_values(source, _HANDS).reshape(2, *_CARDS.shape)
    values = both[0 if usable_ace else 1]
    space: Any = new_figure(4.8, 4.2).add_subplot(projection="3d") if ax is None else ax
    if getattr(space, "name", None) != "3d":
        raise TypeError(f'A surface needs axes made with projection="3d", not {kind_of(ax)}.')
    known = ~np.isnan(values)
    # One scale serves both surfaces, so that they can be compared.
    low, high = np.nanmin(both, initial=-1), np.nanmax(both, initial=1)
    if known.any():
        style = {"cmap": "viridis", "vmin": low, "vmax": high}
        space.plot_surface(_CARDS, _TOTALS, values, edgecolor="white", linewidth=0.25, **style)
        if not known.all():  # a state with no visited neighbour spans no surface
            space.scatter(_CARDS[known], _TOTALS[known], values[known], c=values[known], s=8, **style)
    # The margins keep apart the labels of ticks that would meet at a corner.
    space.set(xlim=(0.5, 10.7), ylim=(11.3, 21.7), zlim=(low - 0.15, high))
    space.set(xticks=[1, 4, 7, 10], yticks=[12, 15, 18, 21], zticks=[-1, 0, 1])
    # Given as labels, the names would be measured before they are projected, and leave the layout no room.
    space.xaxis.set_major_formatter(lambda card, _: _CARD_NAMES[int(card) - 1])
    space.set_xlabel("Dealer shows", labelpad=-2)
    space.set_ylabel("Player's total", labelpad=-2)
    space.set_zlabel("Value", labelpad=-6)
    unvisited = "" if known.all() else f" ({np.sum(~known)} unvisited)"
    space.set_title(_PANELS[bool(usable_ace)] + unvisited, y=_TITLE_HEIGHT)
    space.tick_params(pad=-1, labelsize="small")
    space.view_init(elev=26, azim=-52)
    space.set_box_aspect((1, 1, 0.7), zoom=0.92)
    for axis in (space.xaxis, space.yaxis, space.zaxis):
        axis.set_pane_color("white")
    return figure_of(space)


def value_surfaces(source: Agent | Solution, ax: Sequence[Axes] | None = None) -> Figure:
    """Both of `value_surface`'s pictures: with a usable ace, and without.

    Args:
        source: An agent or an exact solution.
        ax: Where to draw: two axes made with `projection="3d"`.
    """
    pair = np.ravel(new_figure(9, 4.2).subplots(1, 2, subplot_kw={"projection": "3d"}) if ax is None else ax)  # type: ignore[arg-type]
    if len(pair) != len(_PANELS):
        raise TypeError(f"Two surfaces need two axes, not {len(pair)}. value_surface draws in one.")
    for usable_ace, panel in zip(_PANELS, pair, strict=True):
        value_surface(source, usable_ace, panel)
    return figure_of(pair[0])


def strategy_chart(
    policy: Any, optimal: Solution | None = None, ax: Axes | None = None, true_count: int = 0
) -> Figure:
    """What a Blackjack policy does with each hand. Hands that an agent never visited are grey.

    For the casino game it is the card of hard hands, soft hands and pairs.

    Args:
        policy: An agent, an exact solution or any other policy. Its likeliest or greedy action is shown.
        optimal: `exact.solve(env)`, to mark the hands where another action is better.
        ax: Where to draw.
        true_count: Which count's card to draw, for a policy that counts cards.
    """
    if optimal is not None and not isinstance(optimal, Solution):
        raise TypeError(f"optimal must be the result of exact.solve(env), not {kind_of(optimal)}.")
    if is_casino_space(getattr(policy, "observation_space", optimal and optimal.observation_space)):
        return draw_card(
            strategy_card(policy, optimal, true_count), partial(_has_learnt, policy), optimal is not None, ax
        )
    actions = _actions(policy)
    mistakes = None if optimal is None else _mistakes(actions, optimal)

    ax = flat_axes(ax, 7.5, 4.6)
    colours = ListedColormap(list(_ACTION_COLOURS.values())).with_extremes(bad=PALE_GREY)
    columns = _HANDS[:, 1] + _PANEL_OFFSET * (1 - _HANDS[:, 2])
    panels = zip(_PANELS.values(), columns.reshape(2, 10, 10), actions.reshape(2, 10, 10), strict=True)
    for name, x, cells in panels:
        ax.pcolormesh(x, _TOTALS, cells, cmap=colours, vmin=0, vmax=1, edgecolor="white", linewidth=0.5)
        ax.text(x.mean(), 21.7, name, ha="center", va="bottom", fontsize="large")
    handles: list[Any] = [Patch(color=colour, label=name) for name, colour in _ACTION_COLOURS.items()]
    if np.isnan(actions).any():
        handles.append(Patch(color=PALE_GREY, label="Unvisited"))
    if mistakes is not None:
        label = f"Not optimal: {mistakes.sum()} of {np.sum(~np.isnan(actions))}"
        handles += ax.plot(columns[mistakes], _HANDS[mistakes, 0], "x", color=BLACK, mew=1.5, label=label)
    ax.set_xticks(np.unique(columns), _CARD_NAMES * 2)
    ax.set(yticks=_TOTALS[:, 0], ylim=(11.5, 22.5), xlabel="Dealer shows", ylabel="Player's total")
    ax.tick_params(length=0, labelsize="small")
    ax.spines[:].set_visible(False)
    add_legend(ax, handles, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=4, columnspacing=1)
    return figure_of(ax)


def _blackjack_indexers(source: object) -> tuple[Indexer, Indexer]:
    """The numbering of the source's spaces, or of the default game's if it names none."""
    games = [BlackjackInfiniteEnv(observation=form) for form in ("array", "tuple")]
    spaces = tuple(
        getattr(source, name, getattr(games[0], name)) for name in ("observation_space", "action_space")
    )
    if spaces not in [(game.observation_space, game.action_space) for game in games]:
        advice = f" {NARROW_SPACES}." if isinstance(spaces[0], Labels) else ""
        raise ValueError(
            f"This plot is for Blackjack, not observations {spaces[0]} and actions {spaces[1]}.{advice}"
        )
    return table_indexers(*spaces)


def _actions(policy: Any) -> Floats:
    """The action in each hand, or NaN where the agent has learnt none."""
    observations, actions = _blackjack_indexers(policy)
    chosen = policy_table(policy, observations, actions, observations.indices(_HANDS)).argmax(axis=1)
    return np.where(_has_learnt(policy, _HANDS), chosen, np.nan)


def _has_learnt(policy: Any, hands: Indices) -> Flags:
    """Whether the policy's action in each hand is more than an agent's first guess."""
    is_learnt = isinstance(policy, Agent) and not isinstance(policy, PredictionAgent)
    return sample_counts(policy, hands) > 0 if is_learnt else np.ones(len(hands), bool)


def _mistakes(actions: Floats, optimal: Solution) -> Any:
    _blackjack_indexers(optimal)
    stick, hit = optimal.action_values(_HANDS).T
    return ((actions == 0) & (hit > stick + _TIE)) | ((actions == 1) & (stick > hit + _TIE))
