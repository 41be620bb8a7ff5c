"""Blackjack dealt card by card."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from gym_mc.checks import NO_EPISODE, checked_action, checked_choice, chosen_start
from gym_mc.envs.base import WorldEnv
from gym_mc.envs.blackjack.model import as_dealt, model_for
from gym_mc.envs.blackjack.rendering import Cards, show, signed
from gym_mc.envs.blackjack.rules import HIT, OBSERVATION_SIZES, OBSERVATIONS, RANK_VALUES, Rules
from gym_mc.envs.blackjack.tables import EMPTY_HAND, tables_for
from gym_mc.model import Model

# A random byte makes a card. Dropping the nine lowest values leaves 19 for each rank, and also drops the
# zero bytes that pad the words of a 32-bit generator.
_RANK_OF_BYTE = bytes(byte % len(RANK_VALUES) for byte in range(256))
_SPARE_BYTES = bytes(range(256 % len(RANK_VALUES)))


def _rule(name: str) -> Any:
    """One of the rules as an attribute. Setting it rebuilds the tables that play follows."""

    def change(env: "BlackjackInfiniteEnv", value: bool) -> None:
        env.rules = replace(env.rules, **{name: value})

    return property(lambda env: getattr(env.rules, name), change)


class BlackjackInfiniteEnv(WorldEnv):
    """Blackjack with an infinite deck: Example 5.1 of Sutton and Barto.

    The observation is `(player's total, dealer's card with ace = 1, usable ace)`. Action 0 sticks and 1
    hits. `reset(options={"state": (13, 2, 1)})` starts from a chosen observation.

    Args:
        sab: A player's natural beats everything but a dealer's natural, as in the book.
        natural: A winning natural pays 1.5.
        dealer_hits_soft_17: The dealer takes a card on 17 with a usable ace.
        auto_hit: The player is dealt cards until the total is at least 12, since hitting cannot bust.
        observation: `"array"` for a `MultiDiscrete` space, `"tuple"` for that of `Blackjack-v1`.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 2}  # noqa: RUF012

    sab = _rule("sab")
    natural = _rule("natural")
    dealer_hits_soft_17 = _rule("dealer_hits_soft_17")
    auto_hit = _rule("auto_hit")

    def __init__(
        self,
        sab: bool = True,
        natural: bool = False,
        dealer_hits_soft_17: bool = False,
        auto_hit: bool = True,
        observation: str = "array",
        render_mode: str | None = None,
    ) -> None:
        self._as_tuples = checked_choice("observation", observation, ("array", "tuple")) == "tuple"
        self.render_mode = checked_choice("render_mode", render_mode, (None, *self.metadata["render_modes"]))
        self.rules = Rules(sab, natural, dealer_hits_soft_17, auto_hit)
        hands = (
            spaces.Tuple([spaces.Discrete(size) for size in OBSERVATION_SIZES])
            if self._as_tuples
            else spaces.MultiDiscrete(list(OBSERVATION_SIZES))
        )
        super().__init__(hands, spaces.Discrete(2))
        # The ranks of this episode's cards in the order dealt: the dealer's first, the player's, the
        # dealer's others. The dealer never peeks, so the hole card can wait until the player sticks.
        # Drawing is spelt out in `reset` and `step`, where a call for each hand would slow play.
        self._shoe = b""
        self._dealt = 0
        self._player_end = 0
        self._player = EMPTY_HAND
        self._playing = False

    @property
    def rules(self) -> Rules:
        """The house rules in force."""
        return self._rules

    @rules.setter
    def rules(self, rules: Rules) -> None:
        self._tables = tables_for(rules, self._as_tuples)
        self._rules = rules

    @property
    def model(self) -> Model:
        """The outcomes under the rules in force."""
        return model_for(self._rules)

    @property
    def start_states(self) -> list[tuple[int, ...]]:
        """The observations in which the player can have to act, which exploring starts cover."""
        model = self.model
        seen = OBSERVATIONS.elements(np.unique(model.observation[model.decision_states]))
        return list(map(tuple, np.asarray(seen).tolist()))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Deal a new hand, or the one that `options["state"]` describes."""
        start = chosen_start(options) if options else None
        # This comes first, since a hand that is refused must change nothing.
        chosen = None if start is None else self._rules.starting_cards(start)
        if seed is not None:
            super().reset(seed=seed)
        shoe = b"" if chosen is None else self._chosen_ranks(*chosen)
        tables = self._tables
        after = tables.after
        if shoe:
            player, dealt = EMPTY_HAND, len(shoe)
            for rank in shoe[1:]:
                player = after[player][rank]
        else:
            while len(shoe) < 3:
                shoe += self._more_cards()
            player, dealt = after[after[EMPTY_HAND][shoe[1]]][shoe[2]], 3
        while tables.player_is_dealt[player]:
            if dealt == len(shoe):
                shoe += self._more_cards()
            player = after[player][shoe[dealt]]
            dealt += 1
        self._shoe = shoe
        self._player = player
        self._player_end = self._dealt = dealt
        self._playing = True
        observation = tables.observation[player][shoe[0]]
        return observation if self._as_tuples else observation.copy(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take a card, or stick and let the dealer play."""
        if not self._playing:
            raise ResetNeeded(NO_EPISODE)
        if type(action) is not int or not 0 <= action <= 1:
            action = checked_action(action, 2)
        tables, shoe, dealt = self._tables, self._shoe, self._dealt
        after, player = tables.after, self._player
        if action == HIT:
            if dealt == len(shoe):
                self._shoe = shoe = shoe + self._more_cards()
            self._player = player = after[player][shoe[dealt]]
            self._player_end = self._dealt = dealt + 1
            terminated = tables.is_bust[player]
            reward = tables.payout[player][EMPTY_HAND] if terminated else 0.0
        else:
            dealer = after[EMPTY_HAND][shoe[0]]
            while tables.dealer_hits[dealer]:
                if dealt == len(shoe):
                    self._shoe = shoe = shoe + self._more_cards()
                dealer = after[dealer][shoe[dealt]]
                dealt += 1
            self._dealt = dealt
            terminated = True
            reward = tables.payout[player][dealer]
        self._playing = not terminated
        observation = tables.observation[player][shoe[0]]
        return observation if self._as_tuples else observation.copy(), reward, terminated, False, {}

    def render(self) -> Any:
        """The cards on the table, as text or as a picture."""
        if self.render_mode is None:
            return None
        if not self._shoe:
            raise ResetNeeded(NO_EPISODE)
        dealer = Cards("Dealer", self._shoe[:1] + self._shoe[self._player_end : self._dealt])
        player = Cards("Player", self._shoe[1 : self._player_end])
        result = "" if self._playing else f"Reward: {signed(self._rules.payout(player.hand, dealer.hand))}"
        return show(self.render_mode, [dealer, player], result)

    def _chosen_ranks(self, dealer_card: int, cards: list[int]) -> bytes:
        return bytes(map(RANK_VALUES.index, [dealer_card, *as_dealt(self._rules, cards, self.np_random)]))

    def _more_cards(self) -> bytes:
        """Up to eight cards from one random word: a call to the generator costs more than a whole step."""
        word = (self._np_random or self.np_random).bit_generator.random_raw()
        return word.to_bytes(8).translate(_RANK_OF_BYTE, _SPARE_BYTES) or self._more_cards()
