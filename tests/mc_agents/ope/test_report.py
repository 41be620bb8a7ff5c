import json
import math

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import binom

from gym_mc import FiniteMDPEnv, exact
from mc_agents import ope
from mc_agents.ope.betting import lower_bound

UNBOUNDED = (-math.inf, math.inf)
SKEWED = 0.6 ** np.arange(10) / (0.6 ** np.arange(10)).sum()
RATES = np.linspace(0.005, 0.05, 10)


def holds(report, truth):
    return report.interval[0] <= truth <= report.interval[1]


def bandit_log(rng, n, pay):
    actions = rng.choice(10, n, p=SKEWED)
    return ope.Log(actions, pay(actions), SKEWED[actions])


def test_lower_bound_on_constant_samples_is_the_binomial_one():
    assert lower_bound(np.full(50, 3.0), 0.025) == pytest.approx(3 * 0.025 ** (1 / 50))
    assert lower_bound(np.zeros(50), 0.025) == 0


@pytest.mark.parametrize("shape", [0.6, 1.5, 30])
def test_a_summary_of_many_samples_gives_nearly_their_bound_and_never_more(shape, monkeypatch):
    samples = np.random.default_rng(0).pareto(shape, 100_000)
    summarised = lower_bound(samples, 0.025)
    monkeypatch.setattr("mc_agents.ope.betting._MOST_EXACT_SAMPLES", len(samples))
    assert 0.999 <= summarised / lower_bound(samples, 0.025) <= 1 + 1e-6


def test_lower_bound_keeps_its_risk_on_coin_flips():
    heads = np.arange(61)
    bounds = np.array([lower_bound((np.arange(60) < count) * 1.0, 0.025) for count in heads])
    assert max(binom.pmf(heads, 60, p)[bounds > p].sum() for p in np.linspace(0.001, 0.999, 500)) <= 0.025


@pytest.mark.parametrize("episodes", [100, 1000])
@pytest.mark.parametrize("problem", ["clicks", "revenue", "blackjack", "example 5.5"])
def test_coverage(problem, episodes):
    rng = np.random.default_rng(episodes)
    blackjack = gym.make("BlackjackInfinite-v0")
    best = exact.solve(blackjack)
    left, right = [(0.9, 0, 0.0, False), (0.1, 0, 1.0, True)], [(1.0, 0, 0.0, True)]
    loop = FiniteMDPEnv({0: {0: left, 1: right}}, [1.0])

    def clicked(actions):
        return rng.random(episodes) < RATES[actions]

    simulate, target, truth = {
        "clicks": (lambda _: bandit_log(rng, episodes, clicked), [0.1] * 10, RATES.mean()),
        "revenue": (lambda _: bandit_log(rng, episodes, rng.lognormal), [1] + [0] * 9, math.exp(0.5)),
        "blackjack": (lambda s: ope.collect(blackjack, "uniform", episodes, seed=s), best, best.mean_return),
        "example 5.5": (lambda s: ope.collect(loop, "uniform", episodes, seed=s), [1, 0], 1.0),
    }[problem]
    reports = [ope.evaluate(simulate(seed), target) for seed in range(100)]
    assert sum(holds(report, truth) for report in reports) >= 93
    assert (
        sum(
            np.ptp([*report.assumption_free_interval, truth]) == np.ptp(report.assumption_free_interval)
            for report in reports
        )
        >= 95
    )
    finite = 5 if (problem, episodes) == ("clicks", 100) else 25  # so few rows mostly lack an action
    assert sum(report.interval != UNBOUNDED for report in reports) >= finite


def test_a_fixed_logging_policy_gives_nearly_the_normal_width():
    rng = np.random.default_rng(0)
    log = bandit_log(rng, 300_000, lambda actions: rng.random(len(actions)) < RATES[actions])
    report = ope.evaluate(log, "uniform")
    standard_error = math.sqrt((0.01 * RATES / SKEWED).sum() / len(log))
    assert report.trustworthy and holds(report, RATES.mean())
    assert np.ptp(report.interval) < 1.15 * 2 * 1.96 * standard_error
    assert report.assumption in report.verdict and "assumption-free" in str(report)


