"""Bandit agents: their speed and their regret, each beside the best alternative."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec, module_from_spec
from typing import Any

import fused_numba
import gymnasium as gym
import numpy as np
from harness import Row, rate, rates

from gym_mc import FiniteMDPEnv
from mc_agents import (
    IMED,
    KLUCB,
    UCB1,
    EpsilonGreedy,
    ExploreThenCommit,
    GradientBandit,
    LinearThompson,
    LinUCB,
    Thompson,
    UCB1Tuned,
)
from mc_agents.experiments import testbed

FUSED = {UCB1: fused_numba.UCB1, EpsilonGreedy: fused_numba.EPSILON_GREEDY, Thompson: fused_numba.THOMPSON}
NUMPY = "NumPy with rank-one updates"
RARE_CLICKS = {"means": [0.1, *[0.05] * 3, *[0.02] * 3, *[0.01] * 3], "rewards": "bernoulli"}

# Plays every row of contexts and of each arm's reward there, and returns the arms that it pulled.
Player = Callable[[Any, Any], list[int]]


def fused_for(arms: int) -> Any:
    """The baseline compiled for another number of arms, which it holds as a constant."""
    module = module_from_spec(fused_numba.__spec__)
    fused_numba.__spec__.loader.exec_module(module)
    module.ARMS = arms
    return module.bandit_testbed


def compiled(make: type, arms: int, fused: Any) -> Iterator[Row]:
    runs, steps = (2000, 1000) if arms <= 10 else (16, 5000)
    rng, env = np.random.default_rng(0), gym.make("KArmedBandit-v0", k=arms)
    ways = {
        "testbed on one core": lambda: testbed(make(), runs, steps, k=arms),
        "testbed on two cores": lambda: testbed(make(), runs, steps, n_jobs=2, k=arms),
        "one long learn": lambda: make().learn(env, runs * steps),
    }
    goals = ["1x", "2x", "1.5x"] if arms == 10 else ["2x" * (arms == 1000 and make is not Thompson)] * 3
    peer, *ours = rates([lambda: fused(rng, FUSED[make], runs, steps), *ways.values()], runs * steps, 3)
    for way, goal, speed in zip(ways, goals, ours, strict=True):
        yield Row(f"{make.__name__}, {arms:,} arms, {way}", speed, "pulls/s", "fused Numba loop", peer, goal)


def live(pulls: int = 2000) -> Iterator[Row]:
    rewards, agent, peer = np.random.default_rng(0).random(pulls).tolist(), UCB1(n_arms=10), None
    if find_spec("mabwiser"):
        from mabwiser.mab import MAB, LearningPolicy

        other = MAB(list(range(10)), LearningPolicy.UCB1())
        other.fit(list(range(10)), rewards[:10])
        peer = rate(lambda: [other.partial_fit([other.predict()], [reward]) for reward in rewards], pulls)
    for name, choose in ("predict", lambda: agent.predict(0)[0]), ("choose", lambda: agent.choose().arm):
        ours = rate(lambda: [agent.update(choose(), reward) for reward in rewards], pulls)  # noqa: B023
        yield Row(f"UCB1 live, {name} and update", ours, "pulls/s", "MABWiser", peer, "10x")


def propensity(arms: int, family: str, goal: str) -> Row:
    rng, agent = np.random.default_rng(0), Thompson(n_arms=arms, rewards=family, seed=0)
    pulled = rng.choice(arms, 1000 * arms, p=rng.dirichlet(np.ones(arms)))
    agent.update(pulled, rng.random(len(pulled)) < rng.uniform(0.03, 0.06, arms)[pulled])
    each = 1000 / rate(lambda: [agent.choose() for _ in range(100)], 100)
    return Row(f"Thompson, a choice with its propensity, {arms} {family} arms", each, "ms", goal=goal)


def ours_live(make: type) -> Player:
    def play(contexts: Any, rewards: Any) -> list[int]:
        agent, arms = make(n_arms=rewards.shape[1], n_features=contexts.shape[1], seed=0), []
        for x, paid in zip(contexts, rewards, strict=True):
            arms.append(arm := agent.choose(x).arm)
            agent.update(arm, paid[arm], x)
        return arms

    return play


def numpy_lin_ucb(contexts: Any, rewards: Any) -> list[int]:
    k, d = rewards.shape[1], contexts.shape[1]
    inverse, b, theta, arms = np.tile(np.eye(d), (k, 1, 1)), np.zeros((k, d)), np.zeros((k, d)), []
    for x, paid in zip(contexts, rewards, strict=True):
        gains = inverse @ x
        leverage = gains @ x
        arms.append(arm := int((theta @ x + np.sqrt(leverage)).argmax()))
        inverse[arm] -= gains[arm][:, None] * (gains[arm] / (1 + leverage[arm]))
        b[arm] += paid[arm] * x
        theta[arm] = inverse[arm] @ b[arm]
    return arms


def mabwiser_lin_ucb(contexts: Any, rewards: Any) -> list[int]:
    """It must be fitted before it can choose, so it starts with one pull of each arm."""
    from mabwiser.mab import MAB, LearningPolicy

    k = rewards.shape[1]
    agent, arms = MAB(list(range(k)), LearningPolicy.LinUCB()), list(range(k))
    agent.fit(arms, rewards.diagonal(), contexts[:k])
    for x, paid in zip(contexts[k:, None], rewards[k:], strict=True):
        arms.append(arm := agent.predict(x))
        agent.partial_fit([arm], [paid[arm]], x)
    return arms


def vowpal_wabbit(contexts: Any, rewards: Any) -> list[int]:
    from vowpalwabbit import Workspace

    agent, rng, arms = Workspace(f"--cb_explore {rewards.shape[1]} --quiet"), np.random.default_rng(0), []
    for x, paid in zip(contexts.tolist(), rewards, strict=True):
        text = "| " + " ".join(f"x{i}:{value}" for i, value in enumerate(x))
        chances = agent.predict(text)
        arms.append(arm := min(int(np.cumsum(chances).searchsorted(rng.random())), len(chances) - 1))
        agent.learn(f"{arm + 1}:{-paid[arm]}:{chances[arm]} {text}")
    return arms


PEERS = {"MABWiser": ("mabwiser", mabwiser_lin_ucb), "Vowpal Wabbit": ("vowpalwabbit", vowpal_wabbit)}


def linear_task(seed: int, rounds: int, sigma: float) -> tuple[Any, Any, Any]:
    """Contexts, and every arm's mean reward and reward in each."""
    rng = np.random.default_rng(seed)
    contexts, means = gym.make("ContextualBandit-v0", arm_seed=seed).contexts(rounds, rng)
    return contexts, means, means + rng.normal(0, sigma, (rounds, 1))


