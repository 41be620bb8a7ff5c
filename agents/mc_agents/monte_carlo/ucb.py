"""Monte Carlo control that treats each state as a UCB bandit whose rewards are returns."""

import math
from dataclasses import dataclass

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.bases.control import MonteCarloControl
from mc_agents.rules.actions import greedy_value
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.confidence import UCB, WIDTH_FIELD, narrow, recompute_widths
from mc_agents.rules.control import control_memory, learn_lambda_returns, was_greedy, watch
from mc_agents.rules.estimates import average_in
from mc_agents.rules.returns import mark_first_visits
from mc_agents.rules.scouting import with_scouts
from mc_agents.settings import Rate, setting


@inline
def update(agent: Learner, episode: Episode) -> None:
    steps = episode.steps
    if watch(agent, episode):
        scale_c_to_errors(agent, learn_lambda_returns(greedy_value, was_greedy, agent, episode), len(steps))
        for step in steps:
            narrow(agent, step.state, step.action)
        return
    first_visit = agent.settings.textbook != 0  # otherwise no state recurs, so every visit is a first one
    if first_visit:
        mark_first_visits(agent, steps)
    G = 0.0 if episode.terminated else greedy_value(agent, episode.last_state)
    for t in range(len(steps) - 1, -1, -1):
        G = agent.settings.gamma * G + steps[t].reward
        cell = agent.Q[steps[t].state, steps[t].action]
        if not first_visit or cell.first_visit == t:
            average_in(cell, G, agent.settings.step_size)
            narrow(agent, steps[t].state, steps[t].action)
    if agent.memory.task[0].nonzero_returns < 1000 and agent.settings.chooses_c and not first_visit:
        scale_c_to_returns(agent, G)


@inline
def scale_c_to_returns(agent: Learner, G: float) -> None:
    """UCB1's √2 is for returns of size 1, so multiply it by the mean size of the first nonzero ones."""
    task = agent.memory.task[0]
    if G != 0:
        task.nonzero_returns += 1
        task.return_size += (abs(G) - task.return_size) / task.nonzero_returns
        agent.settings.c = math.sqrt(2) * task.return_size


@inline
def scale_c_to_errors(agent: Learner, squared_error: float, steps: int) -> None:
    """On loops, actions differ by far less than a return. Half the recent errors' size tells them apart."""
    task = agent.memory.task[0]
    task.squared_error += min(steps / 10_000, 1.0) * (squared_error - task.squared_error)
    if agent.settings.chooses_c:
        agent.settings.c = math.sqrt(task.squared_error) / 2


@dataclass(kw_only=True, eq=False, repr=False)
class MCUCB(MonteCarloControl):
    """Explores by upper confidence bounds, so it needs no chosen starts and leaves settled states alone.

    It also takes the arguments of `ControlAgent`.

    Args:
        c: The weight of the bonus c·sqrt(ln n / n_j), or a schedule. By default it is √2 for returns of
            size 1, and follows their scale.
    """

    c: Rate | None = setting(None, schedulable=True, start=math.sqrt(2))

    rules = Rules(UCB, after_episode=update, behavior=with_scouts(UCB))
    cell_fields = WIDTH_FIELD
    memory = control_memory(("nonzero_returns", "f8"), ("return_size", "f8"), ("squared_error", "f8"))

    def _after_merge(self, states: Indices) -> None:
        recompute_widths(self._state.Q, self._state.V, states)
