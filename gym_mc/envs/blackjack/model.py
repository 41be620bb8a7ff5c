"""Blackjack as a finite model, derived from the card rules."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from gym_mc.envs.blackjack.rules import DEALER_CARDS, OBSERVATIONS, RANK_VALUES, Hand, Rules, hand_of
from gym_mc.envs.blackjack.tables import HANDS
from gym_mc.model import Model

Outcome = tuple[float, int, float, bool]


def final_hands(start: Hand, takes_card: Callable[[Hand], bool]) -> dict[Hand, float]:
    """The probability of each hand that drawing from `start` can stop on."""
    final: dict[Hand, float] = defaultdict(float)
    drawing = {start: 1.0}
    while drawing:
        drawn: dict[Hand, float] = defaultdict(float)
        for hand, probability in drawing.items():
            if takes_card(hand):
                for value in RANK_VALUES:
                    drawn[hand.plus(value)] += probability / len(RANK_VALUES)
            else:
                final[hand] += probability
        drawing = drawn
    return final


@cache
def model_for(rules: Rules) -> Model:
    """The model of a game. A state is the player's hand and the dealer's card; a natural is its own state."""
    dealt = final_hands(Hand(), rules.player_is_dealt)
    # Drawing can reach any hand that is not dealt on, and the number of cards matters only in a natural.
    hands = {_merged(hand) for hand in HANDS if not rules.player_is_dealt(hand)}
    ordered = sorted(hands, key=lambda hand: (hand.is_natural, hand))
    states = [(hand, card) for hand in ordered for card in DEALER_CARDS]
    number = {state: index for index, state in enumerate(states)}
    dealer_ends = {card: final_hands(hand_of(card), rules.dealer_hits) for card in DEALER_CARDS}

    def stick(hand: Hand, card: int) -> list[Outcome]:
        rewards: dict[float, float] = defaultdict(float)
        for dealer, probability in dealer_ends[card].items():
            rewards[rules.payout(hand, dealer)] += probability
        return [(probability, number[hand, card], reward, True) for reward, probability in rewards.items()]

    def hit(hand: Hand, card: int) -> list[Outcome]:
        if hand.is_bust:  # never acted in, but every pair needs an outcome
            return stick(hand, card)
        outcomes = []
        for value in sorted(set(RANK_VALUES)):
            drawn = hand.plus(value)
            reward = rules.payout(drawn, hand_of(card)) if drawn.is_bust else 0.0
            outcomes.append((_chance_of(value), number[drawn, card], reward, drawn.is_bust))
        return outcomes

    initial = np.zeros(len(states))
    for hand, probability in dealt.items():
        for card in DEALER_CARDS:
            initial[number[_merged(hand), card]] += probability * _chance_of(card)
    model = Model.from_table([(stick(*state), hit(*state)) for state in states], initial)
    seen = [(hand.total, card, hand.usable_ace) for hand, card in states]
    return replace(model, observation=OBSERVATIONS.indices(seen))


def as_dealt(rules: Rules, cards: list[int], rng: np.random.Generator) -> list[int]:
    """The player's `Rules.starting_cards`, but a soft 21 is a natural as often as one that is dealt."""
    return [1, 10] if cards == [1, 5, 5] and rng.random() < _share_of_naturals(rules) else cards


@cache
def _share_of_naturals(rules: Rules) -> float:
    dealt = final_hands(Hand(), rules.player_is_dealt)
    return dealt[hand_of(1, 10)] / (dealt[hand_of(1, 10)] + dealt[hand_of(1, 5, 5)])


def _chance_of(value: int) -> float:
    return RANK_VALUES.count(value) / len(RANK_VALUES)


def _merged(hand: Hand) -> Hand:
    """The number of cards matters only in a natural."""
    return hand if hand.is_natural else hand._replace(cards=3)
