"""Policy iteration that is also right without discounting.

Undiscounted, a policy that goes round in circles can tie with one that reaches the goal. So iteration starts
from a policy that ends, and changes an action only for a strictly better one. If that ever closes a loop,
the loop earns something on each round, and the optimal value is unbounded.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gym_mc.exact.linear import MAX_EXPECTED_STEPS, RESIDUAL, expected_sums, neighbourly_order
from gym_mc.exact.process import Process
from gym_mc.exact.solution import NeverEnds
from gym_mc.exact.sweeps import STOP, TIE, improve
from gym_mc.spaces import Flags, Floats, Indices


def optimal_policy(process: Process, gamma: float) -> tuple[Indices, Floats]:
    """The best action in each state, and its value: minus infinity where every policy may lose for ever."""
    every_pair = np.ones(process.reward.shape, dtype=bool)
    if gamma < 1:
        nowhere = np.zeros(process.n_states, dtype=bool)
        return _iterate(process, gamma, process.reward.argmax(axis=1), every_pair, nowhere)

    # Circling for ever without reward is worth 0, and may be best. It takes part as an action, STOP.
    idle = _self_contained(process, (process.reward == 0) & ~process.can_end)
    can_stop = np.asarray(idle.any(axis=1))
    safe = _surely_ending(process, can_stop)
    doomed = ~safe.any(axis=1)
    if doomed.any():  # raises if what cannot end gains for ever
        _iterate(process, gamma, np.full(process.n_states, STOP), every_pair, np.ones_like(doomed))
    if process.initial[doomed].any():
        raise NeverEnds("Every policy never ends some episodes, so none has a finite return. Use gamma < 1.")
    actions, values = _iterate(process, gamma, _ending_policy(process, safe, can_stop), safe, can_stop)
    return np.where(actions == STOP, idle.argmax(axis=1), actions), np.where(doomed, -np.inf, values)


def _iterate(
    process: Process, gamma: float, actions: Indices, allowed: Flags, can_stop: Flags
) -> tuple[Indices, Floats]:
    order, _ = neighbourly_order(process.following(np.ones(process.reward.shape)).transitions)
    matrix = process.transitions
    table = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), gamma * matrix.data)
    reward = np.where(allowed, process.reward, -np.inf)
    values = _policy_values(process, actions, gamma, None)
    while True:
        better, hoped = actions.copy(), values.copy()
        improve(*table, reward, can_stop, order.astype(np.int64), RESIDUAL * abs(values).max(), better, hoped)
        while gamma == 1 and len(looping := _fruitless_loops(_chain(process, better))):
            better[looping] = actions[looping]  # rounding error broke a tie
        if np.array_equal(better, actions):
            return actions, values
        new_values = _policy_values(process, better, gamma, hoped)
        if (new_values - values).sum() <= 0:  # only rounding error is left to chase
            return actions, values
        actions, values = better, new_values


def _chain(process: Process, actions: Indices) -> Process:
    return process.following((actions[:, None] == np.arange(process.n_actions)).astype(np.float64))


def _policy_values(process: Process, actions: Indices, gamma: float, guess: Floats | None) -> Floats:
    chain = _chain(process, actions)
    values = expected_sums(gamma * chain.transitions, chain.reward.ravel(), guess)
    if np.isnan(values).any():
        raise NeverEnds(
            f"Episodes can last over {MAX_EXPECTED_STEPS:g} steps, too long to value. Use a smaller gamma."
        )
    return values


def _fruitless_loops(chain: Process) -> Indices:
    """The states of the loops that a chain cannot leave. Raises NeverEnds if one of them pays."""
    count, component = connected_components(chain.transitions, connection="strong")
    sources, targets = chain.edges
    has_exit = np.zeros(count, dtype=bool)
    has_exit[component[chain.can_end.ravel()]] = True
    has_exit[component[sources[component[sources] != component[targets]]]] = True
    looping = np.flatnonzero(~has_exit[component])
    reward = chain.reward.ravel()[looping]
    if (reward > 0).any():
        # Cut each loop at one state, whose value is then the reward of one round.
        _, cuts = np.unique(component[looping], return_index=True)
        uncut = ~np.isin(np.arange(len(looping)), cuts)
        rounds = expected_sums(csr_array(chain.transitions[looping][:, looping].multiply(uncut)), reward)
        if not np.all(rounds[cuts] <= TIE * abs(reward).max()):
            raise NeverEnds(
                "The optimal value is unbounded: a policy that never ends gains for ever. Use gamma < 1."
            )
    return looping


def _self_contained(process: Process, pairs: Flags) -> Flags:
    """The most of these state-action pairs that lead only to states that still have one."""
    pending = np.flatnonzero(~pairs.any(axis=1)).tolist()
    if not pending or not pairs.any():
        return pairs
    arrivals, n_actions = process.transitions.tocsc(), process.n_actions
    offsets, arriving = arrivals.indptr.tolist(), arrivals.indices.tolist()
    kept, left = pairs.ravel().tolist(), pairs.sum(axis=1).tolist()
    while pending:
        state = pending.pop()
        for pair in arriving[offsets[state] : offsets[state + 1]]:
            if kept[pair]:
                kept[pair] = False
                left[pair // n_actions] -= 1
                if not left[pair // n_actions]:
                    pending.append(pair // n_actions)
    return np.reshape(kept, pairs.shape)


def _surely_ending(process: Process, can_stop: Flags) -> Flags:
    """The state-action pairs after which some policy ends or stops with probability 1."""
    safe = np.ones(process.reward.shape, dtype=bool)
    while True:
        has_way_out = process.nearness((process.can_end & safe).any(axis=1) | can_stop, safe) >= 0
        if not safe[~has_way_out].any():
            return safe
        safe = _self_contained(process, safe & has_way_out[:, None])


def _ending_policy(process: Process, safe: Flags, can_stop: Flags) -> Indices:
    """A policy that heads for the nearest end, and stops only where no end can be reached."""
    exits = np.asarray((process.can_end & safe).any(axis=1))
    stops = can_stop & (process.nearness(exits, safe) < 0)
    rank = process.nearness(exits | stops, safe)
    pairs, next_states = process.edges
    advances = process.can_end.copy()
    advances.flat[pairs[rank[next_states] < rank[pairs // process.n_actions]]] = True
    # Any advancing action ends in time, but one that mostly slips back could take exponentially long.
    remaining = (process.transitions @ (rank + 1.0)).reshape(safe.shape)
    actions = np.where(advances & safe, remaining, np.inf).argmin(axis=1)
    return np.where(stops | (rank < 0), STOP, actions)
