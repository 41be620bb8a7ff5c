"""The rules of the card game, from which both the environment and its model are derived."""

from dataclasses import dataclass, fields
from functools import reduce
from typing import Any, NamedTuple

from gymnasium import spaces

from gym_mc.checks import checked_choice
from gym_mc.spaces import indexer_for

STICK, HIT = 0, 1
RANK_NAMES = ("A", "2", "3", "4", "5", "6", "7", "8", "9", "10", "J", "Q", "K")
RANK_VALUES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10)
DEALER_CARDS = range(1, 11)
OBSERVATION_SIZES = (32, 11, 2)
OBSERVATIONS = indexer_for(spaces.MultiDiscrete(list(OBSERVATION_SIZES)))


class Hand(NamedTuple):
    """All that matters about some cards. `cards` counts them up to 3, enough to tell a natural."""

    total: int = 0
    usable_ace: bool = False
    cards: int = 0

    @property
    def is_bust(self) -> bool:
        return self.total > 21

    @property
    def is_natural(self) -> bool:
        return self.total == 21 and self.cards == 2

    def plus(self, value: int) -> "Hand":
        """This hand and one more card. An ace, given as 1, counts 11 unless that would bust."""
        hard_total = self.total - 10 * self.usable_ace + value
        usable_ace = (self.usable_ace or value == 1) and hard_total <= 11
        return Hand(hard_total + 10 * usable_ace, usable_ace, min(self.cards + 1, 3))


def hand_of(*values: int) -> Hand:
    """The hand made of cards with these values."""
    return reduce(Hand.plus, values, Hand())


def dealer_hits(hand: Hand, hits_soft_17: bool) -> bool:
    """Whether the dealer takes another card."""
    return hand.total < 17 or (hits_soft_17 and hand.total == 17 and hand.usable_ace)


def showdown(player: Hand, dealer: Hand) -> float:
    """1 if the player's total wins, 0 for a draw and -1 if it loses. A bust player loses to a bust dealer."""
    if player.is_bust:
        return -1.0
    if dealer.is_bust or player.total > dealer.total:
        return 1.0
    return 0.0 if player.total == dealer.total else -1.0


@dataclass(frozen=True)
class Rules:
    """The house rules. `BlackjackInfiniteEnv` describes each."""

    sab: bool
    natural: bool
    dealer_hits_soft_17: bool
    auto_hit: bool

    def __post_init__(self) -> None:
        for field in fields(self):
            checked_choice(field.name, getattr(self, field.name), (True, False))

    def player_is_dealt(self, hand: Hand) -> bool:
        """Whether the player gets another card before the first decision."""
        return hand.cards < 2 or (self.auto_hit and hand.total < 12)

    def dealer_hits(self, hand: Hand) -> bool:
        """Whether the dealer takes another card."""
        return dealer_hits(hand, self.dealer_hits_soft_17)

    def payout(self, player: Hand, dealer: Hand) -> float:
        """The reward once both have finished."""
        wins_outright = self.sab and player.is_natural and not dealer.is_natural
        reward = 1.0 if wins_outright else showdown(player, dealer)
        return 1.5 if reward > 0 and self.natural and player.is_natural else reward

    def starting_cards(self, observation: Any) -> tuple[int, list[int]]:
        """The dealer's card, and cards for the player that show this observation and are not a natural."""
        total, dealer_card, usable_ace = OBSERVATIONS.element(OBSERVATIONS.index(observation)).tolist()
        shown = (total, dealer_card, usable_ace)
        if dealer_card not in DEALER_CARDS or not (12 if usable_ace else 4) <= total <= 21:
            raise ValueError(
                f"Cannot start at {shown}: there is no such hand. The total is 4 to 21, or 12 to 21 with a "
                "usable ace, and the dealer's card is 1 to 10."
            )
        if usable_ace:
            cards = [1, 5, 5] if total == 21 else [1, total - 11]
        else:
            cards = [7, 7, 7] if total == 21 else [total // 2, total - total // 2]
        if self.player_is_dealt(hand_of(*cards)):
            raise ValueError(f"Cannot start at {shown}: totals below 12 need auto_hit=False.")
        return dealer_card, cards
