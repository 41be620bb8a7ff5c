"""The rules of casino Blackjack, from which its tables, and so its play and its model, are derived."""

from dataclasses import dataclass
from typing import NamedTuple

from gym_mc.envs.blackjack.rules import Hand, hand_of, showdown
from gym_mc.worlds.dealing import DECIDING, DRAWING, FINISHED, OVER

ACTION_NAMES = ("Stand", "Hit", "Double", "Split", "Surrender")
STAND, HIT, DOUBLE, SPLIT, SURRENDER = ACTIONS = range(len(ACTION_NAMES))
ACE = 1
BUST = 22
NATURAL = hand_of(ACE, 10)
# How a hand can come out, with None for a surrender. Totals below 16 fare as 16 does.
RESULTS = (*(Hand(total, False, 3) for total in range(16, BUST + 1)), NATURAL, None)


class Position(NamedTuple):
    """Where the player's side of a round stands.

    Attributes:
        phase: What it waits for.
        hand: The hand being played.
        can_split: Whether that is a pair, with room for another hand.
        bet: The bet on it: 1, or 2 once doubled.
        surrendered: Whether it was given up.
        splits: The number of splits so far.
        split_card: The value of the cards that were split.
        waiting: How many of those cards wait to start a hand.
    """

    phase: int = DRAWING
    hand: Hand = Hand()
    can_split: bool = False
    bet: int = 1
    surrendered: bool = False
    splits: int = 0
    split_card: int = 0
    waiting: int = 0

    @property
    def is_natural(self) -> bool:
        return self.hand.is_natural and not self.splits

    @property
    def result(self) -> Hand | None:
        """The one of `RESULTS` that the hand comes to if it ends here."""
        if self.surrendered:
            return None
        return NATURAL if self.is_natural else RESULTS[min(max(self.hand.total, 16), BUST) - 16]

    def finished(self) -> "Position":
        return self._replace(phase=FINISHED if self.waiting else OVER)

    def next_hand(self) -> "Position":
        """The next split hand, before its second card."""
        card = self.split_card
        return Position(hand=hand_of(card), splits=self.splits, split_card=card, waiting=self.waiting - 1)


@dataclass(frozen=True)
class HouseRules:
    """The rules that differ between casinos. `BlackjackCasinoEnv` describes each."""

    dealer_hits_soft_17: bool
    blackjack_pays: float
    double_after_split: bool
    max_hands: int
    surrender: bool

    def allows(self, position: Position, action: int) -> bool:
        """Whether the player may take this action, once the dealer has peeked and found no natural."""
        if action == STAND or position.is_natural:
            return action == STAND
        if action == DOUBLE:
            return position.hand.cards == 2 and (self.double_after_split or not position.splits)
        if action == SURRENDER:
            return self.surrender and position.hand.cards == 2 and not position.splits
        return action == HIT or position.can_split

    def after_action(self, position: Position, action: int) -> Position:
        """Where an action leads, before any card that it calls for. One that is not allowed stands."""
        if action == STAND or not self.allows(position, action):
            return position.finished()
        if action == SURRENDER:
            return position._replace(surrendered=True).finished()
        if action == SPLIT:
            card = ACE if position.hand.usable_ace else position.hand.total // 2
            return Position(
                splits=position.splits + 1, split_card=card, waiting=position.waiting + 2
            ).next_hand()
        return position._replace(phase=DRAWING, can_split=False, bet=2 if action == DOUBLE else 1)

    def after_card(self, position: Position, value: int) -> Position:
        """Where a card of this value leads."""
        _, held, _, bet, _, splits, split_card, waiting = position
        hand = held.plus(value)
        if hand.cards < 2:
            return position._replace(hand=hand)
        is_last_card = hand.is_bust or bet == 2 or split_card == ACE
        can_split = held == hand_of(value) and splits + 1 < self.max_hands and not is_last_card
        if splits and not waiting:
            # Forget what no longer matters, so that positions which play alike are one.
            split_card, splits = 0, splits if can_split else self.max_hands - 1
        position = Position(DECIDING, hand, can_split, bet, False, splits, split_card, waiting)
        return position.finished() if is_last_card else position

    def payout(self, result: Hand | None, dealer: Hand) -> float:
        """What a bet of 1 wins on one of `RESULTS`."""
        if result is None:
            return -0.5
        if dealer.is_natural:
            return 0.0 if result.is_natural else -1.0
        return self.blackjack_pays if result.is_natural else showdown(result, dealer)