def digits_task(seed: int) -> tuple[Any, Any, Any]:
    """Each image once, with pixels scaled to [0, 1] for the peers' sake."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(labels))
    return images[order] / 16, np.eye(10)[labels[order]], np.eye(10)[labels[order]]


def linear_speed(rounds: int = 3000) -> Iterator[Row]:
    contexts, _, rewards = linear_task(0, rounds, 1.0)
    env, long = gym.make("ContextualBandit-v0"), 100 * rounds
    players = numpy_lin_ucb, ours_live(LinUCB), ours_live(LinearThompson)
    peer, ucb, thompson = rates([lambda play=play: play(contexts, rewards) for play in players], rounds, 3)
    yield Row("LinUCB live, 10 arms and 10 features", ucb, "rounds/s", NUMPY, peer, "2x")
    yield Row("LinearThompson live, with its propensity", thompson, "rounds/s", NUMPY, peer)
    for name, (module, play) in PEERS.items():
        other = rate(lambda: play(contexts[:500], rewards[:500]), 500, 1) if find_spec(module) else None  # noqa: B023
        yield Row("LinUCB live, 10 arms and 10 features", ucb, "rounds/s", name, other)
    for make, goal in (LinUCB, "20x"), (LinearThompson, ""):
        ours = rate(lambda: make().learn(env, long), long)  # noqa: B023
        yield Row(f"{make.__name__}, compiled learn", ours, "rounds/s", NUMPY, peer, goal)


def regret(play: Player, tasks: list[tuple[Any, Any, Any]]) -> float:
    totals = [
        (means.max(axis=1) - means[np.arange(len(means)), play(contexts, rewards)]).sum()
        for contexts, means, rewards in tasks
    ]
    return float(np.mean(totals))


def linear_regret() -> Iterator[Row]:
    """Every agent meets the same contexts and noise. MABWiser is slow, so it plays only the first tasks."""
    suites = {
        f"linear, noise {sigma}": [linear_task(seed, 2000, sigma) for seed in range(100)]
        for sigma in (0.1, 1)
    }
    if find_spec("sklearn"):
        suites["digits"] = [digits_task(seed) for seed in range(5)]
    for label, tasks in suites.items():
        ours = regret(ours_live(LinUCB), tasks)
        yield Row(
            f"LinUCB, {label}",
            ours,
            "regret",
            "MABWiser's rule in NumPy",
            regret(numpy_lin_ucb, tasks),
            "≤ 1x",
        )
        yield Row(f"LinearThompson, {label}", regret(ours_live(LinearThompson), tasks[:20]), "regret")
        for (name, (module, play)), n in zip(PEERS.items(), (2, 5), strict=True):
            peer = regret(play, tasks[:n]) if find_spec(module) else None
            ours = regret(ours_live(LinUCB), tasks[:n])
            yield Row(f"LinUCB, {label}, first {n} runs", ours, "regret", name, peer, "≤ 1x")


def regret_table() -> Iterator[Row]:
    skewed = FiniteMDPEnv(
        [[[(1, 0, 1, True)], [(1, 0, 2, True)], [(0.2, 0, 20, True), (0.8, 0, 0, True)]]], [1]
    )
    for make in (EpsilonGreedy, ExploreThenCommit, UCB1, UCB1Tuned, KLUCB, IMED, Thompson, GradientBandit):
        for label, runs, steps, arms in (
            ("testbed", 2000, 1000, {}),
            ("rare clicks", 400, 20_000, RARE_CLICKS),
        ):
            result = testbed(make(), runs, steps, seed=0, n_jobs=-1, **arms)
            error = result.regret_error[-1]
            yield Row(f"{make.__name__}, {label}", result.regret[-1], f"regret (± {error:.1f})")
        pulls = [make(seed=seed).learn(skewed, 100_000).visit_counts(0)[2] for seed in range(100)]
        lost = int(np.sum(np.less(pulls, 50_000)))
        yield Row(f"{make.__name__}, a rare prize", lost, "of 100 seeds miss the best arm", goal="at most 5")


def speed() -> Iterator[Row]:
    for arms in (10, 2, 1000):
        fused = fused_for(arms)
        for make in FUSED:
            yield from compiled(make, arms, fused)
    yield from live()
    for family in ("bernoulli", "gaussian"):
        yield propensity(46, family, "0.2 ms")
        yield propensity(500, family, "5 ms")
    yield from linear_speed()


def measure() -> Iterator[Row]:
    yield from speed()
    yield from regret_table()
    yield from linear_regret()
