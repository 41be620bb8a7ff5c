"""The manual's settings for Gymnasium's toy_text tasks, and the temporal-difference baselines."""

import gymnasium as gym
import numpy as np
import pytest
from support import Scripted, both_drivers, loops

from gym_mc import exact
from mc_agents import SARSA, MCExploringStarts, QLearning

STATES = np.arange(3)


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: MCExploringStarts(
            gamma=0.99, step_size=lambda left: 0.05 * left, max_episode_steps=100, seed=0
        ),
        lambda: QLearning(gamma=0.99, epsilon=0.3, seed=0),
    ],
    ids=["monte carlo", "q-learning"],
)
def test_the_manuals_settings_come_within_2_percent_of_the_optimum(make, env_id):
    agent = make().learn(env_id, 10_000_000)
    assert exact.evaluate(env_id, agent).mean_return == pytest.approx(
        exact.solve(env_id).best_return, rel=0.02
    )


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
        make(seed=0).learn(gym.make("CliffWalking-v1"), 2_000_000) for make in (SARSA, QLearning)
    )
    assert exact.evaluate("CliffWalking-v1", q_learning).mean_return == -13
    assert exact.evaluate("CliffWalking-v1", sarsa).mean_return in (-15, -17)
