import gymnasium as gym
import numpy as np
import pytest

from gym_mc import FiniteMDPEnv, KArmedBanditEnv, exact, rollouts

both_ways = pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["compiled", "stepped"])
LOOPS = {
    0: {0: [(0.6, 0, 1.0, False), (0.4, 1, 0.0, False)], 1: [(0.5, 1, -1.0, False), (0.5, 0, 2.0, True)]},
    1: {0: [(0.5, 0, 0.5, False), (0.5, 1, 0.0, True)], 1: [(0.3, 1, 3.0, False), (0.7, 1, -2.0, True)]},
}


def played(*arguments, **options):
    halves = zip(*rollouts.play(*arguments, **options), strict=True)
    return [type(half[0])(*map(np.concatenate, zip(*half, strict=True))) for half in halves]


@both_ways
def test_returns_agree_with_the_exact_value_and_with_the_steps(wrap):
    env, policy = FiniteMDPEnv(LOOPS, [0.5, 0.5]), np.array([[0.7, 0.3], [0.35, 0.65]])
    episodes, steps = played(wrap(env), policy, 15_000, gamma=0.8, seed=0, keep_steps=True)
    error = episodes.returns.std() / np.sqrt(15_000)
    assert abs(episodes.returns.mean() - exact.evaluate(env, policy, 0.8).mean_return) < 4 * error
    starts = episodes.lengths.cumsum() - episodes.lengths
    times = np.arange(len(steps.rewards)) - starts.repeat(episodes.lengths)
    assert np.allclose(np.add.reduceat(0.8**times * steps.rewards, starts), episodes.returns)
    assert np.allclose(steps.propensities, policy[steps.observations, steps.actions])
    alone, no_steps = played(wrap(env), policy, 100, gamma=0.8, seed=0)
    assert np.array_equal(alone.returns, episodes.returns[:100]) and not len(no_steps.rewards)


@both_ways
@pytest.mark.parametrize(("limit", "length", "cut"), [(None, 5, False), (3, 3, True), (9, 5, False)])
def test_only_a_limit_of_our_own_counts_as_a_cut(wrap, limit, length, cut):
    env = wrap(gym.make("CliffWalking-v1", max_episode_steps=5))
    episodes, _ = played(env, lambda _: 3, 2, max_episode_steps=limit, keep_steps=True)
    assert [column[1] for column in episodes] == [-length, length, False, cut, 36]


@both_ways
def test_a_bandit_keeps_its_horizon_and_each_arm_its_share(wrap):
    shares = np.array([0, 0.1, 0, 0.6, 0.3, 0, 0])
    episodes, steps = played(wrap(KArmedBanditEnv(7, horizon=100_001)), shares, 1, seed=0, keep_steps=True)
    assert episodes.lengths.tolist() == [100_001] and episodes.terminated.all()
    found = np.bincount(steps.actions, minlength=7) / 100_001
    assert (abs(found - shares) <= 4 * np.sqrt(shares / 100_001)).all()


def test_drift_carries_over_and_a_seed_starts_it_again():
    env = KArmedBanditEnv(means=[0.0], sigma=0, drift=1)
    first, again = (played(env, "uniform", 1000, seed=0)[0].returns for _ in range(2))
    assert np.array_equal(first, again) and np.diff(first).std() == pytest.approx(1, abs=0.1)


@both_ways
def test_a_policy_need_only_answer_where_it_goes(wrap):
    env, route = wrap(gym.make("CliffWalking-v1")), {36: 0, 35: 2} | dict.fromkeys(range(24, 35), 1)
    assert played(env, route.__getitem__, 3)[0].returns.tolist() == [-13] * 3
    del route[30]
    with pytest.raises(KeyError, match="30"):
        played(env, route.__getitem__, 3)


def test_predict_needs_no_finite_space():
    class Balance:
        def predict(self, observation, deterministic):
            return np.array(int(observation[2] + observation[3] > 0)), None

    assert played(gym.make("CartPole-v1"), Balance(), 2, seed=0)[0].returns.min() > 100


@both_ways
def test_a_policy_chooses_among_the_legal_actions(wrap):
    env = wrap(gym.make("BlackjackCasino-v0"))
    _, steps = played(env, "uniform", 2000, seed=0, keep_steps=True)
    assert 4 not in steps.actions and set(np.round(1 / steps.propensities, 9)) == {1, 2, 3, 4}
    always_double = [0, 0, 1, 0, 0]
    with pytest.raises(ValueError, match="not legal"):
        played(env, always_double, 2000, seed=0, keep_steps=True)
    returns = played(env, always_double, 5000, seed=0)[0].returns
    assert (
        abs(returns.mean() - exact.evaluate(env.unwrapped, always_double).mean_return)
        < 4 * returns.std() / 5000**0.5
    )


def test_a_world_of_features_is_stepped():
    class First:
        def predict(self, observation):
            return 0

    assert len(played(gym.make("ContextualBandit-v0"), First(), 5, seed=0)[0].returns) == 5