def test_a_given_largest_weight_narrows_the_interval():
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.2, 0.8, 20_000)
    actions = rng.random(20_000) < chances
    log = ope.Log(actions, rng.random(20_000) < 0.002, np.where(actions, chances, 1 - chances))
    wide, narrow = (ope.evaluate(log, [0.5, 0.5], max_weight=limit) for limit in (None, 2.5))
    assert holds(narrow, 0.002)
    assert np.ptp(narrow.assumption_free_interval) < np.ptp(wide.assumption_free_interval) / 2


def test_no_clicks_do_not_prove_a_rate_of_zero():
    log = ope.Log(np.arange(200) % 2, np.zeros(200), np.full(200, 0.5))
    report = ope.evaluate(log, "uniform")
    assert report.interval == UNBOUNDED
    assert "Every return is 0" in report.verdict and "give return bounds" in report.verdict
    bounded = ope.evaluate(log, "uniform", return_bounds=(0, 1))
    assert bounded.interval[0] == 0 and 3.7 / 200 < bounded.interval[1] < 4.5 / 200
    assert bounded.assumption_free_interval == pytest.approx((0, 1 - 0.025 ** (1 / 200)), abs=1e-6)


def test_an_action_never_logged_is_named_and_could_earn_anything():
    rows = np.arange(4000)
    at_home = rows < 2000
    actions = np.where(at_home | (rows % 2 == 0), "stay", "go")
    log = ope.Log(actions, rows % 4 < 2, np.where(at_home, 1, 0.5), np.where(at_home, "home", "away"))
    report = ope.evaluate(log, "uniform")
    assert report.unlogged == [("home", "go", 0.5)]
    assert "25% of what the target would do, such as the action 'go' at 'home'" in report.verdict
    assert report.interval == UNBOUNDED
    bounded = ope.evaluate(log, "uniform", return_bounds=(0, 1))
    assert holds(bounded, 0.375) and holds(bounded, 0.625) and not bounded.trustworthy


def test_a_function_may_choose_an_action_that_the_log_lacks():
    report = ope.evaluate(ope.Log(["a", "b"], [0, 1], [0.5, 0.5]), lambda observation: "c")
    assert report.unlogged == [(None, "c", 1.0)]
    assert report.effective_sample_size == 0 and not report.trustworthy


def test_one_dominant_weight():
    actions = np.arange(1000) == 0
    report = ope.evaluate(ope.Log(actions, np.arange(1000) % 2, np.where(actions, 1e-5, 1 - 1e-5)), "uniform")
    assert "cannot be trusted" in report.verdict and "99% of the weight" in report.verdict
    assert np.ptp(report["weighted"].interval) > 0.45  # the rare action's half of the value is unknown


def test_impossible_propensities():
    report = ope.evaluate(ope.Log(np.arange(500) % 2, np.arange(500) % 3, np.full(500, 0.25)), "uniform")
    assert "are wrong" in report.verdict and report.interval == UNBOUNDED


def test_truncated_episodes_leave_room_for_what_would_have_followed():
    env = FiniteMDPEnv({0: {0: [(0.8, 0, 0.0, False), (0.2, 0, 1.0, True)]}}, [1.0])
    log = ope.collect(env, "uniform", 2000, seed=0, max_episode_steps=3)
    within_limit = 1 - 0.8**3
    assert "cut short" in ope.evaluate(log, "uniform").verdict
    assert ope.evaluate(log, "uniform").interval == UNBOUNDED
    bounded = ope.evaluate(log, "uniform", return_bounds=(0, 1))
    assert holds(bounded, 1.0) and holds(bounded, within_limit)
    limited = ope.evaluate(log, "uniform", time_limit=3)
    assert limited.trustworthy and holds(limited, within_limit) and np.ptp(limited.interval) < 0.07


def test_discounting_makes_endless_episodes_usable():
    env = FiniteMDPEnv({0: {0: [(1.0, 0, 0.0, False)], 1: [(1.0, 0, 1.0, False)]}}, [1.0])
    report = ope.evaluate(ope.collect(env, "uniform", 500, seed=0, max_episode_steps=80), [0.2, 0.8], 0.5)
    assert report.trustworthy and holds(report, 1.6) and np.ptp(report.interval) < 0.6
    assert "ignore the ordinary and weighted" in report.verdict


