"""The base of the agents that look for the best policy in a task with states."""

from dataclasses import dataclass
from typing import Any

from mc_agents.agent import Agent
from mc_agents.averaging import AveragingAgent
from mc_agents.rules.control import EPSILON, control_memory
from mc_agents.rules.loops import LOOP_STATE_FIELDS
from mc_agents.settings import Rate, initial_value_setting, setting, step_size_setting
from mc_agents.state import AgentState


def chosen_epsilon_setting() -> Any:
    return setting(None, high=1, schedulable=True, by_visits=True, start=EPSILON)


@dataclass(kw_only=True, eq=False, repr=False)
class ControlAgent(Agent):
    """It runs the textbook's algorithm until it sees states recur, and then adapts what was left at None.

    Args:
        gamma: The discount. By default it is 1 unless the task needs less, and reads as the one in use.
        step_size: A rate or schedule, in place of the agent's own.
        initial_value: Every action's estimate before its first update.
        textbook: Keep to the textbook's algorithm even where states recur.
    """

    gamma: float | None = setting(None, high=1, start=1.0, fixed=True)
    step_size: Rate | None = step_size_setting()
    initial_value: float = initial_value_setting()
    textbook: bool = setting(False, fixed=True)

    state_fields = LOOP_STATE_FIELDS
    memory = control_memory()

    def _initialise(self, state: AgentState) -> None:
        if self.initial_value:  # writing zeros would make a large table take its memory at once
            state.Q["value"] = self.initial_value


@dataclass(kw_only=True, eq=False, repr=False)
class MonteCarloControl(ControlAgent, AveragingAgent):
    """A control agent that averages whole returns where no state recurs, and λ-returns elsewhere."""

    _merges = True

    def _is_mergeable(self, memory: Any) -> bool:
        return super()._is_mergeable(memory) and not memory.task["has_loops"][0]

    @property
    def _bootstraps(self) -> bool:
        return bool(self._state.memory["task"]["has_loops"][0])
