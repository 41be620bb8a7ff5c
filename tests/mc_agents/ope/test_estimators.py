import itertools
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gym_mc import FiniteMDPEnv, exact
from mc_agents import ope
from mc_agents.ope.estimators import ESTIMATORS

LOOPS = {
    0: {0: [(0.6, 0, 1.0, False), (0.4, 1, 0.0, False)], 1: [(0.5, 1, -1.0, False), (0.5, 0, 2.0, True)]},
    1: {0: [(0.5, 0, 0.5, False), (0.5, 1, 0.0, True)], 1: [(0.3, 1, 3.0, False), (0.7, 1, -2.0, True)]},
}


def values(report):
    return {name: report[name].value for name in ESTIMATORS}


def test_three_rows_by_hand():
    report = ope.evaluate(ope.Log([0, 1, 1], [1, 0, 1], [0.5] * 3), [0.8, 0.2])
    assert report["ordinary"].value == pytest.approx(2 / 3)
    assert report["weighted"].value == pytest.approx(5 / 6)
    assert report.effective_sample_size == pytest.approx(2)
    assert report.largest_weight == pytest.approx(1.6)


def test_two_episodes_by_hand():
    # The running weights are 1.6, 0.64 and 0.4; with gamma 0.5 the returns are 2 and 3.
    log = ope.Log([0, 1, 1], [1, 2, 3], [0.5] * 3, episode_ids=[0, 0, 1])
    assert values(ope.evaluate(log, [0.8, 0.2], gamma=0.5)) == pytest.approx(
        {
            "ordinary": (0.64 * 2 + 0.4 * 3) / 2,
            "weighted": (0.64 * 2 + 0.4 * 3) / 1.04,
            "per_decision": (1.6 + 0.64 + 0.4 * 3) / 2,
            "weighted_per_decision": (1.6 + 0.4 * 3) / 2 + 0.64 / 1.04,
            "discounting_aware": (0.8 + 0.32 * 3 + 0.4 * 3) / 2,
            "weighted_discounting_aware": (0.8 + 0.32 * 3 + 0.4 * 3) / 1.52,
            # The second episode's model has Q = 3 throughout. The first's has Q(1) = 2 and Q(0) = 1 + V/2,
            # so V = 2.
            "doubly_robust": (1.6 * (1 - 3) + 3 + 0.5 * (0.64 * (2 - 3) + 1.6 * 3) + 0.4 * (3 - 2) + 2) / 2,
        }
    )


@pytest.mark.parametrize("name", ["ordinary", "per_decision", "discounting_aware", "doubly_robust"])
def test_unbiased_over_every_possible_log_of_two_episodes(name):
    behavior, target, pay = np.array([0.3, 0.7]), np.array([0.9, 0.1]), np.array([[1.0, -2.0], [5.0, 0.5]])
    expected = 0.0
    for actions in map(list, itertools.product([0, 1], repeat=4)):
        times = [0, 1, 0, 1]
        log = ope.Log(actions, pay[times, actions], behavior[actions], times, [0, 0, 1, 1])
        expected += behavior[actions].prod() * ope.evaluate(log, target, gamma=0.8)[name].value
    assert expected == pytest.approx([1, 0.8] @ pay @ target)


@pytest.mark.parametrize("problem", ["blackjack", "loops"])
def test_agreement_with_exact_values(problem):
    if problem == "blackjack":
        env, gamma = gym.make("BlackjackInfinite-v0"), 1.0
        policy = exact.solve(env)
    else:
        env, gamma, policy = FiniteMDPEnv(LOOPS, [0.5, 0.5]), 0.8, [[0.7, 0.3], [0.35, 0.65]]
    truth = exact.evaluate(env, policy, gamma).mean_return
    reports = [ope.evaluate(ope.collect(env, "uniform", 2000, seed=s), policy, gamma) for s in range(20)]
    for name in ESTIMATORS:
        found = np.array([report[name].value for report in reports])
        assert abs(found.mean() - truth) < 4 * found.std(ddof=1) / np.sqrt(len(found)), name
    assert sum(low <= truth <= high for low, high in (report.interval for report in reports)) >= 19


def test_doubly_robust_is_exact_where_nothing_but_the_policy_is_random():
    chain = {s: {a: [(1.0, min(s + 1, 2), s + 2.0 * a, s == 2)] for a in (0, 1)} for s in range(3)}
    env = FiniteMDPEnv(chain, [1, 0, 0])
    report = ope.evaluate(ope.collect(env, "uniform", 100, seed=0), [0.9, 0.1], 0.9)
    assert report["doubly_robust"].value == pytest.approx(exact.evaluate(env, [0.9, 0.1], 0.9).mean_return)


