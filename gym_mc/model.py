"""A finite Markov decision process as a sparse table of outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gym_mc.checks import MAX_REWARD

# How far from 1 probabilities may sum: enough for rounding to float32.
SUM_TOLERANCE = 2e-6

# Sums this close to 1 are as close as dividing by them would bring them.
_ROUNDING = 1e-15
# The outcomes to follow in all, to see how often states are visited.
_VISITING_WORK = 20_000_000

OUTCOME_FORMAT = "Each outcome in P must be (probability, next_state, reward, terminated)"


class BadOutcome(ValueError):
    """A fault in what follows one action in one state."""

    def __init__(self, state: Any, action: Any, fault: str) -> None:
        super().__init__(state, action, fault)
        self.state, self.action, self.fault = state, action, fault

    def __str__(self) -> str:
        return f"State {self.state!r}, action {self.action!r}: {self.fault}."


@dataclass(frozen=True, eq=False)
class Model:
    """All that can follow each action in each state.

    The outcomes of action `a` in state `s` are the entries from `offsets[s * n_actions + a]` up to the next
    offset in the four outcome arrays. Every pair has at least one, and each has a probability above zero.
    Where several states look alike, a chosen start draws among them by `start_weights`.

    Compiled code indexes with these values, so the constructor checks them and keeps read-only copies. An
    array that is already read-only, and is no view of another, is kept as it is.

    Attributes:
        n_actions: The number of actions in every state.
        observation: For each state, the index (see `gym_mc.spaces`) of what an agent sees in it.
        initial: For each state, the probability of starting there.
        offsets: Where each pair's outcomes begin, and last their total number.
        probability: Each outcome's probability.
        next_state: The state it leads to.
        reward: The reward it pays.
        terminated: Whether it ends the episode.
        legal: For each state and action, whether the action may be taken, or None if all may. An illegal
            action has outcomes too: what happens to a player who takes it anyway.
    """

    n_actions: int
    observation: NDArray[np.int64]
    initial: NDArray[np.float64]
    offsets: NDArray[np.int64]
    probability: NDArray[np.float64]
    next_state: NDArray[np.int64]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    legal: NDArray[np.bool_] | None = None

    @property
    def n_states(self) -> int:
        return len(self.observation)

    @cached_property
    def pair(self) -> NDArray[np.int64]:
        """For each outcome, the `s * n_actions + a` that it follows."""
        return read_only(np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets)))

    @cached_property
    def decision_states(self) -> NDArray[np.int64]:
        """In order, the states in which some episode can call for an action."""
        from gym_mc.graph import breadth_first  # loads SciPy

        is_cut = self.terminated if self.legal is None else self.terminated | ~self.legal.flat[self.pair]
        edges = self.offsets[:: self.n_actions], self.next_state, is_cut
        reached = breadth_first(np.flatnonzero(self.initial), *edges)
        return read_only(np.flatnonzero(np.bincount(reached)))

    @cached_property
    def start_weights(self) -> NDArray[np.float64]:
        """For each state, its weight among those that look like it, when a start is chosen by observation.

        If any of them can come first, it is `initial`. Otherwise it is how often random play is in each.
        """
        states = self.decision_states
        seen = self.observation[states]
        later = states[np.bincount(seen, self.initial[states])[seen] == 0]
        weights, now = self.initial.copy(), self.initial
        weights[later] = 1e-300  # for those too far away to be reached below
        if np.bincount(self.observation[later]).max(initial=0) > 1:
            legal = np.ones((self.n_states, self.n_actions), bool) if self.legal is None else self.legal
            flow = (legal / legal.sum(axis=1, keepdims=True)).ravel()[self.pair] * self.probability
            flow[self.terminated], source = 0.0, self.pair // self.n_actions
            for _ in range(min(max(_VISITING_WORK // len(flow), 10), 200)):
                now = np.bincount(self.next_state, now[source] * flow, self.n_states).astype(np.float64)
                weights[later] += now[later]
        return read_only(weights)

    @classmethod
    def from_table(cls, P: Any, initial_state_distrib: ArrayLike) -> Self:
        """The model in which `P[state][action]` lists `(probability, next_state, reward, terminated)`."""
        pairs, n_actions = _outcome_lists(P)
        initial = np.asarray(initial_state_distrib, dtype=np.float64)
        return cls(n_actions, np.arange(len(P)), initial, *outcome_arrays(pairs))

    def __post_init__(self) -> None:
        self._check_layout()
        self._store("offsets", self.offsets, np.int64)
        totals = self._totals()
        error = max(totals.max() - 1, 1 - totals.min())
        self._check_outcomes(totals, error)
        self._store("observation", self.observation, np.int64)
        self._store("initial", self.initial / self.initial.sum(), np.float64)
        scaled = self.probability if error <= _ROUNDING else read_only(self.probability / totals[self.pair])
        self._store("probability", scaled, np.float64)
        self._store("next_state", self.next_state, np.int64)
        self._store("reward", self.reward, np.float64)
        self._store("terminated", self.terminated, np.bool_)
        if self.legal is not None:
            self._store("legal", self.legal, np.bool_)

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies go through the constructor too, which makes their arrays read-only again.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def _store(self, name: str, values: NDArray[Any], dtype: type) -> None:
        if values.flags.writeable or not values.flags.owndata:
            values = np.array(values, dtype=dtype, order="C")
        object.__setattr__(self, name, read_only(np.asarray(values, dtype=dtype, order="C")))

    def _totals(self) -> NDArray[Any]:
        """The sum of each pair's probabilities."""
        from_here, up_to = self.offsets[:-1], self.offsets[1:]
        if (from_here == up_to).any():  # reduceat cannot sum nothing
            return np.bincount(self.pair, self.probability, len(from_here))
        return np.asarray(np.add.reduceat(self.probability, from_here, dtype=np.float64))

    def _check_layout(self) -> None:
        if self.n_actions < 1 or self.observation.ndim != 1 or not np.all(self.observation >= 0):
            raise ValueError("A model needs at least one action, and an observation index for each state.")
        if self.initial.shape != (self.n_states,):
            raise ValueError(
                f"The initial distribution has shape {self.initial.shape}, not ({self.n_states},)."
            )
        if not (np.all(self.initial >= 0) and abs(self.initial.sum() - 1) <= SUM_TOLERANCE):
            raise ValueError(
                "The initial distribution must be probabilities that sum to 1, but its least is "
                f"{self.initial.min(initial=1):g} and its sum is {self.initial.sum():g}."
            )
        if self.legal is not None and (
            self.legal.shape != (self.n_states, self.n_actions) or not self.legal.any(axis=1).all()
        ):
            raise ValueError("legal must have a row for each state, and allow some action in each.")
        offsets = self.offsets
        if (
            offsets.shape != (self.n_states * self.n_actions + 1,)
            or offsets[0]
            or np.any(offsets[1:] < offsets[:-1])
        ):
            raise ValueError("offsets must rise from 0, with an entry for each pair and one more.")
        columns = (self.probability, self.next_state, self.reward, self.terminated)
        if any(column.shape != (offsets[-1],) for column in columns):
            raise ValueError(f"Each outcome array must have the {offsets[-1]} entries that offsets ends on.")

    def _check_outcomes(self, totals: NDArray[Any], error: float) -> None:
        def refuse(valid: NDArray[np.bool_], values: NDArray[Any], fault: str) -> NoReturn:
            first = int(valid.argmin())
            pair = first if values is totals else int(self.pair[first])
            raise BadOutcome(*divmod(pair, self.n_actions), fault.format(f"{values[first]:.9g}"))

        # Extremes are tested first, since finding them makes no array of a large model's size.
        following, reward, ends, last = self.next_state, self.reward, self.terminated, self.n_states - 1
        if not self.probability.min(initial=1) > 0:
            refuse(self.probability > 0, self.probability, "{} is not a probability")
        if not error <= SUM_TOLERANCE:
            refuse(abs(totals - 1) <= SUM_TOLERANCE, totals, "probabilities sum to {}, not 1")
        is_whole = following.dtype.kind in "iu" or (following == np.floor(following)).all()
        if not (is_whole and following.min() >= 0 and following.max() <= last):
            is_state = (following >= 0) & (following <= last) & (following == np.floor(following))
            refuse(is_state, following, f"next state {{}} is not an integer from 0 to {last}")
        if not -MAX_REWARD <= float(reward.min()) <= float(reward.max()) <= MAX_REWARD:
            refuse(abs(reward) <= MAX_REWARD, reward, f"reward {{}} is not within ±{MAX_REWARD:g}")
        if ends.dtype != bool and not (is_flag := (ends == 0) | (ends == 1)).all():
            refuse(is_flag, ends, "terminated is {}, not True or False")


