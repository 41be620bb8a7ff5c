"""What every driver does around a step: choose the action, keep the episode, call the update.

A cursor follows one stream of episodes. A single environment has one, and a vector one for each copy.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline, zero
from gym_mc.random import uniform
from gym_mc.worlds.base import ANY_START
from mc_agents.rules.base import NO_ACTION, STEP, Episode, Learner, Rules, allowed, n_actions
from mc_agents.state import TAPE_LENGTH, AgentState

# `action` is the one to take next, or NO_ACTION between episodes. Only a world can read `world_state`.
CURSOR = np.dtype(
    [
        ("observation", "i8"),
        ("action", "i8"),
        ("propensity", "f8"),
        ("length", "i8"),
        ("total_reward", "f8"),
        ("world_state", "i8"),
    ]
)


class Run(NamedTuple):
    """The episodes in progress, and the count of what has been done.

    Attributes:
        cursors: One for each environment.
        steps: Each one's `STEP` records so far, if the algorithm learns from whole episodes.
        counters: The agent's.
        max_length: Where to cut an episode short.
        features: Each one's latest observation, if the agent reads features.
    """

    cursors: NDArray[Any]
    steps: NDArray[Any]
    counters: NDArray[Any]
    max_length: int
    features: Any = ()


class Stepper(NamedTuple):
    """An algorithm's rules, joined into what drivers ask for. `...` stands for `agent, run, env_index`.

    Attributes:
        choose_start: `(agent, ordinary_share) -> (observation or ANY_START, action or NO_ACTION)`.
        begin: `(..., observation, action or NO_ACTION) -> the first action`.
        advance: `(..., reward, observation, terminated, truncated) -> the next action or NO_ACTION`.
        idle: `(..., observation) -> action`, for a copy that must step though nothing is learnt from it.
        replay: `(..., observation, action, propensity, reward, next_observation, terminated, truncated)`,
            for a step that someone else has taken. It begins an episode if none is in progress.
        update: `(agent, observation, action, reward, next_observation, terminated, truncated) -> action`,
            the step rule alone, whichever form it was written in.
    """

    choose_start: Callable[[Learner, float], tuple[int, int]]
    begin: Callable[..., int]
    advance: Callable[..., int]
    idle: Callable[..., int]
    replay: Callable[..., None]
    update: Callable[..., int]


@inline
def _no_hook(agent: Learner, anything: Any) -> None:
    pass


@inline
def _any_start(agent: Learner) -> tuple[int, int]:
    return ANY_START, NO_ACTION


@inline
def _action_or_none(action: int | None) -> int:
    return NO_ACTION if action is None else action


@inline
def _keep_features(agent: Learner, run: Run, env_index: int) -> None:
    for feature in range(len(agent.episode.features)):
        agent.episode.features[feature] = run.features[env_index, feature]


@inline
def _no_features(agent: Learner, run: Run, env_index: int) -> None:
    pass


@inline
def _trust(index: int, size: int) -> None:
    pass


@inline
def _verify(index: int, size: int) -> None:
    if not -1 <= index < size:
        raise ValueError("A rule has returned an action or a state that is out of range.")


def _step_rule(after_step: Any) -> Callable[..., int]:
    """The rule with all seven parameters. It may leave out `truncated`, and may return nothing."""
    if after_step is None:
        return inline(lambda agent, seen, action, reward, reached, ended, cut: NO_ACTION)
    if len(inspect.signature(after_step).parameters) == 7:
        return inline(
            lambda a, s, action, r, s2, ended, cut: _action_or_none(
                after_step(a, s, action, r, s2, ended, cut)
            )
        )
    return inline(
        lambda a, s, action, r, s2, ended, cut: _action_or_none(after_step(a, s, action, r, s2, ended))
    )


@cache
def stepper(rules: Rules, has_features: bool = False) -> Stepper:
    sample = rules.policy.sample

    @inline
    def on_policy(agent: Learner, observation: int) -> tuple[int, float]:
        return sample(agent, observation), 1.0

    behavior = rules.behavior or on_policy
    start = rules.start or _any_start
    on_episode_start = rules.on_episode_start or _no_hook
    update = _step_rule(rules.after_step)
    after_episode = rules.after_episode or _no_hook
    keeps_steps = rules.after_episode is not None
    # What a user's rules return goes on to index the world, so it is checked. Ours are spared the cost.
    choosers = sample, rules.behavior, rules.start, rules.after_step
    check = (
        _trust
        if all(each is None or each.__module__.startswith("mc_agents.") for each in choosers)
        else _verify
    )
    keep_features = _keep_features if has_features else _no_features

    @inline
    def choose_start(agent: Learner, ordinary_share: float) -> tuple[int, int]:
        if ordinary_share > 0 and uniform(agent.rng) < ordinary_share:
            return _any_start(agent)
        observation, action = start(agent)
        check(observation, len(agent.V))
        return observation, action

    @inline
    def open_episode(agent: Learner, run: Run, env_index: int, observation: int) -> None:
        cursor = run.cursors[env_index]
        cursor.length, cursor.total_reward = 0, 0.0
        zero(agent.episode)
        on_episode_start(agent, observation)

    @inline
    def act(agent: Learner, run: Run, env_index: int, observation: int, action: int) -> int:
        cursor = run.cursors[env_index]
        keep_features(agent, run, env_index)
        check(action, n_actions(agent))
        if action == NO_ACTION or not allowed(agent, observation, action):
            action, cursor.propensity = behavior(agent, observation)
            check(action - (action < 0), n_actions(agent))  # here it must choose one
        cursor.observation, cursor.action = observation, action
        return action

    @inline
    def learn(
        agent: Learner, run: Run, env_index: int, reward: float, observation: int, ended: bool, cut: bool
    ) -> tuple[bool, int]:
        """Returns whether the episode is over, and any next action that the step rule has chosen."""
        cursor, counters = run.cursors[env_index], run.counters[0]
        length, total_reward = cursor.length + 1, cursor.total_reward + reward
        if keeps_steps:
            step = run.steps[env_index, np.uint64(cursor.length)]
            step.state, step.action = cursor.observation, cursor.action
            step.reward, step.propensity = reward, cursor.propensity
        cut = (cut or length >= run.max_length) and not ended
        next_action = update(agent, cursor.observation, cursor.action, reward, observation, ended, cut)
        counters.timesteps += 1
        if ended or cut:
            after_episode(agent, Episode(run.steps[env_index][: np.uint64(length)], observation, ended))
            slot = counters.episodes & (TAPE_LENGTH - 1)
            counters.returns[slot], counters.lengths[slot], counters.terminated[slot] = (
                total_reward,
                length,
                ended,
            )
            counters.episodes += 1
            counters.total_return += total_reward
            cursor.action = NO_ACTION
            return True, NO_ACTION
        cursor.length, cursor.total_reward = length, total_reward
        return False, next_action

    @inline
    def begin(agent: Learner, run: Run, env_index: int, observation: int, action: int) -> int:
        open_episode(agent, run, env_index, observation)
        return act(agent, run, env_index, observation, action)

    @inline
    def advance(
        agent: Learner, run: Run, env_index: int, reward: float, observation: int, ended: bool, cut: bool
    ) -> int:
        over, next_action = learn(agent, run, env_index, reward, observation, ended, cut)
        return NO_ACTION if over else act(agent, run, env_index, observation, next_action)

    @inline
    def idle(agent: Learner, run: Run, env_index: int, observation: int) -> int:
        keep_features(agent, run, env_index)
        return sample(agent, observation)

    @inline
    def replay(
        agent: Learner,
        run: Run,
        env_index: int,
        observation: int,
        action: int,
        propensity: float,
        reward: float,
        next_observation: int,
        ended: bool,
        cut: bool,
    ) -> None:
        cursor = run.cursors[env_index]
        if cursor.action == NO_ACTION:
            open_episode(agent, run, env_index, observation)
        keep_features(agent, run, env_index)
        cursor.observation, cursor.action, cursor.propensity = observation, action, propensity
        learn(agent, run, env_index, reward, next_observation, ended, cut)

    return Stepper(choose_start, begin, advance, idle, replay, update)


def new_run(state: AgentState, n_envs: int, max_length: int, room: int = 0) -> Run:
    """A run with no episode in progress, and room for this many steps of each."""
    cursors = np.zeros(n_envs, CURSOR)
    cursors["action"] = NO_ACTION
    features = np.zeros((n_envs, state.size_of("features"))) if state.has_features else ()
    return Run(cursors, np.empty((n_envs, room), STEP), state.counters, max_length, features)
