"""Which actions can end an episode for sure, and policies that head somewhere."""

import numpy as np

from gym_mc.exact.process import STOP, Process
from gym_mc.spaces import Flags, Indices


def self_contained(process: Process, pairs: Flags) -> Flags:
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


def surely_ending(process: Process, can_stop: Flags) -> Flags:
    """The legal state-action pairs after which some policy ends or stops with probability 1."""
    safe = process.legal
    while True:
        has_way_out = process.nearness((process.can_end & safe).any(axis=1) | can_stop, safe) >= 0
        if not safe[~has_way_out].any():
            return safe
        safe = self_contained(process, safe & has_way_out[:, None])


def heading_for(process: Process, goals: Flags, allowed: Flags) -> Indices:
    """A policy that heads for the nearest of the `goals` pairs. It is STOP where none can be reached."""
    rank = process.nearness(np.asarray(goals.any(axis=1)), allowed)
    pairs, next_states = process.edges
    ahead = np.where(rank < 0, process.n_states, rank)
    advances = goals.copy()
    advances.flat[pairs[ahead[next_states] < rank[pairs // process.n_actions]]] = True
    # Any advancing action arrives in time, but one that mostly slips back could take exponentially long.
    remaining = np.where(advances & allowed, process.ahead(ahead + 1.0), np.inf)
    return np.where(rank < 0, STOP, remaining.argmin(axis=1))


def ending_policy(process: Process, safe: Flags, stays: Flags) -> Indices:
    """A policy that heads for the nearest end, or failing that for `stays`: pairs that can go on for ever."""
    exits = process.can_end & safe
    if not stays.any():
        return heading_for(process, exits, safe)
    is_shut_in = process.nearness(np.asarray(exits.any(axis=1)), safe) < 0
    stays = stays & is_shut_in[:, None]
    actions = heading_for(process, exits | stays, safe)
    return np.where(stays.any(axis=1), stays.argmax(axis=1), actions)
