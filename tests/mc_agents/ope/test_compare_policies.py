import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import leaning_to_stick, loops

from gym_mc import exact
from mc_agents import ope


def segments(rng, lift, n=50_000):
    """Action 1 earns more in the first of ten segments."""
    seen, actions = rng.integers(10, size=n), rng.integers(3, size=n)
    clicks = rng.random(n) < 0.03 + 0.01 * seen + 10 * lift * (seen == 0) * (actions == 1)
    return ope.Log(actions, clicks, 1 / 3, seen)


def tailored(segment):
    return int(segment == 0)


@pytest.mark.parametrize(("lift", "least", "most"), [(0.004, 90, 100), (0.0, 0, 7)])
def test_a_small_lift_is_found_and_none_is_made_up(lift, least, most):
    rng = np.random.default_rng(0)
    found = [ope.compare(segments(rng, lift), tailored, [1, 0, 0]) for _ in range(100)]
    assert least <= sum(each.winner is not None for each in found) <= most
    assert (
        sum(low <= lift <= high for low, high in (each.interval for each in found)) >= 89
    )  # 95 less 3 errors


def test_the_verdict_in_words():
    log = segments(np.random.default_rng(0), 0.01)
    assert ope.compare(log, tailored, [1, 0, 0]).verdict.startswith("The policy is better")
    assert ope.compare(log, [1, 0, 0], tailored).verdict.startswith("The policy is worse")
    same = ope.compare(log, "uniform")
    assert same.verdict.startswith("The log cannot tell") and same.value == pytest.approx(0)
    blind = ope.compare(log, tailored, [0, 0, 0, 1])
    assert "For the baseline: The log lacks" in blind.verdict and blind.winner is None
    assert json.loads(json.dumps(blind.to_dict(), allow_nan=False))["interval"] == [None, None]
    assert "the logging policy" in str(same)


@pytest.mark.parametrize("baseline", ["logged", [0.6, 0.4]])
def test_discounted_episodes(baseline):
    env, policies = loops(), (leaning_to_stick, "uniform" if baseline == "logged" else baseline)
    ours, theirs = (exact.evaluate(env, policy, 0.8).mean_return for policy in policies)
    logs = (ope.collect(env, "uniform", 3000, seed=seed) for seed in range(40))
    low, high = np.array([ope.compare(log, leaning_to_stick, baseline, 0.8).interval for log in logs]).T
    assert np.sum((low <= ours - theirs) & (ours - theirs <= high)) >= 36 and np.median(high - low) < 0.3


@given(st.floats(0.1, 0.9), st.floats(0.1, 0.9), st.floats(-1e3, 1e3), st.floats(1e-3, 1e3))
def test_swapping_the_sides_or_the_units_changes_only_the_sign_and_scale(one, other, shift, scale):
    rng = np.random.default_rng(0)
    actions, rewards = rng.integers(2, size=500), rng.exponential(size=500)
    policies = [one, 1 - one], [other, 1 - other]
    low, high = ope.compare(ope.Log(actions, rewards, 0.5), *policies).interval
    swapped = ope.compare(ope.Log(actions, (rewards + shift) * scale, 0.5), *policies[::-1])
    assert np.divide(swapped.interval, scale) == pytest.approx([-high, -low], abs=1e-6)
