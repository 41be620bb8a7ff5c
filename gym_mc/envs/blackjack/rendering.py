"""Show the cards on a Blackjack table."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.envs.blackjack.rules import RANK_NAMES, RANK_VALUES, Hand, Rules, hand_of

_FACE_DOWN = "?"
_CARD_WIDTH, _CARD_HEIGHT, _ROW_WIDTH = 62, 88, 432


class Table(NamedTuple):
    """The ranks that each side holds, and the rules to settle by once the episode is over."""

    dealer: bytes
    player: bytes
    settled_by: Rules | None


def as_text(table: Table) -> str:
    """One line for each side, and one for the reward at the end."""
    lines = [f"{name}: {' '.join(cards)} ({total})" for name, cards, total in _rows(table)]
    return "\n".join([*lines, _result(table)]).rstrip() + "\n"


def as_picture(table: Table) -> NDArray[np.uint8]:
    """The same as `as_text`, drawn on green felt."""
    from matplotlib.patches import FancyBboxPatch

    from gym_mc.envs.picture import new_frame, pixels

    figure = new_frame("#14593c")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 480), ylim=(0, 320))
    axes.set_axis_off()
    for (name, cards, total), bottom in zip(_rows(table), (180, 28), strict=True):
        axes.text(24, bottom + _CARD_HEIGHT + 14, f"{name}: {total}", color="white", size=14)
        # Long hands overlap, with each rank still showing in its corner.
        spacing = min(_CARD_WIDTH + 12, (_ROW_WIDTH - _CARD_WIDTH) / (len(cards) - 1))
        for position, card in enumerate(cards):
            left = 24 + position * spacing
            face = "#27498c" if card == _FACE_DOWN else "white"
            shape = ((left, bottom), _CARD_WIDTH, _CARD_HEIGHT, "round,pad=0,rounding_size=7")
            axes.add_patch(FancyBboxPatch(*shape, facecolor=face, edgecolor="#222222", zorder=position))
            if card != _FACE_DOWN:
                corner = (left + 5, bottom + _CARD_HEIGHT - 7)
                size = min(20, spacing / 2)
                axes.text(*corner, card, color="black", size=size, weight="bold", va="top", zorder=position)
    axes.text(456, 282, _result(table), color="#ffd75e", size=14, weight="bold", ha="right")
    return pixels(figure)


def _hand(ranks: bytes) -> Hand:
    return hand_of(*(RANK_VALUES[rank] for rank in ranks))


def _rows(table: Table) -> list[tuple[str, list[str], str]]:
    rows = []
    for name, ranks in (("Dealer", table.dealer), ("Player", table.player)):
        cards = [RANK_NAMES[rank] for rank in ranks] + [_FACE_DOWN] * (len(ranks) == 1)
        rows.append((name, cards, _described(_hand(ranks))))
    return rows


def _described(hand: Hand) -> str:
    if hand.is_natural:
        return "natural"
    if hand.is_bust:
        return f"{hand.total}, bust"
    return f"soft {hand.total}" if hand.usable_ace else str(hand.total)


def _result(table: Table) -> str:
    if table.settled_by is None:
        return ""
    reward = table.settled_by.payout(_hand(table.player), _hand(table.dealer))
    return f"Reward: {reward:+g}" if reward else "Reward: 0"
