"""Casino Blackjack with an infinite deck as a finite model, derived from the tables of its rules.

A state is a position and the dealer's card, which is all that an observation shows. The last hand of a round
pays what it wins. An earlier split hand pays its mean, as it does in play; what play adds once the dealer
has drawn is zero on average, and is left out.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gym_mc.envs.blackjack.rules import RANK_VALUES, hand_of
from gym_mc.envs.casino.rules import ACTIONS, STAND, HouseRules
from gym_mc.envs.casino.tables import DEALER_NATURAL, N_DEALER_CARDS, Tables, tables_for
from gym_mc.model import Model
from gym_mc.spaces import Flags, Floats, Indices
from gym_mc.worlds.dealing import DECIDING, DRAWING, FINISHED, OVER, ROW

_VALUES, _RANKS_OF_VALUE = np.unique(RANK_VALUES, return_counts=True)
_CHANCES = _RANKS_OF_VALUE / len(RANK_VALUES)


@lru_cache(maxsize=4)
def model_for(rules: HouseRules) -> Model:
    """The model of the game under these rules."""
    tables = tables_for(rules)
    casino = tables.casino
    after = casino.after_action.reshape(-1, ROW)
    _, dealt, dealt_chances, _ = _deal_on(tables, np.zeros(1, np.int64))
    first = np.bincount(dealt, dealt_chances, len(after))

    def outcomes_in(positions: Indices, actions: Sequence[int]) -> tuple[Any, ...]:
        # No action is taken once the round is over, but every pair needs an outcome.
        moves = np.where(
            casino.phase[positions, None] == OVER, positions[:, None], after[positions][:, actions]
        )
        return positions, *_deal_on(tables, moves.ravel())

    played = outcomes_in(np.flatnonzero(np.isin(casino.phase, (DECIDING, OVER))), ACTIONS)
    # Against a dealer's natural, every action stands.
    stopped = outcomes_in(np.union1d(dealt, after[dealt, STAND]), [STAND] * len(ACTIONS))
    blocks, n_states = [], 0
    for card, chance in enumerate(_chances_after_peek()):
        positions, *outcomes = stopped if card == DEALER_NATURAL else played
        pair, reached, *columns = _paid(tables, card, *outcomes)
        observation = casino.observation[positions] + card * casino.dealer_stride
        next_state = n_states + positions.searchsorted(reached)
        blocks.append((observation, chance * first[positions], np.bincount(pair), next_state, *columns))
        n_states += len(positions)
    observation, initial, counts, next_state, probability, reward, ends = map(
        np.concatenate, zip(*blocks, strict=True)
    )
    offsets, legal = np.append(0, counts.cumsum()), tables.legal[observation]
    return Model(len(ACTIONS), observation, initial, offsets, probability, next_state, reward, ends, legal)


def _chances_after_peek() -> Floats:
    """The probability of each dealer's card that an observation can show."""
    chances = np.zeros(N_DEALER_CARDS)
    for up, up_chance in zip(_VALUES, _CHANCES, strict=True):
        for hole, hole_chance in zip(_VALUES, _CHANCES, strict=True):
            chances[DEALER_NATURAL if hand_of(up, hole).is_natural else up] += up_chance * hole_chance
    return chances


def _deal_on(tables: Tables, starts: Indices) -> tuple[Indices, Indices, Floats, Floats]:
    """Deal from each of these positions until the player must act or the round is over.

    Returns:
        For each outcome, in order: which start it follows, where it stops, its probability, and the mean bets
        on each result of the split hands that finished on the way.
    """
    casino = tables.casino
    after = casino.after_card.reshape(-1, ROW)
    distinct, which = np.unique(starts.astype(np.int64), return_inverse=True)
    start, position, probability = np.arange(len(distinct)), distinct, np.ones(len(distinct))
    bets = np.zeros((len(start), ROW))
    while np.isin(casino.phase[position], (DRAWING, FINISHED)).any():
        finished = np.flatnonzero(casino.phase[position] == FINISHED)
        bets[finished, casino.result[position[finished]]] += casino.bet[position[finished]]
        position[finished] = casino.after_action[position[finished] * ROW]

        draws = casino.phase[position, None] == DRAWING
        chances = probability[:, None] * np.where(draws, _CHANCES, _VALUES == 1)
        reached = after[position][:, _VALUES].astype(np.int64)
        source, card = chances.nonzero()
        # Paths from one start that meet become one outcome.
        keys, merged = np.unique(start[source] * len(after) + reached[source, card], return_inverse=True)
        start, position = np.divmod(keys, len(after))
        probability = np.bincount(merged, chances[source, card]).astype(float)
        share = chances[source, card] / probability[merged]
        bets = np.column_stack([np.bincount(merged, share * column[source]) for column in bets.T])

    counts = np.bincount(start)
    pair = np.arange(len(starts)).repeat(counts[which])
    rows = np.arange(len(pair)) + (counts.cumsum()[which] - counts[which].cumsum())[pair]
    return pair, position[rows], probability[rows], bets[rows]


def _paid(
    tables: Tables, card: int, pair: Indices, position: Indices, probability: Floats, bets: Floats
) -> tuple[Indices, Indices, Floats, Floats, Flags]:
    """Those outcomes against one dealer's card. One that ends the round becomes one for each payout."""
    casino = tables.casino
    payout = casino.payout.reshape(-1, ROW)
    amounts = np.unique(payout)
    amount_chances = np.tensordot(tables.dealer_ends[card], payout[..., None] == amounts, 1)
    ends = casino.phase[position] == OVER
    chances = np.where(ends[:, None], amount_chances[casino.result[position]], amounts == 0)
    source, amount = chances.nonzero()
    earlier_hands = bets @ (amount_chances @ amounts)
    reward = earlier_hands[source] + casino.bet[position[source]] * amounts[amount]
    return pair[source], position[source], probability[source] * chances[source, amount], reward, ends[source]
