"""Speed of the environments, single and vector, and of the exact solver."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from harness import Row, rate

from gym_mc import FiniteMDPEnv, exact

BLACKJACK = "BlackjackInfinite-v0"
LARGE = 100_000


def single_rate(env_id: str, steps: int) -> float:
    """Steps per second under random actions, resets included."""
    env = gym.make(env_id)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(2, size=steps).tolist()

    def play() -> None:
        for action in actions:
            if env.step(action)[2]:
                env.reset()

    return rate(play, steps, repeats=5)


def vector_rate(envs: Any, num_envs: int, slots: int) -> float:
    """Real steps per second under next-step autoreset, which spends a slot on each reset."""
    batches = np.random.default_rng(0).integers(
        2, size=(max(slots // num_envs, 20), num_envs), dtype=np.int32
    )
    envs.reset()
    resets = sum(np.count_nonzero(envs.step(actions)[2]) for actions in batches)

    def play() -> None:
        for actions in batches:
            envs.step(actions)

    return rate(play, batches.size - resets)


def best_envpool_rate() -> float | None:
    with suppress(ImportError):
        import envpool

        pools = ((envpool.make_gymnasium("Blackjack-v1", num_envs=n), n) for n in (64, 256, 1024, 4096))
        return max(vector_rate(pool, n, 100_000) for pool, n in pools)
    return None


def large_mdp(shape: str, size: int = LARGE) -> FiniteMDPEnv:
    """Each step costs 1 and goes as meant with probability 0.8. The last state ends the episode."""
    states = np.arange(size)
    if shape == "chain":
        moves = np.clip(states[:, None] + [-1, 1], 0, size - 1)
    elif shape == "grid":
        rows, columns = np.divmod(states[:, None], 400)
        down, right = np.array([[1, 0, -1, 0], [0, 1, 0, -1]])
        moves = np.clip(rows + down, 0, size // 400 - 1) * 400 + np.clip(columns + right, 0, 399)
    else:
        moves = np.random.default_rng(0).integers(size, size=(size, 4))
        moves[::100, 0] = size - 1
    table = [
        [
            [(0.8, meant, -1.0, meant == size - 1), (0.2, slip, -1.0, slip == size - 1)]
            for meant, slip in zip(row, row[1:] + row[:1], strict=True)
        ]
        for row in moves.tolist()
    ]
    return FiniteMDPEnv(table, states == 0)


def exact_rows(name: str, env: gym.Env[Any, Any], repeats: int) -> Iterator[Row]:
    uniform = np.ones(env.action_space.n) / env.action_space.n
    yield Row(f"exact.solve, {name}", 1000 / rate(lambda: exact.solve(env), 1, repeats), "ms")
    yield Row(f"exact.evaluate, {name}", 1000 / rate(lambda: exact.evaluate(env, uniform), 1, repeats), "ms")


def measure() -> Iterator[Row]:
    ours, peer = single_rate(BLACKJACK, 100_000), single_rate("Blackjack-v1", 5_000)
    yield Row("Blackjack, one environment", ours, "steps/s", "Blackjack-v1", peer, "20x")
    yield Row("Bandit, one environment", single_rate("KArmedBandit-v0", 100_000), "steps/s")

    ours = max(vector_rate(gym.make_vec(BLACKJACK, n), n, 2_000_000) for n in (1024, 4096, 16384, 65536))
    yield Row("Blackjack, vector, best batch size", ours, "steps/s", "EnvPool", best_envpool_rate(), "20x")
    ours, peer = (
        vector_rate(gym.make_vec(BLACKJACK, 2, vectorization_mode=mode), 2, 10_000)
        for mode in ("vector_entry_point", "sync")
    )
    yield Row("Blackjack, vector of 2", ours, "steps/s", "SyncVectorEnv", peer, "1x")

    for env_id in (BLACKJACK, "FrozenLake-v1", "Taxi-v4"):
        yield from exact_rows(env_id, gym.make(env_id), repeats=5)
    for shape in ("chain", "grid", "random graph"):
        yield from exact_rows(f"{shape} of {LARGE:,} states", large_mdp(shape), repeats=1)
