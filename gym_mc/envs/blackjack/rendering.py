"""Show the cards on a Blackjack table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.envs.blackjack.rules import RANK_NAMES, RANK_VALUES, Hand, hand_of

_FACE_DOWN = "?"
_CARD_WIDTH, _CARD_HEIGHT, _ROW_WIDTH, _GAP = 62, 88, 432, 12


class Cards(NamedTuple):
    """One hand on the table.

    Attributes:
        owner: What to call it.
        ranks: Its cards, as places in `RANK_NAMES`.
        remarks: What to say after its total, such as "doubled".
        is_split: Whether it comes from a split, so that 21 is no natural.
    """

    owner: str
    ranks: Sequence[int]
    remarks: Sequence[str] = ()
    is_split: bool = False

    @property
    def hand(self) -> Hand:
        return hand_of(*(RANK_VALUES[rank] for rank in self.ranks))

    @property
    def faces(self) -> list[str]:
        has_hole_card = len(self.ranks) == 1 and not self.is_split
        return [RANK_NAMES[rank] for rank in self.ranks] + [_FACE_DOWN] * has_hole_card

    @property
    def description(self) -> str:
        hand = self.hand
        if hand.is_natural and not self.is_split:
            return "natural"
        total = f"soft {hand.total}" if hand.usable_ace else str(hand.total)
        return ", ".join([total, *["bust"] * hand.is_bust, *self.remarks])


def show(mode: str, table: Sequence[Cards], result: str) -> str | NDArray[np.uint8]:
    """The dealer's hand and then the player's, as lines of text or as a picture."""
    if mode == "rgb_array":
        return _picture(table, result)
    lines = [f"{cards.owner}: {' '.join(cards.faces)} ({cards.description})" for cards in table]
    return "\n".join([*lines, result]).rstrip() + "\n"


def signed(amount: float) -> str:
    return f"{amount:+g}" if amount else "0"


def _picture(table: Sequence[Cards], result: str) -> NDArray[np.uint8]:
    from gym_mc.envs.picture import new_frame, pixels

    figure = new_frame("#14593c")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 480), ylim=(0, 320))
    axes.set_axis_off()
    dealer, *hands = table
    _draw_hand(axes, dealer, 24, 180, _ROW_WIDTH)
    pitch = (_ROW_WIDTH + _GAP) / len(hands)
    for place, cards in enumerate(hands):
        _draw_hand(axes, cards, 24 + place * pitch, 28, pitch - _GAP)
    axes.text(456, 282, result, color="#ffd75e", size=14, weight="bold", ha="right")
    return pixels(figure)


def _draw_hand(axes: Any, cards: Cards, left: float, bottom: float, room: float) -> None:
    from matplotlib.patches import FancyBboxPatch

    scale = min(1, room / (3.2 * _CARD_WIDTH))
    width, height, faces = scale * _CARD_WIDTH, scale * _CARD_HEIGHT, cards.faces
    title = f"{cards.owner}: {cards.description}"
    title = title.replace(", ", "\n", 1) if cards.is_split else title
    axes.text(left, bottom + height + 14 * scale, title, color="white", size=14 * scale)
    # Long hands overlap, with each rank still showing in its corner.
    spacing = min(width + _GAP * scale, (room - width) / max(len(faces) - 1, 1))
    for place, face in enumerate(faces):
        x, colour = left + place * spacing, "#27498c" if face == _FACE_DOWN else "white"
        shape = ((x, bottom), width, height, f"round,pad=0,rounding_size={7 * scale}")
        axes.add_patch(FancyBboxPatch(*shape, facecolor=colour, edgecolor="#222222", zorder=place))
        if face != _FACE_DOWN:
            corner, size = (x + 5 * scale, bottom + height - 7 * scale), min(20 * scale, spacing / 2)
            axes.text(*corner, face, color="black", size=size, weight="bold", va="top", zorder=place)
