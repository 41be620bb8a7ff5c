import itertools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward
from hypothesis import given, settings
from hypothesis import strategies as st
from small_tables import end, go, mdp

from gym_mc import FiniteMDPEnv, exact

BLACKJACK = "BlackjackInfinite-v0"


def stick_on_20(seen):
    return seen[0] < 20


@pytest.mark.parametrize(
    ("sab", "natural", "returns"),
    [
        (True, False, (-0.0431131, -0.3501111, -0.3896868)),
        (True, True, (-0.0205649, -0.3275629, -0.3784126)),
        (False, False, (-0.0465560, -0.3535540, -0.3914082)),
        (False, True, (-0.0257292, -0.3327272, -0.3809948)),
    ],
)
def test_blackjack_mean_returns(sab, natural, returns):
    env = gym.make(BLACKJACK, sab=sab, natural=natural)
    found = exact.solve(env), exact.evaluate(env, stick_on_20), exact.evaluate(env, [0.5, 0.5])
    assert [each.mean_return for each in found] == pytest.approx(returns, abs=1e-7)


@pytest.mark.parametrize("env_id", [BLACKJACK, "Blackjack-v1"])
def test_the_books_optimal_strategy(env_id):
    solution = exact.solve(env_id)
    lowest_stick = [[17, 13, 13, 12, 12, 12, 17, 17, 17, 17], [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]]
    for total, card, ace in itertools.product(range(12, 22), range(1, 11), (0, 1)):
        assert solution.predict((total, card, ace))[0] == (total < lowest_stick[ace][card - 1])
    closest = solution.action_values([(12, 4, 0), (16, 10, 0)])
    assert closest.ravel() == pytest.approx([-0.211063, -0.213537, -0.575782, -0.569307], abs=1e-6)
    assert solution.mean_return == pytest.approx(-0.0431131, abs=1e-7)


def test_example_5_4():
    assert exact.evaluate(BLACKJACK, stick_on_20).state_value((13, 2, 1)) == pytest.approx(
        -0.2772042, abs=1e-7
    )


def test_soft_21_is_the_mix_that_play_meets():
    env = gym.make(BLACKJACK, auto_hit=False)
    assert exact.evaluate(env, [1, 0]).state_value((21, 10, 1)) == pytest.approx(12 / 13)
    envs = gym.make_vec(BLACKJACK, 20_000, natural=True)
    seen, _ = envs.reset(seed=0)
    rewards = []
    for _ in range(60):
        soft_21 = (seen[:, 0] == 21) & (seen[:, 1] == 10) & (seen[:, 2] == 1)
        seen, paid, terminated, _, _ = envs.step(seen[:, 0] < 20)
        rewards.extend(paid[soft_21 & terminated])
    value = exact.evaluate(gym.make(BLACKJACK, natural=True), stick_on_20).state_value((21, 10, 1))
    assert value == pytest.approx(np.mean(rewards), abs=4 * np.std(rewards) / len(rewards) ** 0.5)


@pytest.mark.parametrize(
    ("env_id", "unlimited", "limited"),
    [("FrozenLake-v1", 0.823529, 0.744190), ("CliffWalking-v1", -13, -13), ("Taxi-v4", 7.93, 7.93)],
)
def test_toy_text_optima_are_reached_by_the_policy(env_id, unlimited, limited):
    solution, bare = exact.solve(env_id), gym.make(env_id).unwrapped
    assert exact.solve(bare).mean_return == pytest.approx(unlimited, abs=1e-6)
    assert exact.evaluate(bare, solution).mean_return == pytest.approx(unlimited, abs=1e-6)
    assert solution.best_return == pytest.approx(limited, abs=1e-6)
    assert solution.mean_return == exact.evaluate(env_id, solution).mean_return


def test_mean_return_is_what_play_within_the_time_limit_earns():
    env = gym.make("FrozenLake-v1", max_episode_steps=20)
    solution, episodes, total = exact.solve(env), 1000, 0
    actions, _ = solution.predict(np.arange(16))
    for seed in range(episodes):
        (seen, _), over = env.reset(seed=seed), [False]
        while not any(over):
            seen, reward, *over, _ = env.step(actions[seen])
            total += reward
    assert total / episodes == pytest.approx(solution.mean_return, abs=4 * 0.4 / episodes**0.5)
    assert solution.state_value(0) == pytest.approx(14 / 17)


