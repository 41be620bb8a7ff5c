import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from support import assert_within_errors, both_drivers, snapshot, stepped

from gym_mc import FiniteMDPEnv
from gym_mc.jit import Kernel
from mc_agents import (
    AGENTS,
    IMED,
    KLUCB,
    UCB1,
    EpsilonGreedy,
    ExploreThenCommit,
    GradientBandit,
    Thompson,
    UCB1Tuned,
)
from mc_agents.bandits.base import BanditAgent
from mc_agents.bandits.best_arm import POSTERIOR, find_chances
from mc_agents.bandits.kl_ucb import largest_plausible_mean

every_bandit = pytest.mark.parametrize(
    "make",
    [each for each in AGENTS.values() if issubclass(each, BanditAgent) and "features" not in each.memory],
)
every_family_agent = pytest.mark.parametrize("make", [UCB1Tuned, KLUCB, IMED, Thompson])


def bandit(**options):
    return gym.make("KArmedBandit-v0", **options)


@Kernel
def _find_chances(posteriors, bernoulli):
    find_chances(posteriors, bernoulli)


def chance_of_being_best(first, second, *, bernoulli):
    posteriors = np.zeros(len(first), POSTERIOR)
    posteriors["first"], posteriors["second"] = first, second
    _find_chances(posteriors, bernoulli)
    return posteriors["chance"]


def paying(*arms, scale=1, shift=0):
    """A bandit whose arms are each (prize, its chance), and otherwise pay 0."""
    outcomes = [
        [(chance, 0, scale * prize + shift, True), (1 - chance, 0, shift, True)] for prize, chance in arms
    ]
    return FiniteMDPEnv([outcomes], [1.0])


@every_bandit
@pytest.mark.parametrize(
    "env",
    [
        paying((1, 1), (2, 1), (20, 0.2)),
        paying((1, 1), (2, 1), (20, 0.2), scale=1000, shift=-50_000),
        paying((1, 1), (2, 1), (80, 0.05), scale=0.001),
    ],
    ids=["skewed", "large and negative", "small and rarer"],
)
def test_an_arm_with_a_rare_prize_is_not_abandoned(make, env):
    shares = [make(seed=seed).learn(env, 100_000).visit_counts(0)[2] / 100_000 for seed in range(20)]
    assert np.sum(np.less(shares, 0.5)) <= 1


@every_bandit
@pytest.mark.parametrize("tried", [1, 500])
def test_a_batch_does_not_go_whole_to_an_untried_arm(make, tried):
    agent = make(n_arms=3, seed=0)
    agent.update([0, 1] * tried, np.random.default_rng(0).normal(1, 0.1, 2 * tried))
    assert 10 < np.sum(agent.predict(np.zeros(1000, int))[0] == 2) < 700


@pytest.mark.parametrize("agent", [UCB1(c=1), KLUCB(robust=False), Thompson(robust=False)], ids=repr)
def test_the_textbook_forms_try_every_arm_first(agent):
    assert agent.learn(bandit(), 10).visit_counts(0).tolist() == [1] * 10


@pytest.mark.parametrize("n_arms", [2, 5, 100])
@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
def test_ucb1_without_a_scan_pulls_what_its_formula_says(n_arms, rewards):
    agent, rng = UCB1(n_arms=n_arms, c=1.5, seed=0), np.random.default_rng(0)
    means, pulls, sums = rng.random(n_arms), np.zeros(n_arms), np.zeros(n_arms)
    for n in range(1500):
        if n == 1000:
            agent.c = 0.5
        arm = agent.predict(0)[0]
        bounds = np.where(pulls > 0, (sums + agent.c * np.sqrt(np.log(n or 1) * pulls)) / pulls.clip(1), 1e9)
        assert bounds[arm] >= bounds.max() - 1e-9
        arm = arm if n % 7 else rng.integers(n_arms)
        reward = rng.normal(means[arm]) if rewards == "gaussian" else float(rng.random() < means[arm])
        agent.update(arm, reward)
        pulls[arm], sums[arm] = pulls[arm] + 1, sums[arm] + reward


