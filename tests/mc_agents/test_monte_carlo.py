import gymnasium as gym
import numpy as np
import pytest
from support import (
    Scripted,
    assert_within_errors,
    blackjack,
    both_drivers,
    chain,
    leaning_to_stick,
    loops,
    stepped,
    stick_on_20,
)

from gym_mc import FiniteMDPEnv, exact
from mc_agents import MCUCB, MCExploringStarts, MCPrediction, OffPolicyMC, OffPolicyMCPrediction, OnPolicyMC

HANDS = np.array([(total, card, ace) for total in range(12, 22) for card in range(1, 11) for ace in (0, 1)])
# Soft 21 mixes naturals with drawn hands, in shares that depend on the policy that is followed.
PLAIN_HANDS = HANDS[(HANDS[:, 0] < 21) | (HANDS[:, 2] == 0)]
STATES = np.arange(3)


def regret(env, agent):
    return exact.solve(env).mean_return - exact.evaluate(env, agent).mean_return


@pytest.mark.parametrize(("first_visit", "expected"), [(True, 3.0), (False, 2.5)])
def test_first_and_every_visit_differ_on_a_revisited_state(first_visit, expected):
    always_0, env = [1, 0], Scripted([1, 2])
    on_policy = MCPrediction(always_0, first_visit=first_visit).learn(env, total_episodes=5)
    off_policy = OffPolicyMCPrediction(always_0, behavior=always_0, first_visit=first_visit).learn(env, 10)
    for agent in on_policy, off_policy:
        assert agent.state_value(0) == pytest.approx(expected)
        assert agent.action_values(0)[0] == pytest.approx(expected)
    control = OnPolicyMC(epsilon=0, first_visit=first_visit, seed=0).learn(env, total_episodes=2000)
    assert control.state_value(0) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("policy", [stick_on_20, leaning_to_stick])
@pytest.mark.parametrize(
    "make",
    [
        MCPrediction,
        OffPolicyMCPrediction,
        lambda policy, seed: OffPolicyMCPrediction(policy, weighted=False, seed=seed),
    ],
)
def test_prediction_converges_on_blackjack(make, policy):
    env = blackjack()
    agent, truth = make(policy, seed=1).learn(env, 5_000_000), exact.evaluate(env, policy)
    assert_within_errors(
        agent.state_value(PLAIN_HANDS), truth.state_value(PLAIN_HANDS), agent.state_value_error(PLAIN_HANDS)
    )
    tried = agent.visit_counts(PLAIN_HANDS) > 0
    assert tried.sum() >= len(PLAIN_HANDS)
    errors = agent.standard_errors(PLAIN_HANDS)
    assert_within_errors(
        agent.action_values(PLAIN_HANDS)[tried], truth.action_values(PLAIN_HANDS)[tried], errors[tried]
    )


@both_drivers
@pytest.mark.parametrize(
    "options",
    [None, {}, {"weighted": False}, {"first_visit": False}],
    ids=["on", "weighted", "ordinary", "every"],
)
def test_prediction_converges_with_loops_discounting_and_truncation(wrap, options):
    common = {"gamma": 0.8, "seed": 2}
    make = MCPrediction if options is None else OffPolicyMCPrediction
    agent = make(leaning_to_stick, **common, **options or {}).learn(wrap(loops(4)), 200_000)
    truth = exact.evaluate(loops(), leaning_to_stick, gamma=0.8)
    # Returns within one episode are correlated, so every-visit errors read low.
    z = 8 if options and "first_visit" in options else 4.5
    assert_within_errors(
        agent.state_value(STATES), truth.state_value(STATES), agent.state_value_error(STATES), z
    )
    assert_within_errors(
        agent.action_values(STATES), truth.action_values(STATES), agent.standard_errors(STATES), z
    )


