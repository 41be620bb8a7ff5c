"""The gambler's problem: Example 4.3 of Sutton and Barto."""

from collections.abc import Iterator, Sequence

from gymnasium import spaces

from gym_mc.checks import whole_number
from gym_mc.envs.table import vector_maker
from gym_mc.envs.textbook.base import Outcome, RulesEnv, checked_probability


class GamblerEnv(RulesEnv):
    """Stake on coin flips until the capital is gone or reaches the goal, which pays 1.

    The observation is the capital, and the action is the stake. A legal stake is at least 1, and at most both
    the capital and what the goal still needs. Any other is played as the nearest legal one.

    Args:
        p_heads: The probability of winning a flip.
        goal: The capital that wins.
        capital: The capital to start with. If None, each from 1 to `goal - 1` is equally likely.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    def __init__(
        self,
        p_heads: float = 0.4,
        goal: int = 100,
        capital: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._p_heads = checked_probability("p_heads", p_heads)
        self._goal = goal = whole_number("goal", goal, low=2)
        capitals = range(1, goal)
        starts = capitals if capital is None else [whole_number("capital", capital, low=1, high=goal - 1)]
        super().__init__(starts, spaces.Discrete(goal + 1), goal // 2 + 1, render_mode, others=capitals)

    def legal_actions(self, state: int) -> range:
        return range(1, min(state, self._goal - state) + 1)

    def outcomes(self, state: int, action: int) -> Iterator[Outcome]:
        won, lost = state + action, state - action
        yield self._p_heads, won, float(won == self._goal), won == self._goal
        yield 1 - self._p_heads, lost, 0.0, lost == 0

    def scene(self, state: int) -> tuple[Sequence[str], tuple[int, int], str]:
        return [f"H{'.' * (self._goal - 1)}G"], (0, state), f"Capital: {state} of {self._goal}"


make_vector = vector_maker(GamblerEnv)
