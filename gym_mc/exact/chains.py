"""The values of a Markov chain, which a `Process` with one action is.

Undiscounted, a chain may enter a loop that it never leaves. If a round of the loop gains or loses on average,
there is no value. If it is fair, the value is the limit of the discounted one as gamma rises to 1. That is 0
for a loop that pays nothing, such as an absorbing end.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gym_mc.exact.linear import TIE, expected_sums
from gym_mc.exact.process import Process
from gym_mc.spaces import Flags, Floats, Indices

# Visits to a loop that is never left are counted over about a million steps.
_PATIENCE = 1 - 1e-6


class Loops:
    """The loops of a chain: the sets of states that it never leaves, and that all lead to each other.

    Attributes:
        states: Those in a loop.
        gain: For each of them, whether a round of its loop gains (1), loses (-1) or is fair (0). It is NaN
            if a round is too long to tell.
    """

    def __init__(self, chain: Process) -> None:
        self._chain = chain
        count, component = connected_components(chain.transitions, connection="strong")
        sources, targets = chain.edges
        has_exit = np.zeros(count, dtype=bool)
        has_exit[component[chain.can_end.ravel()]] = True
        has_exit[component[sources[component[sources] != component[targets]]]] = True
        self.states: Indices = np.flatnonzero(~has_exit[component])
        self.gain: Floats = np.zeros(0)
        if not len(self.states):
            return
        # Cut each loop on the way into one state, whose value is then the reward of one round.
        _, self._cuts, self._loop = np.unique(component[self.states], return_index=True, return_inverse=True)
        reward = chain.reward.ravel()[self.states]
        gains, losses = (np.bincount(self._loop, sign * reward > 0)[self._loop] > 0 for sign in (1, -1))
        self.gain = 1.0 * gains - losses
        if (gains & losses).any():
            net, stakes = self._until_cut(np.column_stack([reward, abs(reward)]))[self._cuts][self._loop].T
            self.gain = np.where(gains & losses, np.sign(net) * ~(abs(net) <= TIE * stakes), self.gain)

    def sums(self, rewards: Floats, guess: Floats | None = None) -> Floats:
        """Each column's expected sum from each state. It must be fair in each loop that `gain` says is."""
        transitions = self._chain.transitions
        if not len(self.states):
            return expected_sums(transitions, rewards, guess)
        sums = np.zeros_like(rewards)
        inside = np.where(self.gain[:, None] == 0, rewards[self.states], 0.0)
        if inside.any():
            # These sums are right but for a constant, and the true ones average 0 over a round.
            relative = self._until_cut(inside)
            totals = self._until_cut(np.column_stack([relative, np.ones(len(inside))]))[self._cuts]
            sums[self.states] = relative - (totals[:, :-1] / totals[:, -1:])[self._loop]
        is_endless = self._flags(self.states[self.gain != 0])
        if is_endless.any():
            is_endless = self._chain.nearness(is_endless) >= 0
        if len(outside := np.flatnonzero(~is_endless & ~self._flags(self.states))):
            rows, start = transitions[outside], None if guess is None else guess[outside]
            sums[outside] = expected_sums(rows[:, outside], rewards[outside] + rows @ sums, start)
        sums[is_endless] = np.nan
        return sums

    def _flags(self, states: Indices) -> Flags:
        return np.bincount(states, minlength=self._chain.n_states) > 0

    def _until_cut(self, rewards: Floats) -> Floats:
        uncut = np.bincount(self._cuts, minlength=len(self.states)) == 0
        within = csr_array(self._chain.transitions[self.states][:, self.states].multiply(uncut))
        return expected_sums(within, rewards)


def chain_values(chain: Process, gamma: float) -> Floats:
    """The expected return from each state: NaN where it is undiscounted and may gain or lose for ever."""
    if gamma < 1:
        return expected_sums(gamma * chain.transitions, chain.reward).ravel()
    return Loops(chain).sums(chain.reward).ravel()


def visits(chain: Process, gamma: float) -> Floats:
    """How often an episode is in each state, discounted. A tiny floor gives some weight to every state."""
    for discount in (gamma, min(gamma, _PATIENCE)):
        if discount < 1 or not len(Loops(chain).states):
            counts = expected_sums(discount * chain.transitions.T.tocsr(), chain.initial[:, None]).ravel()
            if not np.isnan(counts).any():
                break
    return np.fmax(counts, 1e-200)