@both_drivers
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (OnPolicyMC, {"epsilon": 0.3}),
        (OffPolicyMC, {}),
        (OffPolicyMC, {"epsilon": 0.3}),
        (MCExploringStarts, {}),
        (MCUCB, {"c": 3}),
    ],
)
def test_control_converges_with_loops_discounting_and_truncation(wrap, make, options):
    agent = make(gamma=0.8, seed=3, **options).learn(wrap(loops(4)), 200_000)
    best = exact.solve(loops(), gamma=0.8)
    chosen = agent.predict(STATES, deterministic=True)[0]
    assert chosen.tolist() == best.predict(STATES)[0].tolist()
    truth = exact.evaluate(loops(), agent.action_probabilities, gamma=0.8) if make is OnPolicyMC else best
    # Returns from before the policy settled stay in the average, which the allowance of 0.02 is for.
    errors = agent.standard_errors(STATES)[STATES, chosen] + 0.02 / 4.5
    assert_within_errors(agent.state_value(STATES), truth.state_value(STATES), errors)


@pytest.mark.parametrize("make", [OnPolicyMC, OffPolicyMC, MCExploringStarts, MCUCB])
@pytest.mark.parametrize("env_id", ["BlackjackInfinite-v0", "Blackjack-v1"])
def test_control_nears_the_optimal_blackjack_policy(make, env_id):
    env = gym.make(env_id)
    agent = make(seed=0).learn(env, total_episodes=10_000_000)
    assert agent.compiled
    assert agent.num_episodes == 10_000_000
    assert regret(env, agent) < 0.002


def test_off_policy_control_estimates_the_optimal_values():
    agent = OffPolicyMC(seed=0).learn(blackjack(), total_episodes=20_000_000)
    truth = exact.solve(blackjack()).action_values(PLAIN_HANDS)
    assert_within_errors(agent.action_values(PLAIN_HANDS), truth, agent.standard_errors(PLAIN_HANDS))


def test_standard_errors_are_calibrated():
    truth = exact.evaluate(blackjack(), stick_on_20).state_value(PLAIN_HANDS)
    for make in MCPrediction, OffPolicyMCPrediction:
        agent = make(stick_on_20, seed=0).learn(blackjack(), 3_000_000)
        z = (agent.state_value(PLAIN_HANDS) - truth) / agent.state_value_error(PLAIN_HANDS)
        assert np.mean(z**2) == pytest.approx(1, abs=4 * np.sqrt(2 / len(z)))


def test_undecided_states_shrink_to_the_close_calls():
    agent = MCExploringStarts(seed=0).learn(blackjack(), 20_000)
    assert len(agent.undecided_states()) > 40
    undecided = {tuple(hand) for hand in agent.learn(blackjack(), 5_000_000).undecided_states(z=3)}
    assert (12, 4, 0) in undecided
    assert len(undecided) < 15


def test_weighted_importance_sampling_is_exact_on_example_5_5():
    env = FiniteMDPEnv({0: {0: [(0.9, 0, 0.0, False), (0.1, 0, 1.0, True)], 1: [(1.0, 0, 0.0, True)]}}, [1.0])
    assert OffPolicyMCPrediction([1, 0], seed=0).learn(env, 10_000).state_value(0) == 1


@pytest.mark.parametrize(
    "agent",
    [
        OffPolicyMCPrediction([0.99, 0.01], seed=0),
        OffPolicyMCPrediction([0.5, 0.5], behavior=[0.999, 0.001], seed=0),
        OffPolicyMC(seed=0),
    ],
    ids=repr,
)
def test_weights_of_long_episodes_neither_vanish_nor_overflow(agent):
    agent.learn(chain(5000), total_episodes=1 if isinstance(agent, OffPolicyMC) else 20)
    assert agent.state_value(0) == pytest.approx(1)
    assert not np.isnan(agent.standard_errors(np.arange(5000))).any()


def test_ordinary_weights_of_long_episodes_give_no_nan():
    agent = OffPolicyMCPrediction([0.99, 0.01], weighted=False, seed=0).learn(chain(5000), total_episodes=20)
    assert np.isfinite(agent.state_value(np.arange(5000))).all()


@both_drivers
def test_missing_coverage_names_the_state_and_action(wrap):
    def behavior(state):
        return [1, 0] if state == 2 else [0.5, 0.5]

    for agent in (
        OffPolicyMCPrediction([0.5, 0.5], behavior=behavior, seed=0),
        OffPolicyMC(behavior=behavior, seed=0),
    ):
        with pytest.raises(ValueError, match="never takes action 1 at observation 2"):
            agent.learn(wrap(loops()), 1000)


