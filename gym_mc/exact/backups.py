"""Compiled Bellman backups for large discounted models.

Indices are made unsigned, which spares compiled code a test for negative ones.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, cast

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from gym_mc.exact.linear import TIE, TINY
from gym_mc.jit import Function, Kernel, inline, prefetch
from gym_mc.spaces import Floats, Indices

# How many states ahead to ask for memory.
_AHEAD = 24


class Table(NamedTuple):
    """A model, in compressed sparse rows: one for each state and action.

    Attributes:
        probability: That of going on to `next_state`, which is 0 for an outcome that ends the episode.
        reward: Each row's expected reward, or minus infinity if its action is illegal.
    """

    offsets: Indices
    next_state: Indices
    probability: Floats
    reward: Floats
    n_actions: int
    gamma: float


class Policy(NamedTuple):
    """An action for each state, and its equation: `value = reward + sum(weight * values[next_state])`.

    Attributes:
        action: It is -1 until one is chosen.
        firsts: Where each state's entries begin. There is room for those of any action.
        ends: Where they end.
    """

    action: Indices
    firsts: NDArray[np.uint32]
    ends: NDArray[np.uint32]
    next_state: NDArray[np.uint32]
    weight: Floats
    reward: Floats


def _typed_once(function: Function) -> Function:
    """A kernel that takes the types of its first call for granted. Finding them costs as much as a sweep."""
    kernel, typed = Kernel(function, nogil=True), list[Callable[..., Any]]()

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not typed:
            typed.append(kernel.typed_for(*arguments))
        return typed[0](*arguments)

    return cast(Function, call)


@inline
def _outcomes(table: Table, row: int) -> range:
    return range(uint64(table.offsets[uint64(row)]), uint64(table.offsets[uint64(row + 1)]))


@inline
def _entries(policy: Policy, state: int) -> range:
    return range(uint64(policy.firsts[uint64(state)]), uint64(policy.ends[uint64(state)]))


@inline
def _action_value(table: Table, row: int, values: Floats) -> float:
    later = 0.0
    for outcome in _outcomes(table, row):
        later += table.probability[outcome] * values[uint64(table.next_state[outcome])]
    return float(table.reward[uint64(row)] + table.gamma * later)


@inline
def _state_value(policy: Policy, state: int, values: Floats) -> float:
    value: float = policy.reward[uint64(state)]
    for entry in _entries(policy, state):
        value += policy.weight[entry] * values[policy.next_state[entry]]
    return value


@inline
def _flushed(value: float) -> float:
    """Arithmetic on numbers that underflow is very slow."""
    return value if abs(value) > 1e-10 * TINY else 0.0


@inline
def _fetch(table: Table, state: int) -> None:
    first, end = table.offsets[state * table.n_actions], table.offsets[(state + 1) * table.n_actions]
    for byte in range(8 * first, 8 * min(end + 7, first + 32), 64):
        prefetch(np.intp(table.next_state.ctypes.data) + byte)
        prefetch(np.intp(table.probability.ctypes.data) + byte)


@inline
def _adopt(table: Table, state: int, action: int, policy: Policy) -> None:
    """Solve the action's equation for the state's own value, which settles an absorbing state at once."""
    row, at, stays = state * table.n_actions + action, uint64(state), 0.0
    end = uint64(policy.firsts[at])
    for outcome in _outcomes(table, row):
        weight = table.gamma * table.probability[outcome]
        if table.next_state[outcome] == state:
            stays += weight
        elif weight:
            policy.next_state[end], policy.weight[end] = table.next_state[outcome], weight
            end += uint64(1)
    policy.action[at], policy.ends[at], policy.reward[at] = action, end, table.reward[row] / (1 - stays)
    if stays:
        for entry in _entries(policy, state):
            policy.weight[entry] /= 1 - stays


@_typed_once
def expect(table: Table, chance: Floats, reward: Floats, best: Floats) -> None:
    """Add the mean of the outcomes' rewards to each row's, and note the `best` of each state."""
    for state in range(len(best)):
        most = -np.inf
        for row in range(state * table.n_actions, (state + 1) * table.n_actions):
            mean = table.reward[uint64(row)]
            for outcome in _outcomes(table, row):
                mean += chance[outcome] * reward[outcome]
            table.reward[uint64(row)], most = mean, max(most, mean)
        best[state] = most


@_typed_once
def make_room(table: Table, firsts: NDArray[np.uint32]) -> int:
    """Lay out a policy's entries, and return how many there can be."""
    total = 0
    for state in range(len(firsts)):
        firsts[state], longest = total, 0
        for row in range(state * table.n_actions, (state + 1) * table.n_actions):
            longest = max(longest, table.offsets[uint64(row + 1)] - table.offsets[uint64(row)])
        total += longest
    return total


