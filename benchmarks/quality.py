"""How well the agents learn, scored exactly."""

from collections.abc import Callable, Iterator

import gymnasium as gym
import numpy as np
from harness import Row

from gym_mc import exact
from mc_agents import (
    IMED,
    KLUCB,
    MCUCB,
    SARSA,
    UCB1,
    Agent,
    EpsilonGreedy,
    ExploreThenCommit,
    GradientBandit,
    MCExploringStarts,
    OffPolicyMC,
    OnPolicyMC,
    QLearning,
    Thompson,
    UCB1Tuned,
)
from mc_agents.experiments import testbed

Maker = Callable[..., Agent]

DEFAULTS: dict[str, Maker] = {
    make.__name__: make for make in (MCExploringStarts, MCUCB, OnPolicyMC, OffPolicyMC, QLearning, SARSA)
}
ADAPTIVE = {"adaptive starts": lambda seed: MCExploringStarts(starts="adaptive", seed=seed)}
TUNED: dict[str, Maker] = {
    "MCExploringStarts, tuned": lambda seed: MCExploringStarts(
        gamma=0.99, step_size=lambda left: 0.05 * left, max_episode_steps=100, seed=seed
    ),
    "QLearning, tuned": lambda seed: QLearning(gamma=0.99, epsilon=0.3, seed=seed),
}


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


def toy_text(name: str, make: Maker, env_id: str) -> Row:
    # The cliff has no time limit, and a policy that never ends needs one to have a score.
    judged = gym.make(env_id, max_episode_steps=gym.spec(env_id).max_episode_steps or 200)
    returns = [exact.evaluate(judged, make(seed=seed).learn(env_id, 10**7)).mean_return for seed in range(10)]
    return Row(f"{name}, {env_id}, 10M steps", np.mean(returns), f"mean return (worst {min(returns):.3f})")


def measure() -> Iterator[Row]:
    for name, make in (ADAPTIVE | DEFAULTS).items():
        yield from blackjack(name, make)
    for name, make in (TUNED | DEFAULTS).items():
        for env_id in ("FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"):
            yield toy_text(name, make, env_id)
    rare_clicks = {"means": [0.1, *[0.05] * 3, *[0.02] * 3, *[0.01] * 3], "rewards": "bernoulli"}
    for make in (EpsilonGreedy, ExploreThenCommit, UCB1, UCB1Tuned, KLUCB, IMED, Thompson, GradientBandit):
        for label, runs, steps, arms in (
            ("testbed", 2000, 1000, {}),
            ("rare clicks", 400, 20_000, rare_clicks),
        ):
            result = testbed(make(), runs, steps, seed=0, n_jobs=-1, **arms)
            yield Row(
                f"{make.__name__}, {label}", result.regret[-1], f"regret (± {result.regret_error[-1]:.1f})"
            )
