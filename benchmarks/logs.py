"""Off-policy evaluation: its speed, how often its intervals hold the truth, and how small a lift it finds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from harness import Row, rate, rates

from gym_mc import FiniteMDPEnv, exact
from mc_agents import ope
from mc_agents.bandits.thompson import Thompson

N_ITEMS = 34
UNIFORM = np.full(N_ITEMS, 1 / N_ITEMS)
# The most shown item gets 28% of the traffic and the least 0.6%, and the rarely shown ones do best.
SKEWED = 1 / np.arange(1, N_ITEMS + 1) ** 1.1
SKEWED /= SKEWED.sum()
CLICK_RATES = np.linspace(0.002, 0.02, N_ITEMS)


def clicks(rows: int, rng: np.random.Generator) -> dict[str, Any]:
    actions = rng.choice(N_ITEMS, rows, p=SKEWED)
    rewards = (rng.random(rows) < CLICK_RATES[actions]).astype(float)
    return {"actions": actions, "rewards": rewards, "propensities": SKEWED[actions]}


def our_estimates(columns: dict[str, Any]) -> tuple[float, float]:
    report = ope.evaluate(ope.Log(**columns), UNIFORM)
    return report["ordinary"].value, report["weighted"].value


def bare_estimates(columns: dict[str, Any]) -> tuple[float, float]:
    weights, returns = UNIFORM[columns["actions"]] / columns["propensities"], columns["rewards"]
    if "episode_ids" in columns:
        ids = columns["episode_ids"]
        starts = np.flatnonzero(np.concatenate(([True], ids[1:] != ids[:-1])))
        weights, returns = np.multiply.reduceat(weights, starts), np.add.reduceat(returns, starts)
    total = (weights * returns).sum()
    return total / len(weights), total / weights.sum()


def whole_report(columns: dict[str, Any], **options: Any) -> str:
    return str(ope.evaluate(ope.Log(**columns), UNIFORM, **options))


def measure() -> Iterator[Row]:
    """Rows a second, validation included."""
    for rows in (1_000_000, 10_000_000):
        size, rng = f"{rows // 1_000_000}M rows", np.random.default_rng(0)
        decisions = clicks(rows, rng)
        episodes = decisions | {"episode_ids": np.arange(rows) // 5}
        for kind, columns in (("one step", decisions), ("5-step episodes", episodes)):
            np.testing.assert_allclose(our_estimates(columns), bare_estimates(columns))
            ours, bare = rates([partial(each, columns) for each in (our_estimates, bare_estimates)], rows, 3)
            yield Row(f"Ordinary and weighted, {kind}, {size}", ours, "rows/s", "bare NumPy", bare)
        for kind, changes in {
            "clicks": {},
            "rounded propensities": {"propensities": decisions["propensities"].round(4)},
            "revenue in 100 contexts": {
                "rewards": rng.lognormal(size=rows),
                "observations": rng.integers(100, size=rows),
            },
        }.items():
            ours = rate(partial(whole_report, decisions | changes), rows)
            yield Row(f"Whole report, one step, {kind}, {size}", ours, "rows/s", goal=">= 40M")
        uneven = decisions | {"episode_ids": np.maximum(np.arange(rows) - rows // 2, 0) // 5}
        ours = rate(partial(whole_report, uneven, gamma=0.99, return_bounds=(0, 100)), rows, repeats=1)
        yield Row(f"Whole report, half the rows in one episode, {size}", ours, "rows/s")

    env = gym.make("BlackjackInfinite-v0")
    stepped = rate(partial(ope.collect, gym.Wrapper(env), "uniform", 50_000), 50_000)
    ours = rate(partial(ope.collect, env, "uniform", 5_000_000), 5_000_000)
    yield Row("collect, Blackjack", ours, "episodes/s", "stepped", stepped)


class Case(NamedTuple):
    """A way to simulate logs, with a target whose value is known."""

    simulate: Callable[[int, np.random.Generator], ope.Log]
    target: Any
    truth: float
    sizes: tuple[int, ...] = (100, 1000, 10_000)


def played(env: gym.Env[Any, Any]) -> Callable[[int, np.random.Generator], ope.Log]:
    return lambda episodes, rng: ope.collect(env, "uniform", episodes, seed=int(rng.integers(2**32)))


def rounded_clicks(rows: int, rng: np.random.Generator) -> ope.Log:
    columns = clicks(rows, rng)
    return ope.Log(**columns | {"propensities": columns["propensities"].round(3)})


def hidden_context(rows: int, rng: np.random.Generator) -> ope.Log:
    context = rng.normal(size=rows)
    chances = 1 / (1 + np.exp(-2 * context))
    actions = (rng.random(rows) < chances) * 1
    rewards = rng.random(rows) < np.where(actions == (context > 0), 0.02, 0.1)
    return ope.Log(actions, rewards, np.where(actions, chances, 1 - chances))


def thompson(means: np.ndarray, rows: int, rng: np.random.Generator) -> ope.Log:
    agent, batches = Thompson(n_arms=len(means), rewards="bernoulli", seed=int(rng.integers(2**32))), []
    for _ in range(40):
        chances = agent.action_probabilities(0)
        actions = rng.choice(len(means), rows // 40, p=chances)
        rewards = rng.random(len(actions)) < means[actions]
        agent.update(actions, rewards)
        batches.append((actions, rewards, chances[actions]))
    return ope.Log(*map(np.concatenate, zip(*batches, strict=True)))


def cases() -> dict[str, Case]:
    blackjack = gym.make("BlackjackInfinite-v0")
    best = exact.solve(blackjack)
    # Sutton & Barto's Example 5.5, where the ordinary estimator has infinite variance.
    left, right = [(0.9, 0, 0.0, False), (0.1, 0, 1.0, True)], [(1.0, 0, 0.0, True)]
    loop = FiniteMDPEnv({0: {0: left, 1: right}}, [1.0])
    close, apart = np.array([0.45, 0.5, 0.55]), np.array([0.3, 0.5, 0.7])
    return {
        "Blackjack": Case(played(blackjack), best, best.mean_return),
        "Rare clicks": Case(lambda n, rng: ope.Log(**clicks(n, rng)), UNIFORM, CLICK_RATES.mean()),
        "Rare clicks, rounded": Case(rounded_clicks, UNIFORM, CLICK_RATES.mean(), (10_000,)),
        "Example 5.5": Case(played(loop), [1.0, 0.0], 1.0),
        "Hidden context": Case(hidden_context, [0.5, 0.5], 0.06, (1000, 10_000)),
        "Thompson, close arms": Case(partial(thompson, close), [1 / 3] * 3, 0.5, (2000,)),
        "Thompson, distant arms": Case(partial(thompson, apart), [1 / 3] * 3, 0.5, (2000,)),
    }


def coverage(logs: int = 1000) -> Iterator[Row]:
    """How often the 95% interval holds the truth, how wide it is, and how often a lift is found."""
    for name, case in cases().items():
        for episodes in case.sizes:
            rng, label = np.random.default_rng(episodes), f"{name}, {episodes:,} episodes"
            reports = (ope.evaluate(case.simulate(episodes, rng), case.target) for _ in range(logs))
            found = np.array(
                [(*each.interval, *each.assumption_free_interval, each.trustworthy) for each in reports]
            )
            low, high, least, most, trusted = found.T
            covered = (low <= case.truth) & (case.truth <= high)
            yield Row(f"{label}: coverage", 100 * covered.mean(), "%", goal=">= 93%")
            yield Row(f"{label}: trusted", 100 * trusted.mean(), "%")
            if trusted.any():
                ours, free = (np.median(widths[trusted > 0]) for widths in (high - low, most - least))
                yield Row(f"{label}: median trusted width", ours, "return", "assumption-free", free)
    yield from _beside_normal()
    yield from _lifts(logs)


def _beside_normal() -> Iterator[Row]:
    rng, chances = np.random.default_rng(0), np.array([0.8, 0.2])
    actions = rng.choice(2, 20_000, p=chances)
    rewards = rng.random(20_000) < np.array([0.02, 0.05])[actions]
    report = ope.evaluate(ope.Log(actions, rewards, chances[actions]), [0.1, 0.9])
    normal = 2 * 1.96 * np.std((np.array([0.1, 0.9]) / chances)[actions] * rewards) / np.sqrt(20_000)
    yield Row("Two banners: width", np.ptp(report.interval), "return", "normal interval", normal, "<= 1.15x")


def _lifts(logs: int, rows: int = 50_000) -> Iterator[Row]:
    """Action 1 earns more in the first of ten segments, and only there do the two policies differ."""
    rng = np.random.default_rng(0)
    for lift, goal in ((0.004, ">= 90%"), (0.0, "<= 7%")):
        findings = 0
        for _ in range(logs):
            seen, actions = rng.integers(10, size=rows), rng.integers(3, size=rows)
            rewards = rng.random(rows) < 0.03 + 0.01 * seen + 10 * lift * (seen == 0) * (actions == 1)
            found = ope.compare(ope.Log(actions, rewards, 1 / 3, seen), lambda at: int(at == 0), [1, 0, 0])
            findings += found.winner is not None
        yield Row(
            f"A lift of {lift} on 50,000 rows: a winner is named", 100 * findings / logs, "%", goal=goal
        )
