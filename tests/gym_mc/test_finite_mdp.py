import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

from gym_mc import FiniteMDPEnv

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
        ([], [], "fails at state 0"),
        ([[]], [1], "fails at state 0"),
        ({0: [END], 2: [END]}, [1, 0], "fails at state 1"),
        ([[END], [END, END]], [1, 0], "2 actions"),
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
