"""A finite Markov decision process as a sparse table of outcomes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Larger rewards would overflow the sums of squares behind standard errors.
MAX_REWARD = 1e100


@dataclass(frozen=True, eq=False)
class Model:
    """All that can follow each action in each state.

    The outcomes of action `a` in state `s` are the entries from `offsets[s * n_actions + a]` up to the next
    offset in the four outcome arrays. Every pair has at least one, and each has a probability above zero.
    Where several states look alike, a chosen start means the lowest-numbered of them.

    Attributes:
        n_actions: The number of actions in every state.
        observation: For each state, the index (see `gym_mc.spaces`) of what an agent sees in it.
        initial: For each state, the probability of starting there.
        offsets: Where each pair's outcomes begin, and last their total number.
        probability: Each outcome's probability.
        next_state: The state it leads to.
        reward: The reward it pays.
        terminated: Whether it ends the episode.
    """

    n_actions: int
    observation: NDArray[np.int64]
    initial: NDArray[np.float64]
    offsets: NDArray[np.int64]
    probability: NDArray[np.float64]
    next_state: NDArray[np.int64]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]

    @property
    def n_states(self) -> int:
        return len(self.observation)
