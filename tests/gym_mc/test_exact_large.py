"""The compiled solver for large discounted models, against policy iteration with exact linear solves."""

import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

from gym_mc.exact import discounted
from gym_mc.exact.control import optimal_policy
from gym_mc.exact.process import Decisions
from gym_mc.exact.tabular import TabularProblem
from gym_mc.model import Model
from gym_mc.spaces import table_indexers


def random_model(rng, n_states):
    """A graph or a band, with any of: ends, absorbing states, masks, ties, rare rewards and a huge pit."""
    n_actions = rng.integers(1, 5)
    counts = rng.integers(1, rng.integers(2, 7), n_states * n_actions)
    pair = np.repeat(np.arange(len(counts)), counts)
    state, size = pair // n_actions, len(pair)
    reach = rng.choice([2, 30, n_states])
    following = (state + rng.integers(-reach, reach + 1, size)) % n_states
    probability = rng.random(size) + 0.01
    probability /= np.bincount(pair, probability)[pair]
    rare = 1.0 * (rng.random(size) < 0.002)
    reward = [rng.normal(size=size), rng.random(size), rare, rare - 1, rng.integers(-1, 2, size)][
        rng.integers(5)
    ]
    reward = reward * rng.choice([1, 1e-30, 1e30])
    absorbs = (rng.random(n_states) < rng.choice([0, 0.01]))[state]
    following[absorbs], reward[absorbs] = state[absorbs], 0
    terminated = rng.random(size) < rng.choice([0, 0, 0.001, 0.2])
    if n_actions > 1 and rng.random() < 0.2:
        reward[pair == 0] = -1e15 * abs(reward).max()
    legal = rng.random((n_states, n_actions)) < 0.7
    legal[:, -1] = True
    offsets, initial = np.concatenate([[0], counts.cumsum()]), np.arange(n_states) < 10
    outcomes = probability, following, reward, terminated
    return Model(
        n_actions,
        np.arange(n_states),
        initial / 10,
        offsets,
        *outcomes,
        legal if rng.random() < 0.3 else None,
    )


def check(model, gamma):
    decisions = Decisions(model)
    spaces = table_indexers(Discrete(model.n_states), Discrete(model.n_actions))
    problem = TabularProblem(model, spaces, None, gamma)
    solution, (_, truth) = problem.solve(), optimal_policy(decisions.process, gamma)
    error = 1e-9 * abs(truth).max() + 1e-280
    assert solution.state_value(decisions.states) == pytest.approx(truth, rel=0, abs=error)
    assert problem.evaluate(solution).state_value(decisions.states) == pytest.approx(
        truth, rel=0, abs=2 * error
    )
    assert decisions.process.legal[np.arange(len(truth)), solution.predict(decisions.states)[0]].all()


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([0.0, 0.5, 0.9, 0.99, 0.999, 0.99999]))
def test_values_and_policy_are_optimal(seed, gamma):
    check(random_model(np.random.default_rng(seed), 950), gamma)


@pytest.mark.parametrize("seed", range(4))
def test_policy_iteration_takes_over_when_sweeps_are_slow(seed, monkeypatch):
    monkeypatch.setattr(discounted, "_MAX_MIXED_SWEEPS", 1)
    monkeypatch.setattr(discounted, "_MAX_ROUNDS", 1)
    check(random_model(np.random.default_rng(seed), 950), 0.99)


def test_a_second_thread_changes_nothing(monkeypatch):
    models = [random_model(np.random.default_rng(seed), 950) for seed in range(8)]
    alone = [discounted.discounted_optimum(Decisions(model), 0.9) for model in models]
    monkeypatch.setattr(discounted, "_THREADED_FROM", 0)
    for model, expected in zip(models, alone, strict=True):
        np.testing.assert_array_equal(discounted.discounted_optimum(Decisions(model), 0.9), expected)


def test_small_models_wait_for_no_compiler():
    code = """
import sys
from gym_mc import exact
for env in ("BlackjackInfinite-v0", "FrozenLake8x8-v1", "Taxi-v4"):
    exact.evaluate(env, exact.solve(env, 0.99)), exact.solve(env).best_return
assert not {"gym_mc.exact.sweeps", "gym_mc.exact.backups"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
