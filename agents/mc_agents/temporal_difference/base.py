"""What the temporal-difference control agents share."""

from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.bases.control import ControlAgent, chosen_epsilon_setting
from mc_agents.rules.base import Learner
from mc_agents.rules.control import step_size_on_loops
from mc_agents.rules.estimates import PLAIN_CELL, UNSET, step_toward
from mc_agents.rules.loops import on_loops
from mc_agents.settings import Rate, setting


@inline
def learn_toward(agent: Learner, state: int, action: int, target: float) -> None:
    """Q(S, A) ← Q(S, A) + α·(target - Q(S, A))."""
    cell, step_size = agent.Q[state, action], agent.settings.step_size
    if on_loops(agent):
        step_size = step_size_on_loops(agent, state, action, target - cell.value)
    elif step_size == UNSET:
        # 1/n would cling to the first targets, which are made of guesses. This converges too, and sooner.
        step_size = (cell.count + 1) ** -0.6
    step_toward(cell, target, step_size)


@dataclass(kw_only=True, eq=False, repr=False)
class TemporalDifferenceAgent(ControlAgent):
    epsilon: Rate | None = chosen_epsilon_setting()
    # It may change between calls of `learn`, since these estimates forget the old one.
    gamma: float | None = setting(None, high=1, start=1.0)

    cell = PLAIN_CELL
