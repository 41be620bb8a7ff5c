"""How often two standard errors cover the exact value, and how right prediction is under truncation."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit
from harness import Row, rates

from gym_mc import FiniteMDPEnv, exact
from mc_agents import (
    IMED,
    MCUCB,
    UCB1,
    EpsilonGreedy,
    MCExploringStarts,
    MCPrediction,
    OffPolicyMC,
    OffPolicyMCPrediction,
    OnPolicyMC,
    Thompson,
)

# From a seed to an environment and a policy to evaluate in it.
Task = Callable[[int], tuple[Any, Any]]

CONTROL = (MCExploringStarts, OnPolicyMC, OffPolicyMC, MCUCB)
BANDITS = (EpsilonGreedy, UCB1, Thompson, IMED)


def random_model(seed: int, end: float = 0.05, limit: int | None = None) -> tuple[Any, Any]:
    """Five states that lead to one another, with episodes of 1/`end` steps."""
    rng = np.random.default_rng(seed)

    def outcomes() -> list[Any]:
        chances = [*(1 - end) * rng.dirichlet(np.ones(3)), end]
        return [(chance, int(rng.integers(5)), rng.normal(), i == 3) for i, chance in enumerate(chances)]

    env = FiniteMDPEnv([[outcomes(), outcomes()] for _ in range(5)], np.full(5, 0.2))
    return TimeLimit(env, limit) if limit else env, rng.dirichlet([0.5, 0.5], size=5).__getitem__


def ladder(seed: int, length: int = 12, limit: int | None = None) -> tuple[Any, Any]:
    """No state recurs: each of three actions climbs a rung, or falls off and is paid for the height."""
    rng = np.random.default_rng(seed)
    table = [
        [
            [(0.85, min(rung + 1, length - 1), 0.0, rung == length - 1), (0.15, rung, rung / 3 + bonus, True)]
            for bonus in rng.random(3)
        ]
        for rung in range(length)
    ]
    env = FiniteMDPEnv(table, np.eye(length)[0])
    return TimeLimit(env, limit) if limit else env, rng.integers(3, size=length).item


@cache
def named(env_id: str, optimal: bool = True) -> Task:
    env: Any = gym.make(env_id)
    policy = exact.solve(env) if optimal else np.full(env.action_space.n, 1 / env.action_space.n)
    return lambda seed: (env, policy)


def arms(prizes: Sequence[float], chances: Sequence[float]) -> Task:
    table = [[(p, 0, prize, True), (1 - p, 0, 0.0, True)] for prize, p in zip(prizes, chances, strict=True)]
    env = FiniteMDPEnv([table], [1.0])
    return lambda seed: (env, np.full(len(table), 1 / len(table)))


def slow_exit(seed: int) -> tuple[Any, Any]:
    """One state worth -1000, in episodes that are cut after 100 steps."""
    return TimeLimit(FiniteMDPEnv([[[(0.999, 0, -1.0, False), (0.001, 0, -1.0, True)]]], [1.0]), 100), [1.0]


def misses(make: Any, task: Task, steps: int, seed: int) -> Any:
    """Two rows: how far off each tried action's value is, and its standard error."""
    env, policy = task(seed)
    predicts = "policy" in getattr(make, "func", make).policies
    agent = make(*[policy] * predicts, seed=seed).learn(env, steps)
    if predicts or isinstance(agent, OnPolicyMC):
        truth = exact.evaluate(env, policy if predicts else agent.action_probabilities, gamma=agent.gamma)
    else:
        truth = exact.solve(env, gamma=getattr(agent, "gamma", 1.0))
    seen = np.array(truth.observations)
    pairs = [agent.action_values(seen) - truth.action_values(seen), agent.standard_errors(seen)]
    return np.array(pairs)[:, agent.visit_counts(seen) > 0]


