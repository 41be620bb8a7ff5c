import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_within_errors, blackjack, chain, leaning_to_stick, loops, stick_on_20

from gym_mc import FiniteMDPEnv, exact
from mc_agents import Agent, MCPrediction, OffPolicyMCPrediction, ope

both_agents = pytest.mark.parametrize("make", [MCPrediction, OffPolicyMCPrediction])
SOFT_21 = [(21, card, 1) for card in range(1, 11)]


def slow_exit():
    return TimeLimit(FiniteMDPEnv([[[(0.999, 0, -1.0, False), (0.001, 0, -1.0, True)]]], [1.0]), 100)


@both_agents
def test_truncation_leaves_no_bias(make):
    agent = make([1.0], seed=0).learn(slow_exit(), 5_000_000)
    assert_within_errors(agent.state_value(0), -1000, agent.state_value_error(0), z=3)
    assert agent.state_value_error(0) < 30


def test_the_plain_average_keeps_its_early_bootstraps_and_admits_it():
    agent = MCPrediction([1.0], recency_weighted=False, seed=0).learn(slow_exit(), 1_000_000)
    assert agent.state_value(0) > -700
    assert agent.state_value_error(0) == np.inf


def test_an_end_that_only_loops_does_not_stop_the_averaging():
    table = [[[(0.5, 1, 0.0, False), (0.5, 1, 2.0, False)]], [[(1.0, 1, 0.0, False)]]]
    agent = MCPrediction([1.0], seed=0).learn(TimeLimit(FiniteMDPEnv(table, [1, 0]), 3), 300_000)
    assert agent.state_value([0, 1]) == pytest.approx([1, 0], abs=4 / 100_000**0.5)


@pytest.mark.parametrize("logged", [False, True])
def test_off_policy_prediction_is_right_on_the_lake(logged):
    lake = gym.make("FrozenLake-v1")
    best = exact.solve(lake)
    agent = OffPolicyMCPrediction(best, env=lake, seed=0)
    if logged:
        agent.learn_from(ope.collect(lake, "uniform", episodes=200_000, seed=0))
    else:
        agent.learn(3_000_000)
    states = best.observations
    assert_within_errors(agent.state_value(states), best.state_value(states), agent.state_value_error(states))
    assert agent.state_value_error(14) < 0.02


def test_example_5_5_is_exact_when_weighted_and_has_no_error_bar_when_ordinary():
    env = FiniteMDPEnv([[[(0.9, 0, 0.0, False), (0.1, 0, 1.0, True)], [(1.0, 0, 0.0, True)]]], [1.0])
    default, weighted, ordinary = (
        OffPolicyMCPrediction([1, 0], weighted=weighted, seed=0).learn(env, 100_000)
        for weighted in (None, True, False)
    )
    assert default.state_value(0) == weighted.state_value(0) == 1
    assert ordinary.state_value_error(0) == np.inf


def test_where_no_state_recurs_the_defaults_are_the_textbooks():
    for default, textbook in (
        (MCPrediction(stick_on_20), MCPrediction(stick_on_20, recency_weighted=False)),
        (OffPolicyMCPrediction(stick_on_20), OffPolicyMCPrediction(stick_on_20, weighted=True)),
    ):
        default.seed = textbook.seed = 0
        ours, books = (agent.learn(blackjack(), 50_000)._state.V["value"] for agent in (default, textbook))
        assert ours.tolist() == books.tolist()


@pytest.mark.parametrize("weighted", [None, False])
def test_soft_21_off_policy_means_what_exact_does(weighted):
    env = blackjack(natural=True)
    agent = OffPolicyMCPrediction(stick_on_20, weighted=weighted, seed=0).learn(env, 5_000_000)
    misses = agent.action_values(SOFT_21) - exact.evaluate(env, stick_on_20).action_values(SOFT_21)
    assert_within_errors(misses[:, 0].sum(), 0, np.linalg.norm(agent.standard_errors(SOFT_21)[:, 0]), z=3)


@both_agents
def test_a_constant_step_size_moves_from_the_initial_value(make):
    agent = make([1, 0], initial_value=0.5, step_size=0.1, env=chain(1), seed=0)
    assert agent.state_value(0) == 0.5
    agent.learn(total_episodes=20)
    assert agent.action_values(0)[0] == pytest.approx(1 - 0.5 * 0.9 ** agent.visit_counts(0)[0])


@pytest.mark.parametrize("weighted", [True, False])
def test_importance_sampling_takes_a_constant_step_size(weighted):
    agent = OffPolicyMCPrediction(leaning_to_stick, weighted=weighted, step_size=0.001, seed=0)
    agent.learn(loops(), 200_000)
    truth = exact.evaluate(loops(), leaning_to_stick).state_value([0, 1, 2])
    assert agent.state_value([0, 1, 2]) == pytest.approx(truth, abs=0.5)


@both_agents
def test_a_late_truncation_loses_nothing_and_survives_saving(make, tmp_path):
    agent = make(stick_on_20, seed=0).learn(blackjack(), 1_000_000)
    before = agent.state_value((16, 10, 0)), agent.state_value_error((16, 10, 0))
    agent.learn(20, max_episode_steps=1).save(tmp_path / "agent.zip")
    agent = Agent.load(tmp_path / "agent.zip")
    after = agent.state_value((16, 10, 0)), agent.state_value_error((16, 10, 0))
    assert after == pytest.approx(before, rel=0.15)


@both_agents
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(1, 6), st.integers(1, 3)),
    end=st.sampled_from([0.02, 0.1, 0.5]),
    limit=st.sampled_from([1, 3, 20, 10_000]),
    gamma=st.sampled_from([0.5, 0.95, 1.0]),
    scale=st.sampled_from([1e-6, 1.0, 1e6]),
)
def test_the_defaults_match_exact_on_random_models(make, seed, shape, end, limit, gamma, scale):
    rng, n_states = np.random.default_rng(seed), shape[0]
    moves, rewards = rng.dirichlet(np.ones(n_states), shape), scale * rng.normal(1, 1, (*shape, n_states))
    table = [
        [
            [
                (end, s, 0.0, True),
                *((p * (1 - end), to, rewards[s, a, to], False) for to, p in enumerate(row)),
            ]
            for a, row in enumerate(moves[s])
        ]
        for s in range(n_states)
    ]
    env = TimeLimit(FiniteMDPEnv(table, np.full(n_states, 1 / n_states)), limit)
    policy = rng.dirichlet(np.full(shape[1], 0.5), n_states).__getitem__
    agent, states = make(policy, gamma=gamma, seed=seed).learn(env, 200_000), np.arange(n_states)
    truth, errors = exact.evaluate(env, policy, gamma=gamma), agent.state_value_error(states)
    assert_within_errors(agent.state_value(states) / scale, truth.state_value(states) / scale, errors / scale)
    assert errors.max() < 0.1 * (abs(truth.state_value(states)).max() + scale)
