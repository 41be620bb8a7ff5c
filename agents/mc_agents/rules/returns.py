"""The backward pass over an episode that the textbook's Monte Carlo agents share."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from gym_mc.jit import inline
from mc_agents.rules.base import Learner
from mc_agents.rules.estimates import Cell, average_in

VisitTest = Callable[[Learner, NDArray[Any], int], bool]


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
def _any_visit(agent: Learner, steps: NDArray[Any], t: int) -> bool:
    return True


@inline
def average_returns(
    agent: Learner, steps: NDArray[Any], G: float, first_visit: bool, step_size: float
) -> None:
    """Average each visit's return into Q. `G` starts as the value of where the episode stopped.

    Where no state recurs every visit is a first one, and it is quicker not to ask for `first_visit`.
    """
    average_returns_where(_any_visit, agent, steps, G, first_visit, step_size)


@inline
def average_returns_where(
    is_counted: VisitTest, agent: Learner, steps: NDArray[Any], G: float, first_visit: bool, step_size: float
) -> None:
    """The same, for the visits that pass `is_counted(agent, steps, t)`."""
    gamma = agent.settings.gamma
    if first_visit:
        mark_first_visits(agent, steps)
    for t in range(len(steps) - 1, -1, -1):
        G = gamma * G + steps[t].reward
        cell = agent.Q[steps[t].state, steps[t].action]
        if (not first_visit or cell.first_visit == t) and is_counted(agent, steps, t):
            average_in(cell, G, step_size)