@_typed_once
def renumber(table: Table, order: Indices, place: Indices, into: Table) -> None:
    """Copy the table with its states in `order`, which `place` is the inverse of."""
    row, end = 0, uint64(0)
    into.offsets[0] = 0
    for state in order:
        for source in range(state * table.n_actions, (state + 1) * table.n_actions):
            for outcome in _outcomes(table, source):
                into.next_state[end] = place[uint64(table.next_state[outcome])]
                into.probability[end] = table.probability[outcome]
                end += uint64(1)
            into.reward[row], into.offsets[row + 1] = table.reward[source], end
            row += 1


@_typed_once
def improve(
    table: Table,
    policy: Policy,
    first: int,
    end: int,
    tolerance: float,
    values: Floats,
    updated: Floats,
    drift: float,
    safe_until: Floats,
) -> tuple[int, int, int, int]:
    """Give the states from `first` to `end` their best action, and put its backup in `updated`.

    If that is `values` itself, each backup sees those before it (Gauss-Seidel).

    `drift` is the most that any action can have gained on another since the first call. A state's lead of
    its best action over the next goes into `safe_until`, and the others are not looked at until then.

    Returns:
        The first and the end of the states whose value moved by over `tolerance` of its terms' size, how
        many states changed their action, and how many have a tie.
    """
    first_moved, end_moved, changes, ties = end, first, 0, 0
    for state in range(first, end):
        at = uint64(state)
        if state + _AHEAD < end and drift < np.inf and not drift < safe_until[at + uint64(_AHEAD)]:
            _fetch(table, state + _AHEAD)
        if not drift < safe_until[at]:
            best, second, chosen = -np.inf, -np.inf, 0
            for action in range(table.n_actions):
                value = _action_value(table, state * table.n_actions + action, values)
                second = max(second, min(best, value))
                chosen = action if value > best else chosen
                best = max(best, value)
            if chosen != policy.action[at]:
                _adopt(table, state, chosen, policy)
                changes += 1
            lead = best - second - TIE * abs(best) - TINY
            safe_until[at] = drift + lead
            ties += (lead <= 0) & (policy.ends[at] > policy.firsts[at])
        value, size = policy.reward[at], abs(policy.reward[at])
        for entry in _entries(policy, state):
            term = policy.weight[entry] * values[policy.next_state[entry]]
            value, size = value + term, size + abs(term)
        if not abs(value - values[at]) <= tolerance * size + TINY < np.inf:
            first_moved, end_moved = min(first_moved, state), state + 1
        updated[at] = _flushed(value)
    return first_moved, end_moved, changes, ties


@_typed_once
def follow(policy: Policy, first: int, end: int, sweeps: int, values: Floats) -> None:
    """Sweep the states from `first` to `end` with the policy's backups, in place."""
    for _ in range(sweeps):
        for state in range(first, end):
            values[uint64(state)] = _flushed(_state_value(policy, state, values))


@_typed_once
def weigh_changes(policy: Policy, pull: Floats) -> None:
    """Find how far a change in each state during a sweep shows all values to be off by a constant.

    A change leaves an error in the equations swept before it. Raising all values by 1 takes out `leak`.
    """
    leak = 0.0
    for state in range(len(pull)):
        pull[state] = 0.0
    for state in range(len(pull)):
        leak += policy.ends[state] > policy.firsts[state]
        for entry in _entries(policy, state):
            target = policy.next_state[entry]
            pull[target] += policy.weight[entry] * (target > state)
            leak -= policy.weight[entry] * (policy.ends[target] > policy.firsts[target])
    for state in range(len(pull)):
        pull[state] = pull[state] / leak if leak > 0 else 0.0


@_typed_once
def follow_mixed(policy: Policy, pull: Floats, share: float, enough: float, most: int, values: Floats) -> int:
    """Sweep until the typical change is down to `share` of the first sweep's, or to `enough`.

    In a well-mixed graph all errors die fast but one, which is about the same in every state. Each sweep
    takes that one out. Returns the number of sweeps, which is `most` at most.
    """
    for sweep in range(most):
        shift = squares = 0.0
        for state in range(len(values)):
            at = uint64(state)
            value = _state_value(policy, state, values)
            step, values[at] = value - values[at], value
            shift += pull[at] * step
            squares += step * step
        for state in range(len(values)):
            values[state] += shift * (policy.ends[state] > policy.firsts[state])
        change = np.sqrt(squares / len(values))
        if sweep == 0:
            enough = max(enough, share * change)
        if not change > enough:
            return sweep + 1
    return most


@_typed_once
def break_ties(table: Table, values: Floats, rank: Floats, actions: Indices) -> None:
    """Of each state's best actions, take the one that lowers `rank` most."""
    for state in range(len(values)):
        rows = state * table.n_actions
        best, steepest = _action_value(table, rows + actions[state], values), np.inf
        for action in range(table.n_actions):
            if _action_value(table, rows + action, values) >= best - TIE * abs(best) - TINY:
                climb = 0.0
                for outcome in _outcomes(table, rows + action):
                    climb += table.probability[outcome] * (rank[table.next_state[outcome]] - rank[state])
                if climb < steepest:
                    steepest, actions[state] = climb, action
