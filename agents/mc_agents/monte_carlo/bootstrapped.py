"""Prediction from returns that end with an estimate, or that overlap within an episode.

Such a return inherits the error of the estimate that ends it. So each cell has a `lineage`, a few numbers
that are averaged from return to return just as the value is:

    GUESS      The share of the estimate that still rests on initial values and first returns.
    HORIZON    How many returns, laid end to end, it takes to reach the end of an episode.
    GROUPS...  Episodes are dealt into groups, and each number is how far one group has moved the estimate.
               Their spread is the infinitesimal jackknife's standard error, inherited error included.

`agent.V[0].tail` is the lineage of the estimate that ends the return in hand.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.spaces import Floats
from mc_agents.rules.base import Episode, Learner
from mc_agents.rules.estimates import MIN_SAMPLES, UNSET, Cell, has_spread, move_toward

GUESS, HORIZON, GROUPS = 0, 1, 2
N_GROUPS = 18
_SIZE = GROUPS + N_GROUPS
# Student's t over the normal quantile, at 95% with 17 degrees of freedom.
_STUDENT = 1.08

LINEAGE_FIELDS: Any = (("samples", "f8"), ("lineage", "f8", _SIZE))
TRACING_FIELDS: Any = (("tracing", "?"), ("group", "i8"), ("tail", "f8", _SIZE))


@inline
def mark_visits(agent: Learner, steps: NDArray[Any]) -> bool:
    """Note in each cell visited when its first visit was. Returns whether any state recurs."""
    recurs, last = False, len(steps) - 1
    for t in range(last, -1, -1):
        state = steps[t].state
        mark = min(agent.V[state].first_visit, last)  # it may be left from another episode
        recurs |= (mark > t) & (steps[mark].state == state)
        agent.V[state].first_visit = agent.Q[state, steps[t].action].first_visit = t
    return recurs


@inline
def must_trace(agent: Learner, episode: Episode) -> bool:
    """Whether any estimate rests on another, or on its initial value. Once true, it stays true."""
    return bool(agent.V[0].tracing | (not episode.terminated) | (agent.settings.step_size != UNSET))


@inline
def last_value(agent: Learner, episode: Episode) -> tuple[float, float]:
    """The value of where the episode stopped, and the share of it that is an estimate: 1 or 0."""
    if not agent.V[0].tracing:
        _start_tracing(agent)
    next_group(agent)
    if episode.terminated:
        return 0.0, 0.0
    last = agent.V[episode.last_state]
    mix_into_tail(agent, 0.0, last, 1.0)
    return last.value, 1.0


@inline
def next_group(agent: Learner) -> None:
    """Call it between returns that share no reward."""
    agent.V[0].group = (agent.V[0].group + 1) % N_GROUPS


@inline
def mix_into_tail(agent: Learner, kept: float, cell: Cell, share: float) -> None:
    tail = agent.V[0].tail
    for i in range(_SIZE):
        tail[i] = kept * tail[i] + share * cell.lineage[i]


@inline
def learn_return(agent: Learner, cell: Cell, G: float, tail_share: float, step_size: float) -> None:
    """Move an estimate toward a return, `tail_share` of which is the estimate that ends it.

    With no step size it takes k/(n + k), where k = 2·horizon - 1. For whole returns that is the sample
    average. For others it makes a wrong early estimate fade at least like 1/n, however often it is inherited.
    """
    lineage, tail = cell.lineage, agent.V[0].tail
    if step_size == UNSET:
        if cell.samples == 0 and cell.value == G and tail_share * tail[GUESS] > 1 - 1e-9:
            cell.count += 1  # one guess that repeats another is no evidence
            return
        k = max(2 * lineage[HORIZON] - 1, 1.0)
        step_size = k / (cell.samples + k)
    move_toward(cell, G, step_size)
    for i in range(_SIZE):
        lineage[i] += step_size * (tail_share * tail[i] - lineage[i])
    lineage[HORIZON] += step_size
    lineage[GROUPS + agent.V[0].group] += step_size * (G - cell.value)
    if cell.samples == 0:
        lineage[GUESS] = 1.0
    cell.samples += 1


@inline
def _start_tracing(agent: Learner) -> None:
    agent.V[0].tracing = True
    for state in range(len(agent.V)):
        _give_lineage(agent.V[state])
        for cell in agent.Q[state]:
            _give_lineage(cell)


@inline
def _give_lineage(cell: Cell) -> None:
    """The lineage of an average of whole returns. All are given like errors, which is the cautious case."""
    cell.lineage[GUESS] = 1.0
    if cell.count > 0:
        cell.samples = 1 / cell.sum_squared_weights
        cell.lineage[GUESS], cell.lineage[HORIZON] = cell.sum_squared_weights, 1.0
        error = math.sqrt(max(cell.sum_squared_errors, 0.0) / N_GROUPS)
        for group in range(N_GROUPS):
            cell.lineage[GROUPS + group] = error if group % 2 else -error


def traced_error(cells: NDArray[Any], own_error: Floats, value_range: float, first_visit: bool) -> Floats:
    """The standard error with what is inherited. An inherited guess may be off by `value_range`."""
    lineage = cells["lineage"]
    guess, horizon, groups = lineage[..., GUESS], np.maximum(lineage[..., HORIZON], 1), lineage[..., GROUPS:]
    # The jackknife is noisy, and reads low until the returns add up to many whole episodes.
    margin = _STUDENT + 3 * np.sqrt((horizon - 1) / np.maximum(cells["samples"], 1))
    jackknife = margin * np.sqrt(N_GROUPS * groups.var(axis=-1, ddof=1))
    independent = first_visit & (horizon < 1.02)
    error = np.where(independent, own_error, np.maximum(own_error, jackknife))
    few_groups = has_spread(cells) & (np.count_nonzero(groups, axis=-1) < MIN_SAMPLES - 1)
    unknown = (guess > 1.001 / MIN_SAMPLES) | (few_groups & ~independent)
    return np.hypot(np.where(unknown, np.inf, error), guess * (1 - 1 / horizon) * value_range)