@pytest.mark.parametrize("slippery", [False, True])
def test_on_a_large_lake_the_optimal_policy_reaches_the_goal(slippery):
    desc = generate_random_map(40, 0.95, seed=0)
    env = gym.make("FrozenLake-v1", desc=desc, is_slippery=slippery).unwrapped
    solution = exact.solve(env)
    assert exact.evaluate(env, solution).mean_return == pytest.approx(solution.mean_return)
    assert solution.mean_return > 0.5
    states = solution.observations
    assert solution.action_values(states).max(axis=1) == pytest.approx(solution.state_value(states), abs=1e-9)


def test_a_policy_that_never_ends():
    left = [0, 0, 0, 1]
    with pytest.raises(exact.NeverEnds, match="never ends"):
        exact.evaluate("CliffWalking-v1", left)
    assert exact.evaluate("CliffWalking-v1", left, gamma=0.9).mean_return == pytest.approx(-10)
    limited = exact.evaluate(gym.make("CliffWalking-v1", max_episode_steps=50), left)
    assert limited.mean_return == -50
    with pytest.raises(exact.NeverEnds, match="observation 36"):
        limited.state_value(36)


def test_a_loop_that_the_policy_avoids_does_no_harm():
    solution = exact.evaluate(mdp([end(3), go(1)], [go(1, -1), end()]), [1, 0])
    assert solution.mean_return == solution.state_value(0) == 3
    with pytest.raises(exact.NeverEnds):
        solution.action_values(0)


def test_an_end_too_far_off_to_value_is_not_guessed():
    table = [
        [[(0.1, state + 1, -1, state == 59), (0.9, max(state - 1, 0), -1, False)]] for state in range(60)
    ]
    with pytest.raises(exact.NeverEnds):
        exact.evaluate(mdp(*table, [end()]), [1])


@pytest.mark.parametrize(
    ("table", "value", "action"),
    [
        ([[go(0), end(1)]], 1, 1),
        ([[go(0), end(0)]], 0, 1),
        ([[end(-1), go(0)]], 0, 1),
        ([[end(1), go(1, 2)], [go(1), go(1)]], 2, 1),
        ([[go(1, 5), end(1)], [go(1, -1), go(1, -1)]], 1, 1),
        ([[go(1, 1), end(0)], [go(0, -2), end(0)]], 1, 0),
        ([[[(0.5, 0, 9, True), (0.5, 1, 0, False)], end(1)], [go(1, -1), go(1, -1)]], 1, 1),
        ([[end(1), end(1.0001), go(1)], [end(-1e9)] * 3], 1.0001, 1),
    ],
)
def test_undiscounted_loops_and_traps(table, value, action):
    solution = exact.solve(mdp(*table))
    assert (solution.mean_return, solution.predict(0)[0]) == (value, action)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[go(0, 1e-9), end(5)]], "unbounded"),
        ([[go(1, 3), end()], [go(0, -2), end()]], "unbounded"),
        ([[end(), go(1)], [go(1, 1), go(1, -1)]], "unbounded"),
        ([[go(0, -1)]], "Every policy"),
    ],
)
def test_infinite_optima_are_refused(table, message):
    with pytest.raises(exact.NeverEnds, match=message):
        exact.solve(mdp(*table))


@st.composite
def small_tables(draw):
    n = draw(st.integers(1, 4))
    # No loop can pay, so every value is finite or minus infinity.
    outcome = st.one_of(
        st.tuples(st.integers(0, n - 1), st.sampled_from([0, 0, -1]), st.just(False)),
        st.tuples(st.just(0), st.integers(-3, 3), st.just(True)),
    )
    pair = st.lists(outcome, min_size=1, max_size=2).map(lambda ways: [(1 / len(ways), *way) for way in ways])
    return draw(st.lists(st.lists(pair, min_size=2, max_size=2), min_size=n, max_size=n))


def long_run_values(table, actions, gamma):
    """The return of 2**24 steps, from a power of the matrix with the rewards as an extra column."""
    step = np.zeros((len(table) + 1,) * 2)
    step[-1, -1] = 1
    for state, action in enumerate(actions):
        for probability, following, reward, terminated in table[state][action]:
            step[state, following] += gamma * probability * (not terminated)
            step[state, -1] += probability * reward
    return np.linalg.matrix_power(step, 2**24)[:-1, -1]


