"""A round of casino Blackjack, dealt card by card from tables of its rules.

This is plain Python that loads no Numba. The environment calls it as it is, and `shoe.py` compiles it.

A *position* numbers where the player's side of a round stands. A card is its rank, from 1 (ace) to 13.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gym_mc.worlds.base import ANY_START, Dynamics

# What a position waits for: a card, an action, the next split hand, or the dealer.
DRAWING, DECIDING, FINISHED, OVER = range(4)
STAND = 0
NO_CARD = 0
N_RANKS = 13
# A table with two indices is flat, in rows of this length, which saves compiled code a multiplication.
ROW = 16
# The first results are hands that stand, on 16 or less and on 17 to 21. Only they need the dealer to play.
N_STANDING = 6
# The true count is cut off at this, either way.
MAX_COUNT = 10
# The places in `Casino.shoe`: the cards left and the running count, now and before this round's deal, and how
# many of the cards left have yet to be put in random order.
LEFT, RUNNING_COUNT, LEFT_AT_DEAL, COUNT_AT_DEAL, UNSHUFFLED = range(5)
# Cards are shuffled this far past the cut card, which is enough for most rounds.
_SPARE_CARDS = 8
# Masking an index with this tells the compiler that it does not count from the end.
_UNSIGNED = 2**31 - 1

# A state's low bits hold the position and the dealer's two cards. Above them are the stakes: for each
# standing result, the bets on split hands that have finished with it and wait for the dealer.
UP_SHIFT, HOLE_SHIFT, STAKES_SHIFT, STAKE_BITS = 16, 20, 24, 5


class Casino(NamedTuple):
    """The house rules as tables, and the shoe.

    Attributes:
        phase: For each position, what it waits for.
        after_action: At `[position, action]`, the next position. From a finished hand, the next hand.
        after_card: At `[position, card]`, the next position. It is the same one if that waits for no card.
        result: For each finished position, how its hand came out.
        bet: For each position, the bet on its hand.
        observation: For each position, the observation's index if the dealer's card and the count were 0.
        dealer_stride: What each point of the dealer's card adds to that index.
        chosen_start: For each observation, a state without its hole card.
        dealer_start: At `[up card, hole card]`, the dealer's hand. `[NO_CARD, NO_CARD]` is a natural.
        dealer_after: At `[dealer's hand, card]`, the next hand. It is the same one if the dealer stands.
        dealer_hits: For each hand, whether the dealer takes a card.
        payout: At `[dealer's hand, result]`, what a bet of 1 wins.
        mean_payout: At `[up card, result]`, the mean of that with an infinite deck.
        tags: What each card adds to the running count.
        shows_count: Whether the observation ends with the true count.
        cards: The shoe's cards, which are dealt from the end. An infinite deck has none.
        shoe: Where the dealing of those stands.
        cut: The shoe is shuffled when a round would begin with no more cards than this.
    """

    phase: Any
    after_action: Any
    after_card: Any
    result: Any
    bet: Any
    observation: Any
    dealer_stride: int
    chosen_start: Any
    dealer_start: Any
    dealer_after: Any
    dealer_hits: Any
    payout: Any
    mean_payout: Any
    tags: Any
    shows_count: bool
    cards: Any
    shoe: Any
    cut: int


def packed(position: int, up: int, hole: int, stakes: int) -> int:
    return position | up << UP_SHIFT | hole << HOLE_SHIFT | stakes << STAKES_SHIFT


def unpacked(state: int) -> tuple[int, int, int, int]:
    return state & 0xFFFF, state >> UP_SHIFT & 15, state >> HOLE_SHIFT & 15, state >> STAKES_SHIFT


def shuffle_more(casino: Casino, integer: Callable[[Any, int], int], rng: Any) -> None:
    """Put the next cards in random order. Those that the round will not reach can wait."""
    cards, shoe = casino.cards, casino.shoe
    if shoe[LEFT] == 0:  # the round has used the last card, so the discards come back
        for place in range(len(cards) // 2):  # reversing moves the cards on the table to the end
            other = len(cards) - 1 - place
            cards[place], cards[other] = cards[other], cards[place]
        shoe[LEFT] = len(cards) - shoe[LEFT_AT_DEAL]
        shoe[RUNNING_COUNT] -= shoe[COUNT_AT_DEAL]
    shoe[UNSHUFFLED] = max(min(shoe[LEFT], casino.cut) - _SPARE_CARDS, 0)
    for place in range(shoe[LEFT] - 1, shoe[UNSHUFFLED] - 1, -1):
        other = integer(rng, place + 1) & _UNSIGNED
        cards[place & _UNSIGNED], cards[other] = cards[other], cards[place & _UNSIGNED]


def take(casino: Casino, integer: Callable[[Any, int], int], rng: Any, wanted: bool) -> int:
    """The next card of the shoe, which stays there unless it is wanted."""
    shoe = casino.shoe
    if shoe[LEFT] == shoe[UNSHUFFLED]:
        if not wanted:
            return NO_CARD
        shuffle_more(casino, integer, rng)
    card: int = casino.cards[(shoe[LEFT] - 1) & _UNSIGNED]
    shoe[LEFT] -= wanted
    shoe[RUNNING_COUNT] += casino.tags[card] * wanted
    return card


def true_count(running_count: int, unseen: int) -> int:
    """The running count for each deck not yet seen, to the nearest whole number."""
    return min(max(math.floor(running_count * 52 / max(unseen, 1) + 0.5), -MAX_COUNT), MAX_COUNT)


def betting_count(casino: Casino) -> int:
    """The true count before this round's deal."""
    return true_count(casino.shoe[COUNT_AT_DEAL], casino.shoe[LEFT_AT_DEAL])


