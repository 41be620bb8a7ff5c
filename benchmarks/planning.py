"""Tree search, REINFORCE and TD prediction: their speed, and how near their defaults come to the best."""

import time
import timeit
from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np
from harness import Row, rates

from gym_mc import exact
from mc_agents import MCTS, REINFORCE, QLearning, TDPrediction

_TASKS = {
    "FrozenLake": partial(gym.make, "FrozenLake-v1"),
    "FrozenLake 8x8": partial(gym.make, "FrozenLake8x8-v1"),
    "CliffWalking": partial(gym.make, "CliffWalking-v1"),
    "Taxi": partial(gym.make, "Taxi-v4"),
    "windy grid": partial(gym.make, "GridWorld-v0", layout="windy"),
    "racetrack": partial(gym.make, "Racetrack-v0"),
}
_SIMULATIONS = 10_000
_STEPS = 2_000_000


def measure() -> Iterator[Row]:
    yield search_speed()
    yield from search_quality()
    yield from prediction_speed()
    yield from reinforce_quality()


def search_speed() -> Row:
    from gymcts.gymcts_action_history_wrapper import ActionHistoryMCTSGymEnvWrapper
    from gymcts.gymcts_agent import GymctsAgent
    from gymcts.gymcts_deepcopy_wrapper import DeepCopyMCTSGymEnvWrapper

    def peer(wrapper: type, simulations: int) -> float:
        env = gym.make("FrozenLake-v1")
        env.reset(seed=0)
        agent, start = GymctsAgent(env=wrapper(env)), time.process_time()
        agent.vanilla_mcts_search(num_simulations=simulations)
        return simulations / (time.process_time() - start)

    modes = (ActionHistoryMCTSGymEnvWrapper, _SIMULATIONS), (DeepCopyMCTSGymEnvWrapper, 100)
    agent = MCTS("FrozenLake-v1", _SIMULATIONS)

    def search() -> None:
        for agent.seed in range(10):
            agent.predict(0)

    search()
    ours = 10 * _SIMULATIONS / min(timeit.repeat(search, timer=time.process_time, number=1))
    fastest = max(peer(*mode) for mode in modes for _ in range(3))
    return Row("MCTS on FrozenLake", ours, "simulations/s", "gymcts, faster mode", fastest, "300x")


def search_quality() -> Iterator[Row]:
    env = gym.make("BlackjackInfinite-v0")
    returns = [exact.evaluate(env, MCTS(env, 20_000, seed=seed)).mean_return for seed in range(3)]
    loss = exact.solve(env).best_return - min(returns)
    yield Row("MCTS on Blackjack, worst of 3 seeds", loss, "below the best", goal="at most 0.002")
    for name in "FrozenLake", "FrozenLake 8x8", "CliffWalking":
        env = _TASKS[name]()
        yield Row(f"MCTS on {name}", shortfall(env, MCTS(env, seed=0)), "% below the best")


def prediction_speed() -> Iterator[Row]:
    for name, env in (("Blackjack", gym.make("BlackjackInfinite-v0")), ("racetrack", _TASKS["racetrack"]())):
        goals = {
            "one step": ({}, "0.8x"),
            "n=16": ({"n": 16}, "0.3x"),
            "λ=0.9": ({"trace_decay": 0.9}, "0.3x"),
        }
        agents = [QLearning(seed=0), *(TDPrediction("uniform", seed=0, **each) for each, _ in goals.values())]
        peer, *ours = rates([partial(agent.learn, env, _STEPS) for agent in agents], _STEPS, 3)
        for (label, (_, goal)), speed in zip(goals.items(), ours, strict=True):
            yield Row(f"TDPrediction on {name}, {label}", speed, "steps/s", "QLearning", peer, goal)


def reinforce_quality(seeds: int = 10) -> Iterator[Row]:
    for name, make in _TASKS.items():
        env = make()
        losses = [shortfall(env, REINFORCE(seed=seed).learn(env, 20_000_000)) for seed in range(seeds)]
        label = f"REINFORCE on {name}, mean of {seeds} seeds (worst {max(losses):.1f})"
        yield Row(label, float(np.mean(losses)), "% below the best", goal="at most 10")


def shortfall(env: gym.Env, agent: object) -> float:
    best = exact.solve(env).best_return
    try:
        return 100 * (best - exact.evaluate(env, agent).mean_return) / abs(best)
    except exact.NeverEnds:
        return np.inf
