"""What an algorithm is: a few compiled functions over a `Learner`'s arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_mc.jit import Function, inline
from gym_mc.random import Rng

_pasted: Callable[[Function], Function] = njit(inline="always")

NO_ACTION = -1

STEP = np.dtype([("state", "u4"), ("action", "u4"), ("reward", "f8"), ("propensity", "f8")])


class Learner(NamedTuple):
    """All that a rule can see and change. A state here is the index of an observation.

    Attributes:
        Q: A cell for each state and action, with the fields of `estimates.CELL` and the agent's own.
        V: Such a cell for each state.
        settings: The agent's settings by name, as floats.
        rng: For the functions of `gym_mc.random`.
        scratch: A float for each action, to work in.
        deck: Integers that an agent may keep between episodes.
        masked: Whether any cell of `Q` is `blocked` by an action mask.
        actions: Something with an entry for each action. Where it is a tuple, the compiler knows their
            number and unrolls the loops over them.
    """

    Q: NDArray[Any]
    V: NDArray[Any]
    settings: Any
    rng: Rng
    scratch: NDArray[np.float64]
    deck: NDArray[np.int64]
    masked: bool
    actions: Any


class Episode(NamedTuple):
    """Its `STEP` records in order, and where they led."""

    steps: NDArray[Any]
    last_state: int
    terminated: bool


class ActionRule(NamedTuple):
    """A policy, as `sample(agent, state) -> action` and as `probabilities(agent, state, out)`.

    The second is None where the agent works its probabilities out in Python.
    """

    sample: Callable[[Learner, int], int]
    probabilities: Callable[[Learner, int, NDArray[np.float64]], None] | None


class Rules(NamedTuple):
    """An algorithm. It needs a policy and one of the two updates.

    Attributes:
        policy: What `predict` follows, and `learn` too unless there is a `behavior`.
        after_episode: `(agent, episode)`, a Monte Carlo update.
        after_step: `(agent, state, action, reward, next_state, terminated)`. It returns the next action
            if it has had to choose one, and otherwise `NO_ACTION`.
        behavior: `(agent, state) -> (action, its probability)`, for learning off-policy.
        start: `(agent) -> (state, action)`, for choosing how each episode starts.
    """

    policy: ActionRule
    after_episode: Callable[[Learner, Episode], None] | None = None
    after_step: Callable[[Learner, int, int, float, int, bool], int] | None = None
    behavior: Callable[[Learner, int], tuple[int, float]] | None = None
    start: Callable[[Learner], tuple[int, int]] | None = None


# Numba cannot return a record inside a tuple, so this is pasted into its callers.
@_pasted
def opened(learner: Learner) -> Learner:
    """The learner as rules see it. Python passes `settings` in an array, which is quicker than a record."""
    Q, V, settings, rng, scratch, deck, masked, actions = learner
    return Learner(Q, V, settings[0], rng, scratch, deck, masked, actions)


@inline
def n_actions(agent: Learner) -> int:
    return len(agent.actions)


@inline
def allowed(agent: Learner, state: int, action: int) -> bool:
    return not (agent.masked and agent.Q[state, action].blocked)
