"""Independent runs of an experiment, on as many cores as joblib is configured for.

Runs share one environment, which compiled learning only reads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from gym_mc.recognition import Env
from gym_mc.spaces import Floats
from mc_agents.agent import Agent


def run_seeds(seed: int, runs: int) -> list[int]:
    """A seed for each run. No two values of `seed` share their runs, as `seed + 1` and so on would."""
    return list(map(int, np.random.SeedSequence(seed).generate_state(runs)))


def repeat(run: Callable[[int], ArrayLike], seed: int, runs: int) -> Floats:
    """A row for each run, with what `run` returns for its seed."""
    return np.array(Parallel()(map(delayed(run), run_seeds(seed, runs))), float)


def episode_lengths(
    make_agent: Callable[..., Agent], env: Env, episodes: int, seed: int, runs: int
) -> Floats:
    """A row for each run, with the steps of each episode that a new agent plays as it learns."""

    def run(run_seed: int) -> list[Any]:
        recorder = RecordEpisodeStatistics(env, buffer_length=episodes)
        make_agent(seed=run_seed).learn(recorder, total_episodes=episodes)
        return list(recorder.length_queue)

    return repeat(run, seed, runs)
