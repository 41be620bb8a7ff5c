"""An agent's arrays."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gym_mc.random import Rng
from gym_mc.spaces import Indices, table_indexers
from mc_agents.rules.base import Learner, Rules


class AgentState:
    """What an agent has learnt, with the numbering of its spaces."""

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        cells: tuple[np.dtype[Any], np.dtype[Any]],
        settings: NDArray[Any],
        rules: Rules,
        seed: int | None,
    ) -> None:
        self.observations, self.actions = table_indexers(observation_space, action_space)
        n_states, n_actions = self.observations.size, self.actions.size
        self.Q, self.V = np.zeros((n_states, n_actions), cells[0]), np.zeros(n_states, cells[1])
        self.deck = np.zeros(1 + self.Q.size if rules.start else 1, np.int64)
        self.predict_rng, self.rng = np.empty(1, np.uint64), np.empty(2, np.uint64)
        self.reseed(seed)
        self.settings = settings
        self.masked = False
        self.surveyed: Indices | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib hands workers read-only views, which compiled code would write to regardless.
        owned = {name: np.array(state[name]) for name in ("Q", "V", "deck", "rng", "predict_rng")}
        vars(self).update(state | owned)

    def reseed(self, seed: int | None) -> None:
        """Predicting, learning and the compiled driver's first states each have a stream of their own."""
        self.predict_rng[0], *self.rng[:] = np.random.default_rng(seed).bit_generator.random_raw(3)

    def learner(self, rng: Rng | None = None) -> Learner:
        rng, scratch = self.rng if rng is None else rng, np.empty(self.actions.size)
        return Learner(self.Q, self.V, self.settings, rng, scratch, self.deck, self.masked, scratch)

    def unrolled_learner(self) -> Learner:
        """For loops that never leave compiled code, where two actions are worth compiling for apart."""
        return self.learner()._replace(actions=(0, 1)) if self.actions.size == 2 else self.learner()

    def check_spaces(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        for name, own, given in (
            ("observation", self.observations.space, observation_space),
            ("action", self.actions.space, action_space),
        ):
            if own is not given and own != given:
                raise ValueError(f"The agent's {name} space is {own}, but the environment's is {given}.")

    def restrict(self, states: Indices, masks: Any) -> Indices:
        """Remember the action masks of these states. Returns the states whose mask has changed."""
        blocked = np.asarray(masks) == 0
        if blocked.shape != (len(states), self.actions.size):
            raise ValueError(
                f"An action mask needs {self.actions.size} entries, not shape {blocked.shape[1:]}."
            )
        changed = (self.Q["blocked"][states] != blocked).any(axis=1)
        if blocked.all(axis=1).any():
            observation = self.observations.element(int(states[blocked.all(axis=1).argmax()]))
            raise ValueError(f"The action mask allows no action at observation {observation}.")
        self.Q["blocked"][states] = blocked
        return np.asarray(states[changed])

    def lift_masks(self) -> Indices:
        """Allow every action again. Returns the states that had a mask."""
        states = np.flatnonzero(self.Q["blocked"].any(axis=1))
        self.Q["blocked"], self.masked = False, False
        return states
