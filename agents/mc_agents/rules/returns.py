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
def is_first_visit(agent: Learner, steps: NDArray[Any], t: int) -> bool:
    return bool(agent.Q[steps[t].state, steps[t].action].first_visit == t)


@inline
def average_returns(is_counted: VisitTest, agent: Learner, steps: NDArray[Any], G: float) -> None:
    """Average each counted visit's return into Q. `G` starts as the value of where the episode stopped."""
    mark_first_visits(agent, steps)
    for t in range(len(steps) - 1, -1, -1):
        G = agent.settings.gamma * G + steps[t].reward
        if is_counted(agent, steps, t):
            average_in(agent.Q[steps[t].state, steps[t].action], G, agent.settings.step_size)
