"""One conformance suite over all agents, against the real Stable-Baselines3."""

import copy
import csv
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from support import LOOPS, blackjack, every_agent, loops, make_agent, snapshot

from gym_mc import FiniteMDPEnv, exact
from mc_agents import Agent, OnPolicyMC, QLearning

pytest.importorskip("stable_baselines3")

from stable_baselines3.common import callbacks, logger
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import SubprocVecEnv
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ENV_ID = "gym_mc:BlackjackInfinite-v0"


class Recorder(callbacks.BaseCallback):
    def __init__(self, stop_at=None):
        super().__init__()
        self.events, self.steps, self.stop_at = [], [], stop_at
        for event in "training_start", "rollout_start", "rollout_end", "training_end":
            setattr(self, f"_on_{event}", lambda event=event: self.events.append(event))

    def _on_step(self):
        self.events.append("step")
        self.steps.append(
            {name: self.locals[name] for name in ("actions", "new_obs", "rewards", "dones", "infos")}
        )
        return self.n_calls != self.stop_at


@pytest.fixture(scope="session")
def subprocess_env():
    env = make_vec_env(partial(FiniteMDPEnv, LOOPS, [0.5, 0.25, 0.25]), 2, vec_env_cls=SubprocVecEnv)
    yield env
    env.close()


@every_agent
def test_evaluate_policy_measures_the_exact_mean_return(name):
    agent, env = make_agent(name).learn(blackjack(), 50_000), make_vec_env(ENV_ID, 16, seed=0)
    mean, deviation = evaluate_policy(agent, env, n_eval_episodes=1000)
    assert mean == pytest.approx(
        exact.evaluate(blackjack(), agent).mean_return, abs=4.5 * deviation / np.sqrt(1000)
    )


@every_agent
def test_monitor_sees_every_episode(name):
    env = Monitor(blackjack())
    agent = make_agent(name).learn(env, total_episodes=60)
    assert env.get_total_steps() == agent.num_timesteps
    assert env.get_episode_rewards() == [episode["r"] for episode in agent.ep_info_buffer]


@every_agent
def test_dummy_and_subprocess_environments_teach_the_same(name, subprocess_env):
    dummy, subprocess = (
        make_agent(name).learn(env, 300)
        for env in (make_vec_env(loops, 2, wrapper_class=gym.Wrapper), subprocess_env)
    )
    assert snapshot(dummy) == snapshot(subprocess)
    assert dummy.num_timesteps >= 300


@every_agent
def test_callbacks_run_in_order_on_every_step_and_can_stop_learning(name):
    recorder = Recorder(stop_at=25)
    agent = make_agent(name).learn(blackjack(), 1000, callback=recorder)
    assert recorder.events == [
        "training_start",
        "rollout_start",
        *["step"] * 25,
        "rollout_end",
        "training_end",
    ]
    assert agent.num_timesteps == recorder.num_timesteps == 25
    ended = [step for step in recorder.steps if step["dones"][0]]
    assert len(ended) == agent.num_episodes
    assert all(step["infos"][0]["episode"]["r"] == step["rewards"][0] for step in ended)
    assert {step["new_obs"].shape for step in recorder.steps} == {(1, 3)}


@every_agent
@pytest.mark.parametrize("make_env", [make_vec_env, gym.make_vec])
def test_evaluation_and_checkpoints_count_calls(name, make_env, tmp_path):
    evaluation = callbacks.EvalCallback(
        Monitor(blackjack()), eval_freq=20, best_model_save_path=tmp_path, log_path=tmp_path, verbose=0
    )
    stop, checkpoint = Recorder(stop_at=40), callbacks.CheckpointCallback(20, tmp_path)
    make_agent(name).learn(make_env(ENV_ID, 2), 1000, callback=[evaluation, checkpoint, stop])
    assert len(evaluation.evaluations_timesteps) == 2
    assert {len(step["infos"]) for step in stop.steps} == {2}
    ended = [
        info for step in stop.steps for info, done in zip(step["infos"], step["dones"], strict=True) if done
    ]
    assert {len(info["terminal_observation"]) for info in ended} == {3}
    for steps in evaluation.evaluations_timesteps:
        assert Agent.load(tmp_path / f"rl_model_{steps}_steps").num_timesteps == steps
    assert type(Agent.load(tmp_path / "best_model")).__name__ == name


@every_agent
def test_stop_rules(name):
    def steps_until_stopped(**rule):
        evaluation = callbacks.EvalCallback(Monitor(blackjack()), eval_freq=10, verbose=0, **rule)
        return make_agent(name).learn(blackjack(), 100_000, callback=evaluation).num_timesteps

    assert steps_until_stopped(callback_on_new_best=callbacks.StopTrainingOnRewardThreshold(-2)) == 10
    # The best mean of five episodes can rise at most ten times.
    assert steps_until_stopped(callback_after_eval=callbacks.StopTrainingOnNoModelImprovement(1)) <= 250
    agent = make_agent(name).learn(blackjack(), 1000, callback=callbacks.StopTrainingOnMaxEpisodes(7))
    assert agent.num_episodes == 7


@every_agent
@pytest.mark.filterwarnings("ignore:rich is experimental")
def test_progress_bar_and_periodic_logs(name, tmp_path):
    agent, bar = make_agent(name), callbacks.ProgressBarCallback()
    agent.set_logger(logger.configure(str(tmp_path), ["csv"]))
    agent.learn(blackjack(), 100, callback=[bar, callbacks.LogEveryNTimesteps(25)], log_interval=None)
    agent.logger.close()
    assert (bar.pbar.total, bar.pbar.n) == (100, agent.num_timesteps)
    rows = list(csv.DictReader((tmp_path / "progress.csv").read_text().splitlines()))
    assert [row["time/total_timesteps"] for row in rows] == ["25", "50", "75", "100"]


@every_agent
def test_tensorboard_logs_leave_the_driver_compiled(name, tmp_path):
    agent = make_agent(name, tensorboard_log=tmp_path).learn(
        blackjack(), total_episodes=1000, log_interval=250
    )
    assert snapshot(copy.deepcopy(agent)) == snapshot(agent)
    agent.logger.close()
    assert agent.compiled
    curve = EventAccumulator(str(tmp_path / f"{name}_1")).Reload().Scalars("rollout/ep_rew_mean")
    assert len(curve) == 4
    assert curve[-1].step == agent.num_timesteps
    assert curve[-1].value == pytest.approx(np.mean([episode["r"] for episode in agent.ep_info_buffer]))


def test_the_logger_prints_a_schedule_as_it_moves(capsys):
    agent = OnPolicyMC(epsilon=LinearSchedule(1.0, 0.25, 0.5))
    agent.set_logger(logger.configure(None, ["stdout"]))
    agent.learn(blackjack(), 1000)
    shown = [float(line.split("|")[2]) for line in capsys.readouterr().out.splitlines() if "epsilon" in line]
    assert shown[0] > 0.9
    assert shown[-1] == 0.25


def test_a_function_will_do_as_a_callback_in_sb3s_position():
    agent = QLearning(env=blackjack()).learn(100, lambda local, _: local["self"].num_timesteps < 12)
    assert agent.num_timesteps == 12
