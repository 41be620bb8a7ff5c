"""The house rules worked out for every position in advance, so that dealing a card is one look-up."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.checks import whole_number
from gym_mc.envs.blackjack.model import final_hands
from gym_mc.envs.blackjack.rules import RANK_VALUES, Hand, dealer_hits, hand_of
from gym_mc.envs.blackjack.tables import HAND_AFTER, HANDS, numbered
from gym_mc.envs.casino.rules import ACE, ACTIONS, BUST, NATURAL, RESULTS, STAND, HouseRules, Position
from gym_mc.spaces import Flags, Floats, Indices
from gym_mc.worlds.dealing import DECIDING, DRAWING, FINISHED, MAX_COUNT, NO_CARD, ROW, Casino, packed

# The dealer's card in an observation, from 1 to 10, or this once the peek has found a natural.
DEALER_NATURAL = 0
N_DEALER_CARDS = 11
# The fourth part of an observation.
MORE_CARDS, TWO_CARDS, PAIR = range(3)

_HI_LO = [0, *((2 <= value <= 6) - (value in (ACE, 10)) for value in RANK_VALUES)]
# Multiples of this add up without rounding, even as float32, so a round's rewards sum to its exact winnings.
_SMALLEST_COIN = 2.0**-18


class Split(NamedTuple):
    """What the fifth part of an observation stands for, after a split.

    Attributes:
        waiting: The number of hands still to be played after this one.
        card: The value of the card that each of them holds, or 0 if there are none.
        splits_left: How many more splits the round may still come to.
    """

    waiting: int
    card: int
    splits_left: int


@dataclass(frozen=True, eq=False)
class Tables:
    """All that follows from one set of rules.

    Attributes:
        positions: Every position, by its number.
        splits: What each value of an observation's fifth part stands for. None is a round with no split.
        sizes: The size of each part of an observation.
        casino: The tables that play reads, with an infinite deck.
        decisions: In order, the observations that call for an action.
        legal: For each observation and action, whether the action may be taken.
        dealer_ends: At `[dealer's card, hand]`, the probability that the dealer stops there, after the peek.
    """

    positions: list[Position]
    splits: list[Split | None]
    sizes: tuple[int, ...]
    casino: Casino
    decisions: Indices
    legal: Flags
    dealer_ends: Floats

    @cached_property
    def observations(self) -> Indices:
        """Every observation, by its index."""
        return np.indices(self.sizes).reshape(len(self.sizes), -1).T.copy()


@lru_cache(maxsize=16)
def tables_for(rules: HouseRules, has_shoe: bool = False, shows_count: bool = False) -> Tables:
    """The tables for one set of rules and one kind of observation."""
    positions, after = numbered(Position(), partial(_successors, rules))
    phase = np.array([position.phase for position in positions], np.uint8)
    deciding = np.flatnonzero(phase == DECIDING)

    split_of = [_split(rules, position, has_shoe) for position in positions]
    # A shoe with no count keeps the infinite deck's space, so that an agent can move from one to the other.
    listed = (_split(rules, positions[index], shows_count) for index in deciding)
    brief = [Split(0, 0, 0), Split(0, 0, 1)][: rules.max_hands]
    # Those that take more hands come later, so that a number means the same under any `max_hands`.
    splits = [None, *brief, *sorted(set(filter(None, listed)).difference(brief), key=_by_hands)]
    sizes = (BUST + 1, N_DEALER_CARDS, 2, PAIR + 1, len(splits), *[2 * MAX_COUNT + 1] * shows_count)
    strides = np.cumprod([1, *sizes[:0:-1]])[::-1]
    numbers = {split: number for number, split in enumerate(splits)}
    seen = [(*seen_of(each), numbers.get(split, 0)) for each, split in zip(positions, split_of, strict=True)]
    observation = np.array(seen) @ strides[[0, 2, 3, 4]]

    legal = np.tile(np.equal(ACTIONS, STAND), (math.prod(sizes), 1))
    allowed = np.array([[rules.allows(positions[index], action) for action in ACTIONS] for index in deciding])
    just_dealt = [index for index in deciding if positions[index].hand.cards == 2 and not split_of[index]]
    chosen_start = np.zeros(len(legal), np.uint32)
    for card in range(N_DEALER_CARDS):
        starts: Any = np.array(just_dealt) if card == DEALER_NATURAL else deciding
        # The count is the last part, so its values are neighbours.
        indices = observation[starts, None] + card * strides[1] + np.arange(strides[4])
        chosen_start[indices] = packed(starts, card, NO_CARD, 0)[:, None]  # type: ignore[index]
        if card != DEALER_NATURAL:
            legal[indices] = allowed[:, None]
    legal.flags.writeable = False

    dealer_ends = np.array([_dealer_ends(rules, card) for card in range(N_DEALER_CARDS)])
    payout = np.array([[rules.payout(result, dealer) for result in RESULTS] for dealer in HANDS])
    mean_payout = np.round(dealer_ends @ payout / _SMALLEST_COIN) * _SMALLEST_COIN
    two_cards = [[NO_CARD, *HAND_AFTER[hand]] for hand in HAND_AFTER[0]]
    hits = np.array([dealer_hits(hand, rules.dealer_hits_soft_17) for hand in HANDS])
    casino = Casino(
        phase=phase,
        after_action=_flat(after, np.uint16),
        after_card=_drawing(_flat(after, np.uint16), phase == DRAWING),
        result=np.array([RESULTS.index(position.result) for position in positions], np.uint8),
        bet=np.array([position.bet for position in positions], np.uint8),
        observation=observation.astype(np.uint32),
        dealer_stride=int(strides[1]),
        chosen_start=chosen_start,
        dealer_start=_flat([[HANDS.index(NATURAL)], *two_cards], np.uint16) * ROW,
        dealer_after=_drawing(_flat(([NO_CARD, *row] for row in HAND_AFTER), np.uint16), hits) * ROW,
        dealer_hits=hits.repeat(ROW),
        payout=_flat(payout.tolist(), np.float64),
        mean_payout=_flat(mean_payout[[DEALER_NATURAL, *RANK_VALUES]].tolist(), np.float64),
        tags=np.array(_HI_LO, np.int8),
        shows_count=shows_count,
        cards=np.zeros(0, np.uint8),
        running_count=np.zeros(1, np.int64),
        shoe=np.zeros(4, np.int64),
        cut=0,
    )
    return Tables(positions, splits, sizes, casino, np.flatnonzero(chosen_start), legal, dealer_ends)


def seen_of(position: Position) -> tuple[int, int, int]:
    """What an observation shows of the hand: its total, its usable ace, and its kind."""
    hand = position.hand
    kind = PAIR if position.can_split else TWO_CARDS if hand.cards == 2 else MORE_CARDS
    return min(hand.total, BUST), int(hand.usable_ace), kind


def count_part(true_count: int, shows_count: bool) -> list[int]:
    """How an observation ends at this true count."""
    if true_count and not shows_count:
        raise ValueError('Without count="hi-lo" the player sees no true count.')
    return [MAX_COUNT + whole_number("true_count", true_count, -MAX_COUNT, MAX_COUNT)] * shows_count


def _successors(rules: HouseRules, position: Position) -> list[Position]:
    """What can follow a position: by card if it waits for one, and otherwise by action."""
    if position.phase == DRAWING:
        by_value = {value: rules.after_card(position, value) for value in set(RANK_VALUES)}
        return [position, *map(by_value.__getitem__, RANK_VALUES)]
    if position.phase == DECIDING:
        return [rules.after_action(position, action) for action in ACTIONS]
    return [position.next_hand()] if position.phase == FINISHED else []


def _by_hands(split: Split) -> tuple[int, Split]:
    return max(split.waiting, 1) + split.splits_left, split


def _split(rules: HouseRules, position: Position, in_brief: bool) -> Split | None:
    if not position.splits:
        return None
    if in_brief:  # a shoe has no chosen starts, and play seldom comes to each kind of split
        return Split(0, 0, int(position.can_split))
    return Split(position.waiting, position.split_card, rules.max_hands - 1 - position.splits)


def _dealer_ends(rules: HouseRules, card: int) -> Floats:
    ends: dict[Hand, float] = {NATURAL: 1.0}
    if card != DEALER_NATURAL:
        ends = final_hands(hand_of(card), partial(dealer_hits, hits_soft_17=rules.dealer_hits_soft_17))
        ends[NATURAL] = 0.0
    total = sum(ends.values())
    return np.array([ends.get(hand, 0.0) / total for hand in HANDS])


def _flat(rows: Iterable[Sequence[float]], dtype: type) -> NDArray[Any]:
    return np.array([[*row, *[0] * (ROW - len(row))] for row in rows], dtype).ravel()


def _drawing(after: NDArray[Any], draws: Flags) -> NDArray[Any]:
    """A flat table in which the rows that take no card lead back to themselves."""
    return np.where(draws.repeat(ROW), after, np.arange(len(draws), dtype=after.dtype).repeat(ROW))
