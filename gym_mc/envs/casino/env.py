"""Casino Blackjack as a Gymnasium environment."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from gym_mc.checks import NO_EPISODE, checked_action, checked_choice, chosen_start, whole_number
from gym_mc.envs.base import NoModel, WorldEnv
from gym_mc.envs.blackjack.rendering import show, signed
from gym_mc.envs.casino.model import model_for
from gym_mc.envs.casino.rendering import table_of
from gym_mc.envs.casino.rules import ACTIONS, HouseRules, Position
from gym_mc.envs.casino.tables import Split, Tables, count_part, seen_of, tables_for
from gym_mc.model import Model
from gym_mc.spaces import Flags, Indices, indexer_for
from gym_mc.worlds import dealing
from gym_mc.worlds.base import ANY_START, World
from gym_mc.worlds.dealing import DECIDING, LEFT, LOOK_AHEAD, N_RANKS, Casino, NextCards

MAX_DECKS = 100
MAX_HANDS = 8
_REBUILT_ON_USE = ("_tables", "_views", "_world")
_NO_CHOSEN_STARTS = (
    "A shoe deals the cards that come, so a round cannot start from a chosen hand. "
    "Use decks=None, or an agent that needs no exploring starts."
)


def _shuffle(cards: memoryview, start: int, stop: int, rng: np.random.Generator) -> None:
    rng.shuffle(np.asarray(cards[:stop]))


def _next_cards(casino: Casino, env: "BlackjackCasinoEnv") -> NextCards:
    rng = env._np_random or env.np_random
    if casino.cards:
        env._next = dealing.next_in_shoe(casino, _shuffle, rng)
    else:
        n = int(rng.random() * 13**4)  # much quicker than `integers`
        env._next = 1 + n % 13, 1 + n // 13 % 13, 1 + n // 13**2 % 13, 1 + n // 13**3
    return env._next


def _deal(casino: Casino, env: "BlackjackCasinoEnv", n: int) -> None:
    env._dealt += env._next[:n]
    if casino.cards:
        casino.shoe[LEFT] -= n


# Where compiled code is handed its generator, these are handed the environment.
_SHOE, _INFINITE_DECK = (dealing.dynamics(_next_cards, _deal, has_shoe) for has_shoe in (True, False))


class BlackjackCasinoEnv(WorldEnv):
    """Blackjack with doubling, splitting and surrender. An episode is one round, with a first bet of 1.

    The observation is `(total, dealer's card, usable ace, kind of hand, split)`, and then the true count
    plus 10 if there is a `count`. The actions are 0 stand, 1 hit, 2 double, 3 split and 4 surrender. One that
    `action_masks()` does not allow stands.

    Args:
        decks: The number of decks in the shoe, or None for an infinite deck.
        penetration: The share of the shoe that is dealt before it is shuffled. 0 shuffles before each round.
        count: `"hi-lo"` adds the true count to the observation.
        dealer_hits_soft_17: The dealer takes a card on 17 with a usable ace.
        blackjack_pays: What a natural wins: 1.5 for 3:2, 1.2 for 6:5.
        double_after_split: A split hand may double.
        max_hands: The most hands that splitting can lead to.
        surrender: The first two cards may be given up for half the bet, after the dealer's peek.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        decks: int | None = None,
        penetration: float = 0.75,
        count: str | None = None,
        dealer_hits_soft_17: bool = False,
        blackjack_pays: float = 1.5,
        double_after_split: bool = True,
        max_hands: int = 4,
        surrender: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = checked_choice("render_mode", render_mode, (None, *self.metadata["render_modes"]))
        self._rules = HouseRules(
            checked_choice("dealer_hits_soft_17", dealer_hits_soft_17, (True, False)),
            _number_up_to("blackjack_pays", blackjack_pays, 10),
            checked_choice("double_after_split", double_after_split, (True, False)),
            whole_number("max_hands", max_hands, 1, MAX_HANDS),
            checked_choice("surrender", surrender, (True, False)),
        )
        self._shows_count = checked_choice("count", count, (None, "hi-lo")) is not None
        if count and decks is None:
            raise ValueError("An infinite deck has nothing to count: give decks, such as decks=6.")
        suits = 0 if decks is None else 4 * whole_number("decks", decks, 1, MAX_DECKS)
        self._cards = np.arange(1, N_RANKS + 1, dtype=np.uint8).repeat(suits)
        self._shoe = self._tables.casino.shoe.copy()
        self._running_count = np.zeros(len(self._cards) + 1, np.int64)
        undealt = 1 - _number_up_to("penetration", penetration, 1)
        self._cut = max(round(undealt * len(self._cards)), LOOK_AHEAD)
        super().__init__(spaces.MultiDiscrete(list(self._tables.sizes)), spaces.Discrete(len(ACTIONS)))
        self._observations = indexer_for(self.observation_space)
        self._state = self._seen = 0
        self._playing = False
        # What `render` replays: the first state if it was chosen, the cards in order, and the actions.
        self._chosen: int | None = None
        self._next: NextCards = (0, 0, 0, 0)
        self._dealt: list[int] = []
        self._actions: list[int] = []
        self._winnings = 0.0

    @property
    def rules(self) -> HouseRules:
        """The house rules."""
        return self._rules

    @property
    def count(self) -> str | None:
        """The counting system whose true count ends the observation, if any."""
        return "hi-lo" if self._shows_count else None

    @property
    def splits(self) -> list[Split | None]:
        """What each value of an observation's fifth part stands for."""
        return list(self._tables.splits)

    @property
    def model(self) -> Model:
        """The outcomes with an infinite deck."""
        if len(self._cards):
            raise NoModel(
                "A shoe has no table of outcomes, since they depend on every card dealt so far. "
                "Use decks=None for exact values, or score a policy by playing it."
            )
        return model_for(self._rules)

    def world(self) -> World:
        """The game for compiled code, which deals from this environment's own shoe."""
        return self._world

    @property
    def start_states(self) -> list[tuple[int, ...]]:
        """The observations that a round can be started in, which exploring starts cover."""
        if len(self._cards):
            raise ValueError(_NO_CHOSEN_STARTS)
        return list(map(tuple, self._observations.elements(self._tables.decisions).tolist()))

    def observation_of(self, cards: Sequence[int], dealer_card: int, true_count: int = 0) -> tuple[int, ...]:
        """What a player who has not split sees with these cards. Each is a value from 1 (ace) to 10."""
        position = Position()
        for card in cards:
            position = self._rules.after_card(position, whole_number("A card", card, 1, 10))
        if position.phase != DECIDING:
            raise ValueError(f"A hand has two cards or more and is not bust, unlike {list(cards)}.")
        total, usable_ace, kind = seen_of(position)
        seen = total, whole_number("dealer_card", dealer_card, 1, 10), usable_ace, kind, 0
        return *seen, *count_part(true_count, self._shows_count)

    def action_masks(self) -> Flags:
        """Which actions are allowed now."""
        return np.array(self._tables.legal[self._seen])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Indices, dict[str, Any]]:
        """Deal a new round, or the one that `options["state"]` describes. A seed also shuffles the shoe."""
        start = self._checked_start(chosen_start(options)) if options else ANY_START
        if seed is not None:
            super().reset(seed=seed)
            self._cards.sort()
            self._shoe[LEFT] = 0  # past the cut card, so the deal begins with a shuffle
        self._dealt, self._actions, self._winnings = [], [], 0.0
        self._state = (_SHOE if len(self._cards) else _INFINITE_DECK).reset(self._views, start, self)
        self._chosen, self._playing = None if start == ANY_START else self._state, True
        return self._observe()

    def step(self, action: int) -> tuple[Indices, float, bool, bool, dict[str, Any]]:
        """Play the current hand. The dealer plays once the last hand is done."""
        if not self._playing:
            raise ResetNeeded(NO_EPISODE)
        if type(action) is not int or action not in ACTIONS:
            action = checked_action(action, len(ACTIONS))
        self._actions.append(action)
        self._state, reward, terminated = _SHOE.step(self._views, self._state, action, self)
        self._winnings += reward
        self._playing = not terminated
        observation, info = self._observe()
        return observation, reward, terminated, False, info

    def render(self) -> Any:
        """The cards on the table, as text or as a picture."""
        if self.render_mode is None:
            return None
        if not self._state:
            raise ResetNeeded(NO_EPISODE)
        table = table_of(self._rules, self._tables, self._chosen, self._dealt, self._actions)
        return show(self.render_mode, table, "" if self._playing else f"Return: {signed(self._winnings)}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _REBUILT_ON_USE}

    @cached_property
    def _tables(self) -> Tables:
        return tables_for(self._rules, len(self._cards) > 0, self._shows_count)

    @cached_property
    def _views(self) -> Casino:
        """The same arrays as views that give Python's own numbers, which are much quicker than NumPy's."""
        return Casino._make(part.data if isinstance(part, np.ndarray) else part for part in self._casino())

    @cached_property
    def _world(self) -> World:
        from gym_mc.worlds.shoe import casino_world  # loads Numba

        # The last step settles every hand. Each may be doubled, and may take back what it was paid early.
        most = max(4 * self._rules.max_hands, self._rules.blackjack_pays)
        return casino_world(self._casino(), self._tables.decisions, self._tables.legal, most)

    def _casino(self) -> Casino:
        return self._tables.casino._replace(
            cards=self._cards, running_count=self._running_count, shoe=self._shoe, cut=self._cut
        )

    def _observe(self) -> tuple[Indices, dict[str, Any]]:
        casino, tables = self._views, self._tables
        self._seen = seen = dealing.observe(casino, self._state)
        info: dict[str, Any] = {"action_mask": tables.legal[seen].astype(np.int8)}
        if self._shows_count:
            info["betting_count"] = dealing.betting_count(casino)
        return tables.observations[seen].copy(), info

    def _checked_start(self, observation: Any) -> int:
        if observation is None:
            return ANY_START
        index = self._observations.index(observation)
        if len(self._cards):
            raise ValueError(_NO_CHOSEN_STARTS)
        if not self._tables.casino.chosen_start[index]:
            raise ValueError(
                f"Cannot start at {tuple(self._tables.observations[index].tolist())}: no round calls for an "
                "action there. observation_of(cards, dealer_card) gives the observation of a hand."
            )
        return index


def _number_up_to(name: str, value: Any, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= high:
        raise ValueError(f"{name} must be a number from 0 to {high}, not {value!r}.")
    return float(value)
