"""Off-policy evaluation: its speed beside bare NumPy, and how often its intervals hold the truth."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from harness import Row, rate

from gym_mc import FiniteMDPEnv, exact
from mc_agents import ope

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


def whole_report(columns: dict[str, Any]) -> str:
    return str(ope.evaluate(ope.Log(**columns), UNIFORM, gamma=0.99, return_bounds=(0, 100)))


def measure() -> Iterator[Row]:
    """Rows a second, validation included."""
    for rows in (1_000_000, 10_000_000):
        size = f"{rows // 1_000_000}M rows"
        decisions = clicks(rows, np.random.default_rng(0))
        episodes = decisions | {"episode_ids": np.arange(rows) // 5}
        for kind, columns in (("one step", decisions), ("5-step episodes", episodes)):
            np.testing.assert_allclose(our_estimates(columns), bare_estimates(columns))
            ours, bare = (rate(partial(each, columns), rows) for each in (our_estimates, bare_estimates))
            yield Row(f"Ordinary and weighted, {kind}, {size}", ours, "rows/s", "bare NumPy", bare, ">= 0.4x")
        uneven = decisions | {"episode_ids": np.maximum(np.arange(rows) - rows // 2, 0) // 5}
        ours = rate(partial(whole_report, uneven), rows, repeats=1)
        yield Row(f"Whole report, half the rows in one episode, {size}", ours, "rows/s")
    yield Row("gym-mc ope on a CSV file, 10M rows", command_rate(decisions), "rows/s")


def command_rate(columns: dict[str, Any]) -> float:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        path = str(Path(folder, "clicks.csv"))
        connection.execute("SET enable_progress_bar = false")
        connection.register("log", columns)
        query = (
            "SELECT actions AS action, rewards::INT AS reward, round(propensities, 6) AS propensity FROM log"
        )
        connection.sql(query).write_csv(path)
        command = [sys.executable, "-c", "from mc_agents.cli import main; main()", "ope", path]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        return rate(run, len(columns["actions"]), repeats=1)


class Case(NamedTuple):
    """A way to simulate logs, with a target whose value is known."""

    simulate: Callable[[int, np.random.Generator], ope.Log]
    target: Any
    truth: float
    bounds: tuple[float, float]


def played(env: gym.Env[Any, Any]) -> Callable[[int, np.random.Generator], ope.Log]:
    return lambda episodes, rng: ope.collect(env, "uniform", episodes, seed=int(rng.integers(2**32)))


def cases() -> dict[str, Case]:
    blackjack = gym.make("BlackjackInfinite-v0")
    best = exact.solve(blackjack)
    # Sutton & Barto's Example 5.5, where the ordinary estimator has infinite variance.
    left, right = [(0.9, 0, 0.0, False), (0.1, 0, 1.0, True)], [(1.0, 0, 0.0, True)]
    loop = FiniteMDPEnv({0: {0: left, 1: right}}, [1.0])
    return {
        "Blackjack": Case(played(blackjack), best, best.mean_return, (-1, 1)),
        "Rare clicks": Case(lambda n, rng: ope.Log(**clicks(n, rng)), UNIFORM, CLICK_RATES.mean(), (0, 1)),
        "Example 5.5": Case(played(loop), [1.0, 0.0], 1.0, (0, 1)),
    }


def coverage(logs: int = 1000) -> Iterator[Row]:
    """How often the 95% interval holds the truth, and its width, by default and with return bounds given."""
    for name, case in cases().items():
        for episodes in (100, 1000, 10_000):
            rng = np.random.default_rng(episodes)
            intervals = np.empty((2, logs, 2))
            for index in range(logs):
                log = case.simulate(episodes, rng)
                for setting, bounds in enumerate((None, case.bounds)):
                    intervals[setting, index] = ope.evaluate(log, case.target, return_bounds=bounds).interval
            for setting, (low, high) in zip(("default", "bounds given"), intervals.mT, strict=True):
                label, finite = f"{name}, {episodes:,} episodes, {setting}", np.isfinite(high - low)
                covered = 100 * np.mean((low <= case.truth) & (case.truth <= high))
                yield Row(f"{label}: coverage", covered, "%", goal=">= 93%")
                if not finite.all():
                    yield Row(f"{label}: unbounded", 100 * np.mean(~finite), "%")
                if finite.any():
                    yield Row(f"{label}: median finite width", np.median((high - low)[finite]), "return")
