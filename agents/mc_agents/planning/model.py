"""A model learnt by counting: what each state and action has paid, and how often it led to each state.

All pairs share one pool of outcomes. An outcome is on two linked lists, its pair's and that of the state
it reached, so a planner can look both ways. Entry 0 of the pool is not used, and ends a list.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import Kernel, inline
from gym_mc.random import integer
from mc_agents.rules.base import Learner, opened
from mc_agents.rules.memory import Array
from mc_agents.state import AgentState

_COLUMNS = ["state", "action", "next_state", "count"]
_OUTCOME = [
    *((name, "u4") for name in ("state", "action", "next_state", "same_pair", "same_next_state")),
    ("count", "f8"),
]
# Once the pool is full, a pair's new outcomes are kept only as their number and their recent mean value.
_TOTALS = [("reward", "f8"), ("unlisted", "f8"), ("unlisted_value", "f8")]
_OUTCOMES_PER_PAIR, _FEWEST_OUTCOMES = 8, 2**17


def model_memory(states: int = 1, actions: int = 1) -> dict[str, Array]:
    """The model's arrays for a table of this size. Those that are not saved follow from `outcomes_of`."""
    pairs = states * actions
    room = min(pairs * states, max(_OUTCOMES_PER_PAIR * pairs, _FEWEST_OUTCOMES))
    return {
        "totals": Array("states", "actions", dtype=_TOTALS),
        "outcomes": Array(1 + room, dtype=_OUTCOME, saved=False),
        "n_outcomes": Array(dtype="i8", saved=False),
        "first_from": Array("states", "actions", dtype="u4", saved=False),
        "first_into": Array("states", dtype="u4", saved=False),
        "tried": Array(pairs, dtype=[("state", "u4"), ("action", "u4")], saved=False),
        "n_tried": Array(dtype="i8", saved=False),
    }


@inline
def record(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
    """Model(S, A) ← R, S'. The pair's cell in Q must have counted this step already."""
    totals = agent.memory.totals[state, action]
    totals.reward += reward
    if agent.Q[state, action].count == 1:
        pair = agent.memory.tried[agent.memory.n_tried[0]]
        pair.state, pair.action = state, action
        agent.memory.n_tried[0] += 1
    if not terminated and not _count_outcome(agent, state, action, next_state, 1.0):
        totals.unlisted += 1
        totals.unlisted_value += (agent.V[next_state].value - totals.unlisted_value) * totals.unlisted**-0.6


@inline
def _count_outcome(agent: Learner, state: int, action: int, next_state: int, times: float) -> bool:
    """Returns False if it is new and there is no room."""
    model = agent.memory
    place = model.first_from[state, action]
    while place and model.outcomes[place].next_state != next_state:
        place = model.outcomes[place].same_pair
    if not place:
        if model.n_outcomes[0] + 1 == len(model.outcomes):
            return False
        model.n_outcomes[0] += 1
        place = np.uint32(model.n_outcomes[0])
        new = model.outcomes[place]
        new.state, new.action, new.next_state = state, action, next_state
        new.same_pair, model.first_from[state, action] = model.first_from[state, action], place
        new.same_next_state, model.first_into[next_state] = model.first_into[next_state], place
    model.outcomes[place].count += times
    return True


@inline
def total_over_outcomes(
    score: Callable[[Learner, int], float], agent: Learner, state: int, action: int
) -> tuple[float, float]:
    """The sum of a score over the states that a pair has led to, once for each time, and how many times."""
    total, times, place = 0.0, 0.0, agent.memory.first_from[state, action]
    while place:
        outcome = agent.memory.outcomes[place]
        total, times = total + outcome.count * score(agent, outcome.next_state), times + outcome.count
        place = outcome.same_pair
    return total, times


@inline
def _state_value(agent: Learner, state: int) -> float:
    return float(agent.V[state].value)


@inline
def expected_target(agent: Learner, state: int, action: int) -> float:
    """The mean of R + γ·V(S') over all the times that the pair was tried."""
    totals = agent.memory.totals[state, action]
    later = (
        total_over_outcomes(_state_value, agent, state, action)[0] + totals.unlisted * totals.unlisted_value
    )
    return float((totals.reward + agent.settings.gamma * later) / agent.Q[state, action].count)


@inline
def random_tried_pair(agent: Learner) -> tuple[int, int]:
    pair = agent.memory.tried[integer(agent.rng, agent.memory.n_tried[0])]
    return pair.state, pair.action


def outcomes_of(state: AgentState) -> NDArray[np.float64]:
    """A row for each outcome, in the order they were met: its state, action, next state and count."""
    outcomes = state.memory["outcomes"][1 : 1 + state.memory["n_outcomes"][0]]
    return np.column_stack([outcomes[name] for name in _COLUMNS])


def fill_model(state: AgentState, outcomes: NDArray[np.float64], tried: NDArray[Any]) -> None:
    """Give a new state the rows of `outcomes_of`, and its tried pairs as indices into the flattened Q."""
    n_states, n_actions = state.Q.shape
    if not np.array_equal(np.sort(tried), np.flatnonzero(state.Q["count"])):
        raise ValueError("its model is not of the pairs that it has tried")
    if not ((outcomes >= 0) & (outcomes < (n_states, n_actions, n_states, np.inf))).all():
        raise ValueError("its model holds a count or an index that is out of range")
    pairs, state.memory["n_tried"][0] = state.memory["tried"][: len(tried)], len(tried)
    pairs["state"], pairs["action"] = np.divmod(tried, n_actions)
    _count_outcomes(state.learner(), np.array(outcomes, np.float64, order="C"))


@Kernel
def _count_outcomes(learner: Learner, outcomes: NDArray[np.float64]) -> None:
    agent = opened(learner)
    for row in range(len(outcomes)):
        state, action, next_state = int(outcomes[row, 0]), int(outcomes[row, 1]), int(outcomes[row, 2])
        _count_outcome(agent, state, action, next_state, outcomes[row, 3])
