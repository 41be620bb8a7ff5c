"""Record a policy's episodes in an environment, with their propensities."""

from typing import Any

import gymnasium as gym
import numpy as np

from gym_mc.checks import whole_number
from mc_agents.logs.categories import Categories
from mc_agents.logs.log import Log

MAX_ROWS = 50_000_000


def collect(
    env: gym.Env[Any, Any] | str,
    policy: Any,
    episodes: int,
    *,
    seed: int | None = None,
    max_episode_steps: int | None = None,
) -> Log:
    """Run a policy and log what it does. It chooses among the legal actions.

    Args:
        env: An environment with finite spaces, or its id.
        policy: `"uniform"`, one vector or dict of probabilities, a table, a function from an observation to
            an action, a vector or a dict, or anything with `predict`, which gives its deterministic action.
        episodes: How many episodes to record.
        seed: Seeds the environment and the choice of actions.
        max_episode_steps: Where to truncate an episode. By default at the environment's own time limit or
            horizon, or after 100,000 steps if it has none.
    """
    from gym_mc import rollouts  # loads Numba

    if isinstance(env, str):
        with gym.make(env) as made:
            return collect(made, policy, episodes, seed=seed, max_episode_steps=max_episode_steps)
    if not isinstance(env, gym.Env):
        raise ValueError(f"collect needs one Gymnasium environment or its id, not a {type(env).__name__}.")
    _require_room(whole_number("episodes", episodes, low=1))
    chunks, n_rows = [], 0
    options: dict[str, Any] = {"seed": seed, "max_episode_steps": max_episode_steps, "keep_steps": True}
    for ended, steps in rollouts.play(env, policy, episodes, **options):
        chunks.append((*steps, ended.lengths, ended.terminated, ended.final_observations))
        _require_room(n_rows := n_rows + len(steps.rewards))
    seen, actions, rewards, propensities, lengths, ends, finals = map(
        np.concatenate, zip(*chunks, strict=True)
    )
    terminated = np.zeros(n_rows, bool)
    terminated[lengths.cumsum() - 1] = ends
    return Log(
        Categories(actions, env.action_space),
        rewards,
        propensities,
        Categories(seen, env.observation_space),
        np.repeat(np.arange(len(lengths)), lengths),
        terminated=terminated,
        final_observations=finals,
        observation_space=env.observation_space,
        action_space=env.action_space,
    )


def _require_room(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"collect records at most {MAX_ROWS:,} rows: ask for fewer or shorter episodes.")
