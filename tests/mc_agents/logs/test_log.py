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
from mc_agents.logs.factorising import factorised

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


@given(st.lists(st.integers(0, 9), min_size=4).filter(lambda ids: len(set(ids)) > 3), st.integers(0, 99))
def test_split_deals_whole_episodes_with_all_their_columns(ids, seed):
    ids, rows = np.array(ids), np.arange(len(ids))
    features = np.column_stack([rows, ids])
    log = ope.Log(rows, rows, 1 / (rows + 1), ids, ids, features=features, target_probabilities=0.5)
    first, second = log.split(0.5, seed)
    parts = [*first.split(0.5, seed), second]
    assert first.n_episodes == round(log.n_episodes / 2)
    assert sorted(np.concatenate([part.input_rows for part in parts])) == rows.tolist()
    for part in parts:
        assert (part.action_space, part.observation_space) == (log.action_space, log.observation_space)
        np.testing.assert_array_equal(part.features, features[part.input_rows])
        np.testing.assert_array_equal([part.actions, part.rewards], [part.input_rows] * 2)
        np.testing.assert_array_equal(part.propensities, 1 / (part.input_rows + 1))
        np.testing.assert_array_equal(np.diff(part.offsets), np.diff(log.offsets)[part.episodes_in_whole])
        assert part.whole is log
        assert len(part.target_probabilities) == len(part)
    np.testing.assert_array_equal(log.split(0.5, seed)[0].rewards, first.rewards)


def test_split_keeps_how_episodes_ended():
    log = log_with(observations=[0, 1, 2], terminated=[0, 1, 0], final_observations=[-1, 1])
    parts = sorted(log.split(), key=len)
    assert [(part.truncated.tolist(), part.final_observations.tolist()) for part in parts] == [
        ([True], [1]),
        ([False], [-1]),
    ]


@pytest.mark.parametrize(("share", "message"), [(50, "between 0 and 1"), ("a", "between"), (0.01, "empty")])
def test_split_refuses_a_bad_share(share, message):
    with pytest.raises(ValueError, match=message):
        log_with().split(share)


def test_features_are_rows_of_finite_numbers():
    assert log_with().features is None
    assert log_with(features=[1, 2, 3]).features.tolist() == [[1], [2], [3]]
    with pytest.raises(ValueError, match=r"Row 2 of features.*nan is not a finite number"):
        log_with(features=[[0, 1], [2, 3], [4, np.nan]])


@pytest.mark.parametrize("kind", [np.int64, np.float32, str])
@pytest.mark.parametrize("n_values", [50, 10**9])
def test_factorised_agrees_with_numpy(kind, n_values):
    values = (np.random.default_rng(0).integers(n_values, size=200_000) * 1001 - 7000).astype(kind)
    np.testing.assert_equal(factorised(values), np.unique(values, return_inverse=True))


def test_large_ids_stay_apart():
    assert log_with(episode_ids=[2**63, 2**63 + 1, -1]).n_episodes == 3


@pytest.mark.parametrize("stray", ["Red", "RED", "red ", "red."])
def test_a_stray_spelling_is_named_or_merged(stray):
    clean = ["red", "blue"] * 50
    columns = ([*clean, stray], np.zeros(101), 0.5)
    with pytest.raises(ValueError, match=f"Row 100 of actions.*'{stray}' differs from 'red'"):
        ope.Log(*columns)
    merged = ope.Log(*columns, match_case=False)
    assert (merged.action_space, merged.actions[-1]) == (Labels(["blue", "red"]), 1)
    assert len(ope.Log(*columns, match_case=True).action_space.labels) == 3


@pytest.mark.parametrize("field", ["observations", "episode_ids"])
def test_stray_spellings_in_other_columns(field):
    with pytest.raises(ValueError, match=f"Row 2 of {field}.*'Phone' differs from 'phone'"):
        log_with(**{field: [("phone", 1), ("phone", 2), ("Phone", 3)]})
    assert len(log_with(**{field: ["aB3", "Ab3", "c"]})) == 3


def test_propensities_show_whether_spellings_are_one_action():
    rng = np.random.default_rng(0)
    actions = rng.choice(["a", "A", "b"], 1000)
    assert ope.Log(actions, np.zeros(1000), 1 / 3).action_space == Labels("Aab")
    actions = rng.choice(["BigRed", "bigRed", "blue"], 1000, p=[0.25, 0.25, 0.5])
    with pytest.raises(ValueError, match="differs from"):
        ope.Log(actions, np.zeros(1000), 0.5)
