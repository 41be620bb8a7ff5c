"""Recorders and periodic callbacks on the compiled driver, against the same on a stepped environment."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit
from support import blackjack, chain, snapshot, stepped

from mc_agents import Agent, OnPolicyMC, QLearning

pytest.importorskip("stable_baselines3")

from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import DummyVecEnv


@pytest.mark.parametrize(
    ("limit", "own_cut", "heard"), [(9, None, 1000), (3, None, 1666), (9, 3, 0), (9, 5, 1000)]
)
def test_recorders_hear_what_stepping_would_tell_them(limit, own_cut, heard, tmp_path):
    def record(wrap, folder):
        monitor = Monitor(wrap(TimeLimit(chain(5), limit)), str(tmp_path / folder / "run"))
        env = RecordEpisodeStatistics(monitor, stats_key="again")
        agent = QLearning(seed=0).learn(env, 5000, max_episode_steps=own_cut)
        env.close()
        rows = load_results(tmp_path / folder)
        assert agent.compiled == (folder == "compiled")
        assert len(monitor.get_episode_times()) == len(rows) == heard
        seen = monitor.get_episode_rewards(), monitor.get_episode_lengths(), monitor.get_total_steps()
        return *seen, list(rows["r"]), list(rows["l"]), env.episode_count, env.return_queue, env.length_queue

    assert record(lambda env: env, "compiled") == record(stepped, "stepped")


def test_a_recorder_that_misses_the_time_limit_or_wants_infos_is_stepped():
    assert not QLearning().learn(TimeLimit(Monitor(chain(5)), 3), 10).compiled
    assert not QLearning().learn(Monitor(gym.make("FrozenLake-v1"), info_keywords=("prob",)), 10).compiled


def test_the_copies_of_a_vector_share_the_episodes():
    env = make_vec_env("FrozenLake-v1", 3)
    agent = OnPolicyMC(seed=0).learn(env, total_episodes=3000)
    assert agent.compiled
    assert [len(returns) for returns in env.env_method("get_episode_rewards")] == [1000] * 3
    assert sum(env.env_method("get_total_steps")) == agent.num_timesteps
    unlike = DummyVecEnv(
        [lambda slips=slips: gym.make("FrozenLake-v1", is_slippery=slips) for slips in (0, 1)]
    )
    assert not OnPolicyMC().learn(unlike, 10).compiled


@pytest.mark.parametrize("n_envs", [1, 3])
def test_periodic_callbacks_fire_at_the_same_steps(n_envs, tmp_path):
    def fire(folder, *others):
        evaluation = callbacks.EvalCallback(Monitor(blackjack()), eval_freq=70, verbose=0)
        every = callbacks.EveryNTimesteps(250, callbacks.CheckpointCallback(1, tmp_path / folder, "every"))
        all_of = [evaluation, callbacks.CheckpointCallback(110, tmp_path / folder), every, *others]
        agent = QLearning(env=make_vec_env("BlackjackInfinite-v0", n_envs), seed=0)
        for steps in 500, 601:
            agent.learn(steps, callback=all_of, reset_num_timesteps=False)
        assert agent.compiled == (not others)
        return (
            evaluation.n_calls,
            evaluation.num_timesteps,
            sorted(path.name for path in (tmp_path / folder).iterdir()),
        )

    compiled = fire("compiled")
    assert compiled == fire("stepped", lambda *_: True)
    assert f"rl_model_{110 * n_envs}_steps.zip" in compiled[2]


@pytest.mark.parametrize("kind", [QLearning, OnPolicyMC])
def test_a_checkpoint_resumes_exactly_and_callbacks_change_nothing(kind, tmp_path):
    watched = kind(seed=0).learn("Taxi-v4", 3000, callback=callbacks.CheckpointCallback(1050, tmp_path))
    resumed = Agent.load(tmp_path / "rl_model_1050_steps").learn("Taxi-v4", 1950)
    assert snapshot(watched) == snapshot(resumed) == snapshot(kind(seed=0).learn("Taxi-v4", 3000))
    assert np.any(watched.action_values(np.arange(500)))
