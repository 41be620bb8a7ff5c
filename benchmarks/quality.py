"""How well the control agents learn with their defaults, scored exactly."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from harness import Row
from tasks import FURTHER, STANDARD

from gym_mc import exact
from gym_mc.recognition import time_limit
from mc_agents import (
    MCUCB,
    SARSA,
    Agent,
    DoubleQLearning,
    DynaQ,
    ExpectedSARSA,
    MCExploringStarts,
    OffPolicyMC,
    OnPolicyMC,
    QLearning,
)

Maker = Callable[..., Agent]

AGENTS: dict[str, Maker] = {
    "adaptive starts": partial(MCExploringStarts, starts="adaptive"),
    **{each.__name__: each for each in (MCExploringStarts, MCUCB, OnPolicyMC, OffPolicyMC, QLearning, SARSA)},
}
LOOP_AGENTS: dict[str, Maker] = {
    **AGENTS,
    **{each.__name__: each for each in (ExpectedSARSA, DoubleQLearning, DynaQ)},
    "SARSA, n=4": partial(SARSA, n=4),
    "SARSA, trace_decay=0.9": partial(SARSA, trace_decay=0.9),
}
ALLOWED = {"MCUCB": "10%", "OnPolicyMC": "5%, or 20%", "SARSA": "5%, or 20%"}


def blackjack(name: str, make: Maker) -> Iterator[Row]:
    env = gym.make("BlackjackInfinite-v0")
    best = exact.solve(env)
    for steps in (100_000, 1_000_000):
        returns = [exact.evaluate(env, make(seed=seed).learn(env, steps)).mean_return for seed in range(100)]
        yield Row(f"{name}, Blackjack, {steps:,} steps", best.mean_return - np.mean(returns), "below optimal")
    hands = np.array(best.observations)
    optimal = best.predict(hands)[0]
    agents = (make(seed=seed).learn(env, total_episodes=5_000_000) for seed in range(20))
    perfect = sum((agent.predict(hands, deterministic=True)[0] == optimal).all() for agent in agents)
    yield Row(f"{name}, Blackjack, 5M episodes", perfect, "of 20 seeds optimal everywhere")


def best_return(env: gym.Env[Any, Any]) -> float:
    try:
        return exact.solve(env).mean_return
    except exact.NeverEnds:
        return exact.evaluate(env, exact.solve(env, gamma=0.999)).mean_return


def with_loops(task: str, env: gym.Env[Any, Any], seeds: int) -> Iterator[Row]:
    best = best_return(env)
    # A policy that never ends needs a time limit to have a score.
    judged = env if time_limit(env) else gym.wrappers.TimeLimit(env, 10_000)
    for name, make in LOOP_AGENTS.items():
        runs = 1 if make is DynaQ else seeds  # its steps take 20 times as long
        returns = [exact.evaluate(judged, make(seed=n).learn(env, 10**7)).mean_return for n in range(runs)]
        gaps = 100 * (best - np.array(returns)) / abs(best)
        unit = f"% below {best:.4g} (worst of {runs} seeds {gaps.max():.1f})"
        yield Row(f"{name}, {task}, 10M steps", gaps.mean(), unit, goal=ALLOWED.get(name, "5%"))


def measure() -> Iterator[Row]:
    for name, make in AGENTS.items():
        yield from blackjack(name, make)
    for tasks, seeds in ((STANDARD, 10), (FURTHER, 1)):
        for task, make_env in tasks.items():
            yield from with_loops(task, make_env(), seeds)
