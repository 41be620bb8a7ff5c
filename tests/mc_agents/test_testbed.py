import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from support import assert_within_errors

from mc_agents import IMED, KLUCB, UCB1, EpsilonGreedy, GradientBandit, OnPolicyMC, Thompson
from mc_agents.experiments import lai_robbins_rate, testbed, ucb1_bound

# The book's figures were read by eye.
REWARD_TOLERANCE, SHARE_TOLERANCE = 0.05, 0.05


@pytest.mark.parametrize(
    ("epsilon", "reward", "optimal"), [(0, 1.05, 0.36), (0.01, 1.31, 0.60), (0.1, 1.41, 0.82)]
)
def test_figure_2_2(epsilon, reward, optimal):
    result = testbed(EpsilonGreedy(epsilon=epsilon, initial_value=0), runs=4000, seed=0)
    assert result.reward[-50:].mean() == pytest.approx(reward, abs=REWARD_TOLERANCE)
    assert result.optimal_action[-1] == pytest.approx(optimal, abs=SHARE_TOLERANCE)


@pytest.mark.parametrize(
    ("agent", "shift", "optimal"),
    [
        (EpsilonGreedy(epsilon=0, initial_value=5, step_size=0.1), 0, 0.86),
        (EpsilonGreedy(step_size=0.1, initial_value=0), 0, 0.74),
        (GradientBandit(step_size=0.1), 4, 0.85),
        (GradientBandit(step_size=0.4), 4, 0.74),
        (GradientBandit(step_size=0.1, baseline=False), 4, 0.48),
        (GradientBandit(step_size=0.4, baseline=False), 4, 0.28),
    ],
    ids=repr,
)
def test_figures_2_3_and_2_5(agent, shift, optimal):
    assert testbed(agent, runs=6000, seed=0, shift=shift).optimal_action[-1] == pytest.approx(
        optimal, abs=SHARE_TOLERANCE
    )


def test_a_small_epsilon_agrees_with_a_plain_numpy_testbed():
    """It is the source of the 60% above, where reading the book's figure by eye gives only 54%."""
    rng, runs = np.random.default_rng(0), np.arange(4000)
    means = rng.standard_normal((len(runs), 10))
    values, pulls = 1e-12 * rng.random(means.shape), np.zeros(means.shape)
    for _ in range(1000):
        arms = np.where(rng.random(len(runs)) < 0.01, rng.integers(10, size=len(runs)), values.argmax(axis=1))
        pulls[runs, arms] += 1
        values[runs, arms] += (rng.normal(means[runs, arms]) - values[runs, arms]) / pulls[runs, arms]
    result = testbed(EpsilonGreedy(epsilon=0.01, initial_value=0), runs=len(runs), seed=0)
    error = np.sqrt(2) * result.optimal_action_error[-1]
    assert result.optimal_action[-1] == pytest.approx(np.mean(arms == means.argmax(axis=1)), abs=4 * error)


def test_figure_2_4():
    reward = testbed(UCB1(c=2), seed=0).reward
    assert reward[-50:].mean() == pytest.approx(1.48, abs=REWARD_TOLERANCE)
    assert reward[:20].argmax() + 1 == 11


@pytest.mark.parametrize(
    ("agent", "mean"),
    [
        (EpsilonGreedy(epsilon=1 / 16, initial_value=0), 1.32),
        (GradientBandit(step_size=1 / 4), 1.38),
        (EpsilonGreedy(epsilon=0, initial_value=1, step_size=0.1), 1.44),
        (UCB1(c=1 / 2), 1.47),
    ],
    ids=repr,
)
def test_figure_2_6(agent, mean):
    assert testbed(agent, seed=0).reward.mean() == pytest.approx(mean, abs=REWARD_TOLERANCE)


