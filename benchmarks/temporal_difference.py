"""The temporal-difference agents beside Q-learning: steps a second, and the steps that Dyna-Q saves."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from harness import Row, rates
from quality import Maker, best_return
from tasks import STANDARD, random_graph

from gym_mc import exact
from gym_mc.recognition import time_limit
from mc_agents import SARSA, DoubleQLearning, DynaQ, ExpectedSARSA, QLearning

SPEEDS: dict[str, tuple[Maker, str]] = {
    "SARSA": (SARSA, "0.8x"),
    "ExpectedSARSA": (ExpectedSARSA, "0.8x"),
    "DoubleQLearning": (DoubleQLearning, "0.8x"),
    "SARSA, n=4": (partial(SARSA, n=4), "0.3x"),
    "SARSA, n=1000": (partial(SARSA, n=1000), "0.3x"),
    "SARSA, trace_decay=0.9": (partial(SARSA, trace_decay=0.9), "0.3x"),
    "DynaQ": (DynaQ, ""),
}
TIMED = {
    "Blackjack": partial(gym.make, "BlackjackInfinite-v0"),
    **{name: STANDARD[name] for name in ("8x8 lake", "Taxi", "racetrack")},
    "20,000 states": partial(random_graph, 20_000, 0, ending=0.02),
}
# Each is 9% more than the last.
COUNTS = np.round(2000 * 2 ** (np.arange(89) / 8)).astype(int).tolist()


def speed(steps: int = 200_000) -> Iterator[Row]:
    for task, make_env in TIMED.items():
        env = make_env()
        agents = [make(seed=0).learn(env, steps) for make, _ in ((QLearning, ""), *SPEEDS.values())]
        peer, *ours = rates([partial(agent.learn, env, steps) for agent in agents], steps, rounds=3)
        for (name, (_, goal)), rate in zip(SPEEDS.items(), ours, strict=True):
            yield Row(f"{name}, {task}", rate, "steps/s", "QLearning", peer, goal)


def steps_needed(make: Maker, env: gym.Env[Any, Any], seeds: int = 10) -> float:
    """The median over seeds of the steps after which the greedy policy first comes within 5% of the best."""
    best = best_return(env)
    judged = env if time_limit(env) else gym.wrappers.TimeLimit(env, 100)

    def for_seed(seed: int) -> float:
        agent = make(seed=seed)
        for count in agent.learn_in_stages(env, COUNTS):
            if exact.evaluate(judged, agent).mean_return >= best - 0.05 * abs(best):
                return count
        return np.inf

    return float(np.median([for_seed(seed) for seed in range(seeds)]))


def planning() -> Iterator[Row]:
    for task in ("Taxi", "8x8 lake", "racetrack"):
        env = STANDARD[task]()
        peer = steps_needed(QLearning, env)
        for name, make in {"DynaQ": DynaQ, "prioritised": partial(DynaQ, prioritized=True)}.items():
            steps = steps_needed(make, env)
            yield Row(f"{name}, {task}", steps, "steps to within 5%", "QLearning", peer, "0.1x or less")


def measure() -> Iterator[Row]:
    yield from speed()
    yield from planning()