def observe(casino: Casino, state: int) -> int:
    position, up, hole, _ = unpacked(state)
    index: int = casino.observation[position] + min(up, 10) * casino.dealer_stride
    if casino.shows_count:
        running_count = casino.shoe[RUNNING_COUNT] - casino.tags[hole]
        index += MAX_COUNT + true_count(running_count, casino.shoe[LEFT] + (hole != NO_CARD))
    return index


def dynamics(draw: Callable[[Casino, Any, bool], int], has_shoe: bool) -> Dynamics:
    """The game whose cards come from `draw(casino, rng, wanted)`.

    A card that is not wanted is not dealt, and the tables ignore it. That is quicker than an `if`, whose
    outcome the processor could only guess.
    """

    def reset(casino: Casino, observation: int, rng: Any) -> int:
        natural = casino.dealer_start[NO_CARD]
        if has_shoe:
            shoe = casino.shoe
            if shoe[LEFT] <= casino.cut:
                shoe[LEFT] = shoe[UNSHUFFLED] = len(casino.cards)
                shoe[RUNNING_COUNT] = 0
            shoe[LEFT_AT_DEAL], shoe[COUNT_AT_DEAL] = shoe[LEFT], shoe[RUNNING_COUNT]
        elif observation != ANY_START:
            position, up, hole, _ = unpacked(casino.chosen_start[observation])
            while up != NO_CARD and (hole == NO_CARD or casino.dealer_start[up * ROW + hole] == natural):
                hole = draw(casino, rng, True)
            return packed(position, up, hole, 0)
        up, hole = draw(casino, rng, True), draw(casino, rng, True)
        position = casino.after_card[draw(casino, rng, True)]
        position = casino.after_card[position * ROW + draw(casino, rng, True)]
        goes_on = casino.dealer_start[up * ROW + hole] != natural  # the peek
        return packed(position, up * goes_on, hole * goes_on, 0)

    def step(casino: Casino, state: int, action: int, rng: Any) -> tuple[int, float, bool]:
        position, up, hole, stakes = unpacked(state)
        position = casino.after_action[position * ROW + (STAND if up == NO_CARD else action & 7)]
        position = casino.after_card[position * ROW + draw(casino, rng, casino.phase[position] == DRAWING)]
        reward = 0.0
        while casino.phase[position] != OVER:
            if casino.phase[position] == DECIDING:
                return packed(position, up, hole, stakes), reward, False
            if casino.phase[position] == DRAWING:
                position = casino.after_card[position * ROW + draw(casino, rng, True)]
            else:
                # Paying this hand's mean now keeps it out of the values of the hands that follow.
                result, bet = casino.result[position], casino.bet[position]
                reward += bet * casino.mean_payout[up * ROW + result]
                if result < N_STANDING:
                    stakes += bet * (1 << STAKE_BITS * result)
                position = casino.after_action[position * ROW]

        result, dealer = casino.result[position], casino.dealer_start[up * ROW + hole]
        plays = (result < N_STANDING) | (stakes > 0)
        for _ in range(3):  # the dealer seldom takes more
            dealer = casino.dealer_after[dealer * ROW + draw(casino, rng, plays & casino.dealer_hits[dealer])]
        while plays & casino.dealer_hits[dealer]:
            dealer = casino.dealer_after[dealer * ROW + draw(casino, rng, True)]
        reward += casino.bet[position] * casino.payout[dealer * ROW + result]
        if stakes:
            for earlier in range(N_STANDING):
                owed = casino.payout[dealer * ROW + earlier] - casino.mean_payout[up * ROW + earlier]
                reward += owed * ((stakes >> STAKE_BITS * earlier) % 2**STAKE_BITS)
        return packed(position, up, NO_CARD, 0), reward, True

    return Dynamics(reset, step, observe, reset_is_pure=not has_shoe)
