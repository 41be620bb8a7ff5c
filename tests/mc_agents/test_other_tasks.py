"""The control agents' defaults on tasks with loops, and the temporal-difference updates."""

import io
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Scripted, blackjack, both_drivers, loops, snapshot, stepped

from gym_mc import FiniteMDPEnv, exact
from mc_agents import MCUCB, SARSA, Agent, MCExploringStarts, OffPolicyMC, OnPolicyMC, QLearning, ope

STATES = np.arange(3)
CONTROL = [MCExploringStarts, OnPolicyMC, OffPolicyMC, MCUCB, QLearning, SARSA]
every_control_agent = pytest.mark.parametrize("make", CONTROL)


def gap(env, agent, gamma=1.0):
    """How far the agent's greedy policy falls short of the best return, as a share of it."""
    best = exact.solve(env, gamma).mean_return
    return (best - exact.evaluate(env, agent, gamma).mean_return) / abs(best)


def grid(layout, limit=500, slip=0.0, **rewards):
    return gym.make("GridWorld-v0", layout=layout, slip=slip, rewards=rewards, max_episode_steps=limit)


def random_model(seed, states, actions, ending):
    """Each action leads to two random states, or ends the episode. Rewards have both signs."""
    rng = np.random.default_rng(seed)

    def outcomes():
        chances = [*(1 - ending) * rng.dirichlet([1, 1]), ending]
        return [(p, int(rng.integers(states)), rng.normal(), i == 2) for i, p in enumerate(chances)]

    table = [[outcomes() for _ in range(actions)] for _ in range(states)]
    return FiniteMDPEnv(table, np.full(states, 1 / states))


def ring(limit):
    """50 states with no end. Every action moves one on, and the one that matches the state's parity pays."""
    table = [[[(1.0, (s + 1) % 50, float(a == s % 2), False)] for a in (0, 1)] for s in range(50)]
    return gym.wrappers.TimeLimit(FiniteMDPEnv(table, np.full(50, 1 / 50)), limit)


def waiting(chance, cost, cash, limit):
    """Action 0 waits for a prize of 10, and action 1 takes the cash."""
    table = [[[(1 - chance, 0, -cost, False), (chance, 0, 10.0, True)], [(1.0, 0, cash, True)]]]
    return gym.wrappers.TimeLimit(FiniteMDPEnv(table, [1.0]), limit)


@pytest.mark.parametrize("make", [*CONTROL, partial(MCExploringStarts, starts="adaptive")])
@pytest.mark.parametrize("env_id", ["FrozenLake8x8-v1", "Taxi-v4"])
def test_defaults_come_within_5_percent_of_the_best(make, env_id):
    assert gap(env_id, make(seed=0).learn(env_id, 5_000_000)) < 0.05


@every_control_agent
def test_defaults_pass_a_near_reward_for_a_far_one(make):
    env = grid(f"HS{'.' * 40}G", limit=60, step=0, hole=0.5, goal=1)
    assert gap(env, make(seed=0).learn(env, 500_000)) == pytest.approx(0)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(2, 8), st.sampled_from([0.05, 0.3]), st.sampled_from([40, 200]))
def test_defaults_solve_random_models_with_loops_and_time_limits(seed, states, ending, limit):
    env = gym.wrappers.TimeLimit(random_model(seed, states, 3, ending), limit)
    best, uniform = exact.solve(env).mean_return, exact.evaluate(env, [1 / 3] * 3).mean_return
    for make in CONTROL:
        learnt = exact.evaluate(env, make(seed=seed).learn(env, 500_000)).mean_return
        # The best return may be near 0, so measure against all that there is to gain.
        assert best - learnt < 0.05 * (best - uniform), make


@every_control_agent
def test_a_discount_is_chosen_only_where_one_is_needed(make):
    cliff = make(seed=0).learn("CliffWalking-v1", 1_000_000)
    assert cliff.gamma == 1
    assert exact.evaluate("CliffWalking-v1", cliff).mean_return in (-13, -15)
    if make not in (OnPolicyMC, SARSA):
        assert cliff.state_value(36) == pytest.approx(-13)

    corridor = grid("S.......G", step=0, goal=1)
    agent = make(seed=0).learn(corridor, 200_000)
    assert 0.99 < agent.gamma < 1
    assert agent.state_value(0) == pytest.approx(agent.gamma**7, abs=1e-3)
    assert agent.parameters()["gamma"] is None
    assert make(gamma=1.0, seed=0).learn(corridor, 200_000).state_value(0) == pytest.approx(1)


