"""What Q-learning and SARSA share."""

from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.agent import Agent
from mc_agents.rules.base import Learner
from mc_agents.rules.estimates import UNSET, Cell, move_toward
from mc_agents.settings import Rate, epsilon_setting, setting, step_size_setting


@inline
def step_toward(agent: Learner, cell: Cell, target: float) -> None:
    step_size = agent.settings.step_size
    # 1/n would cling to the first targets, which are made of guesses. This rate converges too, and sooner.
    move_toward(cell, target, (cell.count + 1) ** -0.6 if step_size == UNSET else step_size)


@dataclass(kw_only=True, eq=False, repr=False)
class TemporalDifferenceAgent(Agent):
    epsilon: Rate = epsilon_setting(0.1)
    step_size: Rate | None = step_size_setting()
    gamma: float = setting(1.0, high=1)
