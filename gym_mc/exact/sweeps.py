"""Policy improvement by in-place sweeps.

One greedy step spreads news of a reward by one state, so a long corridor would need a linear solve for each
of its states. A sweep in the right order carries the news all the way.
"""

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import Kernel
from gym_mc.spaces import Floats, Indices

STOP = -1
# Values that differ by less than this share of their size are tied.
TIE = 1e-12
_MAX_SWEEPS = 40


@Kernel
def improve(
    offsets: Indices,
    next_state: Indices,
    weight: Floats,
    reward: Floats,
    can_stop: NDArray[np.bool_],
    order: Indices,
    noise: float,
    actions: Indices,
    values: Floats,
) -> None:
    """Sweep to and fro in `order`, updating `actions` and `values`, until no action can gain over `noise`.

    The first three arguments are the discounted transitions in compressed sparse rows.
    """
    n_states, n_actions = reward.shape
    last_change = -1
    for sweep in range(_MAX_SWEEPS):
        for place in range(n_states):
            state = order[n_states - 1 - place if sweep % 2 else place]
            held = 0.0
            best, best_action = 0.0 if can_stop[state] else -np.inf, STOP
            for action in range(n_actions):
                pair = state * n_actions + action
                value = reward[state, action]
                for entry in range(offsets[pair], offsets[pair + 1]):
                    value += weight[entry] * values[next_state[entry]]
                if action == actions[state]:
                    held = value
                if value > best:
                    best, best_action = value, action
            if best > held + TIE * abs(held) + noise:
                held, actions[state], last_change = best, best_action, sweep
            values[state] = held
        if sweep > last_change + 1:
            return
