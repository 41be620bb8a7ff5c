"""One learner, one seed, one learning curve."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from threading import RLock
from typing import Any, Literal

from gym_mc.recognition import Env
from mc_agents.agent import Agent
from mc_agents.experiments.environments import (
    bandit_of,
    contextual_bandit_of,
    is_table,
    recognised,
    with_action_masks,
)
from mc_agents.experiments.learners import Factory, is_maskable, set_discount
from mc_agents.experiments.progress import Progress
from mc_agents.experiments.scoring import Scorer
from mc_agents.support.seeding import seeded_globals

Unit = Literal["timesteps", "episodes"]

CURVES = ("scores", "regret", "seconds", "earned", "timesteps", "episodes")

# Runs draw from the process's global generators, so threads must take turns.
_ONE_RUN_AT_A_TIME = RLock()


@dataclass(frozen=True)
class Task:
    """All that decides a run's result. It is scored at `counts`, and `gamma` is offered to the learner."""

    make_env: Callable[[], AbstractContextManager[Env]]
    factory: Factory
    seed: int
    counts: tuple[int, ...]
    unit: Unit
    gamma: float | None
    scorer: Scorer


@dataclass
class Run:
    """A learning curve, as plain data.

    Attributes:
        scores: The greedy policy's mean return at each point.
        regret: The cumulative regret at each point, or NaN where there is no telling.
        seconds: The time spent learning up to each point.
        earned: The mean undiscounted return of the episodes that ended since the last point, or NaN.
        timesteps: The steps taken up to each point.
        episodes: The episodes finished up to each point.
        sampled: Whether the scores come from playing episodes.
        cut: Whether the last score comes from episodes that were cut short.
        chosen_starts: Whether the learner chose where its episodes began.
        compiled: Whether it used the compiled driver.
    """

    scores: list[float] = field(default_factory=list)
    regret: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    earned: list[float] = field(default_factory=list)
    timesteps: list[int] = field(default_factory=list)
    episodes: list[int] = field(default_factory=list)
    sampled: bool = False
    cut: bool = False
    chosen_starts: bool = False
    compiled: bool = False


def checked_learner(task: Task) -> Any:
    """The task's learner, made only to raise its errors before any run begins."""
    with _ONE_RUN_AT_A_TIME, seeded_globals(task.seed), task.make_env() as env:
        learner = _new_learner(task, env)
        if isinstance(learner, Agent):
            if "policy" in learner.policies:
                raise ValueError(f"{type(learner).__name__} learns no policy, so it has no learning curve.")
            next(learner.learn_in_stages(env, [1, 1], use_action_mask=task.scorer.use_action_mask or None))
        elif task.unit == "episodes":
            raise ValueError(f"{type(learner).__name__} needs a budget in timesteps, not in episodes.")
        return learner


def leaves_untouched(learner: Any, env: Env) -> bool:
    """Whether runs of this `checked_learner` neither step the environment nor change it."""
    found = isinstance(learner, Agent) and learner.compiled and recognised(env)
    return bool(found and not (found.recorders or found.world().has_memory))


def perform(task: Task) -> Run:
    """Learn, pausing the clock to score the policy at each of the task's counts."""
    with _ONE_RUN_AT_A_TIME, seeded_globals(task.seed), ExitStack() as stack:
        env = stack.enter_context(task.make_env())
        learner = _new_learner(task, env)
        bandit, is_recognised = bandit_of(env), recognised(env) is not None
        # Learning pauses in the middle of an episode, so scoring must not step the same environment.
        scored_env = (
            env if is_recognised or (bandit and bandit.drift) else stack.enter_context(task.make_env())
        )
        gaps = bandit.means.max() - bandit.means if bandit and is_recognised and not bandit.drift else ()
        classifies = is_recognised and is_table(contextual_bandit_of(env))
        run, before, resumed = Run(), Progress(0, 0, 0.0, ()), 0.0

        def record(now: Progress) -> None:
            nonlocal before, resumed
            run.seconds.append(sum(run.seconds[-1:]) + time.perf_counter() - resumed)
            score = task.scorer.score(scored_env, learner, task.seed)
            run.scores.append(score.mean_return)
            run.sampled, run.cut = score.method == "sampled", score.cut
            run.regret.append(now.episodes - now.total_return if classifies else _regret(now, gaps))
            ended = now.episodes - before.episodes
            run.earned.append((now.total_return - before.total_return) / ended if ended else math.nan)
            run.timesteps.append(now.timesteps)
            run.episodes.append(now.episodes)
            before, resumed = now, time.perf_counter()

        if isinstance(learner, Agent):
            stages = _stages(learner, env, task, count_pulls=len(gaps) > 0)
            next(stages)
            resumed = time.perf_counter()
            for progress in stages:
                record(progress)
            run.chosen_starts, run.compiled = learner.rules.start is not None, learner.compiled
        else:
            from mc_agents.experiments import sb3_runs

            # It is made again, since the number of threads changes its first weights.
            stack.enter_context(sb3_runs.one_thread())
            learner = _new_learner(task, with_action_masks(env) if is_maskable(learner) else env)
            resumed = time.perf_counter()
            sb3_runs.learn(learner, task.counts, record, len(gaps))
        return run


def _regret(now: Progress, gaps: Any) -> float:
    # First-visit agents leave out an episode's later pulls of an arm.
    return float(now.pulls @ gaps) if len(gaps) and now.pulls.sum() == now.timesteps else math.nan


def _new_learner(task: Task, env: Env) -> Any:
    learner = task.factory(env=env, seed=task.seed)
    if not hasattr(learner, "learn"):
        raise TypeError(f"A factory must return an agent or a Stable-Baselines3 model, not {learner!r}.")
    if task.gamma is not None:
        set_discount(learner, task.factory, task.gamma)
    return learner


def _stages(agent: Agent, env: Env, task: Task, count_pulls: bool) -> Iterator[Progress]:
    """The progress once the code is compiled, and then at each count."""
    counts, masked = [0, *task.counts], task.scorer.use_action_mask or None
    # Only the last stage lets a Monte Carlo agent go past the budget, so it is repeated and never run.
    stages = agent.learn_in_stages(env, [*counts, counts[-1]], task.unit, use_action_mask=masked)
    for _ in zip(counts, stages, strict=False):
        total_return = agent._state.counters["total_return"].item()
        pulls = agent.visit_counts(0) if count_pulls else ()
        yield Progress(agent.num_timesteps, agent.num_episodes, total_return, pulls)