def test_text_and_dict():
    report = ope.evaluate(ope.collect("BlackjackInfinite-v0", "uniform", 20, seed=0), [0.5, 0.5])
    saved = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert saved["estimates"]["weighted"] == {"value": report["weighted"].value, "interval": [None, None]}
    assert len(saved["unlogged"][0]["observation"]) == 3
    assert all(estimate.name in str(report) for estimate in report.estimates)
    with pytest.raises(KeyError, match="doubly_robust"):
        report["dr"]


@pytest.mark.parametrize("usual", [0.95, 0.9495], ids=["impossible", "rare"])
def test_an_unlogged_action_is_not_hidden_by_noisy_weights(usual):
    actions = np.arange(1000) >= 950
    log = ope.Log(actions * 1, np.arange(1000) % 2, np.where(actions, 0.05, usual))
    report = ope.evaluate(log, [0.45, 0.45, 0.1])
    assert "lacks about 10% of what the target would do, such as the action 2, so it cannot" in report.verdict
    assert not report.trustworthy and report.interval == UNBOUNDED
    assert ope.evaluate(log, [0.5, 0.4999, 0.0001]).trustworthy


@pytest.mark.parametrize(
    ("at_home", "lacking"),
    [([0.5, 0.5], True), ([0.4, 0.4], False), ([0.9, 0.9], False)],
    ids=["no room", "did not come up", "the logging policy changed"],
)
def test_an_action_missing_at_one_observation(at_home, lacking):
    actions = [0, 1] * 3 + [0, 1, 2] * 98
    log = ope.Log(actions, np.arange(300) % 2, at_home * 3 + [1 / 3] * 294, ["home"] * 6 + ["away"] * 294)
    report = ope.evaluate(log, "uniform")
    assert report.trustworthy != lacking
    assert ("0.7% of what the target would do, such as the action 2 at 'home'" in report.verdict) == lacking


def test_a_gap_where_the_target_never_goes_does_not_count():
    episodes = np.repeat(np.arange(200), [1, 2] * 100)
    log = ope.Log([0, 1, 1] * 100, np.arange(300) % 2, [0.5, 0.5, 1] * 100, [0, 0, 1] * 100, episodes)
    assert ope.evaluate(log, [1, 0]).trustworthy
    assert "such as the action 0 at 1" in ope.evaluate(log, [0.5, 0.5]).verdict


def test_pairs_that_did_not_come_up_leave_a_sparse_log_trustworthy():
    report = ope.evaluate(ope.collect("BlackjackInfinite-v0", "uniform", 100, seed=0), [0.7, 0.3])
    assert report.n_unlogged > 50 and report.trustworthy


@pytest.mark.parametrize(
    ("policy", "name"),
    [
        ("uniform", "uniform over the logged actions"),
        (None, "the column 'target_probabilities'"),
        ({"red": 1}, "the same probabilities everywhere"),
        (lambda _: "red", "the function <lambda>, asked only about 0, as the log has no observations"),
    ],
)
def test_the_report_says_what_it_took_for_granted(policy, name):
    log = ope.Log(["red", "red", "Red"], [0, 1, 1], [0.5] * 3, target_probabilities=[1, 1, 0])
    report = ope.evaluate(log, policy)
    assert name in str(report) and report.to_dict()["target"] == name
    assert "'Red' (1), 'red' (2)" in str(report)
    assert report.to_dict()["action_counts"][0] == {"action": "Red", "count": 1}
    assert "Each row is taken as an episode" in str(report)


def test_a_function_that_needs_observations_is_told_that_there_are_none():
    with pytest.raises(ValueError, match=r"no observations.*observation="):
        ope.evaluate(ope.Log([0, 1], [0, 1], [0.5, 0.5]), lambda hand: int(hand[0] < 20))