@pytest.mark.parametrize("n_arms", [7, 77])
def test_ties_break_evenly_without_a_scan(n_arms):
    agent, tied = EpsilonGreedy(n_arms=n_arms, epsilon=0, initial_value=0, seed=0), [0, 3, 4, n_arms - 1]
    agent.predict(0)
    agent.update(tied, [1] * 4)
    shares = np.bincount(agent.predict(np.zeros(40_000, int))[0])[tied] / 40_000
    assert_within_errors(shares, 0.25, np.sqrt(0.25 * 0.75 / 40_000))


@every_bandit
@both_drivers
@pytest.mark.parametrize("horizon", [1, 7])
def test_learn_takes_exactly_the_pulls_asked_for(make, wrap, horizon):
    agent = make(seed=0).learn(wrap(bandit(horizon=horizon)), 100)
    assert agent.visit_counts(0).sum() == agent.num_timesteps == 100
    assert agent.num_episodes == 100 // horizon


@every_bandit
def test_each_observation_has_its_own_best_arm(make):
    table = {
        state: {
            arm: [(chance, state, 1.0, True), (1 - chance, state, 0.0, True)]
            for arm, chance in enumerate(chances)
        }
        for state, chances in enumerate([(0.9, 0.1), (0.1, 0.9)])
    }
    agent = make(seed=0).learn(FiniteMDPEnv(table, [0.5, 0.5]), 5000)
    assert agent.predict([0, 1], deterministic=True)[0].tolist() == [0, 1]
    assert_within_errors(agent.state_value([0, 1]), 0.9, agent.standard_errors([0, 1]).diagonal())


@every_bandit
@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
def test_live_predictions_follow_the_logged_propensities(make, rewards):
    family = {"rewards": rewards} if "rewards" in make().parameters() else {}
    agent, rng = make(n_arms=3, seed=0, **family), np.random.default_rng(0)
    for pulls in 0, 2, 30:
        for _ in range(pulls):
            arm, _ = agent.predict(0)
            agent.update(arm, float(rng.random() < (0.3, 0.5, 0.6)[arm]))
        propensities, n = agent.action_probabilities(0), 100_000
        shares = np.bincount(agent.predict(np.zeros(n, int))[0], minlength=3) / n
        assert_within_errors(shares, propensities, np.sqrt(propensities * (1 - propensities) / n))
    assert agent.num_timesteps == 32


@given(st.floats(-3, 3), st.floats(0.001, 3), st.floats(0.001, 3))
def test_two_normal_posteriors_match_the_closed_form(gap, first, second):
    chances = chance_of_being_best(np.array([gap, 0]), np.array([first, second]), bernoulli=False)
    assert chances[0] == pytest.approx(stats.norm.cdf(gap / np.hypot(first, second)), abs=2e-4)


@pytest.mark.parametrize("n", [1, 5, 1000])
def test_beta_posteriors_match_the_closed_form(n):
    # The highest of n uniform draws, against one more.
    chances = chance_of_being_best(np.array([n, 1.0]), np.ones(2), bernoulli=True)
    assert chances[1] == pytest.approx(1 / (n + 1), rel=0.01)


@given(st.lists(st.tuples(st.floats(-1, 6), st.floats(-1, 6)), min_size=1, max_size=60))
def test_the_chances_of_any_beta_posteriors_add_up_to_1(powers):
    chances = chance_of_being_best(*10 ** np.transpose(powers), bernoulli=True)
    assert chances.sum() == pytest.approx(1, abs=2e-4)


@given(st.floats(0, 0.99), st.floats(1e-6, 0.1))
def test_the_kl_bound_solves_its_equation(mean, divergence):
    def excess(q):
        return special.rel_entr(mean, q) + special.rel_entr(1 - mean, 1 - q) - divergence

    expected = optimize.brentq(excess, mean, 1 - 1e-15, xtol=1e-14)
    assert largest_plausible_mean(mean, divergence) == pytest.approx(expected, abs=1e-7)


def test_ucb1_tuned_follows_its_formula():
    rng, agent = np.random.default_rng(0), UCB1Tuned(n_arms=2, rewards="bernoulli")
    seen = [[0.5], [0.4]]
    agent.update([0, 1], [0.5, 0.4])
    for n in range(2, 1500):
        ratios = np.log(n) / np.array([len(rewards) for rewards in seen])
        variances = np.array([np.var(rewards) for rewards in seen]) + np.sqrt(2 * ratios)
        bounds = [np.mean(rewards) for rewards in seen] + np.sqrt(ratios * np.minimum(0.25, variances))
        arm, _ = agent.predict(0)
        assert arm == bounds.argmax()
        seen[arm].append(rng.uniform(0.4, 0.6) - 0.02 * arm)
        agent.update(arm, seen[arm][-1])