@every_control_agent
def test_values_stay_bounded_where_no_episode_ends(make):
    env = gym.wrappers.TimeLimit(FiniteMDPEnv([[[(1.0, 0, pay, False)] for pay in (1, 2, 3)]], [1.0]), 50)
    agent = make(seed=0).learn(env, 200_000)
    assert agent.gamma == pytest.approx(1 - 1 / 50)
    assert agent.state_value(0) == pytest.approx(150, rel=0.01)


@every_control_agent
@pytest.mark.parametrize("limit", [1, 10])
def test_a_task_with_no_end_is_discounted_though_no_episode_repeats_a_state(make, limit):
    agent = make(seed=0).learn(ring(limit), 300_000)
    assert agent.gamma == pytest.approx(0.9)
    assert gap(ring(limit), agent, gamma=0.9) == pytest.approx(0)


@pytest.mark.parametrize("make", [OffPolicyMC, QLearning])
def test_so_is_a_log_of_it(make):
    agent = make().learn_from(ope.collect(ring(10), "uniform", 20_000, seed=0))
    assert agent.state_value(0) == pytest.approx(10, rel=0.01)
    assert gap(ring(10), agent, gamma=0.9) == pytest.approx(0)


@every_control_agent
def test_values_stay_bounded_where_only_exploring_ends_an_episode(make):
    env = gym.wrappers.TimeLimit(FiniteMDPEnv([[[(1.0, 0, 1.0, False)], [(1.0, 0, 0.0, True)]]], [1.0]), 50)
    assert make(seed=0).learn(env, 500_000).state_value(0) == pytest.approx(50, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_wait_that_outlasts_most_episodes_gets_its_full_value(seed):
    agent = MCUCB(seed=seed).learn(waiting(0.002, cost=0.001, cash=5.0, limit=100), 5_000_000)
    miss = abs(agent.action_values(0)[0] - 9.501)
    assert miss < min(0.5, 2 * agent.standard_errors(0)[0])


@every_control_agent
@pytest.mark.parametrize(("chance", "cash"), [(0.02, 8.5), (0.002, 5.0)])
def test_the_discount_comes_to_allow_a_long_free_wait(make, chance, cash):
    agent = make(seed=0).learn(waiting(chance, cost=0.0, cash=cash, limit=10_000), 3_000_000)
    assert agent.predict(0, deterministic=True)[0] == 0


@every_control_agent
def test_the_scale_of_rewards_changes_nothing(make):
    def learnt(scale):
        env = grid("S...\n.H.H\n...G", slip=0.3, step=0, hole=-scale, goal=3 * scale)
        return make(seed=0).learn(env, 50_000).action_values(np.arange(12)) / scale

    assert learnt(2.0**-20).tolist() == learnt(1.0).tolist() == learnt(2.0**20).tolist()


@pytest.mark.parametrize("make", [OnPolicyMC, MCExploringStarts, MCUCB, QLearning, SARSA])
def test_the_defaults_are_the_textbooks_where_no_state_recurs(make):
    default, textbook = (make(textbook=flag, seed=0).learn(blackjack(), 100_000) for flag in (False, True))
    assert snapshot(default) == snapshot(textbook)
    assert default.gamma == 1


def test_textbook_keeps_whole_first_visit_returns_where_states_recur():
    agent = OnPolicyMC(textbook=True, epsilon=0, seed=0).learn(Scripted([0] * 49 + [1, 2]), total_episodes=9)
    assert agent.state_value(0) == 3
    assert agent.visit_counts(0).max() == 9


@every_control_agent
def test_where_learning_pauses_changes_nothing(make):
    env, file = gym.make("FrozenLake8x8-v1"), io.BytesIO()
    make(seed=0).learn(env, 20_001).save(file)
    file.seek(0)
    resumed = Agent.load(file).learn(env, 20_000, reset_num_timesteps=False)
    whole = make(seed=0).learn(env, resumed.num_timesteps)
    assert snapshot(resumed) == snapshot(whole)
    assert resumed.gamma == whole.gamma < 1


@pytest.mark.parametrize("make", [OnPolicyMC, QLearning])
def test_stepped_and_vector_environments_are_scouted_too(make):
    def lured():
        return stepped(grid(f"HS{'.' * 12}G", limit=30, step=0, hole=0.5, goal=1))

    for env in lured(), gym.vector.SyncVectorEnv([lured] * 8):
        agent = make(seed=0).learn(env, 20_000)
        assert not agent.compiled
        assert gap(lured().env, agent) == pytest.approx(0)


@every_control_agent
def test_initial_value_and_step_size(make):
    env = FiniteMDPEnv([[[(1.0, 0, 2.0, True)]]], [1.0])
    assert make(env=env, initial_value=10).state_value(0) == 10
    agent = make(initial_value=10, step_size=0.5).learn(env, 2)
    # A weighted average is made of returns alone.
    assert agent.state_value(0) == (2 if make is OffPolicyMC else 4)


def test_off_policy_control_learns_from_a_random_log_with_loops():
    near = 0
    for seed in range(20):
        env = gym.wrappers.TimeLimit(random_model(seed, 4, 2, ending=0.05), 20)
        near += gap(env, OffPolicyMC().learn_from(ope.collect(env, "uniform", 20_000, seed=seed))) < 0.05
    assert near >= 19


@pytest.mark.parametrize("make", [QLearning, SARSA])
@both_drivers
def test_values_converge_with_loops_discounting_and_truncation(make, wrap):
    agents = [make(gamma=0.8, epsilon=0.5, seed=seed).learn(wrap(loops(4)), 20_000) for seed in range(12)]
    soft_optimal = 0.25 + 0.5 * exact.solve(loops(), gamma=0.8).action_probabilities(STATES)
    truth = exact.solve(loops(), 0.8) if make is QLearning else exact.evaluate(loops(), soft_optimal, 0.8)
    estimates = np.array([agent.action_values(STATES) for agent in agents])
    errors = estimates.std(axis=0, ddof=1) / np.sqrt(len(agents))
    np.testing.assert_array_less(abs(estimates.mean(axis=0) - truth.action_values(STATES)), 5 * errors)


@pytest.mark.parametrize("make", [QLearning, SARSA])
def test_two_updates_worked_by_hand(make):
    # The first episode sets one value to 2, and the second takes that action twice.
    agent = make(epsilon=0, step_size=0.5, gamma=0.5, seed=0).learn(Scripted([4]), 1)
    agent.learn(Scripted([1, 8]), 2)
    assert agent.state_value(0) == 2 + 0.5 * (1 + 0.5 * 2 - 2) + 0.5 * (8 - 2)


def test_sarsa_walks_the_safe_path_and_q_learning_the_edge():
    sarsa, q_learning = (
        make(epsilon=0.1, seed=0).learn("CliffWalking-v1", 2_000_000) for make in (SARSA, QLearning)
    )
    assert exact.evaluate("CliffWalking-v1", q_learning).mean_return == -13
    assert exact.evaluate("CliffWalking-v1", sarsa).mean_return in (-15, -17)


def test_control_forgets_early_estimates_where_episodes_are_cut_but_no_state_recurs():
    table = [
        [[(1.0, min(state + 1, 29), -1.0 - action, state == 29)] for action in (0, 1)] for state in range(30)
    ]
    env = gym.wrappers.TimeLimit(FiniteMDPEnv(table, np.full(30, 1 / 30)), 2)
    agent = OnPolicyMC(seed=0).learn(env, 1_000_000)
    assert agent.gamma == 1
    assert agent.state_value(0) == pytest.approx(-30, rel=0.01)


def test_errors_are_unknown_where_every_episode_is_cut_before_a_state_that_was_never_left():
    table = [[[(0.5, min(state + 1, 5), reward, state == 5) for reward in (0, 1)]] * 2 for state in range(6)]
    env = gym.wrappers.TimeLimit(FiniteMDPEnv(table, np.eye(6)[0]), 3)
    assert np.isinf(OnPolicyMC(seed=0).learn(env, 20_000).standard_errors([0, 1, 2])).all()
