"""A model's decision states as sparse matrices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from gym_mc.exact.views import Views
from gym_mc.graph import search
from gym_mc.model import Model
from gym_mc.spaces import Flags, Floats, Indices

# An action that stops the episode, with no reward.
STOP = -1
# An expected reward is 0, as a fair bet's is, if this share of its gains and losses is all that is left.
FAIR = 1e-15


@dataclass(frozen=True, eq=False)
class Process:
    """A Markov decision process. With one action it is the chain that a policy follows.

    Attributes:
        transitions: At `[state * n_actions + action, next state]`, the probability of going on there.
        reward: At `[state, action]`, the expected reward.
        can_end: At `[state, action]`, whether the episode may end.
        legal: At `[state, action]`, whether the action may be taken.
        initial: The probability of starting in each state.
    """

    transitions: csr_array
    reward: Floats
    can_end: Flags
    legal: Flags
    initial: Floats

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
        can_end = np.asarray((self.can_end & (policy > 0)).any(axis=1) | ~policy.any(axis=1))[:, None]
        reward = _unless_fair(mix @ self.reward.ravel(), mix @ abs(self.reward).ravel())[:, None]
        return Process(mix @ self.transitions, reward, can_end, np.ones_like(can_end), self.initial)

    def taking(self, actions: Indices) -> "Process":
        """The chain of an action, or STOP, in each state."""
        goes_on, pairs = actions != STOP, np.arange(self.n_states) * self.n_actions + actions
        rows = self.transitions[pairs[goes_on]]
        offsets = rows.indptr[np.concatenate([[0], goes_on.cumsum()])]
        transitions = csr_array((rows.data, rows.indices, offsets), shape=(self.n_states, self.n_states))
        reward, can_end = self.reward.take(pairs) * goes_on, self.can_end.take(pairs) | ~goes_on
        return Process(
            transitions, reward[:, None], can_end[:, None], np.ones((self.n_states, 1), bool), self.initial
        )

    def ahead(self, values: Floats) -> Floats:
        """The mean of `values` where each action leads. An end counts as 0."""
        return np.asarray(self.transitions @ values).reshape(self.reward.shape)

    def backup(self, values: Floats, gamma: float) -> Floats:
        """Each action's reward plus the discounted value of where it leads."""
        return self.reward + gamma * self.ahead(values)

    def from_start(self, values: Floats) -> float:
        """The mean of `values` over first states."""
        return _mean(self.initial, values)

    def nearness(self, is_goal: Flags, allowed: Flags | None = None) -> Indices:
        """Each state's rank by fewest steps to a goal with `allowed` pairs, or -1 if it cannot get there."""
        pairs, next_states = self.edges
        usable = slice(None) if allowed is None else allowed.ravel()[pairs]
        return search(is_goal, next_states[usable], pairs[usable] // self.n_actions)


_built: WeakKeyDictionary[Model, dict[tuple[str, bool], Any]] = WeakKeyDictionary()
Part = TypeVar("Part")


@dataclass(frozen=True, eq=False)
class Decisions:
    """The states in which an episode can call for an action, numbered from 0 in their order.

    Attributes:
        model: Whose states they are.
        cheating: Whether to count those that only illegal actions lead to.
    """

    model: Model
    cheating: bool = False

    @cached_property
    def states(self) -> Indices:
        return (replace(self.model, legal=None) if self.cheating else self.model).decision_states

    @cached_property
    def views(self) -> Views:
        return self._once(self._new_views)

    @property
    def process(self) -> Process:
        return self._once(self._new_process)

    def _once(self, build: Callable[[], Part]) -> Part:
        """A learning curve evaluates many policies in one model, so keep what is built for it."""
        built, key = _built.setdefault(self.model, {}), (build.__name__, self.cheating)
        if key not in built:
            built[key] = build()
        part: Part = built[key]
        return part

    def _new_views(self) -> Views:
        legal = self.model.legal
        return Views.of(self.model.observation[self.states], None if legal is None else legal[self.states])

    def _new_process(self) -> Process:
        model, states = self.model, self.states
        goes_on = ~model.terminated
        transitions = csr_array(
            (model.probability[goes_on], (model.pair[goes_on], model.next_state[goes_on])),
            shape=(model.n_states * model.n_actions, model.n_states),
        )
        pairs = (states[:, None] * model.n_actions + np.arange(model.n_actions)).ravel()
        paid = model.probability * model.reward
        reward = _unless_fair(self._per_pair(paid), self._per_pair(abs(paid)))
        legal = np.ones(reward.shape, dtype=bool) if model.legal is None else model.legal[states]
        can_end = self._per_pair(model.terminated) > 0
        return Process(transitions[pairs][:, states], reward, can_end, legal, model.initial[states])

    @cached_property
    def final_observations(self) -> Indices:
        """The numbers of the observations that an episode can end on."""
        model = self.model
        ends = np.flatnonzero(model.terminated)
        ends = ends[np.isin(model.pair[ends] // model.n_actions, self.states)]
        return model.observation[model.next_state[ends]]

    def from_start(self, values: Floats) -> float:
        """The mean of `values` over first states."""
        return _mean(self.model.initial[self.states], values)

    def is_left_by(self, policy: Floats) -> bool:
        """Whether a policy with a row for each view takes an illegal action that leads to other states."""
        model, views = self.model, self.views
        if views.legal is None or not policy[~views.legal].any():
            return False
        leaves = self._per_pair(~model.terminated & ~np.isin(model.next_state, self.states))
        return bool((policy[views.of_state] * leaves).any())

    def _per_pair(self, weights: Floats | Flags) -> Floats:
        model = self.model
        sums = np.add.reduceat(weights, model.offsets[:-1], dtype=np.float64)
        return sums.reshape(-1, model.n_actions)[self.states]


def _unless_fair(reward: Floats, stakes: Floats) -> Floats:
    return np.where(abs(reward) <= FAIR * stakes, 0.0, reward)


def _mean(probabilities: Floats, values: Floats) -> float:
    """A value with no probability may be infinite or NaN."""
    return float(probabilities @ np.where(probabilities > 0, values, 0.0))
