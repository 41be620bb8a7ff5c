"""Eligibility traces (Sutton & Barto, section 12.2), at a cost for each step that does not grow with them.

The book does this for every cell at every step:

    z ← γλ·z, plus 1 for the cell just visited
    value ← value + α·δ·z

Here the episode keeps one running sum of the faded errors δ, and a cell collects its part of that sum when
it is read, as in Wiering and Schmidhuber's fast online Q(λ) (1998). So rules must read values through
`current_value`. Every cell is brought up to date when its episode ends.
"""

from collections.abc import Callable

from gym_mc.jit import inline
from mc_agents.rules.base import Learner
from mc_agents.rules.estimates import Cell
from mc_agents.rules.memory import PAIR_INDEXES, Array

MOST_TRACES = 1024
# `scale` is how far traces have faded since they were last settled, and `errors` is Σ scale·δ since then.
# A trace's `weight` is α·z / scale, and `collected` is what `errors` was when its cell was last read.
_TRACE = [("state", "u4"), ("action", "u4"), ("weight", "f8"), ("collected", "f8")]
_FADE = [("size", "i8"), ("scale", "f8"), ("errors", "f8"), ("clock", "i8")]
# For the `memory` of an agent that has the settings `trace_decay` and `gamma`.
TRACE_MEMORY = {
    "traces": Array(MOST_TRACES, dtype=_TRACE, per_episode=True, cleared=False, indexes=PAIR_INDEXES),
    "fade": Array(dtype=_FADE, per_episode=True, indexes={"size": MOST_TRACES + 1}),
    "trace_clock": Array(dtype="i8"),
}
# Settling at this scale costs the sums four of their sixteen digits.
_LEAST_SCALE = 1e-4
_NEGLIGIBLE_TRACE = 1e-8

# `(agent, state, action) -> cell`. A traced cell's `first_visit` holds the place of its trace.
CellOf = Callable[[Learner, int, int], Cell]


@inline
def state_cell(agent: Learner, state: int, action: int) -> Cell:
    """For traces on V. Always give it action 0."""
    return agent.V[state]


@inline
def pair_cell(agent: Learner, state: int, action: int) -> Cell:
    """For traces on Q."""
    return agent.Q[state, action]


@inline
def current_value(cell_of: CellOf, agent: Learner, state: int, action: int) -> float:
    """The cell's value, once it has collected what its trace has earned."""
    cell = cell_of(agent, state, action)
    if _is_traced(agent, cell.first_visit, state, action):
        trace, errors = agent.episode.traces[cell.first_visit], agent.episode.fade[0].errors
        cell.value += trace.weight * (errors - trace.collected)
        trace.collected = errors
    return float(cell.value)


@inline
def learn_with_traces(
    cell_of: CellOf,
    agent: Learner,
    state: int,
    action: int,
    error: float,
    step_size: float,
    bounded: bool,
    is_last: bool,
) -> None:
    """Count a visit to a cell, and pass its error δ to every traced cell. Read the cell's value first.

    Traces accumulate. If `bounded` they are dutch traces (section 12.5), which keep α·z under 1 however
    often a cell recurs. `is_last` clears them all afterwards.
    """
    fade, cell = agent.episode.fade[0], cell_of(agent, state, action)
    if fade.size == 0:
        fade.scale = 1.0
    # The episodes of a vector take turns. Each must see what the others learn, or together they overshoot.
    takes_turns = fade.size > 0 and fade.clock != agent.memory.trace_clock[0]
    if takes_turns or fade.size == MOST_TRACES:
        _settle(cell_of, agent, 0.0, MOST_TRACES // 2 * (fade.size == MOST_TRACES))
    fade.clock = agent.memory.trace_clock[0] = agent.memory.trace_clock[0] + 1

    if not _is_traced(agent, cell.first_visit, state, action):
        cell.first_visit, new = fade.size, agent.episode.traces[fade.size]
        new.state, new.action, new.weight, new.collected = state, action, 0.0, fade.errors
        fade.size += 1
    trace = agent.episode.traces[cell.first_visit]
    trace.weight += step_size * (1 / fade.scale - bounded * trace.weight)
    cell.count += 1
    fade.errors += fade.scale * error
    current_value(cell_of, agent, state, action)
    fade.scale *= 0.0 if is_last else agent.settings.gamma * agent.settings.trace_decay
    if takes_turns or fade.scale < _LEAST_SCALE:
        _settle(cell_of, agent, _NEGLIGIBLE_TRACE * step_size, 0)


@inline
def _is_traced(agent: Learner, place: int, state: int, action: int) -> bool:
    if place >= agent.episode.fade[0].size:
        return False
    trace = agent.episode.traces[place]
    return bool(trace.state == state and trace.action == action)


@inline
def _settle(cell_of: CellOf, agent: Learner, least_weight: float, dropped: int) -> None:
    """Bring every traced cell up to date, and keep the traces above `least_weight`, but for the first few."""
    fade, traces, kept = agent.episode.fade[0], agent.episode.traces, 0
    for place in range(fade.size):
        old, new = traces[place], traces[kept]
        cell = cell_of(agent, old.state, old.action)
        cell.value += old.weight * (fade.errors - old.collected)
        cell.first_visit, new.state, new.action = kept, old.state, old.action
        new.weight, new.collected = old.weight * fade.scale, 0.0
        kept += (new.weight > least_weight) & (place >= dropped)
    fade.size, fade.scale, fade.errors = kept, 1.0, 0.0
