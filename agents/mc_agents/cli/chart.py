"""A Blackjack strategy as text."""

from itertools import zip_longest
from typing import Any

from gymnasium.envs.toy_text import BlackjackEnv
from rich.text import Text

from gym_mc import BlackjackCasinoEnv, BlackjackInfiniteEnv
from gym_mc.envs.casino.card import DEALER_NAMES, Panel, is_casino_space, strategy_card
from gym_mc.exact import Solution
from gym_mc.recognition import Env

LEGEND = "Rows: player's total. Columns: dealer's card. S stick, H hit, * not optimal."

_TOTALS, _DEALER_CARDS, _USABLE_ACE = range(21, 11, -1), range(1, 11), (0, 1)
_LETTERS, _COLOURS = "SH", ("blue", "yellow", "green", "magenta", "red")


def is_blackjack(env: Env) -> bool:
    """Whether a chart can show this environment's policies."""
    return isinstance(env.unwrapped, BlackjackInfiniteEnv | BlackjackEnv | BlackjackCasinoEnv)


def chart_with_legend(policy: Any, optimal: Solution) -> tuple[Text | str, ...]:
    """The chart of whichever game `optimal` solves, and what its letters mean."""
    if is_casino_space(optimal.observation_space):
        return (card_text(strategy_card(policy, optimal)),)
    return strategy_chart(policy, optimal), LEGEND


def mistakes(policy: Any, optimal: Solution) -> set[tuple[int, int, int]]:
    """The cells of the chart in which the policy's action is not the optimal one."""
    hands = [(total, card, ace) for total in _TOTALS for card in _DEALER_CARDS for ace in _USABLE_ACE]
    return {hand for hand in hands if _action(policy, hand) != _action(optimal, hand)}


def strategy_chart(policy: Any, optimal: Solution) -> Text:
    """Hard and soft hands side by side, with a star on each action that is not optimal."""
    wrong = mistakes(policy, optimal)
    cards = "".join(f"{'A' if card == 1 else card:>2} " for card in _DEALER_CARDS)
    chart = Text(f"{'No usable ace':>19}{'Usable ace':>34}\n", no_wrap=True)
    chart.append(f"     {cards}       {cards}", style="dim")
    for total in _TOTALS:
        chart.append("\n")
        for ace in _USABLE_ACE:
            chart.append(f"{'  ' * ace}{total:>4} ", style="dim")
            for card in _DEALER_CARDS:
                hand = total, card, ace
                action = _action(policy, hand)
                mark, style = ("*", "bold reverse") if hand in wrong else (" ", _COLOURS[action])
                chart.append(" ").append(_LETTERS[action] + mark, style=style)
    return chart


def card_text(panels: list[Panel]) -> Text:
    """The casino game's card, with hard hands beside the others, and what its letters mean."""
    hard, *others = map(_panel_lines, panels)
    beside = [line for lines in others for line in (Text(), *lines)][1:]
    rows = [
        Text.assemble(left, " " * (39 - len(left)), right)
        for left, right in zip_longest(hard, beside, fillvalue=Text())
    ]
    for row in rows:
        row.rstrip()
    legend = [
        "S stand, H hit, D double, P split, R surrender.",
        "Ds, Rs: stand if that is not allowed. * not optimal.",
    ]
    return Text("\n", no_wrap=True).join([*rows, Text(), *map(Text, legend)])


def _panel_lines(panel: Panel) -> list[Text]:
    lines = [Text(f"{panel.name:>5}  {''.join(f'{name:<3}' for name in DEALER_NAMES)}", style="bold")]
    for hand, *cells in zip(panel.hands, panel.actions, panel.letters, panel.departures, strict=True):
        line = Text().append(f"{hand:>5}  ", style="dim")
        for action, letters, departs in zip(*cells, strict=True):
            cell = letters + "*" * int(departs)
            line.append(cell, style="bold reverse" if departs else _COLOURS[action]).append(
                " " * (3 - len(cell))
            )
        lines.append(line)
    return lines


def _action(policy: Any, hand: tuple[int, int, int]) -> int:
    return int(policy.predict(hand, deterministic=True)[0])
