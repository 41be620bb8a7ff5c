"""The worlds of casino Blackjack: `dealing.py` compiled, with a shoe or with an infinite deck."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline, outline
from gym_mc.random import Rng, random_bits, scale
from gym_mc.spaces import Flags, Indices
from gym_mc.worlds import dealing
from gym_mc.worlds.base import Dynamics, World
from gym_mc.worlds.dealing import DECIDING, LEFT, N_RANKS, Casino, NextCards, next_in_shoe, observe, unpacked

# These stay plain functions for Python, and compiled code may now call them too.
for _function in (dealing.packed, unpacked, next_in_shoe, dealing.true_count, dealing.betting_count, observe):
    inline(_function)
outline(dealing.shuffle_more)


@inline
def _shuffle(cards: NDArray[np.uint8], start: int, stop: int, rng: Rng) -> None:
    """Fisher and Yates's shuffle, from the end. Each random word has bits enough for three swaps."""
    for first in range(stop, start, -3):
        bits = random_bits(rng)
        for swap in range(3):
            choices = np.uint64(max(first - swap, 1))
            last, other = choices - np.uint64(1), scale(bits, choices)
            cards[last], cards[other] = cards[other], cards[last]
            bits *= choices


@inline
def _next_in_shoe(casino: Casino, rng: Rng) -> NextCards:
    return next_in_shoe(casino, _shuffle, rng)


@inline
def _deal_from_shoe(casino: Casino, rng: Rng, n: int) -> None:
    casino.shoe[LEFT] -= n


@inline
def _card(bits: np.uint64, shift: int) -> int:
    """Read as a fraction in base 13, random bits hold a card in each digit. `shift` skips some digits."""
    return 1 + int(np.int64(scale(bits * np.uint64(shift), np.uint64(N_RANKS))))


@inline
def _any_cards(casino: Casino, rng: Rng) -> NextCards:
    bits = random_bits(rng)
    return _card(bits, 1), _card(bits, 13), _card(bits, 13 * 13), _card(bits, 13 * 13 * 13)


@inline
def _deal_from_infinite_deck(casino: Casino, rng: Rng, n: int) -> None:
    """Dealing does not change an infinite deck."""


def _compiled(dynamics: Dynamics) -> Dynamics:
    return dynamics._replace(reset=inline(dynamics.reset), step=inline(dynamics.step))


SHOE = _compiled(dealing.dynamics(_next_in_shoe, _deal_from_shoe, has_shoe=True))
INFINITE_DECK = _compiled(dealing.dynamics(_any_cards, _deal_from_infinite_deck, has_shoe=False))


def casino_world(casino: Casino, decisions: Indices, legal: Flags, most_at_stake: float) -> World:
    """The world that plays on this casino's own shoe, if it has one."""
    has_shoe = len(casino.cards) > 0
    dynamics, rewards = SHOE if has_shoe else INFINITE_DECK, (-most_at_stake, most_at_stake)
    can_resume = partial(_is_decision, casino)
    return World(
        dynamics,
        casino,
        decisions,
        rewards,
        can_resume,
        legal,
        has_memory=has_shoe,
        chosen_starts=not has_shoe,
    )


def _is_decision(casino: Casino, state: int, observation: int, steps: int) -> bool:
    position, up, hole, _ = unpacked(state)
    is_state = state >= 0 and position < len(casino.phase) and max(up, hole) <= N_RANKS
    is_open = is_state and casino.phase[position] == DECIDING and (up == 0) == (hole == 0)
    return bool(is_open and observe(casino, int(state)) == observation)
