"""One learner, one seed, one learning curve."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from threading import RLock
from typing import Any

import numpy as np

from gym_mc import KArmedBanditEnv
from gym_mc.recognition import Env
from gym_mc.spaces import Floats
from mc_agents.agent import Agent
from mc_agents.experiments.learners import Factory
from mc_agents.experiments.scoring import Scorer, drifts, has_model
from mc_agents.monte_carlo.prediction_agent import PredictionAgent

# Stable-Baselines3 draws from the process's global generators, so threads must take turns.
_ONE_RUN_AT_A_TIME = RLock()


@dataclass(frozen=True)
class Task:
    """All that decides a run's result."""

    make_env: Callable[[], Env]
    factory: Factory
    seed: int
    timesteps: tuple[int, ...]
    scorer: Scorer


@dataclass
class Run:
    """A learning curve, as plain data.

    Attributes:
        scores: The greedy policy's mean return at each point.
        regret: The cumulative regret at each point, or NaN where there is no telling.
        seconds: The time spent learning up to each point.
        sampled: Whether the scores come from playing episodes.
        cut: Whether the last score comes from episodes that were cut short.
        chosen_starts: Whether the learner chose where its episodes began.
        compiled: Whether it used the compiled driver.
    """

    scores: list[float] = field(default_factory=list)
    regret: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    sampled: bool = False
    cut: bool = False
    chosen_starts: bool = False
    compiled: bool = False


def rehearse(task: Task) -> Any:
    """Make the learner and let it take a step, to raise its errors and compile its code. Returns it."""
    with _ONE_RUN_AT_A_TIME, task.make_env() as env:
        learner = task.factory(env=env, seed=task.seed)
        if isinstance(learner, PredictionAgent):
            raise ValueError(f"{type(learner).__name__} learns no policy, so it has no learning curve.")
        if isinstance(learner, Agent):
            next(learner.learn_in_stages(env, [1, 1]))
        elif not hasattr(learner, "learn"):
            raise TypeError(f"A factory must return an agent or a Stable-Baselines3 model, not {learner!r}.")
        return learner


def perform(task: Task) -> Run:
    """Learn, pausing the clock to score the policy at each of the task's timesteps."""
    ours = isinstance(rehearse(task), Agent)
    with _ONE_RUN_AT_A_TIME, ExitStack() as stack:
        if not ours:
            from mc_agents.experiments import sb3_runs

            stack.enter_context(sb3_runs.one_thread())
        env = stack.enter_context(task.make_env())
        learner = task.factory(env=env, seed=task.seed)
        # Sampled scores need episodes of their own, since learning pauses in the middle of one.
        scored_env = env if has_model(env) or drifts(env) else stack.enter_context(task.make_env())
        run, gaps, resumed = Run(), _gaps(env), time.perf_counter()

        def record(pulls: Any) -> None:
            nonlocal resumed
            run.seconds.append(sum(run.seconds[-1:]) + time.perf_counter() - resumed)
            score = task.scorer.score(scored_env, learner, task.seed)
            run.scores.append(score.mean_return)
            run.sampled, run.cut = score.method == "sampled", score.cut
            run.regret.append(math.nan if gaps is None or pulls is None else float(pulls @ gaps))
            resumed = time.perf_counter()

        if ours:
            _learn(learner, env, task.timesteps, record, gaps is not None)
            run.chosen_starts, run.compiled = learner.rules.start is not None, learner.compiled
        else:
            sb3_runs.learn(learner, task.timesteps, record, 0 if gaps is None else len(gaps))
        return run


def _learn(
    agent: Agent, env: Env, timesteps: tuple[int, ...], record: Callable[[Any], None], count_pulls: bool
) -> None:
    # Only the last stage lets a Monte Carlo agent go past the budget, so it is repeated and never run.
    stages = agent.learn_in_stages(env, [*timesteps, timesteps[-1]])
    for count, _ in zip(timesteps, stages, strict=False):
        pulls = agent.visit_counts(0) if count_pulls else None
        # First-visit agents leave out an episode's later pulls of an arm.
        record(pulls if pulls is not None and pulls.sum() == count else None)


def _gaps(env: Env) -> Floats | None:
    """The regret of one pull of each arm, for a bandit whose arms stay put."""
    if isinstance(env.unwrapped, KArmedBanditEnv) and has_model(env) and not drifts(env):
        return np.asarray(env.unwrapped.means.max() - env.unwrapped.means)
    return None
