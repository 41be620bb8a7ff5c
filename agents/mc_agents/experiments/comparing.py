"""Compare our agents and Stable-Baselines3's algorithms on one environment and one budget."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs, parallel, wrap_non_picklable_objects

from gym_mc.checks import whole_number
from gym_mc.envs.table import name_of
from gym_mc.files import check_writable
from gym_mc.progress import progress
from gym_mc.recognition import Env
from mc_agents.experiments.comparison import Comparison
from mc_agents.experiments.environments import recognised
from mc_agents.experiments.learners import default_agents, is_maskable, labelled, plain_parameters
from mc_agents.experiments.runs import Run, Task, Unit, checked_learner, leaves_untouched, perform
from mc_agents.experiments.scoring import Scorer
from mc_agents.experiments.storage import read_run, run_paths, write_run
from mc_agents.support.seeding import made_alike

RunKey = tuple[str, int]

_LARGEST_SEED = 2**32 - 1  # NumPy's global generator, which Stable-Baselines3 seeds, takes no more


def compare(
    env: str | Env | Callable[[], Env],
    agents: Iterable[Any] | Mapping[str, Any] | None = None,
    timesteps: float = 100_000,
    seeds: int | Iterable[int] = 5,
    *,
    episodes: float | None = None,
    points: int = 20,
    gamma: float | None = None,
    use_action_mask: bool = False,
    eval_episodes: int | None = None,
    eval_max_steps: int | None = None,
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
        episodes: A budget in episodes, in place of `timesteps`. It is for our agents only.
        points: How many times to score each run, at even intervals.
        gamma: The discount of the scores, and of each learner that was not given one of its own. By default
            scores are undiscounted, and learners keep their defaults.
        use_action_mask: Also obey a mask that is only advice, as Taxi's is. MaskablePPO turns this on.
        eval_episodes: The episodes behind a score where there is no model: 100, or 100,000 if compiled.
        eval_max_steps: Where scoring cuts an episode that might never end, if `env` has no time limit.
        confidence: The level of the intervals.
        n_jobs: How many joblib workers; -1 for all. By default, what `joblib.parallel_config` says.
        output: A folder to keep finished runs in. Runs already there are not repeated.
        progress_bar: Show one.
    """
    unit: Unit = "timesteps" if episodes is None else "episodes"
    budget = whole_number(unit, timesteps if episodes is None else episodes, low=1)
    points = min(whole_number("points", points, low=1), budget)
    counts = tuple(budget * point // points for point in range(1, points + 1))
    seeds = _checked_seeds(seeds)
    scorer = Scorer(1.0 if gamma is None else gamma, eval_episodes, eval_max_steps, use_action_mask)
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, not {confidence!r}.")
    make_env = _env_maker(env)

    tasks: dict[RunKey, Task] = {}
    paths: dict[RunKey, Path] = {}
    with make_env() as example:
        factories = labelled(default_agents(example) if agents is None else agents)
        firsts = {
            label: Task(make_env, factory, seeds[0], counts, unit, gamma, scorer)
            for label, factory in factories.items()
        }
        _compile_together(firsts.values(), n_jobs)
        learners = {label: checked_learner(task) for label, task in firsts.items()}
        if any(map(is_maskable, learners.values())) and "action_mask" in example.reset(seed=0)[1]:
            scorer = replace(scorer, use_action_mask=True)
        for label, learner in learners.items():
            first = replace(firsts[label], scorer=scorer)
            if output is not None:
                for seed, path in run_paths(Path(output), first, learner, seeds).items():
                    check_writable(path)
                    paths[label, seed] = path
            if leaves_untouched(learner, example):
                first = replace(first, make_env=lambda: nullcontext(example))  # so its model is built once
            tasks |= {(label, seed): replace(first, seed=seed) for seed in seeds}
        optimum = scorer.optimum(example)
        runs = _perform_all(tasks, paths, n_jobs, progress_bar)
    return Comparison(
        name_of(example),
        np.array(counts),
        seeds,
        {label: [runs[label, seed] for seed in seeds] for label in factories},
        optimum,
        confidence,
        {label: plain_parameters(learner, factories[label]) for label, learner in learners.items()},
        unit,
    )


def _compile_together(tasks: Iterable[Task], n_jobs: int | None) -> None:
    """Share out the compiling among any workers. This process then finds the code on disk."""
    if effective_n_jobs(n_jobs) > 1:
        list(_as_finished(_warm_up, [(task,) for task in tasks], n_jobs))


def _warm_up(task: Task) -> None:
    learner = checked_learner(task)
    with task.make_env() as env:
        if recognised(env):  # scoring compiles the agent's greedy choice
            task.scorer.score(env, learner)


def _perform_all(
    tasks: dict[RunKey, Task], paths: dict[RunKey, Path], n_jobs: int | None, progress_bar: bool
) -> dict[RunKey, Run]:
    """Only this process touches the folder, since workers may be on other machines."""
    runs = {key: run for key, path in paths.items() if (run := read_run(path, tasks[key]))}
    with progress(f"{len(tasks)} runs", len(tasks), progress_bar) as advance_to:
        advance_to(len(runs))
        missing = [(key, task) for key, task in tasks.items() if key not in runs]
        for key, run in _as_finished(_perform_keyed, missing, n_jobs):
            if key in paths:
                write_run(paths[key], key[0], tasks[key], run)
            runs[key] = run
            advance_to(len(runs))
    return runs


def _as_finished(
    function: Callable[..., Any], calls: list[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[Any]:
    if parallel.get_active_backend()[0].supports_return_generator:
        jobs = [delayed(function)(*arguments) for arguments in calls]
        yield from Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(jobs)
        return
    # The multiprocessing backend gives results only at the end of a call, and cannot send a lambda.
    jobs = [delayed(wrap_non_picklable_objects(partial(function, *arguments)))() for arguments in calls]
    size = effective_n_jobs(n_jobs)
    with Parallel(n_jobs) as workers:
        for first in range(0, len(jobs), size):
            yield from workers(jobs[first : first + size])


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
    env = made_alike(partial(gym.make, env)) if isinstance(env, str) else env
    if isinstance(env, gym.Env):
        return partial(_copy_of, env)
    if not callable(env):
        raise TypeError(f"Expected an id, a single environment or a function that makes one, not {env!r}.")
    return partial(made_alike, env)


def _copy_of(env: Env) -> Env:
    try:
        return deepcopy(env)
    except TypeError as error:
        raise TypeError(f"{env} cannot be copied ({error}). Give a function that makes it.") from error
