"""Every agent through every interface, from tiny calls to large tables."""

import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from environments import BLACKJACK, large_mdp
from harness import Row, rate, rates

from mc_agents import AGENTS, Agent, OnPolicyMC, QLearning
from mc_agents.bandits.base import BanditAgent


def milliseconds(name: str, work: Callable[[], object], calls: int = 1, goal: str = "") -> Row:
    return Row(name, 1000 / rate(lambda: [work() for _ in range(calls)], calls), "ms", goal=goal)


def each_driver(name: str) -> Iterator[Row]:
    kind = AGENTS[name]
    env_id = "KArmedBandit-v0" if issubclass(kind, BanditAgent) else BLACKJACK
    env_id = "ContextualBandit-v0" if "features" in kind.memory else env_id
    agent = kind([0.75, 0.25]) if "policy" in kind.policies else kind()
    for driver, env, steps in (
        ("compiled", gym.make(env_id), 2_000_000),
        ("stepping", gym.Wrapper(gym.make(env_id)), 30_000),
        ("stepped vector of 1,024", gym.vector.VectorWrapper(gym.make_vec(env_id, 1024)), 500_000),
    ):
        yield Row(f"{name}, {driver}", rate(lambda: agent.learn(env, steps), steps), "steps/s")  # noqa: B023


def calls(label: str, env: gym.Env[Any, Any]) -> Iterator[Row]:
    agent = OnPolicyMC(seed=0, max_episode_steps=100).learn(env, 1_000_000)
    scheduled = OnPolicyMC(epsilon=lambda remaining: 0.1 * remaining, max_episode_steps=100)
    yield milliseconds(f"learn 100 steps, {label}", lambda: agent.learn(env, 100), 100)
    yield milliseconds(f"learn 1,000 steps, {label}", lambda: agent.learn(env, 1000), 100, "under 1 ms")
    yield milliseconds(f"learn 1,000 steps, schedule, {label}", lambda: scheduled.learn(env, 1000), 100)
    yield milliseconds(f"learn 10M steps, {label}", lambda: agent.learn(env, 10**7))
    yield milliseconds(f"learn 10M steps, schedule, {label}", lambda: scheduled.learn(env, 10**7))

    observation, numbering = env.reset(seed=0)[0], agent._state.observations
    batch = numbering.elements(np.random.default_rng(0).integers(numbering.size, size=10**6))
    yield Row(
        f"predict one, {label}",
        rate(lambda: [agent.predict(observation) for _ in range(5000)], 5000),
        "actions/s",
    )
    yield Row(f"predict 1M at once, {label}", rate(lambda: agent.predict(batch), 10**6), "actions/s")
    with tempfile.TemporaryDirectory() as folder:
        yield milliseconds(f"save, {label}", lambda: agent.save(Path(folder, "agent")))
        yield milliseconds(f"load, {label}", lambda: Agent.load(Path(folder, "agent")))


def sb3_tools() -> Iterator[Row]:
    """Each beside the same run with nothing attached."""
    from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.monitor import Monitor

    def learn(env: Any = "Taxi-v4", callback: Any = None) -> None:
        QLearning(seed=0).learn(env, steps, callback=callback)

    steps, taxi = 3_000_000, gym.make("Taxi-v4")
    with tempfile.TemporaryDirectory() as folder:
        judged = Monitor(gym.make("Taxi-v4", max_episode_steps=30))
        ways = {
            "Monitor": lambda: learn(Monitor(taxi)),
            "Monitor with a file": lambda: learn(Monitor(taxi, folder)),
            "RecordEpisodeStatistics": lambda: learn(gym.wrappers.RecordEpisodeStatistics(taxi)),
            "make_vec_env of 4": partial(learn, make_vec_env("Taxi-v4", 4)),
            "CheckpointCallback every 100,000": lambda: learn(taxi, CheckpointCallback(100_000, folder)),
            "EvalCallback every 100,000": lambda: learn(
                taxi, EvalCallback(judged, eval_freq=100_000, verbose=0)
            ),
        }
        bare, *speeds = rates([lambda: learn(taxi), *ways.values()], steps, 3)
    for way, speed in zip(ways, speeds, strict=True):
        yield Row(f"QLearning, Taxi, {way}", speed, "steps/s", "bare", bare)


def growth(states: int) -> Iterator[Row]:
    """Ten steps a pair, so that the work grows with the table."""
    env = large_mdp("random graph", states)

    def work() -> None:
        QLearning(seed=0).learn(env, 40 * states)

    yield milliseconds(f"QLearning, {states:,} states, 40 steps a state", work)
    tracemalloc.start()
    work()
    yield Row(f"QLearning, {states:,} states, peak memory", tracemalloc.get_traced_memory()[1] / 2**20, "MiB")
    tracemalloc.stop()


def measure() -> Iterator[Row]:
    for name in [name for name in AGENTS if name != "MCTS"]:  # it plans, and does not learn
        yield from each_driver(name)
    yield from sb3_tools()
    yield from calls("16 states", gym.make("FrozenLake-v1"))
    yield from calls("Blackjack", gym.make(BLACKJACK))
    yield from calls("100,000 states", large_mdp("random graph"))
    yield milliseconds("learn 100M steps, Blackjack", lambda: OnPolicyMC().learn(BLACKJACK, 10**8))
    for states in (10_000, 100_000):
        yield from growth(states)
