"""Upper confidence bounds (Auer, Cesa-Bianchi & Fischer 2002), for bandits and Monte Carlo alike.

A bonus sqrt(ln n / n_j) is kept in two factors, so that choosing an action takes no logarithm or root:
a state's `width` is sqrt(ln n) and an action's is 1 / sqrt(n_j).
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from mc_agents.rules.actions import greedy
from mc_agents.rules.base import Learner

WIDTH_FIELD = (("width", "f8"),)

TABULATED = 4096
_ROOT_LOGS = np.sqrt(np.log(np.arange(1.0, TABULATED + 1)))


@inline
def root_log(n: float) -> float:
    """sqrt(ln n), for n from 1 up."""
    return float(_ROOT_LOGS[np.uint32(n - 1)] if n <= TABULATED else math.sqrt(math.log(n)))


@inline
def narrow(agent: Learner, state: int, action: int) -> None:
    """Call when the action's count has gone up by one."""
    cell, total = agent.Q[state, action], agent.V[state]
    cell.width = math.sqrt(1 / cell.count)
    total.count += 1
    total.width = root_log(total.count)


def recompute_widths(Q: NDArray[Any], V: NDArray[Any], states: NDArray[np.int64]) -> None:
    """What `narrow` would have left, for counts that were changed without it."""
    Q["width"][states] = np.maximum(Q["count"][states], 1) ** -0.5
    V["width"][states] = np.sqrt(np.log(np.maximum(V["count"][states], 1)))


@inline
def upper_bound(agent: Learner, state: int, action: int, c: float) -> float:
    """mean + c·sqrt(ln n / n_j), with untried actions first."""
    cell = agent.Q[state, action]
    bound: float = cell.value + c * agent.V[state].width * cell.width
    return bound if cell.count > 0 else math.inf


@inline
def _ucb1_score(agent: Learner, state: int, action: int) -> float:
    return upper_bound(agent, state, action, agent.settings.c)


UCB = greedy(_ucb1_score)
