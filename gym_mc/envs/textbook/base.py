"""What the textbook's tasks share: a model derived from their rules, and drawing."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from gym_mc.checks import NO_EPISODE, checked_choice
from gym_mc.envs.finite_mdp.nested import read_table
from gym_mc.envs.table import TableEnv
from gym_mc.spaces import table_indexers

# The probability, the next state, the reward, and whether the episode ends.
Outcome = tuple[float, Any, float, bool]


class RulesEnv(TableEnv, ABC):
    """A task whose rules are `outcomes` and `legal_actions`. They are read once, when it is made.

    Args:
        starts: The equally likely first states. A state is an observation, with a tuple for an array.
        observation_space: The space of the states.
        n_actions: The number of actions.
        render_mode: `"ansi"`, `"rgb_array"` or None.
        others: More states that a chosen start may ask for, even if no episode leads to them.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    no_end = "No episode can end."

    def __init__(
        self,
        starts: Sequence[Any],
        observation_space: spaces.Space[Any],
        n_actions: int,
        render_mode: str | None,
        others: Iterable[Any] = (),
    ) -> None:
        self.render_mode = checked_choice("render_mode", render_mode, (None, *self.metadata["render_modes"]))
        self.action_space = action_space = spaces.Discrete(n_actions)
        observations, _ = table_indexers(observation_space, action_space)
        table: dict[Any, dict[int, list[Outcome]]] = {}
        if not self._explore(table, starts):
            raise ValueError(self.no_end)
        self._explore(table, others)
        model, states, _ = read_table(table, dict.fromkeys(starts, 1 / len(starts)), range(n_actions))
        model = replace(model, observation=observations.indices(np.array(states)))
        super().__init__(model, observation_space, action_space)

    def legal_actions(self, state: Any) -> Iterable[int]:
        """The actions that a state allows."""
        return range(self.action_space.n)  # type: ignore[attr-defined]

    @abstractmethod
    def outcomes(self, state: Any, action: int) -> Iterable[Outcome]:
        """All that can follow an action."""

    @abstractmethod
    def scene(self, state: Any) -> tuple[Sequence[str], tuple[int, int], str]:
        """What to draw: a text map, the player's row and column, and a caption."""

    def render(self) -> Any:
        """The map and the player's place on it, as text or as a picture."""
        if self.render_mode is None:
            return None
        if self._state is None:
            raise ResetNeeded(NO_EPISODE)
        grid, (row, column), caption = self.scene(self._enter(self._state)[0])
        if self.render_mode == "rgb_array":
            from gym_mc.envs.picture import map_picture  # loads Matplotlib

            return map_picture(grid, (row, column), caption)
        lines = [*grid, caption, ""]
        lines[row] = f"{grid[row][:column]}@{grid[row][column + 1 :]}"
        return "\n".join(lines)

    def _explore(self, table: dict[Any, dict[int, list[Outcome]]], states: Iterable[Any]) -> bool:
        """Add all that these states lead to. Returns whether some episode ends there."""
        waiting, can_end = list(states), False
        while waiting:
            if (state := waiting.pop()) not in table:
                table[state] = row = {a: list(self.outcomes(state, a)) for a in self.legal_actions(state)}
                for probability, next_state, _, terminated in chain.from_iterable(row.values()):
                    if probability and terminated:
                        can_end = True
                    elif probability:
                        waiting.append(next_state)
        return can_end


def checked_probability(name: str, value: Any) -> float:
    """A number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a probability from 0 to 1, not {value!r}.")
    return float(value)
