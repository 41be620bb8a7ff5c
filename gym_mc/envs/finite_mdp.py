"""Any table of outcomes as an environment."""

from bisect import bisect_right
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from gym_mc.checks import NO_EPISODE, checked_action, chosen_start
from gym_mc.envs.base import WorldEnv
from gym_mc.model import Model
from gym_mc.spaces import indexer_for


class FiniteMDPEnv(WorldEnv):
    """A finite Markov decision process, given in the format of Gymnasium's toy_text environments.

    The observation is the state. `reset(options={"state": s})` starts from a chosen one.

    Args:
        P: `P[state][action]` lists `(probability, next_state, reward, terminated)`. States and actions are
            numbered from 0, in dicts or lists. It is copied, so later edits have no effect.
        initial_state_distrib: The probability of starting in each state.
    """

    def __init__(self, P: Any, initial_state_distrib: ArrayLike) -> None:
        self._model = model = Model.from_table(P, initial_state_distrib)
        super().__init__(spaces.Discrete(model.n_states), spaces.Discrete(model.n_actions))
        self._states = indexer_for(self.observation_space)
        self._starts = np.flatnonzero(model.initial)
        self._start_bounds = np.cumsum(model.initial[self._starts])[:-1]
        self._outcome_bounds = np.concatenate([[0.0], np.cumsum(model.probability)])
        self._state: int | None = None

    @property
    def model(self) -> Model:
        """The table, checked and read-only."""
        return self._model

    @property
    def start_states(self) -> list[int]:
        """The states in which an episode can call for an action, which exploring starts cover."""
        return list(self._model.decision_states.tolist())

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start from a random state, or from `options["state"]`."""
        start = chosen_start(options)
        state = None if start is None else self._states.index(start)
        super().reset(seed=seed)
        if state is None:
            state = int(self._starts[bisect_right(self._start_bounds, self.np_random.random())])
        self._state = state
        return state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Draw one of the action's outcomes."""
        if self._state is None:
            raise ResetNeeded(NO_EPISODE)
        model, bounds = self._model, self._outcome_bounds
        pair = self._state * model.n_actions + checked_action(action, model.n_actions)
        first, end = model.offsets.item(pair), model.offsets.item(pair + 1)
        outcome = bisect_right(bounds, bounds.item(first) + self.np_random.random(), first + 1, end) - 1
        state, terminated = model.next_state.item(outcome), model.terminated.item(outcome)
        self._state = None if terminated else state
        return state, model.reward.item(outcome), terminated, False, {}