@settings(max_examples=200)
@given(small_tables(), st.sampled_from([0.0, 0.9, 1.0, 1.0]))
def test_solve_agrees_with_trying_every_policy(table, gamma):
    states = np.arange(len(table))
    env = FiniteMDPEnv(table, np.ones(len(table)) / len(table))
    policies = itertools.product((0, 1), repeat=len(table))
    best = np.max([long_run_values(table, actions, gamma) for actions in policies], axis=0)
    if best.min() < -1e4:
        with pytest.raises(exact.NeverEnds):
            exact.solve(env, gamma)
    else:
        solution = exact.solve(env, gamma)
        assert solution.state_value(states) == pytest.approx(best, abs=1e-6)
        assert long_run_values(table, solution.predict(states)[0], gamma) == pytest.approx(best, abs=1e-6)


def test_a_corridor_of_100000_states():
    n = 100_000
    solution = exact.solve(mdp(*([end(), go(state + 1)] for state in range(n - 1)), [end(), end(1)]))
    assert solution.mean_return == 1


def test_a_well_mixed_graph_behind_a_long_corridor():
    n = 10_000
    jumps = np.random.default_rng(0).integers(n, 2 * n, (n, 2, 2)).tolist()
    corridor = [[go(state + 1, -1), go(state, -1)] for state in range(n)]
    graph = [
        [[(0.495, a, -cost, False), (0.495, b, -cost, False), (0.01, 0, -cost, True)] for cost, (a, b) in row]
        for row in (zip((2, 1), pairs, strict=True) for pairs in jumps)
    ]
    env = mdp(*corridor, *graph)
    assert exact.solve(env).mean_return == pytest.approx(-n - 100, abs=1e-6)
    assert exact.evaluate(env, [0.5, 0.5]).mean_return == pytest.approx(-2 * n - 150, abs=1e-6)


def test_a_huge_time_limit_costs_nothing_once_episodes_have_ended():
    env = gym.make("FrozenLake-v1", max_episode_steps=10**15)
    assert exact.solve(env).mean_return == pytest.approx(14 / 17)


def test_bandits():
    env = gym.make("KArmedBandit-v0", means=[1.0, 3.0], horizon=10**12)
    assert exact.solve(env).mean_return == 3e12
    half = exact.evaluate(TimeLimit(env, 2), [0.5, 0.5], gamma=0.5)
    assert (half.mean_return, half.best_return, half.state_value(0)) == (3, 4.5, 4)
    assert half.action_values(0).tolist() == [3, 5]
    assert exact.solve(gym.make("KArmedBandit-v0", means=[1.0, 3.0])).action_values(0).tolist() == [1, 3]
    with pytest.raises(ValueError, match="drift"):
        exact.solve(gym.make("KArmedBandit-v0", drift=0.1))


def test_accessors_take_one_observation_or_a_batch():
    solution = pickle.loads(pickle.dumps(exact.solve("CliffWalking-v1")))
    assert solution.predict(36)[0].shape == ()
    assert solution.predict(np.array([36, 24]))[0].tolist() == [0, 1]
    np.testing.assert_allclose(solution.state_value([36, 47, 40]), [-13, 0, np.nan])
    assert solution.action_values([36]).shape == (1, 4)
    with pytest.raises(ValueError, match="is not in"):
        solution.state_value(48)


def test_predict_samples_the_evaluated_policy_unless_deterministic():
    solution, batch = exact.evaluate("FrozenLake-v1", [0.2, 0, 0.7, 0.1]), np.zeros(10_000, dtype=int)
    assert np.bincount(solution.predict(batch)[0]) / 10_000 == pytest.approx(
        [0.2, 0, 0.7, 0.1], abs=4 * 0.005
    )
    assert set(solution.predict(batch, deterministic=True)[0]) == {2}


def test_the_policy_is_asked_only_about_decisions():
    asked = []
    solution = exact.evaluate("FrozenLake-v1", lambda seen: asked.append(seen) or 1)
    assert sorted(set(asked)) == solution.observations == [0, 1, 2, 3, 4, 6, 8, 9, 10, 13, 14]


def test_only_recording_wrappers_are_looked_through():
    assert exact.solve(RecordEpisodeStatistics(gym.make("Taxi-v4"))).mean_return == pytest.approx(7.93)
    with pytest.raises(exact.UnknownEnvironment, match="TransformReward"):
        exact.solve(TransformReward(gym.make("Taxi-v4"), abs))


@pytest.mark.parametrize("gamma", [-0.1, 1.1, np.nan, "1"])
def test_a_bad_discount_is_refused(gamma):
    with pytest.raises(ValueError, match="gamma must be"):
        exact.solve(BLACKJACK, gamma)
