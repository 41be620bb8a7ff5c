import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.stats import kstest

from gym_mc import KArmedBanditEnv
from gym_mc.envs.bandit import draw_means


@pytest.mark.parametrize(("rewards", "distribution"), [("gaussian", "norm"), ("bernoulli", "uniform")])
def test_arms_are_drawn_from_the_family(rewards, distribution):
    means = draw_means(np.random.default_rng(0), rewards, (100, 50))
    assert means.shape == (100, 50)
    assert kstest(means.ravel(), distribution).pvalue > 1e-3


def test_only_arm_seed_chooses_the_arms():
    env = gym.make("KArmedBandit-v0")
    env.reset(seed=7)
    assert np.array_equal(env.unwrapped.means, KArmedBanditEnv().means)
    assert not np.array_equal(env.unwrapped.means, KArmedBanditEnv(arm_seed=1).means)


def test_noise_does_not_replay_the_arms():
    env = KArmedBanditEnv(k=1, arm_seed=0)
    env.reset(seed=0)
    assert env.step(0)[1] != pytest.approx(2 * env.means[0])


@pytest.mark.parametrize(("rewards", "deviation"), [("gaussian", 2.0), ("bernoulli", 0.4)])
def test_rewards_regret_and_horizon(rewards, deviation):
    pulls = 10_000
    env = KArmedBanditEnv(means=[0.9, 0.2, 0.5], rewards=rewards, sigma=2.0, horizon=pulls)
    assert (env.k, env.reset(seed=0, options={"state": 0})[0]) == (3, 0)
    _, paid, ends, _, infos = zip(*(env.step(1) for _ in range(pulls)), strict=True)
    assert np.mean(paid) == pytest.approx(0.2, abs=4 * deviation / pulls**0.5)
    assert np.std(paid) == pytest.approx(deviation, rel=4 / pulls**0.5)
    assert np.flatnonzero(ends).tolist() == [pulls - 1]
    assert infos[0] == {"regret": pytest.approx(0.7)}


def test_drift_spans_episodes_until_a_seeded_reset():
    env = KArmedBanditEnv(means=np.zeros(2000), drift=0.1)
    means = env.means
    env.reset(seed=0)
    for _ in range(25):
        env.step(0)
        env.reset()
    assert kstest(means / 0.5, "norm").pvalue > 1e-3
    env.reset(seed=1)
    assert env.means is means
    assert not means.any()


def test_bernoulli_means_drift_within_bounds():
    env = KArmedBanditEnv(k=100, rewards="bernoulli", drift=1.0)
    env.reset(seed=0)
    env.step(0)
    assert (env.means.min(), env.means.max()) == (0, 1)


def test_means_are_copied_and_keep_their_length():
    given = np.array([[1.0, 9.0], [2.0, 9.0]])[:, 0]
    env = KArmedBanditEnv(means=given)
    env.means = [3, 4]
    with pytest.raises(ValueError, match="has 2 arms"):
        env.means = [1, 2, 3]
    assert (env.means.tolist(), given.tolist()) == ([3, 4], [1, 2])
    assert env.means.flags.c_contiguous


@pytest.mark.parametrize(
    "settings",
    [
        {"k": 0},
        {"k": 2.5},
        {"k": 10**12},
        {"means": []},
        {"means": [[1.0]]},
        {"means": ["a"]},
        {"means": [0, np.nan]},
        {"means": [1e101]},
        {"means": [1.5], "rewards": "bernoulli"},
        {"rewards": "poisson"},
        {"sigma": -1},
        {"sigma": np.inf},
        {"drift": np.nan},
        {"horizon": 0},
        {"arm_seed": -1},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))}"):
        KArmedBanditEnv(**settings)


@pytest.mark.parametrize("table", [{}, {"features": [[0, 5], [1, 5], [2, 5]], "labels": ["b", "a", "b"]}])
def test_the_contextual_bandit_passes_gymnasiums_checker(table, recwarn):
    check_env(gym.make("ContextualBandit-v0", **table))
    assert not recwarn.list


def test_contextual_rewards_and_regret_worked_by_hand():
    env = gym.make("ContextualBandit-v0", weights=[[1, 0], [0, 2]], sigma=0)
    x, _ = env.reset(seed=0)
    _, reward, terminated, _, info = env.step(1)
    assert (reward, terminated, info["regret"]) == (2 * x[1], True, max(x[0] - 2 * x[1], 0))


def test_a_table_pays_for_the_right_label():
    env = gym.make("ContextualBandit-v0", features=[[0], [1], [2]], labels=["b", "a", "b"])
    assert env.classes.tolist() == ["a", "b"]
    assert {(env.reset(seed=seed)[0][0], env.step(0)[1]) for seed in range(30)} == {(0, 0), (1, 1), (2, 0)}
    assert env.contexts(10, np.random.default_rng(0))[1].tolist() == [[0, 1], [1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": [[1.0]]}, "both features= and labels="),
        ({"features": [[1.0], [np.nan]], "labels": [0, 1]}, r"features\[1, 0\] is nan"),
        ({"features": [[1.0], [2.0]], "labels": [0, None]}, r"labels\[1\] is missing"),
        ({"features": [[1.0], [2.0]], "labels": [0]}, "each of 2 rows"),
        ({"weights": [1, 2]}, "a column for each feature"),
    ],
)
def test_a_bad_contextual_bandit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("ContextualBandit-v0", **options)
