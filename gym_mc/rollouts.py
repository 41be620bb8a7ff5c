"""Play a fixed policy: in compiled code where the environment has a world, and step by step elsewhere."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.checks import DEFAULT_MAX_EPISODE_STEPS, checked_gamma, whole_number
from gym_mc.envs.bandit import KArmedBanditEnv
from gym_mc.jit import Kernel, inline
from gym_mc.policies import deterministic_action, no_legal_action, policy_table
from gym_mc.random import Rng, new_rng, uniform
from gym_mc.recognition import Env, RecognisedEnv, UnknownEnvironment, recognise, time_limit
from gym_mc.spaces import Flags, Floats, Indices, table_indexers
from gym_mc.worlds.base import ANY_START, Dynamics, World

NO_OBSERVATION = -1

# Few enough to stay in the processor's cache, and for Ctrl-C to be seen at once.
_STEPS_PER_CHUNK = 2**15
# What `_Policy.only_action` holds in place of an action.
_SEVERAL, _NOT_ASKED, _NONE_LEGAL = -1, -2, -3
_CURSOR = np.dtype([("state", "i8"), ("length", "i8"), ("total", "f8"), ("discount", "f8")])
_BETWEEN_EPISODES = -1  # as the cursor's length


class Episodes(NamedTuple):
    """An entry for each episode.

    Attributes:
        returns: The discounted return.
        lengths: The number of steps.
        terminated: Whether it reached its end.
        cut: Whether it was stopped although the environment, with its time limit, would have gone on.
        final_observations: Where it stopped, if it did not terminate and steps are kept. Otherwise -1.
    """

    returns: Floats
    lengths: Indices
    terminated: Flags
    cut: Flags
    final_observations: Indices


class Steps(NamedTuple):
    """An entry for each step. Observations and actions are numbered as in `gym_mc.spaces`."""

    observations: Indices
    actions: Indices
    rewards: Floats
    propensities: Floats


class _Request(NamedTuple):
    episodes: int
    gamma: float
    max_length: int
    keep_steps: bool


class _Policy(NamedTuple):
    """A row for each observation, filled in when the policy is asked about it."""

    only_action: Indices
    probabilities: Floats
    thresholds: Floats


Chunks = Iterator[tuple[Episodes, Steps]]


def play(
    env: Env,
    policy: Any,
    episodes: int,
    *,
    gamma: float = 1.0,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    keep_steps: bool = False,
) -> Chunks:
    """Play episodes in chunks, so that any number of them fits in memory.

    Args:
        env: One environment. Unless the policy has `predict` and no steps are kept, its spaces are finite.
        policy: Anything that `policy_table` takes. It chooses among the legal actions. If it knows of none,
            its answer is left to the environment, or is an error if steps are kept.
        episodes: How many to play.
        gamma: The discount.
        seed: Seeds the environment and the choice of actions.
        max_episode_steps: Where to cut an episode. By default 100,000, unless the environment sets a limit.
        keep_steps: Whether to fill `Steps`, which is otherwise empty.

    Yields:
        The episodes that ended in the chunk, and the steps taken in it. An episode may span chunks.
    """
    if max_episode_steps is None:
        horizon = env.unwrapped.horizon if isinstance(env.unwrapped, KArmedBanditEnv) else 0
        max_episode_steps = time_limit(env) or max(horizon, DEFAULT_MAX_EPISODE_STEPS)
    max_length = whole_number("max_episode_steps", max_episode_steps, low=1)
    request = _Request(
        whole_number("episodes", episodes, low=1), checked_gamma(gamma), max_length, keep_steps
    )
    with suppress(UnknownEnvironment):
        known = recognise(env)
        if (world := known.world()).dynamics.features is None:  # no table can hold a policy of features
            return _compiled(known, world, policy, request, seed)
    return _stepped(env, policy, request, seed)


def _empty_chunk(request: _Request) -> tuple[Episodes, Steps]:
    size = min(request.episodes * request.max_length, _STEPS_PER_CHUNK)
    episodes = (np.empty(size, dtype) for dtype in (float, np.int64, bool, bool, np.int64))
    steps = (np.empty(size * request.keep_steps, dtype) for dtype in (np.int64, np.int64, float, float))
    return Episodes(*episodes), Steps(*steps)


def _filled(episodes: Episodes, n_episodes: int, steps: Steps, n_steps: int) -> tuple[Episodes, Steps]:
    """Copies of what has been written, so that the arrays can be used again."""
    return (
        Episodes._make(column[:n_episodes].copy() for column in episodes),
        Steps._make(column[:n_steps].copy() for column in steps),
    )


def _thresholds(probabilities: Floats) -> Floats:
    """Cumulative probabilities that end in exactly 1."""
    sums = probabilities.cumsum(axis=-1)
    return np.asarray(sums / sums[..., -1:])


def _stepped(env: Env, policy: Any, request: _Request, seed: int | None) -> Chunks:
    # Gymnasium would give the environment this very stream if both were seeded alike.
    index, choose = _stepped_policy(env, policy, request.keep_steps, np.random.default_rng(seed).spawn(1)[0])
    (episodes, steps), n_episodes, n_steps = _empty_chunk(request), 0, 0
    for episode in range(request.episodes):
        observation, _ = env.reset(seed=None if episode else seed)
        total, length, terminated, truncated = 0.0, 0, False, False
        while not (terminated or truncated or length == request.max_length):
            if n_steps == len(episodes.returns):
                yield _filled(episodes, n_episodes, steps, n_steps)
                n_episodes = n_steps = 0
            seen = index(observation)
            action, code, propensity = choose(seen)
            observation, reward, terminated, truncated, _ = env.step(action)
            if request.keep_steps:
                steps.observations[n_steps], steps.actions[n_steps] = seen, code
                steps.rewards[n_steps], steps.propensities[n_steps] = float(reward), propensity
            total += request.gamma**length * float(reward)
            length, n_steps = length + 1, n_steps + 1
        # Nothing follows a terminal observation, and some environments let it stray from their space.
        final = index(observation) if request.keep_steps and not terminated else NO_OBSERVATION
        ending = total, length, terminated, not (terminated or truncated), final
        for column, value in zip(episodes, ending, strict=True):
            column[n_episodes] = value
        n_episodes += 1
    yield _filled(episodes, n_episodes, steps, n_steps)


def _stepped_policy(
    env: Env, policy: Any, keep_steps: bool, rng: np.random.Generator
) -> tuple[Callable[[Any], Any], Callable[[Any], tuple[Any, int, float]]]:
    """Functions from an observation to its number, and from that to an action, its number and propensity."""
    try:
        observations, actions = table_indexers(env.observation_space, env.action_space)
    except ValueError:
        if keep_steps or not hasattr(policy, "predict"):
            raise
        act = deterministic_action(policy.predict)
        # [()] turns a 0-d array into a scalar, which environments can use as a key.
        return (lambda seen: seen), (lambda seen: (np.asarray(act(seen))[()], 0, 1.0))
    masks = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None

    @lru_cache(maxsize=2**20)
    def choices(seen: int, mask: bytes | None) -> tuple[list[float], list[float]]:
        legal = None if mask is None else np.frombuffer(mask, bool)[None]
        chances = policy_table(
            policy, observations, actions, np.array([seen]), legal, keep_illegal=not keep_steps
        )[0]
        return chances.tolist(), _thresholds(chances).tolist()

    def choose(seen: int) -> tuple[Any, int, float]:
        chances, thresholds = choices(seen, None if masks is None else np.asarray(masks(), bool).tobytes())
        code = bisect_right(thresholds, rng.random())
        return actions.element(code), code, chances[code]

    return observations.index, choose


def _compiled(known: RecognisedEnv, world: World, policy: Any, request: _Request, seed: int | None) -> Chunks:
    if world.has_memory:
        known.env.reset(seed=seed)
    observations, actions = table_indexers(known.env.observation_space, known.env.action_space)
    shape = observations.size, actions.size
    table = _Policy(np.full(observations.size, _NOT_ASKED), np.zeros(shape), np.zeros(shape))

    def ask(seen: Indices) -> None:
        # Where look-alike states allow different actions, the loop applies each state's own mask.
        legal = None if world.legal is None or world.dynamics.legal else world.legal[seen]
        rows = policy_table(policy, observations, actions, seen, legal, keep_illegal=not request.keep_steps)
        table.probabilities[seen], table.thresholds[seen] = rows, _thresholds(rows)
        table.only_action[seen] = np.where(np.count_nonzero(rows, axis=1) == 1, rows.argmax(axis=1), _SEVERAL)

    if len(world.decision_observations) <= 100 * request.episodes:
        with suppress(Exception):  # a policy may fail where it never goes; if it goes there, `ask` raises
            ask(world.decision_observations)

    own_limit = known.time_limit or np.iinfo(np.int64).max
    cursor = np.array([(0, _BETWEEN_EPISODES, 0.0, 1.0)], _CURSOR)
    rng = new_rng(seed, "rollouts")
    fixed = world.data, table, cursor, rng, request.gamma, min(request.max_length, own_limit), own_limit
    episodes, steps = _empty_chunk(request)
    loop = _loop(world.dynamics, request.keep_steps).typed_for(*fixed, 0, episodes, steps)
    left = request.episodes
    while left:
        n_episodes, n_steps, stuck_at = loop(*fixed, left, episodes, steps)
        if stuck_at != NO_OBSERVATION:
            if table.only_action[stuck_at] != _NOT_ASKED:
                raise no_legal_action(observations, stuck_at)
            ask(np.array([stuck_at]))
        left -= n_episodes
        yield _filled(episodes, n_episodes, steps, n_steps)


@inline
def _choose(data: Any, policy: _Policy, state: int, seen: int, rng: Rng) -> tuple[int, float]:
    row = np.uint64(seen)
    if policy.only_action[row] != _SEVERAL:
        return policy.only_action[row], 1.0
    draw, action, width = uniform(rng), 0, policy.thresholds.shape[1]
    while width > 1:  # a binary search with no branch for the processor to guess
        half = width // 2
        action += half * (policy.thresholds[row, np.uint64(action + half - 1)] <= draw)
        width -= half
    return action, policy.probabilities[row, np.uint64(action)]


def _choosing_among(legal: Callable[[Any, int, int], bool]) -> Callable[..., tuple[int, float]]:
    @inline
    def choose(data: Any, policy: _Policy, state: int, seen: int, rng: Rng) -> tuple[int, float]:
        only, chances = policy.only_action[seen], policy.probabilities[seen]
        if only != _SEVERAL:
            return (only if only == _NOT_ASKED or legal(data, state, only) else _NONE_LEGAL), 1.0
        total = 0.0
        for action in range(len(chances)):
            total += chances[action] * legal(data, state, action)
        chosen, left = _NONE_LEGAL, uniform(rng) * total
        for action in range(len(chances)):
            if left >= 0 and chances[action] > 0 and legal(data, state, action):
                chosen, left = action, left - chances[action]
        return chosen, chances[max(chosen, 0)] / total

    return choose


@cache
def _loop(dynamics: Dynamics, keep_steps: bool) -> Kernel:
    reset, step, observe = dynamics.reset, dynamics.step, dynamics.observe
    has_masks = dynamics.legal is not None
    choose = _choose if dynamics.legal is None else _choosing_among(dynamics.legal)

    def play_chunk(
        data: Any,
        policy: _Policy,
        cursor: NDArray[Any],
        rng: Rng,
        gamma: float,
        max_length: int,
        own_limit: int,
        wanted: int,
        episodes: Episodes,
        steps: Steps,
    ) -> tuple[int, int, int]:
        """Returns the episodes ended, the steps taken, and the observation where it had no action, if any."""
        at = cursor[0]
        state, length, total, discount = at.state, at.length, at.total, at.discount
        n_episodes, n_steps, stuck_at = 0, 0, NO_OBSERVATION
        while n_episodes < wanted and n_steps < len(episodes.returns):
            if length == _BETWEEN_EPISODES:
                state, length, total, discount = reset(data, ANY_START, rng), 0, 0.0, 1.0
            seen = observe(data, state)
            action, propensity = choose(data, policy, state, seen, rng)
            if has_masks and not keep_steps and action == _NONE_LEGAL:
                action, propensity = _choose(data, policy, state, seen, rng)
            if action < 0:
                stuck_at = seen
                break
            state, reward, terminated = step(data, state, action, rng)
            if keep_steps:
                row = np.uint64(n_steps)
                steps.observations[row], steps.actions[row] = seen, action
                steps.rewards[row], steps.propensities[row] = reward, propensity
            total += discount * reward
            discount, length, n_steps = discount * gamma, length + 1, n_steps + 1
            if terminated or length == max_length:
                row = np.uint64(n_episodes)
                episodes.returns[row], episodes.lengths[row] = total, length
                episodes.terminated[row], episodes.cut[row] = (
                    terminated,
                    not terminated and length < own_limit,
                )
                stopped = keep_steps and not terminated
                episodes.final_observations[row] = observe(data, state) if stopped else NO_OBSERVATION
                n_episodes, length = n_episodes + 1, _BETWEEN_EPISODES
        at.state, at.length, at.total, at.discount = state, length, total, discount
        return n_episodes, n_steps, stuck_at

    return Kernel(play_chunk)
