import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

from gym_mc import exact

BLACKJACK, BANDIT = IDS = "BlackjackInfinite-v0", "KArmedBandit-v0"
every_mode = pytest.mark.parametrize("mode", AutoresetMode)
every_id = pytest.mark.parametrize("env_id", IDS)


def play(envs, steps, choose):
    seen, _ = envs.reset(seed=0)
    history = []
    for _ in range(steps):
        history.append(envs.step(choose(seen)))
        seen, _, terminated, truncated, _ = history[-1]
        if envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and any(terminated | truncated):
            seen, _ = envs.reset(options={"reset_mask": terminated | truncated})
    return tuple(history)


@every_mode
@pytest.mark.parametrize("limit", [None, 2, 3])
def test_a_noiseless_bandit_matches_sync_vector_env_exactly(mode, limit):
    settings = {"means": [1.0, 3.0], "sigma": 0.0, "horizon": 3, "max_episode_steps": limit}
    native = gym.make_vec(BANDIT, 3, autoreset_mode=mode, **settings)
    sync = gym.make_vec(BANDIT, 3, "sync", {"autoreset_mode": mode}, **settings)
    ours, theirs = (play(envs, 9, lambda _: np.array([0, 1, 0])) for envs in (native, sync))
    assert (native.observation_space, native.action_space) == (sync.observation_space, sync.action_space)
    np.testing.assert_equal(ours, theirs)


@every_mode
def test_blackjack_returns_match_the_exact_value(mode):
    envs = wrappers.RecordEpisodeStatistics(gym.make_vec(BLACKJACK, 2000, autoreset_mode=mode, natural=True))
    history = play(envs, 60, lambda seen: seen[:, 0] < 20)
    # Each copy's first ten episodes: counting all that finish in time would favour short ones.
    ended = np.array([step[2] for step in history])
    counted = ended & (ended.cumsum(axis=0) <= 10)
    returns = np.array([step[4]["episode"]["r"] for step in history])[counted]
    assert len(returns) == 20_000
    assert returns.mean() == pytest.approx(-0.3275629, abs=4 * returns.std() / len(returns) ** 0.5)


@pytest.mark.parametrize("observation", ["array", "tuple"])
def test_same_step_keeps_the_final_observation(observation):
    envs = gym.make_vec(BLACKJACK, 200, autoreset_mode="SameStep", observation=observation)
    envs.reset(seed=0, options={"state": (16, 5, 0)})
    seen, rewards, terminated, _, info = envs.step(np.ones(200, dtype=np.int32))
    assert seen in envs.observation_space
    assert np.array_equal(info["_final_obs"], terminated)
    assert np.array_equal(rewards, -1.0 * terminated)
    assert {tuple(final) for final in info["final_obs"][terminated]} == {(t, 5, 0) for t in range(22, 27)}
    assert all(final is None for final in info["final_obs"][~terminated])


@every_mode
def test_chosen_starts_combine_with_the_mask(mode):
    envs = gym.make_vec(BLACKJACK, 3, autoreset_mode=mode)
    assert envs.reset(options={"state": (13, 2, 1)})[0].tolist() == [[13, 2, 1]] * 3
    options = {"state": [(20, 1, 0), (0, 0, 0), (21, 9, 1)], "reset_mask": np.array([True, False, True])}
    assert envs.reset(options=options)[0].tolist() == [[20, 1, 0], [13, 2, 1], [21, 9, 1]]


def test_chosen_starts_have_their_exact_values():
    count, start = 50_000, (13, 2, 0)
    envs = gym.make_vec(BLACKJACK, count)
    envs.reset(seed=0, options={"state": start})
    rewards = envs.step(np.zeros(count, dtype=int))[1]
    assert rewards.mean() == pytest.approx(exact.solve(BLACKJACK).action_values(start)[0], abs=4 / count**0.5)


def test_a_masked_reset_restarts_only_those_clocks():
    envs = gym.make_vec(BANDIT, 2, horizon=9, max_episode_steps=2)
    envs.reset(seed=0)
    envs.step([0, 0])
    envs.reset(options={"reset_mask": np.array([True, False])})
    assert envs.step([0, 0])[3].tolist() == [False, True]


