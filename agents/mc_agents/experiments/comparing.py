"""Compare our agents and Stable-Baselines3's algorithms on one environment and one budget."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from gym_mc.checks import whole_number
from gym_mc.files import check_writable
from gym_mc.recognition import Env
from mc_agents.experiments.comparison import Comparison
from mc_agents.experiments.learners import default_agents, labelled
from mc_agents.experiments.runs import Run, Task, perform, rehearse
from mc_agents.experiments.scoring import Scorer
from mc_agents.experiments.storage import read_run, run_paths, write_run

RunKey = tuple[str, int]

_LARGEST_SEED = 2**32 - 1  # NumPy's global generator, which Stable-Baselines3 seeds, takes no more


def compare(
    env: str | Env | Callable[[], Env],
    agents: Iterable[Any] | Mapping[str, Any] | None = None,
    timesteps: float = 100_000,
    seeds: int | Iterable[int] = 5,
    *,
    points: int = 20,
    gamma: float = 1.0,
    eval_episodes: int = 100,
    eval_max_steps: int = 1000,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    output: str | PathLike[str] | None = None,
    progress_bar: bool = False,
) -> Comparison:
    """Take each learner's learning curve for each seed. No score rests on more steps than its point.

    Args:
        env: An id, an environment to copy for each run, or a function that makes one.
        agents: Names such as "MCUCB" and "PPO", classes, our agents (copied untrained) or functions called
            as `factory(env=, seed=)`. A mapping gives them labels. By default, our agents that suit `env`.
        timesteps: Each run's budget.
        seeds: The seeds, or how many, from 0.
        points: How many times to score each run, at even intervals.
        gamma: The discount of the scores. Each learner keeps its own.
        eval_episodes: How many episodes a score rests on where there is no model.
        eval_max_steps: Where scoring cuts an episode that might never end, if `env` has no time limit.
        confidence: The level of the intervals.
        n_jobs: How many joblib workers; -1 for all. By default, what `joblib.parallel_config` says.
        output: A folder to keep finished runs in. Runs already there are not repeated.
        progress_bar: Show one.
    """
    budget = whole_number("timesteps", timesteps, low=1)
    points = min(whole_number("points", points, low=1), budget)
    counts = tuple(budget * point // points for point in range(1, points + 1))
    seeds, scorer = _checked_seeds(seeds), Scorer(gamma, eval_episodes, eval_max_steps)
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, not {confidence!r}.")
    make_env = _env_maker(env)
    with make_env() as example:
        env_id = example.spec.id if example.spec else type(example.unwrapped).__name__
        factories = labelled(default_agents(example) if agents is None else agents)
        optimum = scorer.optimum(example)

    tasks: dict[RunKey, Task] = {}
    paths: dict[RunKey, Path] = {}
    for label, factory in factories.items():
        first = Task(make_env, factory, seeds[0], counts, scorer)
        learner = rehearse(first)
        tasks |= {(label, seed): replace(first, seed=seed) for seed in seeds}
        if output is not None:
            for seed, path in run_paths(Path(output), first, learner, seeds).items():
                check_writable(path)
                paths[label, seed] = path
    runs = _perform_all(tasks, paths, n_jobs, progress_bar)
    by_label = {label: [runs[label, seed] for seed in seeds] for label in factories}
    return Comparison(env_id, np.array(counts), seeds, by_label, optimum, confidence)


def _perform_all(
    tasks: dict[RunKey, Task], paths: dict[RunKey, Path], n_jobs: int | None, progress_bar: bool
) -> dict[RunKey, Run]:
    """Only this process touches the folder, since workers may be on other machines."""
    from joblib import Parallel, delayed

    from gym_mc.progress import progress

    runs = {key: run for key, path in paths.items() if (run := read_run(path, tasks[key]))}
    jobs = [delayed(_perform_keyed)(key, task) for key, task in tasks.items() if key not in runs]
    with progress(f"{len(tasks)} runs", len(tasks), progress_bar) as advance_to:
        advance_to(len(runs))
        for key, run in Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(jobs):
            if key in paths:
                write_run(paths[key], key[0], tasks[key], run)
            runs[key] = run
            advance_to(len(runs))
    return runs


def _perform_keyed(key: RunKey, task: Task) -> tuple[RunKey, Run]:
    return key, perform(task)


def _checked_seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    listed = seeds if isinstance(seeds, Iterable) else range(whole_number("seeds", seeds, low=1))
    checked = tuple(whole_number("A seed", seed, high=_LARGEST_SEED) for seed in listed)
    if not checked or len(set(checked)) < len(checked):
        raise ValueError(f"Give one or more different seeds, not {list(checked)}.")
    return checked


def _env_maker(env: Any) -> Callable[[], Env]:
    """Copies share whatever the constructor drew at random, and need no registration on a worker."""
    env = gym.make(env) if isinstance(env, str) else env
    if isinstance(env, gym.Env):
        return partial(_copy_of, env)
    if not callable(env):
        raise TypeError(f"Expected an id, a single environment or a function that makes one, not {env!r}.")
    return partial(env)


def _copy_of(env: Env) -> Env:
    try:
        return deepcopy(env)
    except TypeError as error:
        raise TypeError(f"{env} cannot be copied ({error}). Give a function that makes it.") from error