@both_drivers
def test_a_policy_is_asked_only_about_states_that_occur(wrap):
    book = {tuple(hand): stick_on_20(hand) for hand in HANDS}
    agent = MCPrediction(lambda hand: book[tuple(hand)], seed=0).learn(wrap(blackjack()), 2000)
    assert agent.predict(HANDS, deterministic=True)[0].tolist() == list(book.values())


@both_drivers
@pytest.mark.parametrize("starts", ["uniform", "adaptive"])
def test_exploring_starts_sample_all_400_pairs_and_no_others(wrap, starts):
    agent = MCExploringStarts(starts=starts, seed=0).learn(wrap(blackjack()), total_episodes=30_000)
    assert (agent.visit_counts(HANDS) > 0).all()
    assert np.count_nonzero(agent._state.Q["count"]) == 400


def test_exploring_starts_find_the_states_of_an_environment_that_lists_none():
    env = stepped(chain(6))
    env.start_states = None
    counts = MCExploringStarts(seed=0).learn(env, total_episodes=1200).visit_counts(np.arange(6))
    # Each state is visited by the episodes that start in it or before it.
    assert np.diff(counts.sum(axis=1)) == pytest.approx(180, abs=4.5 * np.sqrt(1200 * 0.1 * 0.9) / 6 + 10)


def test_uniform_starts_are_uniform():
    one_step = {state: {action: [(1.0, 0, 0.0, True)] for action in range(3)} for state in range(5)}
    env = FiniteMDPEnv(one_step, [0.96, 0.01, 0.01, 0.01, 0.01])
    assert (MCExploringStarts(seed=0).learn(env, 1500).visit_counts(np.arange(5)) == 100).all()


def test_exploring_starts_refuse_an_environment_that_ignores_the_option():
    with pytest.raises(ValueError, match="can start in a chosen state"):
        MCExploringStarts(seed=0).learn(stepped(gym.make("FrozenLake-v1")), 10_000)


def test_exploring_starts_see_through_a_recorder_and_skip_terminal_states():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1"))
    agent = MCExploringStarts(seed=0).learn(env, total_episodes=500)
    assert env.episode_count == 500
    assert np.flatnonzero(agent.visit_counts(np.arange(16)).min(axis=1) == 0).tolist() == [5, 7, 11, 12, 15]


def test_adaptive_starts_find_the_optimal_action_everywhere():
    env = blackjack()
    optimal = exact.solve(env).predict(HANDS)[0]
    agents = (
        MCExploringStarts(starts="adaptive", seed=seed).learn(env, total_episodes=5_000_000)
        for seed in range(20)
    )
    assert sum((agent.predict(HANDS, deterministic=True)[0] == optimal).all() for agent in agents) >= 18


def test_adaptive_starts_are_near_optimal_after_100k_steps():
    env = blackjack()
    agents = (MCExploringStarts(starts="adaptive", seed=seed).learn(env, 100_000) for seed in range(40))
    assert np.mean([regret(env, agent) for agent in agents]) < 0.002


def test_adaptive_starts_ignore_the_reward_scale_and_keep_sampling_every_pair():
    def counts(scale, offset, n):
        chances = [0.5, 0.49, 0.3, 0.1, 0.05]
        arms = {a: [(p, 0, offset + scale, True), (1 - p, 0, offset, True)] for a, p in enumerate(chances)}
        env = FiniteMDPEnv({0: arms}, [1.0])
        return MCExploringStarts(starts="adaptive", seed=0).learn(env, n).visit_counts(0)

    plain = counts(1.0, 0.0, 20_000)
    assert plain[:2].min() > 10 * plain[2:].max()
    assert counts(2.0**-30, 0.0, 20_000).tolist() == plain.tolist()
    np.testing.assert_allclose(counts(1e6, 1e9, 20_000), plain, rtol=0.3)
    assert (counts(1.0, 0.0, 200_000) > plain).all()


@pytest.mark.parametrize("steps", [100_000, 1_000_000])
def test_ucb_beats_epsilon_greedy(steps):
    env = blackjack()
    ucb, soft = (
        [regret(env, make(seed=seed).learn(env, steps)) for seed in range(10)] for make in (MCUCB, OnPolicyMC)
    )
    assert np.mean(soft) - np.mean(ucb) > 3 * np.sqrt((np.var(soft) + np.var(ucb)) / 9)