@every_id
def test_bad_input_is_refused_and_changes_nothing(env_id):
    envs = gym.make_vec(env_id, 2)
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": np.array([True, False])})
    start, _ = envs.reset(seed=0)
    twin = copy.deepcopy(envs)
    for actions in ([0, 10], [-1, 0], [0], [[0, 0]], [0.0, 1.0], np.array([0, 2**63], dtype=np.uint64)):
        with pytest.raises(ValueError, match="ction"):
            envs.step(actions)
    for options in ({"reset_mask": [1, 0]}, {"reset_mask": [True]}, {"state": start[[0, 0, 0]]}, {"x": 1}):
        with pytest.raises(ValueError, match="must be"):
            envs.reset(seed=1, options=options)
    assert data_equivalence(envs.step([0, 1]), twin.step([0, 1]), exact=True)


def test_an_impossible_hand_is_refused():
    with pytest.raises(ValueError, match="no such hand"):
        gym.make_vec(BLACKJACK, 2).reset(options={"state": [(12, 2, 1), (11, 2, 1)]})


@every_id
def test_without_autoreset_a_finished_copy_must_be_reset(env_id):
    envs = gym.make_vec(env_id, 2, autoreset_mode=AutoresetMode.DISABLED)
    envs.reset(seed=0)
    envs.step([0, 0])
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])


@every_id
@pytest.mark.parametrize(
    "settings", [{"num_envs": 0}, {"num_envs": 10**12}, {"max_episode_steps": 0}, {"render_mode": "ansi"}]
)
def test_bad_settings_are_refused(env_id, settings):
    with pytest.raises(ValueError, match=r"must be a whole number|cannot render"):
        gym.make_vec(env_id, **settings)


@every_id
def test_a_pickled_copy_plays_on_and_results_are_not_overwritten(env_id):
    envs = gym.make_vec(env_id, 50, autoreset_mode="SameStep")
    actions = np.arange(100)[::2] % 4 // 2
    first = play(envs, 1, lambda _: actions)
    kept, twin = copy.deepcopy(first), pickle.loads(pickle.dumps(envs))
    assert data_equivalence(envs.step(actions), twin.step(actions), exact=True)
    assert data_equivalence(first, kept, exact=True)


def test_copies_of_a_bandit_start_alike_and_drift_apart():
    envs = gym.make_vec(BANDIT, 1000, drift=0.1, horizon=100)
    arms = gym.make(BANDIT).unwrapped.means
    play(envs, 25, lambda seen: seen)
    before = envs.means.copy()
    assert (before - arms).std(axis=0) == pytest.approx(np.full(10, 0.5), rel=4 / 2000**0.5)
    assert np.array_equal(
        envs.step(np.zeros(1000, dtype=int))[4]["regret"], before.max(axis=1) - before[:, 0]
    )
    envs.reset(seed=1)
    assert np.all(envs.means == arms)


@every_id
@every_mode
def test_gymnasiums_wrappers_work(env_id, mode):
    envs = gym.make_vec(env_id, 4, autoreset_mode=mode)
    if mode is not AutoresetMode.SAME_STEP:  # which Gymnasium's observation wrappers refuse
        envs = wrappers.FlattenObservation(envs)
    envs = wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(wrappers.ClipReward(envs, 0.0, 0.5)))
    seen, rewards, _, _, infos = play(envs, 1, lambda _: np.zeros(4, dtype=int))[0]
    assert seen in envs.observation_space
    assert [info["episode"]["r"] for info in infos] == rewards.clip(0, 0.5).tolist()
    if mode is AutoresetMode.SAME_STEP:
        assert infos[0]["final_obs"] in envs.single_observation_space


def test_a_list_of_seeds_seeds_the_shared_stream():
    envs = gym.make_vec(BLACKJACK, 20)
    deals = [envs.reset(seed=list(range(first, first + 20)))[0].tolist() for first in (0, 0, 1)]
    assert deals[0] == deals[1] != deals[2]
    with pytest.raises(ValueError, match="one for each of 20"):
        envs.reset(seed=[1, 2])
