"""A world is an environment in the form that compiled code can play: some arrays, and functions over them.

Its state is an integer that agents never see. They see an observation's index (see `gym_mc.spaces`).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gym_mc.spaces import Flags, Indices

# Asks `reset` for an ordinary start, in place of a chosen observation.
ANY_START = -1


class Dynamics(NamedTuple):
    """The `inline` functions of one kind of world. Each takes the world's `data` first.

    Attributes:
        reset: `(data, observation or ANY_START, rng) -> state`.
        step: `(data, state, action, rng) -> (state, reward, terminated)`.
        observe: `(data, state) -> observation`.
        legal: `(data, state, action) -> bool`, only if states that look alike can allow different actions.
        reset_is_pure: Whether `reset` neither reads nor writes anything that play changes, so that a start
            may be drawn ahead of time.
        features: `(data, state, out)`, if the observation is a row of numbers. It fills `out`, and `observe`
            gives 0.
    """

    reset: Callable[[Any, int, Any], int]
    step: Callable[[Any, int, int, Any], tuple[int, float, bool]]
    observe: Callable[[Any, int], int]
    legal: Callable[[Any, int, int], bool] | None = None
    reset_is_pure: bool = True
    features: Callable[[Any, int, Any], None] | None = None


@dataclass(frozen=True, eq=False)
class World:
    """All that learning needs to know of an environment that it does not step.

    Attributes:
        dynamics: The functions that play it.
        data: A named tuple of arrays and numbers, for those functions.
        decision_observations: In order, the observations in which an episode can call for an action.
        reward_range: The least and the most that one step can pay.
        can_resume: `(state, observation, steps so far)`: whether an episode that was left there can go on.
            They may come from a file or another world, and compiled code will index with them.
        legal: For each observation and action, whether the action may be taken, or None if all may.
        has_memory: Whether play changes `data`, and so carries over from one episode to the next. Its
            arrays are then the environment's own, and a seeded `reset` of the environment restores them.
        chosen_starts: Whether `reset` can start in any of `decision_observations`.
    """

    dynamics: Dynamics
    data: Any
    decision_observations: Indices
    reward_range: tuple[float, float]
    can_resume: Callable[[int, int, int], bool]
    legal: Flags | None = None
    has_memory: bool = False
    chosen_starts: bool = True
