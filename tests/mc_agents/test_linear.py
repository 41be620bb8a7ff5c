import io

import gymnasium as gym
import numpy as np
import pytest
from support import assert_within_errors, stepped

from mc_agents import Agent, LinearThompson, LinUCB
from mc_agents.experiments import testbed

WEIGHTS = np.array([[1.0, 0.0, -1.0], [0.0, 1.0, 0.5], [-1.0, -0.5, 0.0]])


def bandit(**options):
    return gym.make("ContextualBandit-v0", **options)


def reloaded(agent):
    agent.save(file := io.BytesIO())
    return Agent.load(file)


def play(agent, contexts, means, seed=0, sigma=0.3):
    noise, arms = np.random.default_rng(seed).normal(0, sigma, len(contexts)), []
    for context, row, error in zip(contexts, means, noise, strict=True):
        arms.append(agent.choose(context).arm)
        agent.update(arms[-1], row[arms[-1]] + error, context)
    return arms


def test_a_given_ridge_is_the_papers_algorithm():
    rng, agent = np.random.default_rng(0), LinUCB(n_arms=3, n_features=3, alpha=1.5, ridge=2, seed=0)
    A, b = np.tile(2 * np.eye(3), (3, 1, 1)), np.zeros((3, 3))
    for x in rng.normal(1, 1, (400, 3)):
        inverse = np.linalg.inv(A)
        means = np.einsum("aij,aj,i->a", inverse, b, x)
        bounds = means + 1.5 * np.sqrt(inverse @ x @ x)
        assert agent.action_values(x) == pytest.approx(means, abs=1e-9)
        arm = agent.choose(x).arm
        assert bounds[arm] >= bounds.max() - 1e-9
        agent.update(arm, reward := rng.normal(WEIGHTS[arm] @ x), x)
        A[arm] += np.outer(x, x)
        b[arm] += reward * x


def test_the_scale_and_offset_of_features_and_rewards_change_nothing():
    contexts = np.random.default_rng(0).normal(size=(1000, 3))
    means = contexts @ WEIGHTS.T
    plain = play(LinUCB(n_arms=3, n_features=3, seed=0), contexts, means)
    moved = contexts * [1e-9, 1, 1e12] + [0, 1e6, -1e15]
    assert play(LinUCB(n_arms=3, n_features=3, seed=0), moved, 1e4 * means - 7e6, sigma=3e3) == plain
    assert np.mean(np.equal(plain, means.argmax(axis=1))[500:]) > 0.95


def test_collinear_constant_and_late_features_stay_accurate():
    rng, agent, n = np.random.default_rng(0), LinUCB(n_arms=1, n_features=5), 1_000_000
    x = rng.normal(size=n)
    late = (np.arange(n) > n - 2000) * rng.normal(size=n)
    features, means = np.column_stack([x, x, 1e8 - 3 * x, np.full(n, 0.1), late]), 2 * x + late + 5
    agent.update(np.zeros(n, int), means + rng.normal(0, 0.01, n), features)
    assert agent.action_values(features[-100:])[:, 0] == pytest.approx(means[-100:], abs=0.003)


def test_forgetting_follows_changed_weights():
    agent, x = LinUCB(n_arms=1, n_features=1, half_life=100), np.random.default_rng(0).normal(size=(6000, 1))
    agent.update([0] * 6000, x[:, 0] * np.repeat([1, -2], [4500, 1500]), x)
    assert agent.action_values([1.0])[0] == pytest.approx(-2, abs=0.01)


def test_an_arm_with_a_rare_prize_is_not_abandoned():
    rng, contexts = np.random.default_rng(0), np.random.default_rng(1).normal(size=(200, 50, 2))
    for seed in range(5):
        agent = LinUCB(n_arms=3, n_features=2, seed=seed)
        for batch in map(agent.choose, contexts):
            agent.update(batch, np.choose(batch.arm, [1, 2, 20 * (rng.random(50) < 0.2)]))
        assert agent.visit_counts(contexts[0, 0])[2] > 7000


