"""A model's decision states as sparse matrices."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gym_mc.exact.linear import expected_sums
from gym_mc.graph import search
from gym_mc.model import Model
from gym_mc.spaces import Floats, Indices

# Steps towards a time limit, and those steps times the number of transitions: some seconds of either.
MAX_BACKUPS = 1_000_000
MAX_BACKUP_WORK = 10_000_000_000


@dataclass(frozen=True, eq=False)
class Process:
    """A Markov decision process. With one action it is the chain that a policy follows.

    Attributes:
        transitions: At `[state * n_actions + action, next state]`, the probability of going on there.
        reward: At `[state, action]`, the expected reward.
        can_end: At `[state, action]`, whether the episode may end.
        initial: The probability of starting in each state.
        observations: The numbers of the observations that the states show, in order.
        row: For each state, where in `observations` its own is.
        final_observations: The numbers of the observations that an episode can end on.
    """

    transitions: csr_array
    reward: Floats
    can_end: NDArray[np.bool_]
    initial: Floats
    observations: Indices
    row: Indices
    final_observations: Indices

    @property
    def n_states(self) -> int:
        return len(self.reward)

    @property
    def n_actions(self) -> int:
        return int(self.reward.shape[1])

    @cached_property
    def edges(self) -> tuple[Indices, Indices]:
        """The state-action pair and the next state of each transition."""
        counts = np.diff(self.transitions.indptr)
        return np.repeat(np.arange(len(counts)), counts), self.transitions.indices

    def following(self, policy: Floats) -> "Process":
        """The chain of a policy with a row for each state. A row of zeros stops the episode."""
        pairs = np.flatnonzero(policy)
        offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(policy, axis=1))])
        mix = csr_array((policy.ravel()[pairs], pairs, offsets), shape=(self.n_states, policy.size))
        can_end = np.asarray((self.can_end & (policy > 0)).any(axis=1) | ~policy.any(axis=1))
        reward = mix @ self.reward.ravel()
        return replace(
            self, transitions=mix @ self.transitions, reward=reward[:, None], can_end=can_end[:, None]
        )

    def backup(self, values: Floats, gamma: float) -> Floats:
        """Each action's reward plus the discounted value of where it leads."""
        return np.asarray(self.reward + gamma * (self.transitions @ values).reshape(self.reward.shape))

    def from_start(self, values: Floats) -> float:
        """The mean of `values` over first states."""
        starts = self.initial > 0
        return float(self.initial[starts] @ values[starts])

    def nearness(self, is_goal: NDArray[np.bool_], allowed: NDArray[np.bool_] | None = None) -> Indices:
        """Each state's rank by fewest steps to a goal with `allowed` pairs, or -1 if it cannot get there."""
        pairs, next_states = self.edges
        usable = slice(None) if allowed is None else allowed.ravel()[pairs]
        return search(is_goal, next_states[usable], pairs[usable] // self.n_actions)

    def values(self, gamma: float, guess: Floats | None = None) -> Floats:
        """A chain's expected return from each state: NaN where it is undiscounted and may never end."""
        reward = self.reward.ravel()
        if gamma < 1 or not (stuck := self.nearness(self.can_end.ravel()) < 0).any():
            return expected_sums(gamma * self.transitions, reward, guess)
        ending = np.flatnonzero(self.nearness(stuck) < 0)
        values = np.full(self.n_states, np.nan)
        if len(ending):
            values[ending] = expected_sums(self.transitions[ending][:, ending], reward[ending])
        return values

    def best_return_within(self, steps: int, gamma: float) -> float:
        """The highest mean return in so many steps, by backward induction."""
        most = min(MAX_BACKUPS, MAX_BACKUP_WORK // (self.transitions.nnz + self.reward.size))
        values = np.zeros(self.n_states)
        for step in range(steps):
            previous, backed_up = values, self.backup(values, gamma)
            values = backed_up.max(axis=1) if self.n_actions > 1 else backed_up.ravel()
            if step % 16 == 15 and abs(values - previous).max() <= 1e-15 * abs(values).max():
                break
            if step == most:
                raise ValueError(
                    f"The time limit of {steps:,} steps is too long: the return still changes after {most:,}."
                )
        return self.from_start(values)


_processes: WeakKeyDictionary[Model, Process] = WeakKeyDictionary()


def process_for(model: Model) -> Process:
    """The model's process, built once."""
    if model not in _processes:
        _processes[model] = _build(model)
    return _processes[model]


def _build(model: Model) -> Process:
    states, n_actions = model.decision_states, model.n_actions
    pairs = (states[:, None] * n_actions + np.arange(n_actions)).ravel()
    n_pairs, goes_on = model.n_states * n_actions, ~model.terminated
    transitions = csr_array(
        (model.probability[goes_on], (model.pair[goes_on], model.next_state[goes_on])),
        shape=(n_pairs, model.n_states),
    )

    def per_pair(weights: NDArray[np.generic]) -> Floats:
        return np.asarray(np.bincount(model.pair, weights, n_pairs)[pairs].reshape(-1, n_actions), np.float64)

    observations, row = np.unique(model.observation[states], return_inverse=True)
    ends = model.terminated & np.isin(model.pair // n_actions, states)
    return Process(
        transitions[pairs][:, states],
        reward=per_pair(model.probability * model.reward),
        can_end=per_pair(model.terminated) > 0,
        initial=model.initial[states],
        observations=observations,
        row=row,
        final_observations=np.unique(model.observation[model.next_state[ends]]),
    )
