"""Lay a round's cards out on the table. Play keeps only totals, so this goes through the round again."""

from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement

from gym_mc.envs.blackjack.rendering import Cards
from gym_mc.envs.blackjack.rules import RANK_VALUES, hand_of
from gym_mc.envs.casino.rules import ACE, STAND, HouseRules, Position
from gym_mc.envs.casino.tables import Tables
from gym_mc.worlds.dealing import DECIDING, DRAWING, FINISHED, NO_CARD, OVER, unpacked

_KING = 13


def table_of(
    rules: HouseRules, tables: Tables, chosen: int | None, dealt: list[int], actions: Iterable[int]
) -> list[Cards]:
    """The dealer's cards and each of the player's hands.

    Args:
        rules: The house rules.
        tables: Their tables.
        chosen: The state that the round was started in, or None if it was dealt.
        dealt: The cards drawn, in order.
        actions: The actions taken.
    """
    cards: Iterator[int] = iter(dealt)
    if chosen is None:
        dealer, position, held = [next(cards), next(cards)], Position(), []
    else:
        number, up, hole, _ = unpacked(chosen)
        dealer, position = [ACE, _KING] if up == NO_CARD else [up, hole], tables.positions[number]
        held = _cards_for(position)
    has_natural = hand_of(*(RANK_VALUES[card - 1] for card in dealer)).is_natural
    moves = (STAND if has_natural else action for action in actions)

    done: list[tuple[list[int], Position]] = []
    waiting = [position.split_card] * position.waiting
    while position.phase != OVER:
        if position.phase == DRAWING:
            held.append(next(cards))
            position = rules.after_card(position, RANK_VALUES[held[-1] - 1])
        elif position.phase == FINISHED:
            done.append((held, position))
            held, position = [waiting.pop(0)], position.next_hand()
        elif (action := next(moves, None)) is None:
            break
        else:
            position = rules.after_action(position, action)
            if position.waiting > len(waiting):
                waiting.insert(0, held.pop())

    dealer = [*dealer, *cards] if position.phase == OVER else dealer[: 1 + has_natural]
    hands = [*done, (held, position), *(([card], Position()) for card in waiting)]
    table = [Cards("Dealer", [card - 1 for card in dealer])]
    for number, (held, end) in enumerate(hands, 1):
        remarks = {"doubled": end.bet == 2, "surrendered": end.surrendered}
        remarks["to play"] = end.phase == DECIDING and len(hands) > 1
        owner, ranks = f"Hand {number}" if position.splits else "Player", [card - 1 for card in held]
        table.append(Cards(owner, ranks, list(filter(remarks.get, remarks)), position.splits > 0))
    return table


def _cards_for(position: Position) -> list[int]:
    """Cards that make the hand of a chosen start, with no pair unless it is one."""
    firsts = [position.split_card] if position.split_card else range(10, 0, -1)
    others = [rest for n in (1, 2, 3) for rest in combinations_with_replacement(range(1, 11), n)]
    fitting = [
        [first, *rest] for first in firsts for rest in others if hand_of(first, *rest) == position.hand
    ]
    return min(fitting, key=lambda cards: ((cards[0] == cards[1]) != position.can_split, len(cards)))
