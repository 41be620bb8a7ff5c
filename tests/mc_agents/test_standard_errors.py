import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import blackjack, leaning_to_stick, loops, stick_on_20

from gym_mc import FiniteMDPEnv, exact
from mc_agents import UCB1, EpsilonGreedy, MCExploringStarts, MCPrediction, OffPolicyMCPrediction, OnPolicyMC

STATES = [0, 1, 2]


def error_after(rewards, make=UCB1, **options):
    agent = make(n_arms=1, **options)
    agent.update([0] * len(rewards), rewards)
    return agent.standard_errors(0)[0]


def coins(*chances):
    return FiniteMDPEnv([[[(p, 0, 1.0, True), (1 - p, 0, 0.0, True)] for p in chances]], [1.0])


def assert_covered(misses, errors, finite=1.0):
    misses, errors = np.ravel(misses), np.ravel(errors)
    known = np.isfinite(errors)
    assert known.mean() >= finite
    assert np.mean(abs(misses[known]) <= 2 * errors[known]) >= 0.9


@given(st.integers(0, 2**32), st.floats(-1e6, 1e6))
def test_a_large_sample_has_the_error_s_over_root_n(seed, mean):
    rewards = np.random.default_rng(seed).normal(mean, 1, 1000)
    assert 1 - 1e-6 < error_after(rewards) / (rewards.std(ddof=1) / 1000**0.5) < 1.04


@pytest.mark.parametrize("rewards", [[1.0, 2.0, 3.0], [0.0] * 1000, [0.1] * 1000])
def test_few_or_equal_returns_have_no_known_error(rewards):
    assert error_after(rewards) == np.inf


def test_equal_returns_borrow_the_range_of_many_others():
    agent = MCExploringStarts(seed=0).learn(blackjack(), 500_000)
    always_busts = agent.standard_errors((21, 5, 0))[1] * agent.visit_counts((21, 5, 0))[1]
    assert 2 < always_busts < 10


@pytest.mark.parametrize("n", [8, 30, 200])
@pytest.mark.parametrize("shape", ["normal", "exponential", "rare"])
def test_small_and_skewed_samples_are_covered(shape, n):
    rng, agent = np.random.default_rng(0), UCB1(n_arms=3000)
    rewards = (
        rng.binomial(1, 3 / n, (n, 3000)) * n / 3
        if shape == "rare"
        else getattr(rng, shape)(1, size=(n, 3000))
    )
    agent.update(np.tile(np.arange(3000), n), rewards.ravel())
    assert_covered(agent.action_values(0) - 1, agent.standard_errors(0))


def test_what_remains_of_the_initial_value_counts_as_error():
    rewards = np.random.default_rng(0).normal(0, 0.01, 40)
    assert error_after(rewards, EpsilonGreedy, step_size=0.05, initial_value=10) > 10 * 0.95**40


@pytest.mark.parametrize(
    ("make", "options", "limit"),
    [
        (MCPrediction, {}, 2),
        (MCPrediction, {"first_visit": False}, None),
        (MCPrediction, {"step_size": 0.01, "initial_value": 3}, 2),
        (OffPolicyMCPrediction, {}, None),
        (OffPolicyMCPrediction, {}, 2),
    ],
)
def test_inherited_and_overlapping_errors_are_covered_without_excess(make, options, limit):
    env, truth = loops(limit), exact.evaluate(loops(), leaning_to_stick).state_value(STATES)
    agents = [make(leaning_to_stick, seed=seed, **options).learn(env, 20_000) for seed in range(150)]
    misses = np.array([agent.state_value(STATES) - truth for agent in agents])
    errors = np.array([agent.state_value_error(STATES) for agent in agents])
    assert_covered(misses, errors)
    assert (errors.mean(axis=0) < 1.6 * misses.std(axis=0)).all()


def test_importance_sampling_that_lacks_its_heavy_weights_has_no_known_error():
    agent = OffPolicyMCPrediction([1, 0], behavior=[0.1, 0.9], weighted=True, seed=0).learn(loops(), 100_000)
    assert np.isinf(agent.state_value_error(STATES)).all()


def test_off_policy_errors_on_blackjack_are_finite_and_cover():
    truth = exact.evaluate(blackjack(), stick_on_20)
    agent, hands = (
        OffPolicyMCPrediction(stick_on_20, seed=0).learn(blackjack(), 3_000_000),
        truth.observations,
    )
    assert_covered(agent.action_values(hands) - truth.action_values(hands), agent.standard_errors(hands))


def test_control_errors_allow_for_the_returns_of_earlier_policies():
    rng, misses, errors = np.random.default_rng(0), [], []
    for seed in range(5):
        table = [
            [[(0.5, min(s + 1, 9), mean + noise, s == 9) for noise in (-1, 1)] for mean in rng.normal(size=3)]
            for s in range(10)
        ]
        env, states = FiniteMDPEnv(table, np.eye(10)[0]), np.arange(10)
        agent = OnPolicyMC(seed=seed).learn(env, 50_000)
        truth = exact.evaluate(env, agent.action_probabilities)
        misses.append(agent.action_values(states) - truth.action_values(states))
        errors.append(agent.standard_errors(states))
    assert_covered(misses, errors)


@pytest.mark.parametrize("make", [UCB1, OnPolicyMC])
def test_a_state_is_undecided_until_a_reward_tells_its_actions_apart(make):
    assert make(seed=0).learn(coins(1e-9, 1e-8), 1000).undecided_states() == [0]
    assert make(seed=0).learn(coins(0.3, 0.7), 5000).undecided_states() == []


@pytest.mark.parametrize("z", [0, -1, np.nan])
def test_z_must_be_positive(z):
    with pytest.raises(ValueError, match="z must be"):
        UCB1(n_arms=2).undecided_states(z)


def test_control_errors_cover_where_returns_end_with_estimates():
    misses, errors = [], []
    for seed in range(20):
        agent = OnPolicyMC(seed=seed).learn(loops(2), 30_000)
        truth = exact.evaluate(loops(), agent.action_probabilities, gamma=agent.gamma)
        misses.append(agent.action_values(STATES) - truth.action_values(STATES))
        errors.append(agent.standard_errors(STATES))
    assert_covered(misses, errors)


def test_soft_21_with_chosen_starts_means_what_exact_does():
    env, hands = blackjack(natural=True), [(21, card, 1) for card in range(1, 11)]
    agent = MCExploringStarts(seed=0).learn(env, 3_000_000)
    misses = agent.action_values(hands) - exact.solve(env).action_values(hands)
    assert abs(misses[:, 0].sum()) < 3 * np.linalg.norm(agent.standard_errors(hands)[:, 0])


@pytest.mark.parametrize("env", [blackjack(), loops(2)], ids=["whole", "truncated"])
def test_control_errors_survive_saving(env, tmp_path):
    agent, seen = OnPolicyMC(seed=0).learn(env, 30_000), exact.solve(env).observations
    agent.save(tmp_path / "agent.zip")
    errors = OnPolicyMC.load(tmp_path / "agent.zip").standard_errors(seen)
    assert errors.tolist() == agent.standard_errors(seen).tolist()
    assert np.isfinite(errors).any()