def test_a_target_column_that_depends_on_unlogged_context():
    rng = np.random.default_rng(0)
    context, actions = rng.integers(2, size=(2, 4000))
    matches = context == actions
    report = ope.evaluate(ope.Log(actions, matches, np.full(4000, 0.5), target_probabilities=matches))
    assert abs(report["doubly_robust"].value - 1) < 4 * 0.5 / np.sqrt(4000)


@pytest.mark.parametrize("target", [[0.5, 0.5], [0.999, 0.001], [1, 0]])
@pytest.mark.parametrize("propensity", [0.01, 1.0])
def test_long_episodes_stay_finite(target, propensity):
    rows = np.arange(9000)
    report = ope.evaluate(
        ope.Log(rows % 2, rows // 3000 - 0.5, np.full(9000, propensity), None, rows // 3000), target
    )
    assert np.isfinite(list(values(report).values())).all()
    assert report["weighted"].value == pytest.approx(1500 if target[1] else 0)
    assert not report.trustworthy
    assert "nan" not in str(report)


def test_one_very_long_episode_needs_no_padding():
    rows = np.arange(200_000)
    log = ope.Log(rows % 2, rows % 3, np.full(len(rows), 0.5), rows % 7, np.maximum(rows, 100_000))
    str(ope.evaluate(log, "uniform", 0.9))  # loads the compiler and SciPy
    tracemalloc.start()
    str(ope.evaluate(log, "uniform", 0.9))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * len(rows)


logged_rows = st.lists(
    st.tuples(st.integers(0, 1), st.integers(-5, 5), st.floats(0.1, 1), st.integers(0, 2), st.integers(0, 4)),
    min_size=1,
    max_size=30,
)


@given(logged_rows, st.floats(0, 1), st.randoms())
def test_the_order_of_stepped_rows_changes_nothing(rows, gamma, random):
    def estimate(stepped):
        *columns, steps = zip(*stepped, strict=True)
        return values(ope.evaluate(ope.Log(*columns, steps=steps), [0.3, 0.7], gamma))

    stepped = [(*row, step) for step, row in enumerate(rows)]
    assert estimate(random.sample(stepped, len(stepped))) == estimate(stepped)


@given(logged_rows, st.floats(0, 1))
def test_on_policy_importance_sampling_is_the_mean_return(rows, gamma):
    actions, rewards, propensities, _, ids = map(np.array, zip(*rows, strict=True))
    log = ope.Log(actions, rewards, propensities, episode_ids=ids, target_probabilities=propensities)
    mean = np.mean([np.polyval(rewards[ids == each][::-1], gamma) for each in set(ids)])
    found = values(ope.evaluate(log, gamma=gamma))
    del found["doubly_robust"]
    assert list(found.values()) == pytest.approx([mean] * 6, abs=1e-9)


@pytest.mark.parametrize(
    ("actions", "policy"),
    [
        ([0, 1, 1], [0.8, 0.2, 0.0]),
        ([0, 1, 1], [[0.8, 0.2], [0.1, 0.9], [0.8, 0.2]]),
        ([0, 1, 1], lambda observation: [0.8, 0.2]),
        (["z", "a", "a"], {"a": 0.2, "z": 0.8}),
        (["z", "a", "a"], lambda observation: {"z": 0.8, "a": 0.2, "new": 0}),
    ],
)
def test_every_form_of_target(actions, policy):
    log = ope.Log(actions, [1, 0, 1], [0.5] * 3, observations=[0, 2, 2])
    assert ope.evaluate(log, policy)["weighted"].value == pytest.approx(5 / 6)


@pytest.mark.parametrize(
    ("actions", "options", "message"),
    [
        (["z", "a"], {"policy": [0.8, 0.2]}, "Give a dict"),
        ([1, 2], {"policy": [0.8, 0.2]}, "has the action 2"),
        ([0, 1], {"policy": [0.8, 0.8]}, "sum to 1.6"),
        ([0, 1], {"policy": "best"}, "uniform"),
        ([0, 1], {"policy": lambda observation: None}, "None"),
        ([0, 1], {"policy": None}, "no target"),
        ([0, 1], {"gamma": 1.1}, "gamma"),
        ([0, 1], {"confidence": 95}, "confidence"),
        ([0, 1], {"return_bounds": (1, 0)}, "lower first"),
        ([0, 1], {"return_bounds": (0, 1)}, "Row 1 of rewards.*outside the bounds"),
        ([0, 1], {"policy": [1, 0], "max_weight": 1.5}, "at least 2"),
        ([0, 1], {"time_limit": 0}, "time limit"),
    ],
)
def test_bad_questions_are_refused(actions, options, message):
    with pytest.raises(ValueError, match=message):
        ope.evaluate(ope.Log(actions, [1, 2], [0.5] * 2), **{"policy": "uniform"} | options)