def test_scaling_rewards_and_c_together_gives_the_same_actions():
    def pulls(scale):
        env = gym.wrappers.TransformReward(bandit(), lambda reward: scale * reward)
        return UCB1(c=2 * scale, seed=0).learn(env, 3000).visit_counts(0).tolist()

    assert pulls(1) == pulls(1000)


@every_family_agent
def test_gaussian_agents_need_no_telling_of_the_reward_scale(make):
    def pulls(scale):
        return (
            make(seed=0)
            .learn(bandit(means=[0, scale / 2, scale], sigma=scale), 3000)
            .visit_counts(0)
            .tolist()
        )

    assert pulls(1) == pulls(1024)
    assert pulls(1)[2] > 2500


@every_family_agent
def test_the_family_is_the_environments_or_else_gaussian(make):
    assert make(env=bandit(rewards="bernoulli")).rewards == "bernoulli"
    assert make(env=gym.make_vec("KArmedBandit-v0", 2, "sync", rewards="bernoulli")).rewards == "bernoulli"
    assert make(env=gym.make_vec("KArmedBandit-v0", 2, rewards="bernoulli")).rewards == "bernoulli"
    assert make(env="FrozenLake-v1").rewards == "gaussian"


@every_family_agent
@pytest.mark.parametrize("reward", [-1, np.nan, [0, 1, 2]])
def test_a_bernoulli_agent_refuses_other_rewards_and_stays_unchanged(make, reward):
    agent = make(n_arms=2, rewards="bernoulli")
    agent.update(0, 1)
    before = snapshot(agent)
    with pytest.raises(ValueError, match="rewards from 0 to 1"):
        agent.update(np.zeros(np.shape(reward), int), reward)
    assert snapshot(agent) == before


@pytest.mark.parametrize("env", [bandit(k=2), stepped(bandit(k=2)), "CliffWalking-v1"], ids=str)
def test_a_bernoulli_agent_refuses_an_environment_with_other_rewards(env):
    with pytest.raises(ValueError, match="rewards from 0 to 1"):
        Thompson(rewards="bernoulli", seed=0).learn(env, 100)


@pytest.mark.parametrize("action", [-1, 2, 0.5, "a", None])
def test_update_refuses_an_arm_that_does_not_exist(action):
    with pytest.raises(ValueError, match=r"not in Discrete\(2\)"):
        UCB1(n_arms=2).update(action, 1.0)


def test_explore_then_commit_never_looks_back():
    agent = ExploreThenCommit(n_arms=2, pulls_per_arm=3, seed=0)
    for pull in range(50):
        arm, _ = agent.predict(0)
        agent.update(arm, arm if pull < 6 else -100)
    assert agent.visit_counts(0).tolist() == [3, 47]


def test_the_gradient_step_worked_by_hand():
    agent = GradientBandit(n_arms=2, step_size=0.5)
    agent.update([0, 1], [1.0, 3.0])  # the baseline is 1 and then 2
    assert agent.action_probabilities(0) == pytest.approx(special.softmax([-0.25, 0.25]))


def test_an_optimistic_start_fades_at_the_step_size():
    agent = EpsilonGreedy(n_arms=2, initial_value=5, step_size=0.1)
    agent.update(0, 0.0)
    assert agent.action_values(0).tolist() == [4.5, 5]


@both_drivers
def test_drift_shows_in_the_environment_and_the_seed_fixes_it(wrap):
    env = wrap(bandit(drift=0.01))
    start = env.unwrapped.means.copy()
    first = snapshot(EpsilonGreedy(seed=0).learn(env, 10_000))
    assert 0.3 < np.std(env.unwrapped.means - start) < 2
    assert snapshot(EpsilonGreedy(seed=0).learn(env, 10_000)) == first


def test_drift_goes_on_when_the_driver_changes():
    env = bandit(drift=0.1)
    agent = UCB1(seed=0).learn(env, 1000)
    drifted = env.unwrapped.means.copy()
    agent.learn(stepped(env), 1)
    assert np.abs(env.unwrapped.means - drifted).max() < 4.5 * 0.1
