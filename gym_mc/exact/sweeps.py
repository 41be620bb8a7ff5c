"""Policy improvement by in-place sweeps.

One greedy step spreads news of a reward by one state, so a long corridor would need a linear solve for each
of its states. A sweep in the right order carries the news all the way.
"""

import numpy as np

from gym_mc.exact.linear import TIE, TINY
from gym_mc.exact.process import STOP
from gym_mc.jit import Kernel
from gym_mc.spaces import Flags, Floats, Indices

_MAX_SWEEPS = 40


@Kernel
def improve(
    offsets: Indices,
    next_state: Indices,
    weight: Floats,
    reward: Floats,
    can_stop: Flags,
    order: Indices,
    actions: Indices,
    values: Floats,
    stakes: Floats,
) -> None:
    """Sweep to and fro in `order`, updating `actions`, `values` and `stakes`, until no action can gain.

    The first three arguments are the discounted transitions in compressed sparse rows.
    """
    n_states, n_actions = reward.shape
    last_change = -1
    for sweep in range(_MAX_SWEEPS):
        for place in range(n_states):
            state = order[n_states - 1 - place if sweep % 2 else place]
            held = held_stake = best_stake = 0.0
            best, best_action = 0.0 if can_stop[state] else -np.inf, STOP
            for action in range(n_actions):
                pair = state * n_actions + action
                value, stake = reward[state, action], abs(reward[state, action])
                for entry in range(offsets[pair], offsets[pair + 1]):
                    value += weight[entry] * values[next_state[entry]]
                    stake += weight[entry] * stakes[next_state[entry]]
                if action == actions[state]:
                    held, held_stake = value, stake
                if value - TIE * stake > best - TIE * best_stake:
                    best, best_stake, best_action = value, stake, action
            if best - TIE * best_stake > held + TIE * held_stake + TINY:
                held, held_stake, actions[state], last_change = best, best_stake, best_action, sweep
            values[state], stakes[state] = held, held_stake
        if sweep > last_change + 1:
            return
