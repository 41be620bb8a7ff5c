"""One `learn` on several cores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_within_errors, blackjack, loops, snapshot, stepped, stick_on_20

from gym_mc import exact
from mc_agents import MCPrediction, OffPolicyMCPrediction, OnPolicyMC, QLearning
from mc_agents.rules.estimates import CELL
from mc_agents.rules.importance import WEIGHT_FIELDS
from mc_agents.rules.merging import merge_averages

samples = st.lists(st.tuples(st.floats(-100, 100), st.floats(0.1, 10)), max_size=6)


def cell_of(sample):
    cell = np.zeros(1, [*CELL, *WEIGHT_FIELDS])
    if sample:
        returns, weights = np.array(sample).T
        w = weights / weights.sum()
        errors = returns - w @ returns
        cell["value"], cell["count"], cell["weight"] = w @ returns, len(w), weights.sum()
        for power, name in enumerate(["sum_squared_weights", "sum_weighted_errors", "sum_squared_errors"]):
            cell[name] = w**2 @ errors**power
    return cell


@given(samples, st.lists(samples, min_size=2, max_size=4))
def test_merged_tables_are_those_of_all_the_returns(shared, own):
    tables, whole = [cell_of(shared + each) for each in own], cell_of(sum(own, shared))
    merge_averages(tables, cell_of(shared))
    for name in whole.dtype.names:
        assert tables[0][name] == pytest.approx(whole[name], abs=1e-8)


@pytest.mark.parametrize("kind", [MCPrediction, OffPolicyMCPrediction])
def test_threads_give_independent_returns_and_one_result_for_a_seed(kind):
    first, second = (
        kind(stick_on_20, seed=0).learn(blackjack(), total_episodes=2_000_000, n_jobs=3) for _ in "12"
    )
    alone = kind(stick_on_20, seed=0).learn(blackjack(), total_episodes=2_000_000)
    assert snapshot(first) == snapshot(second) != snapshot(alone)
    assert first.num_episodes == 2_000_000
    truth = exact.evaluate(blackjack(), stick_on_20)
    hands = np.array(truth.observations)
    errors = first.state_value_error(hands)
    assert_within_errors(first.state_value(hands), truth.state_value(hands), errors)
    assert np.median(errors / alone.state_value_error(hands)) == pytest.approx(1, abs=0.02)
    assert np.mean(((first.state_value(hands) - truth.state_value(hands)) / errors) ** 2) < 1 + 4.5 * np.sqrt(
        2 / 200
    )


def test_control_counts_every_step_once():
    agent = OnPolicyMC(seed=0).learn(blackjack(), 2_000_000, n_jobs=2)
    assert agent._state.Q["count"].sum() == agent.num_timesteps < 2_000_010
    assert exact.evaluate(blackjack(), agent).mean_return > -0.046


def test_estimates_that_cannot_merge_are_learnt_by_one_thread():
    assert snapshot(OnPolicyMC(seed=0).learn(loops(), 500_000, n_jobs=2)) == snapshot(
        OnPolicyMC(seed=0).learn(loops(), 500_000)
    )
    for agent, env, message in (
        (QLearning(), loops(), "is for Monte"),
        (OnPolicyMC(), stepped(loops()), "needs compiled"),
    ):
        with pytest.raises(ValueError, match=f"n_jobs {message}"):
            agent.learn(env, 10, n_jobs=2)
