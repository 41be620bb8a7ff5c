"""What the temporal-difference control agents share."""

from dataclasses import dataclass
from typing import Any

from gym_mc.jit import inline
from mc_agents.bases.control import ControlAgent, chosen_epsilon_setting
from mc_agents.rules.base import Learner
from mc_agents.rules.estimates import PLAIN_CELL, UNSET, Cell, given_step_size, step_toward
from mc_agents.rules.loops import on_loops
from mc_agents.rules.step_sizes import adaptive_step_size
from mc_agents.settings import Rate, setting


@inline
def step_size_for(agent: Learner, cell: Cell, drift: Any, error: float) -> float:
    """α for the next update of a cell. `drift` is its record of `DRIFT_FIELDS`."""
    if agent.settings.step_size != UNSET:
        return given_step_size(agent, cell)
    if on_loops(agent):
        return adaptive_step_size(drift, error, cell.count + 1)
    # 1/n would cling to the first targets, which are made of guesses. This converges too, and sooner.
    return float((cell.count + 1) ** -0.6)


@inline
def learn_toward(agent: Learner, state: int, action: int, target: float) -> None:
    """Q(S, A) ← Q(S, A) + α·(target - Q(S, A))."""
    cell, drift = agent.Q[state, action], agent.memory.pairs[state, action]
    step_toward(cell, target, step_size_for(agent, cell, drift, target - cell.value))


@dataclass(kw_only=True, eq=False, repr=False)
class TemporalDifferenceAgent(ControlAgent):
    epsilon: Rate | None = chosen_epsilon_setting()
    # It may change between calls of `learn`, since these estimates forget the old one.
    gamma: float | None = setting(None, high=1, start=1.0)

    cell = PLAIN_CELL
