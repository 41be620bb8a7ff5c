"""Record a policy's episodes in an environment, with their propensities."""

from array import array
from bisect import bisect_right
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from gym_mc import recognition
from gym_mc.policies import policy_table
from gym_mc.spaces import table_indexers
from mc_agents.logs.categories import Categories
from mc_agents.logs.log import UNKNOWN, Log

MAX_ROWS = 50_000_000
DEFAULT_MAX_EPISODE_STEPS = 10_000


def collect(
    env: gym.Env[Any, Any] | str,
    policy: Any,
    episodes: int,
    *,
    seed: int | None = None,
    max_episode_steps: int | None = None,
) -> Log:
    """Run a policy and log what it does.

    Args:
        env: An environment with finite spaces, or its id.
        policy: `"uniform"`, one vector or dict of probabilities, a table, a function from an observation to
            an action, a vector or a dict, or anything with `predict`, which gives its deterministic action.
        episodes: How many episodes to record.
        seed: Seeds the environment and the choice of actions.
        max_episode_steps: Where to truncate an episode. By default at the environment's own time limit, or
            after 10,000 steps if it has none.
    """
    if isinstance(env, str):
        with gym.make(env) as made:
            return collect(made, policy, episodes, seed=seed, max_episode_steps=max_episode_steps)
    if not isinstance(env, gym.Env):
        raise ValueError(f"collect needs one Gymnasium environment or its id, not a {type(env).__name__}.")
    if max_episode_steps is None:
        max_episode_steps = recognition.time_limit(env) or DEFAULT_MAX_EPISODE_STEPS
    for name, count in (("episodes", episodes), ("max_episode_steps", max_episode_steps)):
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}.")
    _require_room(episodes)
    observations, actions = table_indexers(env.observation_space, env.action_space)

    @cache
    def choices(state: int) -> tuple[list[float], list[float]]:
        chances = policy_table(policy, observations, actions, np.array([state]))[0]
        thresholds = np.cumsum(chances)
        return chances.tolist(), (thresholds / thresholds[-1]).tolist()

    # Gymnasium would give the environment this very stream if both were seeded alike.
    rng = np.random.default_rng(seed).spawn(1)[0]
    states, chosen, ids, finals = (array("q") for _ in range(4))
    rewards, propensities, endings = array("d"), array("d"), array("b")
    for episode in range(episodes):
        state = observations.index(env.reset(seed=None if episode else seed)[0])
        for _ in range(max_episode_steps):
            chances, thresholds = choices(state)
            action = bisect_right(thresholds, rng.random())
            observation, reward, terminated, truncated, _ = env.step(actions.element(action))
            states.append(state)
            chosen.append(action)
            ids.append(episode)
            rewards.append(float(reward))
            propensities.append(chances[action])
            endings.append(bool(terminated))
            # Nothing follows a terminal observation, and some environments let it stray from their space.
            state = UNKNOWN if terminated else observations.index(observation)
            if terminated or truncated:
                break
        finals.append(state)
        _require_room(len(rewards))
    return Log(
        Categories(np.asarray(chosen), env.action_space),
        rewards,
        propensities,
        Categories(np.asarray(states), env.observation_space),
        ids,
        terminated=endings,
        final_observations=np.asarray(finals),
        observation_space=env.observation_space,
        action_space=env.action_space,
    )


def _require_room(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"collect records at most {MAX_ROWS:,} rows: ask for fewer or shorter episodes.")
