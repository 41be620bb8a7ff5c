import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from gym_mc.spaces import Labels, indexer_for
from mc_agents import ope
from mc_agents.logs.categories import distinct

THREE_ROWS = {"actions": [0, 1, 1], "rewards": [1, 0, 1], "propensities": [0.5, 0.5, 0.5]}


def log_with(**changes):
    return ope.Log(**THREE_ROWS | changes)


@pytest.mark.parametrize("ids", [[7, 9, 7], ["x", "y", "x"], [0.5, 1.5, 0.5], [(1, "a"), (1, "b"), (1, "a")]])
def test_interleaved_episodes_are_grouped_in_order(ids):
    log = log_with(rewards=[10, 20, 30], episode_ids=ids)
    assert log.offsets.tolist() == [0, 2, 3]
    assert log.rewards.tolist() == [10, 30, 20]


@pytest.mark.parametrize("steps", [[2.5, 0, 1], np.array([2, 0, 1]) + np.datetime64("2024-01-01", "ns")])
def test_steps_order_an_episode(steps):
    assert log_with(rewards=[10, 20, 30], episode_ids=[1, 1, 1], steps=steps).rewards.tolist() == [20, 30, 10]


def test_flags_split_episodes_and_an_unfinished_one_is_truncated():
    log = log_with(terminated=[False, True, False])
    assert log.offsets.tolist() == [0, 2, 3]
    assert log.truncated.tolist() == [False, True]
    assert log.final_observations.tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("values", "space"),
    [
        ([3, 4, 3], Discrete(2, start=3)),
        ([10**15, 4, 4], Labels([4, 10**15])),
        (np.array([2.0, 0.5, 2.0]), Labels([0.5, 2])),
        (pd.Series(["b", "a", "b"], index=[9, 8, 7]), Labels(["a", "b"])),
        ([(1, "x"), (2, "x"), (1, "x")], Labels([(1, "x"), (2, "x")])),
    ],
)
def test_codes_index_a_space_of_plain_values(values, space):
    log = log_with(observations=values)
    assert repr(log.observation_space) == repr(space)
    assert [indexer_for(space).element(code) for code in log.observations] == list(values)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *[
            ({"propensities": [0.5, bad, 0.5]}, "Row 1 of propensities")
            for bad in (-0.69, 0, 1.2, np.nan, "x")
        ],
        ({"rewards": [0, 0, np.inf]}, "Row 2 of rewards"),
        ({"rewards": np.ma.array([0, 0, 1], mask=[0, 1, 0])}, "Row 1 of rewards"),
        ({"actions": ["a", None, "b"]}, "Row 1 of actions.*missing"),
        ({"actions": [0, 1, np.nan]}, "Row 2 of actions.*missing"),
        ({"actions": pd.array(["a", None, "b"], dtype="string")}, "Row 1 of actions.*missing"),
        ({"actions": [0, 1]}, "2 rows of actions but 3 of rewards"),
        ({"actions": [0, 1, 5], "action_space": Discrete(2)}, r"Row 2 of actions.*5 is not in Discrete\(2\)"),
        ({"target_probabilities": [0, 2, 0]}, "Row 1 of target_probabilities"),
        ({"episode_ids": [1, 1, 1], "steps": [0, 1, 1]}, "Row 2 of steps.*same step"),
        ({"episode_ids": [2, 1, 2], "terminated": [1, 1, 1]}, "Row 0 of terminated.*id of its own"),
        ({"truncated": [0, 0.5, 1]}, "Row 1 of truncated"),
        ({"steps": [0, 1, 2]}, "need episode ids"),
        ({"final_observations": [0, 0, 1]}, "final_observations"),
        ({"actions": [], "rewards": [], "propensities": []}, "no rows"),
    ],
)
def test_bad_input_names_its_place(changes, message):
    with pytest.raises(ValueError, match=message):
        log_with(**changes)


@pytest.mark.parametrize("space", [MultiDiscrete([4, 5]), Dict({"a": Discrete(4), "b": Discrete(5)})])
def test_recoding_into_an_agents_spaces(space):
    log = log_with(observations=[(1, 2), (3, 4), (1, 2)]).recoded(space, Discrete(4, start=-1))
    assert log.observations.tolist() == [7, 19, 7]
    assert log.actions.tolist() == [1, 2, 2]


def test_recoding_names_the_input_row_of_a_value_outside():
    with pytest.raises(ValueError, match=r"Row 0 of observations.*9 is not in"):
        log_with(observations=[9, 1, 1], episode_ids=[3, 2, 1]).recoded(Discrete(4), Discrete(2))
    with pytest.raises(ValueError, match="no observations"):
        log_with().recoded(Discrete(4), Discrete(2))


@given(st.lists(st.integers(-5, 5) | st.integers(-(2**63), 2**63 - 1), min_size=1))
def test_distinct_agrees_with_numpy(values):
    np.testing.assert_equal(distinct(np.array(values)), np.unique(values, return_inverse=True))


def test_collect_records_propensities_and_repeats_with_a_seed():
    first, second = (ope.collect("BlackjackInfinite-v0", [0.3, 0.7], 2000, seed=1) for _ in range(2))
    assert first.n_episodes == 2000
    np.testing.assert_array_equal(first.observations, second.observations)
    np.testing.assert_allclose(first.propensities, np.where(first.actions, 0.7, 0.3))
    assert abs(first.actions.mean() - 0.7) < 4 * np.sqrt(0.21 / len(first))


def test_collect_truncates_and_keeps_the_final_observation():
    always_up = [1, 0, 0, 0]
    log = ope.collect(gym.make("CliffWalking-v1"), always_up, 2, max_episode_steps=2)
    assert log.observations.tolist() == [36, 24, 36, 24]
    assert log.truncated.all()
    assert log.final_observations.tolist() == [12, 12]
    assert log.recoded(Discrete(50, start=-1), Discrete(4)).final_observations.tolist() == [13, 13]


def test_collect_refuses_what_it_cannot_hold():
    with pytest.raises(ValueError, match="at most"):
        ope.collect("FrozenLake-v1", "uniform", 10**9)
    with pytest.raises(ValueError, match="finite space"):
        ope.collect("CartPole-v1", "uniform", 1)
