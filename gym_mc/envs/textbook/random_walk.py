"""The random walk: Examples 6.2 and 7.1 of Sutton and Barto."""

from collections.abc import Iterator, Sequence

from gymnasium import spaces

from gym_mc.checks import whole_number
from gym_mc.envs.table import vector_maker
from gym_mc.envs.textbook.base import Outcome, RulesEnv


class RandomWalkEnv(RulesEnv):
    """From the middle of a row, step left or right with equal chances until one end is passed.

    The observation is the place, from 1 to `n_states`; 0 and `n_states + 1` are the ends. There is nothing to
    choose, so the only action is 0. The right end pays 1.

    Args:
        n_states: The number of places between the ends: 5 in Example 6.2, and 19 in Example 7.1.
        left_reward: What the left end pays: 0 in Example 6.2, and -1 in Example 7.1.
        render_mode: `"ansi"`, `"rgb_array"` or None.

    Attributes:
        grid: The row as a map.
    """

    def __init__(self, n_states: int = 5, left_reward: float = 0.0, render_mode: str | None = None) -> None:
        n_states = whole_number("n_states", n_states, low=1, high=1e6)
        self._ends = {0: left_reward, n_states + 1: 1.0}
        self.grid = (f"H{'.' * n_states}G",)
        super().__init__([(n_states + 1) // 2], spaces.Discrete(n_states + 2), 1, render_mode)

    def outcomes(self, state: int, action: int) -> Iterator[Outcome]:
        for place in (state - 1, state + 1):
            yield 0.5, place, self._ends.get(place, 0.0), place in self._ends

    def scene(self, state: int) -> tuple[Sequence[str], tuple[int, int], str]:
        return self.grid, (0, state), f"Place: {state}"


make_vector = vector_maker(RandomWalkEnv)
