"""The backward pass over an episode that on-policy Monte Carlo control shares."""

from typing import Any

from numpy.typing import NDArray

from gym_mc.jit import inline
from mc_agents.rules.base import Learner
from mc_agents.rules.estimates import Cell, average_in


@inline
def mark_first_visits(agent: Learner, steps: NDArray[Any]) -> None:
    """Note in the cell of each pair visited when its first visit was."""
    for t in range(len(steps) - 1, -1, -1):
        agent.Q[steps[t].state, steps[t].action].first_visit = t


@inline
def mark_first_state_visits(agent: Learner, steps: NDArray[Any]) -> None:
    for t in range(len(steps) - 1, -1, -1):
        agent.V[steps[t].state].first_visit = t


@inline
def counts(agent: Learner, cell: Cell, t: int) -> bool:
    """Whether the visit at step t is one to learn from."""
    return bool(cell.first_visit == t or not agent.settings.first_visit)


@inline
def average_returns(
    agent: Learner, steps: NDArray[Any], G: float, first_visit: bool, step_size: float
) -> None:
    """Average each visit's return into Q. `G` starts as the value of where the episode stopped."""
    mark_first_visits(agent, steps)
    for t in range(len(steps) - 1, -1, -1):
        G = agent.settings.gamma * G + steps[t].reward
        cell = agent.Q[steps[t].state, steps[t].action]
        if cell.first_visit == t or not first_visit:
            average_in(cell, G, step_size)
