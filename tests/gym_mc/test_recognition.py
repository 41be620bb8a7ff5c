import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv, blackjack
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward

from gym_mc import BlackjackInfiniteEnv
from gym_mc.recognition import UnknownEnvironment, recognise, time_limit
from gym_mc.spaces import indexer_for

MODELLED = ["BlackjackInfinite-v0", "Blackjack-v1", "FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"]


@pytest.mark.parametrize("env_id", MODELLED)
def test_a_chosen_start_steps_as_the_model_says(env_id):
    env = gym.make(env_id)
    env.reset(seed=0)
    known, numbering = recognise(env), indexer_for(env.observation_space)
    model = known.model
    assert known.env is env.unwrapped
    assert recognise(env).model is model
    for state in model.decision_states:
        seen, info = known.reset_to(env, numbering.element(int(model.observation[state])))
        assert numbering.index(seen) == model.observation[state]
        if env_id == "Taxi-v4":
            assert np.array_equal(info["action_mask"], known.env.action_mask(seen))
        seen, reward, terminated, truncated, _ = env.step(1)
        same = (model.observation[model.next_state] == numbering.index(seen)) & (model.reward == reward)
        assert np.any(same & (model.terminated == terminated) & (model.pair == state * model.n_actions + 1))
        assert not truncated


@pytest.mark.parametrize(("env_id", "start"), [("Blackjack-v1", (11, 2, 1)), ("Taxi-v4", 500)])
def test_an_impossible_start_is_refused(env_id, start):
    env = gym.make(env_id)
    with pytest.raises(ValueError, match=r"no such hand|is not in"):
        recognise(env).reset_to(env, start)


def test_the_smallest_time_limit_counts():
    env = TimeLimit(TimeLimit(gym.make("FrozenLake-v1"), 7), 50)
    assert recognise(env).time_limit == 7
    assert time_limit(TransformReward(gym.make("CartPole-v1"), abs)) == 500
    assert time_limit(gym.make("CliffWalking-v1")) is None


class Variant(BlackjackInfiniteEnv):
    def _more_cards(self):
        return bytes(8)


class Preset(BlackjackInfiniteEnv):
    def __init__(self):
        super().__init__(natural=True)


def test_a_subclass_that_only_chooses_arguments_keeps_its_model():
    assert recognise(Preset()).model.reward.max() == 1.5


@pytest.mark.parametrize("name", ["cmp", "draw_card", "is_bust", "sum_hand"])
def test_a_patched_card_rule_is_noticed(monkeypatch, name):
    env = gym.make("Blackjack-v1")
    monkeypatch.setattr(blackjack, name, lambda *_: 1)
    with pytest.raises(UnknownEnvironment, match=f"{name} has been replaced.*tabulate"):
        recognise(env)


def test_taxis_mask_joins_its_model_on_request():
    env = gym.make("Taxi-v4")
    assert recognise(env).model.legal is None
    assert recognise(env, use_action_mask=True).model.legal[1].tolist() == list(env.unwrapped.action_mask(1))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: gym.make("CartPole-v1"), "CartPoleEnv has no known model"),
        (Variant, "Variant has no known model"),
        (lambda: TransformReward(gym.make("Taxi-v4"), abs), "TransformReward may change"),
        (lambda: RecordEpisodeStatistics(gym.make("Taxi-v4")), "records every step"),
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: gym.make("FrozenLake-v1", render_mode="human"), "human"),
        (lambda: gym.make("FrozenLake-v1", success_rate=2.0), "not a probability"),
    ],
)
def test_what_may_differ_from_its_model_is_refused(make, reason):
    with pytest.raises(UnknownEnvironment, match=reason):
        recognise(make())


@pytest.mark.parametrize("name", ["step", "reset"])
@pytest.mark.parametrize(
    "owner",
    [lambda env: env, lambda env: env.unwrapped, type, lambda _: FrozenLakeEnv, lambda _: gym.Wrapper],
)
def test_a_patched_method_is_noticed(monkeypatch, owner, name):
    env = gym.make("FrozenLake-v1")
    original = getattr(owner(env), name)
    monkeypatch.setattr(owner(env), name, functools.wraps(original)(lambda *given: original(*given)))
    with pytest.raises(UnknownEnvironment, match=f"{name} has been replaced"):
        recognise(env)


def test_a_changed_deck_is_noticed(monkeypatch):
    monkeypatch.setattr(blackjack, "deck", [10])
    with pytest.raises(UnknownEnvironment, match="deck"):
        recognise(gym.make("Blackjack-v1"))


@pytest.mark.parametrize("env_id", [*MODELLED, "KArmedBandit-v0"])
@pytest.mark.parametrize("name", ["observation_space", "action_space"])
def test_a_replaced_space_is_noticed(env_id, name):
    env = gym.make(env_id)
    setattr(env, name, gym.spaces.Discrete(3))
    with pytest.raises(UnknownEnvironment, match="spaces"):
        recognise(env)


def test_recorders_are_passed_only_on_request():
    monitor = pytest.importorskip("stable_baselines3.common.monitor")
    env = monitor.Monitor(RecordEpisodeStatistics(gym.make("Taxi-v4")))
    assert recognise(env, through_recorders=True).time_limit == 200
    with pytest.raises(UnknownEnvironment, match="Monitor"):
        recognise(env)


def test_edits_to_a_table_show_in_the_model():
    env = gym.make("FrozenLake-v1")
    lake = env.unwrapped
    recognise(env)
    lake.P[0][0][:] = [[1.0, 1, 5.0, False]]
    assert recognise(env).model.reward[0] == 5
    lake.P[0][0][0][2] = 6.0
    assert recognise(env).model.reward[0] == 6
    lake.initial_state_distrib[:2] = 0, 1
    assert recognise(env).model.initial[1] == 1


def test_edits_to_a_table_of_arrays_show_in_the_model():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.P[0][0] = outcomes = np.array([[1.0, 1, 5.0, False]])
    recognise(env)
    outcomes[0, 2] = 6.0
    assert recognise(env).model.reward[0] == 6


@pytest.mark.parametrize("env_id", MODELLED[:2])
def test_edits_to_the_rules_show_in_the_model_and_in_play(env_id):
    env = gym.make(env_id, sab=False)
    assert recognise(env).model.reward.max() == 1
    env.unwrapped.natural = True
    assert recognise(env).model.reward.max() == 1.5
    env.reset(seed=0)
    assert max((env.reset(), env.step(0))[1][1] for _ in range(200)) == 1.5


def test_a_bandit_is_checked_but_has_no_table():
    env = gym.make("KArmedBandit-v0")
    with pytest.raises(UnknownEnvironment, match="no table"):
        _ = recognise(env).model
    env.unwrapped.means[3] = np.nan
    with pytest.raises(UnknownEnvironment, match=r"means\[3\]"):
        recognise(env)