def test_thompsons_draws_follow_its_propensities():
    agent, contexts = (
        LinearThompson(n_arms=3, n_features=3, seed=0),
        np.random.default_rng(0).normal(size=(20, 3)),
    )
    play(agent, contexts, contexts @ WEIGHTS.T)
    propensities, n = agent.action_probabilities(np.zeros(3)), 20_000
    assert propensities.min() > 0.01
    shares = np.bincount(agent.predict(np.zeros((n, 3)))[0]) / n
    assert_within_errors(shares, propensities, np.sqrt(propensities / n))


@pytest.mark.parametrize("bad", [[1, np.nan, 0], np.array([1, np.inf, 0]), np.ones(4), ["a", "b", "c"], None])
def test_bad_features_are_refused_and_change_nothing(bad):
    agent, twin = (LinUCB(n_arms=3, n_features=3, seed=0) for _ in range(2))
    for mistake in (lambda: agent.choose(bad), lambda: agent.update(0, 1.0, bad)):
        with pytest.raises(ValueError, match=r"feature|shape|convert"):
            mistake()
    contexts = np.random.default_rng(0).normal(size=(30, 3))
    assert play(agent, contexts, contexts) == play(twin, contexts, contexts)


def test_arms_change_workers_merge_and_logs_teach():
    contexts = np.random.default_rng(0).normal(size=(900, 3))
    agent = LinUCB(arms=["a", "b"], n_features=3, seed=0)
    worker = reloaded(agent)
    worker.add_arm("c")
    choices = worker.choose(contexts)
    rewards = [WEIGHTS["abc".index(choice.arm)] @ choice.observation for choice in choices]
    worker.remove_arm("a")
    worker.update(choices, rewards)
    expected = worker.action_values(contexts[:5])[:, [2, 0, 1]]
    assert expected == pytest.approx(contexts[:5] @ WEIGHTS.T, abs=0.02)
    assert agent.merge(reloaded(worker)).action_values(contexts[:5])[:, [0, 1, 2]] == pytest.approx(expected)
    student = LinUCB(arms=["a", "b", "c"]).learn_from(worker.log(choices, rewards))
    assert student.arms == ["a", "b", "c"]
    assert student.action_values(contexts[:5]) == pytest.approx(expected)


def test_learning_resumes_exactly_and_the_drivers_agree():
    env = bandit(weights=WEIGHTS, sigma=0.1)
    straight = LinUCB(seed=0).learn(env, 2000)
    resumed = reloaded(LinUCB(seed=0).learn(env, 777)).learn(env, 1223)
    assert straight.compiled
    assert resumed.action_values(np.eye(3)).tolist() == straight.action_values(np.eye(3)).tolist()
    for agent in straight, LinUCB(n_arms=3, n_features=3, seed=0).learn(stepped(env), 2000):
        assert pytest.approx(WEIGHTS, abs=0.05) == agent.action_values(np.eye(3)).T


def test_the_testbed_gives_regret_that_flattens():
    result = testbed(LinUCB(), runs=10, steps=4000, seed=0, k=4, n_features=5, sigma=0.3)
    assert result.regret[-1] - result.regret[1999] < 0.15 * result.regret[1999]
    assert result.optimal_action[-500:].mean() > 0.95


@pytest.mark.parametrize("row", [0, 50])
def test_one_wild_value_does_not_blind_every_arm_to_its_feature(row):
    contexts = np.random.default_rng(0).normal(size=(600, 3))
    rewards, arms = contexts @ WEIGHTS[0], np.arange(600) % 3
    contexts[row, 0] = 999_999
    agent = LinUCB(n_arms=3, n_features=3)
    agent.update(arms, rewards, contexts)
    np.testing.assert_allclose(np.delete(agent.action_values([1, 0, 0]), arms[row]), 1, atol=0.1)