def coverage(name: str, makers: Sequence[Any], task: Task, steps: int, seeds: int) -> Iterator[Row]:
    """The lowest coverage of any of the agents, and the share of all their errors that is finite."""
    covered, finite = [], []
    for make in makers:
        miss, error = np.hstack([misses(make, task, steps, seed) for seed in range(seeds)])
        known = np.isfinite(error)
        finite.append(known.mean())
        if known.any():
            covered.append(np.mean(abs(miss[known]) <= 2 * error[known]))
    if covered:
        yield Row(f"{name}, {steps:,} steps", 100 * min(covered), "% covered", goal="90 or more")
    yield Row(f"{name}, {steps:,} steps", 100 * float(np.mean(finite)), "% finite")


def accuracy() -> Iterator[Row]:
    for name, make, task, state, steps in (
        ("One state, cut at 100 steps", MCPrediction, slow_exit, 0, 10_000_000),
        ("Taxi, uniform, state 1", MCPrediction, named("Taxi-v4", False), 1, 30_000_000),
        ("Lake, off-policy, state 14", OffPolicyMCPrediction, named("FrozenLake-v1"), 14, 3_000_000),
    ):
        env, policy = task(0)
        agent: Any = make(policy, seed=0).learn(env, steps)
        truth = exact.evaluate(env, policy).state_value(state)
        yield Row(name, agent.state_value(state), f"± {agent.state_value_error(state):.2g}", "exact", truth)


def speed() -> Row:
    env, policy = named("FrozenLake-v1")(0)
    agents = [OffPolicyMCPrediction(policy, weighted=weighted, env=env) for weighted in (None, True)]
    default, sampling = rates([partial(agent.learn, 500_000) for agent in agents], 500_000)
    return Row("Lake, off-policy prediction", default, "steps/s", "weighted=True", sampling)


def measure() -> Iterator[Row]:
    yield from accuracy()
    yield speed()
    on, off = [MCPrediction], [OffPolicyMCPrediction]
    every_visit = [partial(MCPrediction, first_visit=False)]
    sampling = [partial(OffPolicyMCPrediction, weighted=weighted) for weighted in (True, False)]
    textbook = [partial(make, textbook=True) for make in CONTROL]
    forgetful = [partial(EpsilonGreedy, step_size=0.1)]
    blackjack, lake = named("BlackjackInfinite-v0"), named("FrozenLake-v1")
    close_arms = arms([1] * 4, [0.5, 0.45, 0.4, 0.3])
    for case in (
        ("First-visit prediction: Blackjack", on, blackjack, 100_000, 10),
        ("Control: Blackjack", CONTROL, blackjack, 1_000_000, 3),
        ("Control: ladder", CONTROL, ladder, 100_000, 20),
        ("Control: random models", CONTROL, random_model, 100_000, 30),
        ("Control: lake", CONTROL, lake, 1_000_000, 5),
        ("Control: random models cut at 5", CONTROL, partial(random_model, limit=5), 100_000, 30),
        ("Control: ladder cut at 8", CONTROL, partial(ladder, limit=8), 100_000, 5),
        ("Control: lake, textbook", textbook, lake, 1_000_000, 5),
        ("Every-visit: random models", every_visit, random_model, 10_000, 200),
        ("Truncated: random models cut at 5", on, partial(random_model, limit=5), 10_000, 200),
        ("Truncated: one state", on, slow_exit, 100_000, 200),
        ("Truncated: Taxi", on, named("Taxi-v4", False), 3_000_000, 10),
        ("Off-policy: random models", off, random_model, 10_000, 200),
        ("Off-policy: lake", off, lake, 1_000_000, 20),
        ("Importance sampling: Blackjack", sampling, blackjack, 1_000_000, 5),
        ("Importance sampling: ladder", sampling, ladder, 100_000, 60),
        ("Importance sampling: 3-step random", sampling, partial(random_model, end=1 / 3), 100_000, 100),
        ("Importance sampling: 20-step random", sampling, random_model, 100_000, 50),
        ("Rare rewards: 1 in 50 to 1 in 1,000", on, arms([1] * 3, [0.02, 0.005, 0.001]), 1_500, 300),
        ("Bandits: close arms", BANDITS, close_arms, 1_000, 200),
        ("Bandits: 1, 2, or 20 at times", BANDITS, arms([1, 2, 20], [1, 1, 0.2]), 1_000, 600),
        ("Bandits: constant step size", forgetful, close_arms, 5_000, 200),
    ):
        yield from coverage(*case)
