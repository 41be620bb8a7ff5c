"""The strategy card: what a policy does with its first two cards."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gym_mc.envs.casino.rules import ACTIONS, BUST, DOUBLE, STAND, SURRENDER
from gym_mc.envs.casino.tables import MORE_CARDS, N_DEALER_CARDS, PAIR, TWO_CARDS, count_part
from gym_mc.policies import policy_table
from gym_mc.spaces import Flags, Indices, table_indexers

LETTERS = "SHDPR"
DEALER_NAMES = ("2", "3", "4", "5", "6", "7", "8", "9", "10", "A")
_DEALER_CARDS = (*range(2, 11), 1)
# Each row's total, usable ace and kind of hand.
_ROWS = {
    "Hard": {str(total): (total, 0, TWO_CARDS) for total in range(5, 20)},
    "Soft": {f"A,{card}": (11 + card, 1, TWO_CARDS) for card in range(2, 10)},
    "Pairs": {f"{card},{card}": (2 * card, 0, PAIR) for card in range(2, 11)} | {"A,A": (12, 1, PAIR)},
}
_N_PARTS = 5
_TIE = 1e-9


class Panel(NamedTuple):
    """One part of the card. Its arrays have a row for each hand and a column for each dealer's card.

    Attributes:
        name: "Hard", "Soft" or "Pairs".
        hands: The name of each row.
        observations: Each cell's observation.
        actions: The action taken there.
        letters: Its letter. "Ds" and "Rs" stand on the same total in more cards, where "D" and "R" hit.
        departures: Whether the optimal policy does better.
    """

    name: str
    hands: list[str]
    observations: Indices
    actions: Indices
    letters: NDArray[np.str_]
    departures: Flags


def is_casino_space(space: Any) -> bool:
    """Whether this is the observation space of `BlackjackCasino-v0`, under any rules."""
    sizes = space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else []
    return len(sizes) >= _N_PARTS and sizes[:4] == [BUST + 1, N_DEALER_CARDS, 2, PAIR + 1]


def strategy_card(policy: Any, optimal: Any = None, true_count: int = 0) -> list[Panel]:
    """A policy's likeliest actions.

    Args:
        policy: Anything that `policy_table` takes.
        optimal: The exact solution of the game. It names the game if `policy` has no `observation_space`.
        true_count: Which count's card to give, for a policy that sees one.
    """
    space = getattr(policy, "observation_space", None) or optimal.observation_space
    if optimal is not None and not is_casino_space(optimal.observation_space):
        raise ValueError(
            "optimal must be the solution of BlackjackCasino-v0, as the policy is for that game."
        )
    count = count_part(true_count, len(space.nvec) > _N_PARTS)
    indexers = table_indexers(space, spaces.Discrete(len(ACTIONS)))

    def decide(observations: Indices) -> tuple[Indices, Flags]:
        rows = observations.reshape(-1, len(space.nvec))
        values = np.zeros((len(rows), len(ACTIONS)))
        if optimal is not None:
            values = optimal.action_values(rows[:, :_N_PARTS])
        legal = None if optimal is None else values != -np.inf
        chosen = policy_table(policy, *indexers, indexers[0].indices(rows), legal, keep_illegal=True).argmax(
            1
        )
        if legal is not None:
            chosen[~legal[np.arange(len(rows)), chosen]] = STAND
        is_worse = values[np.arange(len(rows)), chosen] < values.max(axis=1) - _TIE
        return chosen.reshape(observations.shape[:2]), is_worse.reshape(observations.shape[:2])

    # Without splitting, the fifth part of an observation has only two values, and there are no pairs.
    names = list(_ROWS) if space.nvec[4] > 2 else ["Hard", "Soft"]
    panels = []
    for name in names:
        hands = _ROWS[name].values()
        observations = np.array(
            [[(total, card, ace, kind, 0, *count) for card in _DEALER_CARDS] for total, ace, kind in hands]
        )
        longer = observations.copy()
        longer[..., 3] = MORE_CARDS
        (actions, departures), (otherwise, is_worse) = decide(observations), decide(longer)
        needs_two_cards = np.isin(actions, (DOUBLE, SURRENDER))
        letters = np.char.add(
            np.array([*LETTERS])[actions], np.where(needs_two_cards & (otherwise == STAND), "s", "")
        )
        departures |= needs_two_cards & is_worse
        panels.append(Panel(name, list(_ROWS[name]), observations, actions, letters, departures))
    return panels
