import pickle
from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import chisquare

from gym_mc import FiniteMDPEnv, exact
from gym_mc.envs.finite_mdp.nested import read_table

END = [(1.0, 0, 0.0, True)]


def test_starts_and_outcomes_follow_the_table():
    outcomes = [(0.2, 1, 5.0, True), (0.0, 0, 9.0, True), (0.5, 1, -1.0, False), (0.3, 2, 0.0, False)]
    env = FiniteMDPEnv({state: {0: END, 1: outcomes} for state in range(3)}, [0.25, 0, 0.75])
    env.reset(seed=0)
    counts = Counter((env.reset()[0], *env.step(1)[:3]) for _ in range(10_000))
    expected = {
        (start, *outcome): 10_000 * share * probability
        for start, share in ((0, 0.25), (2, 0.75))
        for probability, *outcome in outcomes
        if probability
    }
    assert counts.keys() == expected.keys()
    assert chisquare([counts[key] for key in expected], [*expected.values()]).pvalue > 1e-3
    assert env.reset(options={"state": 1})[0] == 1


def test_decision_states_leave_out_the_terminal_and_the_unreachable():
    table = [[[(0.5, 1, 0, True), (0.5, 3, 0, False), (0, 2, 0, False)]], [END], [END], [END]]
    assert FiniteMDPEnv(table, [1, 0, 0, 0]).model.decision_states.tolist() == [0, 3]


def test_the_table_cannot_change_afterwards():
    table = [[[(1.0, 0, 1.0, True)]]]
    env = FiniteMDPEnv(table, [1])
    table[0][0][0] = (1.0, 0, 2.0, True)
    env.reset()
    assert env.step(0)[1] == 1
    for model in (env.model, pickle.loads(pickle.dumps(env.model))):
        with pytest.raises(ValueError, match="read-only"):
            model.next_state[0] = 7


def test_float32_rounding_is_accepted_and_removed():
    third = np.float32(1 / 3)
    model = FiniteMDPEnv([[[(third, 0, 0, True)] * 3]] * 3, [third] * 3).model
    assert [*model.probability, *model.initial] == pytest.approx([1 / 3] * 12, abs=1e-15)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([], "sum to 0,"),
        ([(0.9, 0, 0, True)], "sum to 0.9,"),
        ([(1.5, 0, 0, True), (-0.5, 0, 0, True)], "-0.5 is not a probability"),
        ([(np.nan, 0, 0, True)], "nan is not a probability"),
        ([(1, 2, 0, True)], "next state 2 "),
        ([(1, -1, 0, True)], "next state -1 "),
        ([(1, 0.5, 0, True)], "next state 0.5 "),
        ([(1, 0, np.nan, True)], "reward nan"),
        ([(1, 0, -np.inf, True)], "reward -inf"),
        ([(1, 0, 1e101, True)], "reward 1e"),
        ([(1, 0, 0, 2)], "terminated is 2"),
    ],
)
def test_a_bad_outcome_is_named(outcomes, message):
    with pytest.raises(ValueError, match=f"State 1, action 0: .*{message}"):
        FiniteMDPEnv([[END, END], [outcomes, END]], [1, 0])


@pytest.mark.parametrize(
    ("table", "initial", "message"),
    [
        ([], [], "No state has an action"),
        ([[]], [1], "No state has an action"),
        ([3], [1], r"P\[0\] must be a dict or a list"),
        ({"a": {"go": [(1, "b", 0, False)]}}, [1], "State 'a', action 'go': next state 'b' is not in P"),
        (
            {"a": {"x": END}, "b": {"y": [(0.5, "a", 0, False)]}},
            [1, 0],
            "State 'b', action 'y': .* sum to 0.5",
        ),
        ({"a": {"go": END}}, {"b": 1}, "names 'b'"),
        ({"a": {"go": END}}, "a", "list or dict of probabilities"),
        ([[[(1, 0, 0)]]], [1], "Each outcome"),
        ([[END[0]]], [1], "Each outcome"),
        ([[[(1, "a", 0, True)]]], [1], "Each outcome"),
        ([[END]], [1, 0], "initial distribution has shape"),
        ([[END]], [0.5], "its sum is 0.5"),
        ([[END]], [np.nan], "its sum is nan"),
        ([[END], [END]], [2, -1], "its least is -1"),
    ],
)
def test_a_malformed_table_is_refused(table, initial, message):
    with pytest.raises(ValueError, match=message):
        FiniteMDPEnv(table, initial)


@pytest.mark.parametrize("field", ["offsets", "probability", "next_state", "reward", "terminated", "initial"])
def test_a_model_with_a_short_array_cannot_be_made(field):
    model = FiniteMDPEnv([[END], [END]], [1, 0]).model
    with pytest.raises(ValueError, match=r"must|shape"):
        replace(model, **{field: getattr(model, field)[:-1]})


def gamblers_table(goal):
    return {
        s: {
            stake: [(0.4, s + stake, s + stake == goal, False), (0.6, s - stake, 0, False)]
            for stake in range(1, min(s, goal - s) + 1)
        }
        for s in range(goal + 1)
    }