@pytest.mark.parametrize(
    ("make", "regret", "error"), [(UCB1, 839, 3), (KLUCB, 129, 2), (Thompson, 93, 2), (IMED, 80, 1)]
)
def test_regret_on_garivier_and_cappes_arms(make, regret, error):
    means = [0.1, *[0.05] * 3, *[0.02] * 3, *[0.01] * 3]
    result = testbed(make(), runs=100, steps=20_000, seed=0, means=means, rewards="bernoulli")
    assert result.regret[-1] == pytest.approx(regret, abs=3.5 * np.hypot(error, result.regret_error[-1]))


def test_ucb1_regret_stays_under_its_bound_and_grows_as_log_n():
    means = [0.9, 0.6]
    result = testbed(UCB1(), runs=40, steps=1_000_000, seed=0, means=means, rewards="bernoulli")
    assert (result.regret < ucb1_bound(means, result.steps)).all()
    # The worse arm is pulled until its bonus exceeds the better one's by the gap: about 2 ln n / Δ² times.
    n = np.array([10**4, 10**5, 10**6])
    expected = 0.3 * 2 * np.log(n) / (0.3 + np.sqrt(2 * np.log(n) / n)) ** 2
    assert_within_errors(result.regret[n - 1], expected, result.regret_error[n - 1])


def test_the_bounds_worked_by_hand():
    assert ucb1_bound([0.9, 0.6, 0.9], np.e) == pytest.approx(8 / 0.3 + (1 + np.pi**2 / 3) * 0.3)
    assert lai_robbins_rate([0.9, 0.6], np.e) == pytest.approx(0.9639, abs=1e-4)
    assert lai_robbins_rate([1, 0.5], np.e, rewards="gaussian", sigma=2) == pytest.approx(16)


def test_a_constant_step_tracks_drifting_arms_better():
    constant, average = (
        testbed(EpsilonGreedy(step_size=step), runs=200, steps=10_000, seed=0, means=[0] * 10, drift=0.01)
        for step in (0.1, None)
    )
    margin = 4 * np.hypot(constant.optimal_action_error[-1], average.optimal_action_error[-1])
    assert constant.optimal_action[-1] - average.optimal_action[-1] > margin


def test_standard_errors_match_theory():
    result = testbed(EpsilonGreedy(epsilon=1), runs=10_000, steps=100, seed=0, means=[0, 1], sigma=2)
    assert result.reward_error.mean() == pytest.approx(np.sqrt(4.25 / 10_000), rel=0.01)
    assert result.optimal_action_error.mean() == pytest.approx(0.005, rel=0.01)
    assert result.regret_error[-1] == pytest.approx(0.05, rel=0.03)


def test_the_testbed_agrees_with_learn():
    arms, schedule = {"means": [0.0, 0.5, 1.0]}, lambda remaining: remaining
    result, env = (
        testbed(EpsilonGreedy(epsilon=schedule), steps=300, seed=0, **arms),
        gym.make("KArmedBandit-v0", **arms),
    )
    regrets = [
        EpsilonGreedy(epsilon=schedule, seed=seed).learn(env, 300).visit_counts(0) @ [1, 0.5, 0]
        for seed in range(200)
    ]
    error = np.hypot(np.std(regrets) / np.sqrt(200), result.regret_error[-1])
    assert np.mean(regrets) == pytest.approx(result.regret[-1], abs=4 * error)


def test_one_seed_gives_one_result_for_any_number_of_threads():
    one, two = (testbed(UCB1(), seed=3, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.reward.tolist() == two.reward.tolist()
    assert one.regret_error.tolist() == two.regret_error.tolist()


def test_memory_does_not_grow_with_runs_times_steps():
    testbed(UCB1(), runs=1, steps=1)
    tracemalloc.start()
    testbed(UCB1(), runs=10_000, steps=1000, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 1000 / 2


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        (OnPolicyMC(), {}, "takes a bandit agent"),
        (UCB1(), {"runs": 0}, "runs must be"),
        (UCB1(), {"steps": 10**10}, "steps must be"),
        (UCB1(), {"arms": 3}, "not arms"),
        (KLUCB(rewards="bernoulli"), {}, "rewards from 0 to 1"),
    ],
)
def test_mistakes_are_named(agent, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        testbed(agent, **options)
