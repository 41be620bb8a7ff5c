from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete

from gym_mc.policies import policy_table
from gym_mc.spaces import Labels, indexer_for, table_indexers

SPACES = table_indexers(Discrete(3, start=10), Discrete(2, start=5))
ALTERNATING = [[1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize(
    "policy",
    [
        lambda seen: 5 + seen % 2,
        lambda seen: np.array(5 + seen % 2),
        lambda seen: ALTERNATING[seen - 10],
        ALTERNATING,
        SimpleNamespace(predict=lambda seen, deterministic=False: (5 + seen % 2 * deterministic, None)),
        SimpleNamespace(predict=lambda seen: 5 + seen % 2),
        SimpleNamespace(predict=lambda seen, **_: (6 if seen == 11 else 5, None)),
    ],
)
def test_every_kind_of_policy_gives_the_same_table(policy):
    assert policy_table(policy, *SPACES).tolist() == ALTERNATING
    assert policy_table(policy, *SPACES, np.array([2, 1])).tolist() == ALTERNATING[:2]
    assert policy_table(policy, *SPACES, np.array([], dtype=int)).shape == (0, 2)


def test_one_vector_serves_every_state_and_float32_is_enough():
    table = policy_table(np.float32([0.1, 0.9]), *SPACES)
    assert table == pytest.approx(np.array([[0.1, 0.9]] * 3))
    assert table.sum(axis=1) == pytest.approx(1, abs=1e-15)


def test_predict_is_asked_once_and_only_about_the_states():
    asked = []
    policy = SimpleNamespace(predict=lambda seen: asked.append(seen.tolist()) or np.full(len(seen), 5))
    policy_table(policy, *SPACES, np.array([0, 2]))
    assert asked == [[10, 12]]


@pytest.mark.parametrize("labels", [("red", "blue"), (7, 3), ((0.5, 0.5), (1, 0))])
def test_actions_may_be_labels(labels):
    spaces = indexer_for(Labels(["new", "returning"])), indexer_for(Labels(labels))
    choose = {"new": labels[1], "returning": labels[0]}.__getitem__
    for policy in (choose, SimpleNamespace(predict=choose)):
        assert policy_table(policy, *spaces).tolist() == [[0, 1], [1, 0]]
    assert policy_table(lambda _: [0.25, 0.75], *spaces).tolist() == [[0.25, 0.75]] * 2


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ([1.5, -0.5], "negative"),
        ([np.nan, 1], "NaN"),
        ([np.inf, 0], "sum to inf"),
        ([0.5, 0.499], "sum to 0.999"),
        ([1.0], "not 2 probabilities"),
        (7, "7 is not in"),
        (5.5, "5.5 is not in"),
        (None, "None is not in"),
    ],
)
def test_a_bad_answer_names_the_observation(answer, fault):
    with pytest.raises(ValueError, match=f"observation 11: .*{fault}"):
        policy_table(lambda seen: answer if seen == 11 else 5, *SPACES)


def test_a_bad_action_in_a_batch_names_the_observation():
    with pytest.raises(ValueError, match="observation 12"):
        policy_table(SimpleNamespace(predict=lambda seen: (seen - 5, None)), *SPACES)


@pytest.mark.parametrize("policy", [None, [1, 0, 0], np.ones((2, 2)) / 2])
def test_other_things_are_not_policies(policy):
    with pytest.raises(ValueError, match="A policy is"):
        policy_table(policy, *SPACES)


def test_a_policys_own_error_comes_through():
    with pytest.raises(ZeroDivisionError):
        policy_table(SimpleNamespace(predict=lambda _: 1 / 0), *SPACES)


@pytest.mark.parametrize("env_id", ["BlackjackInfinite-v0", "Taxi-v4"])
def test_an_sb3_model_gives_its_deterministic_action(env_id):
    env = gym.make(env_id)
    model = pytest.importorskip("stable_baselines3").A2C("MlpPolicy", env, seed=0, device="cpu")
    observations, actions = table_indexers(env.observation_space, env.action_space)
    chosen = policy_table(model, observations, actions).argmax(axis=1)
    for index in range(0, observations.size, 23):
        assert chosen[index] == model.predict(observations.element(index), deterministic=True)[0]


def test_names_and_dicts():
    spaces = indexer_for(Labels([0, 1])), indexer_for(Labels(["red", "blue"]))
    assert policy_table("uniform", *spaces).tolist() == [[0.5, 0.5]] * 2
    for policy in ({"blue": 0.75, "red": 0.25}, lambda _: {"blue": 0.75, "red": 0.25}):
        assert policy_table(policy, *spaces).tolist() == [[0.25, 0.75]] * 2
    for policy, message in (
        ("greedy", "only policy with a name"),
        ({"green": 1}, "each action's probability, but 'green' is not in"),
        ({0: 0, 1: 1}, "may give each observation's action"),
    ):
        with pytest.raises(ValueError, match=message):
            policy_table(policy, *spaces)