def test_a_rounded_constant_propensity():
    rows = np.arange(100_000)
    report = ope.evaluate(ope.Log(rows % 46, rows < 500, 0.0217), "uniform")
    assert report.trustworthy and report.value == pytest.approx(0.005)
    assert report.interval == pytest.approx((0.005 - 0.00045, 0.005 + 0.00045), abs=5e-5)
    assert report.assumption_free_interval[0] < 0.0046 < 0.0054 < report.assumption_free_interval[1]


@pytest.mark.parametrize("as_column", [False, True])
@pytest.mark.parametrize(
    "logger", [[1 / 3] * 3, [0.9911, 0.0034, 0.0055], [1 / 34] * 34, [1 / 96] * 96], ids=len
)
def test_propensities_rounded_to_three_decimals(logger, as_column):
    rng, logger, means = np.random.default_rng(0), np.array(logger), np.linspace(0, 10, len(logger))
    covered = np.zeros(2)
    for _ in range(40):
        actions = rng.choice(len(logger), 30_000, p=logger)
        # Noise in the column hides the policy from the model, which would otherwise undo the rounding.
        column = rng.uniform(0.99, 1.01, 30_000) / len(logger)
        log = ope.Log(
            actions, rng.normal(means[actions]), logger.round(3)[actions], target_probabilities=column
        )
        report = ope.evaluate(log, None if as_column else "uniform")
        assert report.trustworthy
        covered += [low <= 5 <= high for low, high in (report.interval, report.assumption_free_interval)]
    assert covered.min() >= 36


def test_a_target_that_was_read_from_the_logs_own_frequencies():
    rng = np.random.default_rng(0)
    log = ope.Log(rng.integers(34, size=10_000), rng.random(10_000) < 0.005, 1 / 34)
    report = ope.evaluate(log, np.bincount(log.actions) / len(log))
    for low, high in (report.interval, report.assumption_free_interval):
        assert low < report.value - 0.001 and report.value + 0.001 < high


def test_an_interval_is_not_stretched_to_reach_a_poor_estimate():
    rng = np.random.default_rng(1)
    actions = rng.random(2000) < 0.2
    report = ope.evaluate(
        ope.Log(actions * 1, rng.normal(1000, 1, 2000), np.where(actions, 0.2, 0.8)), [0, 1]
    )
    assert abs(report["ordinary"].value - 1000) > 1 and holds(report, 1000)
    assert report["ordinary"].interval == report.interval and np.ptp(report.interval) < 0.3


def test_coverage_where_the_logger_used_a_context_that_the_log_lacks():
    rng, reports = np.random.default_rng(0), []
    for _ in range(200):
        context = rng.normal(size=2000)
        chances = 1 / (1 + np.exp(-2 * context))
        actions = rng.random(2000) < chances
        clicks = rng.random(2000) < np.where(actions == (context > 0), 0.02, 0.1)
        reports.append(
            ope.evaluate(ope.Log(actions * 1, clicks, np.where(actions, chances, 1 - chances)), "uniform")
        )
    assert np.mean([holds(report, 0.06) for report in reports]) >= 0.93
    assert np.median([np.ptp(report.interval) for report in reports]) < 0.08


def test_coverage_where_the_weights_have_infinite_variance():
    stay, leave = [(0.9, 0, 1.0, False), (0.1, 0, 0.0, True)], [(0.5, 0, 0.0, False), (0.5, 0, -1.0, True)]
    env = FiniteMDPEnv({0: {0: stay, 1: leave}}, [1.0])
    truth = exact.evaluate(env, [0.8, 0.2]).mean_return
    reports = [ope.evaluate(ope.collect(env, "uniform", 3000, seed=seed), [0.8, 0.2]) for seed in range(100)]
    assert sum(holds(report, truth) for report in reports) >= 93
    assert sum(report.trustworthy for report in reports) >= 50


def test_chosen_actions_are_not_taken_for_probabilities():
    actions, best = np.arange(400) % 2, np.arange(400) // 200
    log = ope.Log(actions, actions == best, np.full(400, 0.5))
    with pytest.raises(ValueError, match="may be actions"):
        ope.evaluate(log, ope.PerRow(best))
    assert ope.evaluate(log, ope.PerRow(best == actions)).value == pytest.approx(1)
