"""The worlds of casino Blackjack: `dealing.py` compiled, with a shoe or with an infinite deck."""

from functools import partial

from gym_mc.jit import inline, outline
from gym_mc.random import Rng, integer
from gym_mc.spaces import Flags, Indices
from gym_mc.worlds import dealing
from gym_mc.worlds.base import Dynamics, World
from gym_mc.worlds.dealing import (
    DECIDING,
    N_RANKS,
    Casino,
    betting_count,
    observe,
    packed,
    shuffle_more,
    take,
    true_count,
    unpacked,
)

# These stay plain functions for Python, and compiled code may now call them too.
for _function in (packed, unpacked, take, true_count, betting_count, observe):
    inline(_function)
outline(shuffle_more)


@inline
def _draw_from_shoe(casino: Casino, rng: Rng, wanted: bool) -> int:
    return take(casino, integer, rng, wanted)


@inline
def _draw_from_infinite_deck(casino: Casino, rng: Rng, wanted: bool) -> int:
    return 1 + integer(rng, N_RANKS)


def _compiled(dynamics: Dynamics) -> Dynamics:
    return dynamics._replace(reset=inline(dynamics.reset), step=inline(dynamics.step))


SHOE = _compiled(dealing.dynamics(_draw_from_shoe, has_shoe=True))
INFINITE_DECK = _compiled(dealing.dynamics(_draw_from_infinite_deck, has_shoe=False))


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
