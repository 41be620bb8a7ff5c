"""The rules worked out for every hand in advance, so that dealing a card is one look-up."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from gym_mc.envs.blackjack.rules import OBSERVATIONS, RANK_VALUES, Hand, Rules

Item = TypeVar("Item", bound=Hashable)


def numbered(first: Item, successors: Callable[[Item], Iterable[Item]]) -> tuple[list[Item], list[list[int]]]:
    """All that can follow from `first`, which is number 0, and the numbers of each one's successors."""
    items, numbers, rows = [first], {first: 0}, []
    for item in items:  # grows until nothing new turns up
        row = []
        for successor in successors(item):
            row.append(numbers.setdefault(successor, len(items)))
            if row[-1] == len(items):
                items.append(successor)
        rows.append(row)
    return items, rows


# Every hand, and the number of the hand that it becomes with a card of each rank.
HANDS, HAND_AFTER = numbered(Hand(), lambda hand: () if hand.is_bust else map(hand.plus, RANK_VALUES))
EMPTY_HAND = 0


@dataclass(frozen=True, slots=True)
class Tables:
    """Lists indexed by the number of a hand.

    Attributes:
        after: The number of the hand after one more card, by that card's rank.
        player_is_dealt: Whether the deal goes on.
        dealer_hits: Whether the dealer takes a card.
        is_bust: Whether the hand is over 21.
        payout: The player's reward, by the number of the dealer's final hand.
        observation: What the player sees, by the rank of the dealer's card.
    """

    after: list[list[int]]
    player_is_dealt: list[bool]
    dealer_hits: list[bool]
    is_bust: list[bool]
    payout: list[list[float]]
    observation: list[list[Any]]


@cache
def tables_for(rules: Rules, as_tuples: bool) -> Tables:
    """The tables for one set of rules, with observations as tuples or as arrays."""

    @cache
    def observe(*seen: int) -> Any:
        return seen if as_tuples else np.array(seen, OBSERVATIONS.space.dtype)

    return Tables(
        HAND_AFTER,
        player_is_dealt=[rules.player_is_dealt(hand) for hand in HANDS],
        dealer_hits=[rules.dealer_hits(hand) for hand in HANDS],
        is_bust=[hand.is_bust for hand in HANDS],
        payout=[[rules.payout(player, dealer) for dealer in HANDS] for player in HANDS],
        observation=[
            [observe(hand.total, value, int(hand.usable_ace)) for value in RANK_VALUES] for hand in HANDS
        ],
    )