def test_the_gamblers_natural_table():
    env = FiniteMDPEnv(gamblers_table(8), {2: 1.0})
    assert (env.observation_space, env.action_space) == (gym.spaces.Discrete(9), gym.spaces.Discrete(5))
    assert exact.solve(env).mean_return == pytest.approx(0.16)
    assert env.start_states == [1, 2, 3, 4, 5, 6, 7]
    _, info = env.reset(seed=0)
    assert info["action_mask"].tolist() == env.action_masks().tolist() == [0, 1, 1, 0, 0]
    assert env.action_space.sample(info["action_mask"]) in (1, 2)
    assert env.step(4)[0] in (0, 4)  # played as the nearest legal stake


ROBOT = {
    "high": {"search": [(0.5, "high", 2, False), (0.5, ("low", 1), 2, False)]},
    ("low", 1): {"search": [(1.0, None, -3, True)], "recharge": [(1.0, "high", 0, False)]},
}


def test_states_and_actions_may_have_any_names():
    env = FiniteMDPEnv(ROBOT, {("low", 1): 1})
    assert (env.states, env.actions) == (("high", ("low", 1), None), ("search", "recharge"))
    assert env.reset(seed=0)[0] == ("low", 1)
    assert env.step("recharge")[:3] == ("high", 0, False)
    best = exact.solve(env, gamma=0.5)
    assert best.state_value("high") == pytest.approx(3.2)
    assert best.predict(("low", 1))[0] == "recharge"


def test_numbered_names_suit_sb3():
    env = FiniteMDPEnv(ROBOT, [0, 1], numbered=True)
    assert (env.reset()[0], env.step(1)[0]) == (1, 0)
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(env)


@pytest.mark.parametrize("states", [(1, 0), (2, 1), (-1, 1), (2020, 2021), (10, 1000)])
def test_integer_states_are_observed_as_they_are(states):
    table = {s: {a: [(1, sum(states) - s, s * a, True)] for a in (1, -1)} for s in states}
    env = FiniteMDPEnv(table, [1, 0])
    low, high = sorted(states)
    assert (env.reset()[0], *env.step(-1)[:2]) == (low, high, -low)
    assert env.model.legal is None


@given(st.integers(0, 999), st.integers(2, 5), st.integers(1, 4))
def test_every_form_of_arrays_gives_the_model_of_the_same_table(seed, n, k):
    rng = np.random.default_rng(seed)
    T = rng.random((n, k, n)) * (rng.random((n, k, n)) < 0.5) + np.eye(n)[:, None]
    T /= T.sum(axis=2, keepdims=True)
    R = np.where(rng.random((n, k)) < 0.3, -np.inf, rng.random((n, k)))
    R[:, -1], start, terminal = 1, np.full(n, 1 / n), [n - 1] * (seed % 2)
    T[-np.inf == R] = 0
    P = {
        s: {a: [(T[s, a, t], t, R[s, a], False) for t in range(n)] for a in range(k) if R[s, a] > -np.inf}
        for s in range(n)
    } | {s: {} for s in terminal}
    wanted = read_table(P, start, range(k))[0]
    by_action, by_outcome = T.transpose(1, 0, 2), np.repeat(R[..., None], n, axis=2)
    s, a = np.nonzero(-np.inf < R)
    for transitions, rewards, options in [
        (T, R, {}),
        (T.tolist(), by_outcome, {}),
        (sparse.coo_array(T.reshape(-1, n)), R.ravel(), {}),
        (by_action, R, {"actions_first": True} if n == k else {}),
        (list(map(sparse.csr_matrix, by_action)), R, {}),
        (
            list(map(sparse.csr_matrix, by_action)),
            list(map(sparse.csr_matrix, by_outcome.transpose(1, 0, 2))),
            {},
        ),
        (sparse.csr_array(T[s, a][::-1]), R[s, a][::-1], {"s_indices": s[::-1], "a_indices": a[::-1]}),
    ]:
        model = FiniteMDPEnv.from_arrays(transitions, rewards, start, terminal, **options).model
        for field in ("offsets", "probability", "next_state", "reward", "terminated"):
            np.testing.assert_allclose(getattr(model, field), getattr(wanted, field))
        assert np.array_equal(model.legal, wanted.legal)


def test_pymdptoolboxs_forest_has_its_published_values():
    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    transitions = np.array([wait, cut])
    env = FiniteMDPEnv.from_arrays(transitions, [[0, 0], [0, 1], [4, 2]], {0: 1})
    transitions[:] = 0
    assert exact.solve(env, 0.9).state_value([0, 1, 2]) == pytest.approx([26.244, 29.484, 33.484])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.ones((3, 2, 4))}, r"transitions has shape \(3, 2, 4\)"),
        ({"transitions": sparse.eye_array(4, 3)}, "4 rows"),
        ({"transitions": np.ones((3, 2, 3))}, "State 0, action 0: probabilities sum to 3"),
        ({"rewards": np.ones((2, 3))}, r"rewards has shape \(2, 3\)"),
        ({"rewards": [0, np.nan, 0]}, "State 1, action 0: reward nan"),
        ({"rewards": [0, -np.inf, 0]}, "State 1 allows no action"),
        ({"terminal": [3]}, "terminal must list"),
        ({"terminal": [True, False]}, "terminal must list"),
        ({"s_indices": [0] * 6, "a_indices": [0] * 6}, "twice"),
        ({"s_indices": [0] * 6}, "each of 6 rows"),
    ],
)
def test_bad_arrays_are_named(change, message):
    given = {"transitions": np.full((3, 2, 3), 1 / 3), "rewards": np.ones((3, 2)), **change}
    with pytest.raises(ValueError, match=message):
        FiniteMDPEnv.from_arrays(initial_state_distrib=[1, 0, 0], **given)
