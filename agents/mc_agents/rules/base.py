"""What an algorithm is: a few compiled functions over a `Learner`'s arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import bundle, inline, rows_of
from gym_mc.random import Rng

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
        memory: The arrays that the agent declares for itself, by name.
        episode: Those that it declares for each running episode.
    """

    Q: NDArray[Any]
    V: NDArray[Any]
    settings: Any
    rng: Rng
    scratch: NDArray[np.float64]
    deck: NDArray[np.int64]
    masked: bool
    actions: Any
    memory: Any = ()
    episode: Any = ()


class Episode(NamedTuple):
    """Its `STEP` records in order, and where they led."""

    steps: NDArray[Any]
    last_state: int
    terminated: bool


class ActionRule(NamedTuple):
    """A policy, as `sample(agent, state) -> action` and as `probabilities(agent, state, out)`.

    The second is None where the agent works its probabilities out in Python. `value` and `greedy` serve
    where `Rules` does not give them.
    """

    sample: Callable[[Learner, int], int]
    probabilities: Callable[[Learner, int, NDArray[np.float64]], None] | None
    value: Callable[[Learner, int, int], float] | None = None
    greedy: Callable[[Learner, int], int] | None = None


class Rules(NamedTuple):
    """An algorithm. It needs a policy, and one or both of the two updates.

    Attributes:
        policy: What `predict` follows, and `learn` too unless there is a `behavior`.
        after_episode: `(agent, episode)`, a Monte Carlo update.
        after_step: `(agent, state, action, reward, next_state, terminated)`, and last `truncated` if it
            wants that. It returns the next action if it had to choose one, or else nothing or `NO_ACTION`.
        behavior: `(agent, state) -> (action, its probability)`, for learning off-policy.
        start: `(agent) -> (state, action)`, for choosing how each episode starts.
        value: `(agent, state, action) -> float`, what `action_values` gives. By default it is the score of
            an `epsilon_greedy` policy, and otherwise the cell's `value`.
        greedy: `(agent, state) -> action`, what a deterministic `predict` gives. By default it is the tried
            action of highest value.
        on_episode_start: `(agent, state)`, before an episode's first action is chosen.
        finishes_episodes: Whether `learn` goes on to the end of the episode in which its steps run out. By
            default it does if `after_episode` is the only update.
    """

    policy: ActionRule
    after_episode: Callable[[Learner, Episode], object] | None = None
    after_step: Callable[..., int | None] | None = None
    behavior: Callable[[Learner, int], tuple[int, float]] | None = None
    start: Callable[[Learner], tuple[int, int]] | None = None
    value: Callable[[Learner, int, int], float] | None = None
    greedy: Callable[[Learner, int], int] | None = None
    on_episode_start: Callable[[Learner, int], None] | None = None
    finishes_episodes: bool | None = None

    def finishes(self) -> bool:
        if self.finishes_episodes is None:
            return self.after_episode is not None and self.after_step is None
        return self.finishes_episodes


@inline
def opened(learner: Learner, env_index: int = 0) -> Learner:
    """The learner as one episode's rules see it. Python passes arrays, which is quicker than records."""
    Q, V, settings, rng, scratch, deck, masked, actions, memory, episodes = learner
    members = Q, V, settings[0], rng, scratch, deck, masked, actions, memory, rows_of(episodes, env_index)
    agent: Learner = bundle(Learner, members)
    return agent


@inline
def n_actions(agent: Learner) -> int:
    return len(agent.actions)


@inline
def allowed(agent: Learner, state: int, action: int) -> bool:
    return not (agent.masked and agent.Q[state, action].blocked)
