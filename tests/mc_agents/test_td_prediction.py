import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_within_errors, leaning_to_stick, loops, snapshot, stepped

from gym_mc import FiniteMDPEnv, exact
from mc_agents import TDPrediction


class Replayed(gym.Env):
    """Plays episodes of `(states, rewards, terminated)`, whatever the action."""

    action_space = gym.spaces.Discrete(1)

    def __init__(self, episodes, n_states):
        self.episodes, self.observation_space = iter(episodes), gym.spaces.Discrete(n_states)

    def reset(self, *, seed=None, options=None):
        (self.states, self.rewards, self.terminated), self.t = next(self.episodes), 0
        return self.states[0], {}

    def step(self, action):
        self.t += 1
        over = self.t == len(self.rewards)
        ending = over and self.terminated, over and not self.terminated
        return self.states[self.t], self.rewards[self.t - 1], *ending, {}


def random_episodes(seed, n_states, longest):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, longest, 4)
    return [(rng.integers(n_states, size=T + 1), rng.normal(size=T), bool(rng.integers(2))) for T in lengths]


def learnt(episodes, n_states, **options):
    agent = TDPrediction("uniform", step_size=0.02, initial_value=0.5, **options)
    return agent.learn(Replayed(episodes, n_states), total_episodes=len(episodes)).state_value(
        range(n_states)
    )


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([0.0, 0.9, 1.0]))
def test_n_step_updates_are_the_books(seed, n, gamma):
    episodes, V = random_episodes(seed, 5, 30), np.full(5, 0.5)
    for states, rewards, terminated in episodes:
        T, last_value = len(rewards), None
        for t in range(T):
            end = min(t + n, T)
            if end == T and last_value is None:
                last_value = 0.0 if terminated else V[states[T]]
            G = rewards[t:end] @ gamma ** np.arange(end - t)
            G += gamma ** (end - t) * (last_value if end == T else V[states[end]])
            V[states[t]] += 0.02 * (G - V[states[t]])
    np.testing.assert_allclose(learnt(episodes, 5, n=n, gamma=gamma), V, atol=1e-12)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([3, 200]), st.floats(0.001, 1), st.sampled_from([0.0, 0.9, 1.0]))
def test_traced_updates_are_the_books(seed, n_states, trace_decay, gamma):
    episodes, V = random_episodes(seed, n_states, 100), np.full(n_states, 0.5)
    for states, rewards, terminated in episodes:
        z = np.zeros(n_states)
        for t, reward in enumerate(rewards):
            z *= gamma * trace_decay
            z[states[t]] += 1
            next_value = 0.0 if terminated and t == len(rewards) - 1 else V[states[t + 1]]
            V += 0.02 * (reward + gamma * next_value - V[states[t]]) * z
    np.testing.assert_allclose(learnt(episodes, n_states, trace_decay=trace_decay, gamma=gamma), V, atol=1e-7)


def test_a_full_list_of_traces_drops_the_oldest():
    rewards = 1.5 * np.eye(1, 3000, 2999)[0]
    values = learnt([(np.arange(3001), rewards, True)], 3001, trace_decay=1)
    assert values[2488:3000] == pytest.approx(0.52)
    assert values[:1976] == pytest.approx(0.5)


LOOKING_AHEAD = pytest.mark.parametrize("options", [{}, {"n": 4}, {"trace_decay": 0.9}], ids=str)


@LOOKING_AHEAD
def test_defaults_find_the_values_without_the_time_limit(options):
    truth = exact.evaluate(loops(), leaning_to_stick)
    agents = [TDPrediction(leaning_to_stick, seed=seed, **options).learn(loops(3), 1e5) for seed in range(16)]
    for method in "state_value", "action_values":
        estimates = np.array([getattr(agent, method)([0, 1, 2]) for agent in agents])
        errors = estimates.std(axis=0, ddof=1) / 4
        assert errors.max() < 0.03
        assert_within_errors(estimates.mean(axis=0), getattr(truth, method)([0, 1, 2]), errors)


@LOOKING_AHEAD
def test_defaults_do_not_lag_where_episodes_are_long_and_noisy(options):
    ring = FiniteMDPEnv(
        [[[(0.99, (s + 1) % 6, -1, False), (0.01, 0, -1, True)]] for s in range(6)], [1 / 6] * 6
    )
    values = [
        TDPrediction("uniform", seed=seed, **options).learn(ring, 5e5).state_value(0) for seed in range(8)
    ]
    assert_within_errors(np.mean(values), -100, np.std(values, ddof=1) / np.sqrt(8))


@LOOKING_AHEAD
def test_many_copies_at_once_do_not_overshoot(options):
    env = gym.vector.SyncVectorEnv([lambda: stepped(gym.make("RandomWalk-v0"))] * 64)
    agent, states = TDPrediction("uniform", seed=0, **options).learn(env, 20_000), [1, 2, 3, 4, 5]
    truth = exact.evaluate("RandomWalk-v0", "uniform").state_value(states)
    np.testing.assert_allclose(agent.state_value(states), truth, atol=0.07)


@LOOKING_AHEAD
def test_resuming_in_mid_episode_is_exact(options, tmp_path):
    TDPrediction("uniform", seed=0, **options).learn("Taxi-v4", 333).save(tmp_path / "td.zip")
    resumed = TDPrediction.load(tmp_path / "td.zip").learn("Taxi-v4", 667, reset_num_timesteps=False)
    assert snapshot(resumed) == snapshot(TDPrediction("uniform", seed=0, **options).learn("Taxi-v4", 1000))


def test_what_td_cannot_do_is_refused():
    with pytest.raises(ValueError, match="only one"):
        TDPrediction("uniform", n=2, trace_decay=0.5)
    agent = TDPrediction("uniform", env=loops())
    with pytest.raises(ValueError, match="no standard errors"):
        agent.state_value_error(0)
    with pytest.raises(ValueError, match="n_jobs"):
        agent.learn(100, n_jobs=2)
