"""Prediction from returns that end with an estimate, or that overlap within an episode.

Such a return inherits the error of the estimate that ends it. So each estimate has a lineage, a row of
numbers that are averaged from return to return just as the value is:

    GUESS      The share of the estimate that still rests on initial values and first returns.
    HORIZON    How many returns, laid end to end, it takes to reach the end of an episode.
    GROUPS...  Episodes are dealt into groups, and each number is how far one group has moved the estimate.
               Their spread is the infinitesimal jackknife's standard error, inherited error included.

The row ends with SAMPLES, the number of returns. The tail is the estimate that ends the return in hand.
Nothing here is kept until an episode first needs it.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline, outline
from gym_mc.spaces import Floats
from mc_agents.rules.base import Episode, Learner, n_actions
from mc_agents.rules.estimates import MIN_SAMPLES, UNSET, Cell, has_spread, move_toward
from mc_agents.rules.memory import Array

N_GROUPS = 18
GUESS, HORIZON, GROUPS, SAMPLES = 0, 1, 2, 2 + N_GROUPS
# Student's t over the normal quantile, at 95% with 17 degrees of freedom.
_STUDENT = 1.08

LINEAGE_MEMORY = {
    "Q_lineage": Array("states", "actions", SAMPLES + 1),
    "V_lineage": Array("states", SAMPLES + 1),
    "tail": Array(SAMPLES, saved=False),
    "task": Array(dtype=[("traced", "?"), ("states_recur", "?"), ("group", "i8"), ("episodes", "i8")]),
}


@inline
def mark_visits(agent: Learner, steps: NDArray[Any]) -> None:
    """Note in the cell of each state and pair visited when its first visit was."""
    for t in range(len(steps) - 1, -1, -1):
        step = steps[np.uint64(t)]  # unsigned, which spares a check for a negative index
        agent.V[step.state].first_visit = agent.Q[step.state, step.action].first_visit = t


@inline
def must_trace(agent: Learner, episode: Episode) -> bool:
    """Whether returns rest on estimates, on initial values or on one another. Once true, it stays true."""
    if agent.memory.task[0].traced | (not episode.terminated) | (agent.settings.step_size != UNSET):
        return True
    if not agent.settings.first_visit:
        for t, step in enumerate(episode.steps):
            if agent.V[step.state].first_visit != t:
                return True
    return False


@inline
def last_value(agent: Learner, episode: Episode) -> tuple[float, float]:
    """The value of where the episode stopped, and the share of it that is an estimate: 1 or 0."""
    if not agent.memory.task[0].traced:
        _start_tracing(agent)
    next_group(agent)
    if episode.terminated:
        return 0.0, 0.0
    mix_into_tail(agent, 0.0, agent.memory.V_lineage[episode.last_state], 1.0)
    return agent.V[episode.last_state].value, 1.0


@inline
def next_group(agent: Learner) -> None:
    """Call it between returns that share no reward."""
    task = agent.memory.task[0]
    task.group = (task.group + 1) % N_GROUPS


@inline
def mix_into_tail(agent: Learner, kept: float, lineage: Floats, share: float) -> None:
    tail = agent.memory.tail
    for i in range(SAMPLES):
        tail[i] = kept * tail[i] + share * lineage[i]
    if lineage[SAMPLES] == 0:
        tail[GUESS] += share


@inline
def learn_return(
    agent: Learner, cell: Cell, lineage: Floats, G: float, tail_share: float, step_size: float
) -> None:
    """Move an estimate toward a return, `tail_share` of which is the estimate that ends it.

    With no step size it takes k/(n + k), where k = 2·horizon - 1. For whole returns that is the sample
    average. For others it makes a wrong early estimate fade at least like 1/n, however often it is inherited.
    """
    tail, n = agent.memory.tail, lineage[SAMPLES]
    if step_size == UNSET:
        if n == 0 and cell.value == G and tail_share * tail[GUESS] > 1 - 1e-9:
            cell.count += 1  # one guess that repeats another is no evidence
            return
        k = max(2 * lineage[HORIZON] - 1, 1.0)
        step_size = k / (n + k)
    move_toward(cell, G, step_size)
    kept, inherited = 1 - step_size, step_size * tail_share
    for i in range(SAMPLES):
        lineage[i] = kept * lineage[i] + inherited * tail[i]
    lineage[HORIZON] += step_size
    lineage[GROUPS + agent.memory.task[0].group] += step_size * (G - cell.value)
    if n == 0:
        lineage[GUESS] = 1.0
    lineage[SAMPLES] = n + 1


@outline
def _start_tracing(agent: Learner) -> None:
    agent.memory.task[0].traced = True
    for state in range(len(agent.V)):
        _give_lineage(agent.V[state], agent.memory.V_lineage[state])
        for action in range(n_actions(agent)):
            _give_lineage(agent.Q[state, action], agent.memory.Q_lineage[state, action])


@inline
def _give_lineage(cell: Cell, lineage: Floats) -> None:
    """That of an average of whole returns. All are taken to err together, which is the cautious case."""
    if cell.count > 0:
        lineage[SAMPLES] = 1 / cell.sum_squared_weights
        lineage[GUESS], lineage[HORIZON] = cell.sum_squared_weights, 1.0
        error = math.sqrt(max(cell.sum_squared_errors, 0.0) / N_GROUPS)
        for group in range(N_GROUPS):
            lineage[GROUPS + group] = error if group % 2 else -error


def traced_error(
    cells: NDArray[Any], lineage: Floats, own_error: Floats, value_range: float, first_visit: bool
) -> Floats:
    """The standard error with what is inherited. An inherited guess may be off by `value_range`."""
    guess, groups = lineage[..., GUESS], lineage[..., GROUPS:SAMPLES]
    horizon = np.maximum(lineage[..., HORIZON], 1)
    # The jackknife is noisy, and reads low until the returns add up to many whole episodes.
    margin = _STUDENT + 3 * np.sqrt((horizon - 1) / np.maximum(lineage[..., SAMPLES], 1))
    jackknife = margin * np.sqrt(N_GROUPS * groups.var(axis=-1, ddof=1))
    independent = first_visit & (horizon < 1.02)
    error = np.where(independent, own_error, np.maximum(own_error, jackknife))
    few_groups = has_spread(cells) & (np.count_nonzero(groups, axis=-1) < MIN_SAMPLES - 1)
    unknown = (guess > 1.001 / MIN_SAMPLES) | (few_groups & ~independent)
    return np.asarray(np.hypot(np.where(unknown, np.inf, error), guess * (1 - 1 / horizon) * value_range))
