"""The rules worked out for every hand in advance, so that dealing a card is one look-up."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gym_mc.envs.blackjack.rules import OBSERVATIONS, RANK_VALUES, Hand, Rules

EMPTY_HAND = 0


@dataclass(frozen=True, slots=True)
class Tables:
    """Lists indexed by the number of a hand.

    Attributes:
        hands: The hand itself.
        after: The number of the hand after one more card, by that card's rank.
        player_is_dealt: Whether the deal goes on.
        dealer_hits: Whether the dealer takes a card.
        is_bust: Whether the hand is over 21.
        payout: The player's reward, by the number of the dealer's final hand.
        observation: What the player sees, by the rank of the dealer's card.
    """

    hands: list[Hand]
    after: list[list[int]]
    player_is_dealt: list[bool]
    dealer_hits: list[bool]
    is_bust: list[bool]
    payout: list[list[float]]
    observation: list[list[Any]]


@cache
def tables_for(rules: Rules, as_tuples: bool) -> Tables:
    """The tables for one set of rules, with observations as tuples or as arrays."""
    hands = [Hand()]
    after = []
    for hand in hands:  # grows until no new hand turns up
        successors = [] if hand.is_bust else [hand.plus(value) for value in RANK_VALUES]
        hands.extend(new for new in dict.fromkeys(successors) if new not in hands)
        after.append([hands.index(successor) for successor in successors])

    @cache
    def observe(*seen: int) -> Any:
        return seen if as_tuples else np.array(seen, OBSERVATIONS.space.dtype)

    return Tables(
        hands,
        after,
        player_is_dealt=[rules.player_is_dealt(hand) for hand in hands],
        dealer_hits=[rules.dealer_hits(hand) for hand in hands],
        is_bust=[hand.is_bust for hand in hands],
        payout=[[rules.payout(player, dealer) for dealer in hands] for player in hands],
        observation=[
            [observe(hand.total, value, int(hand.usable_ace)) for value in RANK_VALUES] for hand in hands
        ],
    )
