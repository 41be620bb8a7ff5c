"""The headline speeds of learning, each beside the best alternative."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec, module_from_spec
from typing import Any

import fused_numba
import gymnasium as gym
import numpy as np
from harness import Row, rate, rates

from mc_agents import UCB1, EpsilonGreedy, OffPolicyMC, OnPolicyMC, Thompson
from mc_agents.experiments import testbed

FUSED = "fused Numba loop"
BANDITS = {UCB1: fused_numba.UCB1, EpsilonGreedy: fused_numba.EPSILON_GREEDY, Thompson: fused_numba.THOMPSON}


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


def fused_for(arms: int) -> Any:
    """The baseline compiled for another number of arms, which it holds as a constant."""
    module = module_from_spec(fused_numba.__spec__)
    fused_numba.__spec__.loader.exec_module(module)
    module.ARMS = arms
    return module.bandit_testbed


def bandit(make: type, arms: int, fused: Any) -> Iterator[Row]:
    runs, steps = (2000, 1000) if arms <= 10 else (16, 5000)
    rng, env = np.random.default_rng(0), gym.make("KArmedBandit-v0", k=arms)
    ways = {
        ("testbed on one core", "1x"): lambda: testbed(make(), runs, steps, k=arms),
        ("testbed on two cores", "2x"): lambda: testbed(make(), runs, steps, n_jobs=2, k=arms),
        ("one long learn", "0.6x"): lambda: make().learn(env, runs * steps),
    }
    peer, *ours = rates([lambda: fused(rng, BANDITS[make], runs, steps), *ways.values()], runs * steps)
    for (way, goal), speed in zip(ways, ours, strict=True):
        yield Row(
            f"{make.__name__}, {arms:,} arms, {way}", speed, "pulls/s", FUSED, peer, goal * (arms == 10)
        )


def live(pulls: int = 2000) -> Row:
    rewards, agent, peer = np.random.default_rng(0).random(pulls).tolist(), UCB1(n_arms=10), None

    def ours() -> None:
        for reward in rewards:
            agent.update(agent.predict(0)[0], reward)

    if find_spec("mabwiser"):
        from mabwiser.mab import MAB, LearningPolicy

        other = MAB(list(range(10)), LearningPolicy.UCB1())
        other.fit(list(range(10)), rewards[:10])
        peer = rate(lambda: [other.partial_fit([other.predict()], [reward]) for reward in rewards], pulls)
    return Row("UCB1 live, predict and update", rate(ours, pulls), "pulls/s", "MABWiser", peer, "10x")


def measure() -> Iterator[Row]:
    yield from map(blackjack, (OnPolicyMC, OffPolicyMC))
    yield stepping("BlackjackInfinite-v0", lambda observation: tuple(observation.tolist()), 50_000)
    yield stepping("BlackjackInfinite-v0", tuple, 50_000, observation="tuple")
    yield stepping("Blackjack-v1", tuple, 5000)
    yield stepping("Taxi-v4", int, 10_000)
    for arms in (10, 2, 1000):
        fused = fused_for(arms)
        for make in BANDITS:
            yield from bandit(make, arms, fused)
    yield live()
