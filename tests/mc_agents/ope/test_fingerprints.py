import numpy as np
import pytest

from mc_agents import ope
from mc_agents.logs.fingerprints import is_remembered, remember

KINDS = ["clicks", "greedy", "round robin", "revenue", "episodes"]


def table(kind, n, seed):
    rng, rows = np.random.default_rng(seed), np.arange(n)
    chances = np.array([0.95, 0.05] if kind == "greedy" else [0.5, 0.5])
    actions = rows % 2 if kind == "round robin" else rng.choice(2, n, p=chances)
    rewards = rng.lognormal(size=n) if kind == "revenue" else rng.random(n) < 0.05
    episodes = rows // 5 if kind == "episodes" else rows
    return np.column_stack([actions, rewards, chances[actions], episodes])


def log_of(rows):
    return ope.Log(
        np.array(["a", "b"])[rows[:, 0].astype(int)], *rows.T[1:3], episode_ids=rows[:, 3].astype(int)
    )


def memory_of(*logs):
    memory = {}
    for log in logs:
        remember(memory, log)
    return memory


@pytest.mark.parametrize("n", [3000, 40_000])
@pytest.mark.parametrize("kind", KINDS)
def test_overlaps_are_found_and_held_out_rows_are_not(kind, n):
    rows = table(kind, n, 0)
    log = log_of(rows)
    train, held_out = log.split(0.5, seed=0)
    memory = memory_of(train)
    for seen in (
        train,
        log_of(rows),
        log.split(0.5, seed=1)[1],
        train.split(0.01)[0],
        log_of(rows[: n // 2]),
    ):
        assert is_remembered(memory, seen)
    assert not is_remembered(memory, held_out) and not is_remembered(
        memory, log_of(rows).split(0.5, seed=0)[1]
    )
    assert is_remembered(memory_of(held_out, train), held_out)

    memory = memory_of(log_of(rows[: n // 2]))
    assert is_remembered(memory, log) and is_remembered(memory, log_of(rows[n // 4 :].astype(np.float32)))
    assert is_remembered(memory, log_of(rows[: n // 2][::-1]))
    assert not is_remembered(memory, log_of(rows[n // 2 :]))


@pytest.mark.parametrize("n", [200, 1000, 10_000])
@pytest.mark.parametrize("kind", KINDS)
def test_a_fresh_log_of_the_same_problem_is_not_mistaken_for_it(kind, n):
    for seed in range(10):
        assert not is_remembered(
            memory_of(log_of(table(kind, n, seed))), log_of(table(kind, 2 * n, 99 + seed))
        )


def test_rows_with_rewards_of_their_own_are_found_in_any_selection():
    rows = np.random.default_rng(0).permutation(table("revenue", 10_000, 0))
    memory = memory_of(log_of(rows[:5000]))
    assert is_remembered(memory, log_of(rows[::3])) and not is_remembered(memory, log_of(rows[5000:]))