def outcome_arrays(pairs: Sequence[Sequence[Any]]) -> tuple[Any, Any, Any, Any, Any]:
    """A model's `offsets` and four outcome arrays, from a list of outcomes for each pair."""
    outcomes = list(chain.from_iterable(pairs))
    try:
        if set(map(len, outcomes)) - {4}:
            raise ValueError("one has another length")
        table = np.fromiter(chain.from_iterable(outcomes), np.float64, 4 * len(outcomes)).reshape(-1, 4)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{OUTCOME_FORMAT}: {error}.") from None
    possible = table[:, 0] != 0
    offsets = np.concatenate([[0], np.cumsum(possible)])[np.cumsum([0, *map(len, pairs)])]
    return offsets, *table[possible].T


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """The same array, which can no longer be written to."""
    array.flags.writeable = False
    return array


def _outcome_lists(P: Any) -> tuple[list[Any], int]:
    """Every `P[state][action]` in order, and the number of actions."""
    state = 0
    pairs: list[Any] = []
    try:
        actions = range(len(P[0]))
        for state in range(len(P)):
            row = P[state]
            if len(row) != len(actions) or not actions:
                raise ValueError(f"it has {len(row)} actions and state 0 has {len(actions)}")
            pairs.extend([list(row[action]) for action in actions])
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            "P[state][action] must be a list of outcomes for every state and action, numbered from 0. "
            f"That fails at state {state}: {error!r}."
        ) from None
    return pairs, len(actions)
