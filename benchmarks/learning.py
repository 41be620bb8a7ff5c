"""The headline speeds of learning, each beside the best alternative."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import fused_numba
import gymnasium as gym
import numpy as np
from harness import Row, rates

from mc_agents import OffPolicyMC, OnPolicyMC

FUSED = "fused Numba loop"


def blackjack(make: type, episodes: int = 2_000_000) -> Row:
    rng = np.random.default_rng(0)
    ours, peer = rates(
        [
            lambda: make().learn(gym.make("BlackjackInfinite-v0"), total_episodes=episodes),
            lambda: fused_numba.blackjack_control(rng, episodes, make is OffPolicyMC),
        ],
        episodes,
    )
    return Row(f"{make.__name__}, Blackjack", ours, "episodes/s", FUSED, peer, "2x")


def dict_loop(env: gym.Env[Any, Any], steps: int, key: Callable[[Any], Any]) -> None:
    """First-visit epsilon-greedy control as a notebook has it, with no checks and no NumPy."""
    n = int(env.action_space.n)
    values, counts = defaultdict(lambda: [0.0] * n), defaultdict(lambda: [0] * n)
    while steps > 0:
        state, trail, rewards, done = key(env.reset()[0]), [], [], False
        while not done:
            row = values[state]
            action = random.randrange(n) if random.random() < 0.1 else row.index(max(row))
            observation, reward, terminated, truncated, _ = env.step(action)
            trail.append((state, action))
            rewards.append(reward)
            state, done = key(observation), terminated or truncated
        total, steps = 0.0, steps - len(trail)
        for step in range(len(trail) - 1, -1, -1):
            total += rewards[step]
            if trail.index(trail[step]) == step:
                state, action = trail[step]
                counts[state][action] += 1
                values[state][action] += (total - values[state][action]) / counts[state][action]


def stepping(name: str, key: Callable[[Any], Any], steps: int, **options: Any) -> Row:
    env = gym.Wrapper(gym.make(name, **options))
    work = [lambda: OnPolicyMC().learn(env, steps), lambda: dict_loop(env, steps, key)]
    ours, peer = rates(work, steps)
    return Row(
        f"Stepping driver, wrapped {name} {' '.join(options.values())}",
        ours,
        "steps/s",
        "dict loop",
        peer,
        "1x",
    )


def two_cores(env_id: str, episodes: int, **options: Any) -> Row:
    env = gym.make(env_id, **options)
    agent = OnPolicyMC(seed=0).learn(env, total_episodes=episodes)
    work = [partial(agent.learn, env, total_episodes=episodes, n_jobs=n_jobs) for n_jobs in (2, 1)]
    ours, peer = rates(work, episodes, 2)
    return Row(
        f"OnPolicyMC, {env_id} {options or ''}, n_jobs=2", ours, "episodes/s", "one core", peer, "1.8x"
    )


def measure() -> Iterator[Row]:
    yield from map(blackjack, (OnPolicyMC, OffPolicyMC))
    yield stepping("BlackjackInfinite-v0", lambda observation: tuple(observation.tolist()), 50_000)
    yield stepping("BlackjackInfinite-v0", tuple, 50_000, observation="tuple")
    yield stepping("Blackjack-v1", tuple, 5000)
    yield stepping("Taxi-v4", int, 10_000)
    yield two_cores("BlackjackInfinite-v0", 30_000_000)
    yield two_cores("BlackjackCasino-v0", 30_000_000)
    yield two_cores("BlackjackCasino-v0", 30_000_000, decks=2)
