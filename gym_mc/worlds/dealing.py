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
# Cards are looked at this many at a time.
LOOK_AHEAD = 4
# The places in `Casino.shoe`: the number of cards left, how many of those have yet to be put in random order,
# and the cards left and the running count before this round's deal.
LEFT, UNSHUFFLED, LEFT_AT_DEAL, COUNT_AT_DEAL = range(4)
# Cards are shuffled this far past the cut card, which is enough for most rounds.
_SPARE_CARDS = 10
# Masking an index with this tells the compiler that it does not count from the end.
_UNSIGNED = 2**31 - 1

NextCards = tuple[int, int, int, int]
# `(cards, start, stop, rng)` shuffles `cards[:stop]`, far enough that `cards[start:stop]` is a random sample.
Shuffle = Callable[[Any, int, int, Any], None]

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
            A dealer's hand is numbered by where its row begins.
        dealer_after: At `[dealer's hand, card]`, the next hand. It is the same one if the dealer stands.
        dealer_hits: For each hand, whether the dealer takes a card.
        payout: At `[dealer's hand, result]`, what a bet of 1 wins.
        mean_payout: At `[up card, result]`, the mean of that with an infinite deck.
        tags: What each card adds to the running count.
        shows_count: Whether the observation ends with the true count.
        cards: The shoe's cards, which are dealt from the end. An infinite deck has none.
        running_count: For each number of cards left, the sum of the tags of the others.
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
    running_count: Any
    shoe: Any
    cut: int


def packed(position: int, up: int, hole: int, stakes: int) -> int:
    return position | up << UP_SHIFT | hole << HOLE_SHIFT | stakes << STAKES_SHIFT


def unpacked(state: int) -> tuple[int, int, int, int]:
    return state & 0xFFFF, state >> UP_SHIFT & 15, state >> HOLE_SHIFT & 15, state >> STAKES_SHIFT


def shuffle_more(casino: Casino, shuffle: Shuffle, rng: Any) -> None:
    """Put the next cards in random order. Those that no round will reach are left as they are."""
    cards, shoe, first = casino.cards, casino.shoe, casino.shoe[LEFT]
    if first < LOOK_AHEAD:  # the round has come to the last cards, so the discards are shuffled back in
        for place in range((len(cards) - first) // 2):  # reversing moves the cards on the table to the end
            low, high = first + place, len(cards) - 1 - place
            cards[low], cards[high] = cards[high], cards[low]
        shoe[LEFT] += len(cards) - shoe[LEFT_AT_DEAL]
        first = len(cards)
    shoe[UNSHUFFLED] = max(min(shoe[LEFT], casino.cut) - _SPARE_CARDS, 0)
    shuffle(cards, shoe[UNSHUFFLED], shoe[LEFT], rng)
    if casino.shows_count:
        count = casino.running_count[first]
        for place in range(first - 1, shoe[UNSHUFFLED] - 1, -1):
            count += casino.tags[cards[place & _UNSIGNED]]
            casino.running_count[place & _UNSIGNED] = count


def next_in_shoe(casino: Casino, shuffle: Shuffle, rng: Any) -> NextCards:
    cards, shoe = casino.cards, casino.shoe
    if shoe[LEFT] < shoe[UNSHUFFLED] + LOOK_AHEAD:
        shuffle_more(casino, shuffle, rng)
    last = (shoe[LEFT] - LOOK_AHEAD) & _UNSIGNED
    return cards[last + 3], cards[last + 2], cards[last + 1], cards[last]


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
        running_count = casino.running_count[casino.shoe[LEFT]] - casino.tags[hole]
        index += MAX_COUNT + true_count(running_count, casino.shoe[LEFT] + (hole != NO_CARD))
    return index


def dynamics(
    next_cards: Callable[[Casino, Any], NextCards], deal: Callable[[Casino, Any, int], None], has_shoe: bool
) -> Dynamics:
    """The game in which `next_cards(casino, rng)` shows what comes next and `deal(casino, rng, n)` takes n.

    The tables ignore a card that a hand does not want. So play looks up every card and then counts how many
    were wanted, which is quicker than an `if` for each: the processor could only guess its outcome.
    """

    def reset(casino: Casino, observation: int, rng: Any) -> int:
        natural = casino.dealer_start[NO_CARD]
        if has_shoe:
            shoe = casino.shoe
            if shoe[LEFT] <= casino.cut:
                shoe[LEFT] = shoe[UNSHUFFLED] = len(casino.cards)
            shoe[LEFT_AT_DEAL], shoe[COUNT_AT_DEAL] = shoe[LEFT], casino.running_count[shoe[LEFT] & _UNSIGNED]
        elif observation != ANY_START:
            position, up, hole, _ = unpacked(casino.chosen_start[observation])
            while up != NO_CARD and (hole == NO_CARD or casino.dealer_start[up * ROW + hole] == natural):
                hole = next_cards(casino, rng)[0]
            return packed(position, up, hole, 0)
        up, hole, first, second = next_cards(casino, rng)
        deal(casino, rng, 4)
        position = casino.after_card[casino.after_card[first] * ROW + second]
        goes_on = casino.dealer_start[up * ROW + hole] != natural  # the peek
        return packed(position, up * goes_on, hole * goes_on, 0)

    def step(casino: Casino, state: int, action: int, rng: Any) -> tuple[int, float, bool]:
        position, up, hole, stakes = unpacked(state)
        position = casino.after_action[position * ROW + (STAND if up == NO_CARD else action & 7)]
        reward = 0.0
        while True:
            card = next_cards(casino, rng)[0]
            deal(casino, rng, int(casino.phase[position] == DRAWING))
            position = casino.after_card[position * ROW + card]
            if casino.phase[position] == OVER:
                break
            if casino.phase[position] == DECIDING:
                return packed(position, up, hole, stakes), reward, False
            if casino.phase[position] == FINISHED:
                # Paying this hand's mean now keeps it out of the values of the hands that follow.
                result, bet = casino.result[position], casino.bet[position]
                reward += bet * casino.mean_payout[up * ROW + result]
                if result < N_STANDING:
                    stakes += bet * (1 << STAKE_BITS * result)
                position = casino.after_action[position * ROW]

        result, dealer = casino.result[position], casino.dealer_start[up * ROW + hole]
        # Against a hand that does not stand the dealer takes no card, and the total makes no difference.
        plays = (result < N_STANDING) | (stakes > 0)
        while True:
            wanted = 0
            for card in next_cards(casino, rng):
                wanted += casino.dealer_hits[dealer]
                dealer = casino.dealer_after[dealer + card]
            deal(casino, rng, wanted * plays)
            if not (casino.dealer_hits[dealer] & plays):
                break
        reward += casino.bet[position] * casino.payout[dealer + result]
        if stakes:
            for earlier in range(N_STANDING):
                owed = casino.payout[dealer + earlier] - casino.mean_payout[up * ROW + earlier]
                reward += owed * ((stakes >> STAKE_BITS * earlier) % 2**STAKE_BITS)
        return packed(position, up, NO_CARD, 0), reward, True

    return Dynamics(reset, step, observe, reset_is_pure=not has_shoe)
