"""What every driver does around a step: choose the action, keep the episode, call the update.

A lane is one stream of episodes. A single environment has one, a vector environment one for each member.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.random import uniform
from gym_mc.worlds.base import ANY_START
from mc_agents.rules.base import NO_ACTION, Episode, Learner, Rules, allowed

RECENT = 128

# `action` is the one to take next in `state`, or NO_ACTION between episodes.
LANE = np.dtype(
    [
        ("state", "i8"),
        ("action", "i8"),
        ("propensity", "f8"),
        ("length", "i8"),
        ("total", "f8"),
        ("hidden_state", "i8"),
    ]
)
TALLY = np.dtype(
    [("timesteps", "i8"), ("episodes", "i8"), ("returns", "f8", RECENT), ("lengths", "i8", RECENT)]
)


class Lanes(NamedTuple):
    """The episodes in progress, and the count of what has been done."""

    lanes: NDArray[Any]
    steps: NDArray[Any]
    tally: NDArray[Any]
    max_length: int


class LaneFunctions(NamedTuple):
    """An algorithm's rules, joined into the three things a driver asks for.

    Attributes:
        choose_start: `(agent, ordinary_share) -> (state or ANY_START, action or NO_ACTION)`.
        begin: `(agent, run, lane, state, action or NO_ACTION) -> first action`.
        advance: `(agent, run, lane, reward, next_state, terminated, truncated) -> next action or NO_ACTION`.
    """

    choose_start: Callable[[Learner, float], tuple[int, int]]
    begin: Callable[[Learner, Lanes, int, int, int], int]
    advance: Callable[[Learner, Lanes, int, float, int, bool, bool], int]


@inline
def _no_step_update(
    agent: Learner, state: int, action: int, reward: float, next_state: int, ended: bool
) -> int:
    return NO_ACTION


@inline
def _no_episode_update(agent: Learner, episode: Episode) -> None:
    pass


@inline
def _any_start(agent: Learner) -> tuple[int, int]:
    return ANY_START, NO_ACTION


@inline
def count_episode(tally: Any, total: float, length: int) -> None:
    slot = tally.episodes & (RECENT - 1)
    tally.returns[slot], tally.lengths[slot] = total, length
    tally.episodes += 1


@cache
def lane_functions(rules: Rules) -> LaneFunctions:
    sample = rules.policy.sample

    @inline
    def on_policy(agent: Learner, state: int) -> tuple[int, float]:
        return sample(agent, state), 1.0

    behavior = rules.behavior or on_policy
    start = rules.start or _any_start
    after_step = rules.after_step or _no_step_update
    after_episode = rules.after_episode or _no_episode_update
    keeps_steps = rules.after_episode is not None

    @inline
    def choose_start(agent: Learner, ordinary_share: float) -> tuple[int, int]:
        if ordinary_share > 0 and uniform(agent.rng) < ordinary_share:
            return _any_start(agent)
        return start(agent)

    @inline
    def arrive(agent: Learner, lane: Any, state: int, action: int) -> int:
        if action == NO_ACTION or not allowed(agent, state, action):
            action, lane.propensity = behavior(agent, state)
        lane.state, lane.action = state, action
        return action

    @inline
    def begin(agent: Learner, run: Lanes, index: int, state: int, action: int) -> int:
        lane = run.lanes[index]
        lane.length, lane.total = 0, 0.0
        return arrive(agent, lane, state, action)

    @inline
    def advance(
        agent: Learner, run: Lanes, index: int, reward: float, state: int, terminated: bool, truncated: bool
    ) -> int:
        lane = run.lanes[index]
        length, total = lane.length + 1, lane.total + reward
        if keeps_steps:
            step = run.steps[index, np.uint64(lane.length)]
            step.state, step.action = lane.state, lane.action
            step.reward, step.propensity = reward, lane.propensity
        next_action = after_step(agent, lane.state, lane.action, reward, state, terminated)
        run.tally[0].timesteps += 1
        if terminated or truncated or length >= run.max_length:
            after_episode(agent, Episode(run.steps[index][: np.uint64(length)], state, terminated))
            count_episode(run.tally[0], total, length)
            lane.action = NO_ACTION
            return NO_ACTION
        lane.length, lane.total = length, total
        return arrive(agent, lane, state, next_action)

    return LaneFunctions(choose_start, begin, advance)
