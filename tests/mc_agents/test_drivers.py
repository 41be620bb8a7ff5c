import os
import signal
import threading
import time
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from support import (
    Scripted,
    assert_within_errors,
    blackjack,
    both_drivers,
    every_agent,
    loops,
    make_agent,
    snapshot,
    stepped,
)

from mc_agents import KLUCB, UCB1, MCPrediction, OnPolicyMC, QLearning


@every_agent
@pytest.mark.parametrize(
    ("make_env", "states"),
    [(blackjack, [(20, 10, 0), (14, 10, 0)]), (lambda: loops(4), [0, 1, 2])],
    ids=["blackjack", "loops"],
)
def test_the_drivers_agree(name, make_env, states):
    def summaries(env, seeds):
        agents = [make_agent(name, seed=seed).learn(env, 1000) for seed in seeds]
        assert agents[0].compiled == (type(env) is not gym.Wrapper)
        return np.array(
            [
                [*agent.state_value(states), *agent.visit_counts(states).flat, agent.num_episodes]
                for agent in agents
            ]
        )

    compiled, stepping = summaries(make_env(), range(200)), summaries(stepped(make_env()), range(200, 240))
    errors = np.concatenate([compiled, stepping]).std(axis=0) * np.sqrt(1 / len(compiled) + 1 / len(stepping))
    assert_within_errors(compiled.mean(axis=0), stepping.mean(axis=0), errors)


@pytest.mark.parametrize(
    "env_id",
    [
        "BlackjackInfinite-v0",
        "KArmedBandit-v0",
        "Blackjack-v1",
        "FrozenLake-v1",
        "CliffWalking-v1",
        "Taxi-v4",
    ],
)
def test_plain_known_environments_are_compiled_even_with_a_progress_bar(env_id):
    assert QLearning().learn(env_id, 100, progress_bar=True).compiled


def test_wrappers_that_change_or_observe_are_honoured():
    recorded = wrappers.RecordEpisodeStatistics(wrappers.TransformReward(blackjack(), lambda _: 7))
    agent = OnPolicyMC(gamma=0, seed=0).learn(recorded, total_episodes=500)
    assert not agent.compiled
    assert recorded.episode_count == 500
    assert agent.action_values((20, 10, 0)).max() == pytest.approx(7)


@both_drivers
def test_the_smallest_time_limit_applies(wrap):
    env = wrap(wrappers.TimeLimit(gym.make("CliffWalking-v1", max_episode_steps=5), 50))
    assert MCPrediction(lambda _: 3).learn(env, total_episodes=4).num_timesteps == 20


@both_drivers
def test_a_policy_that_never_ends_is_cut_off(wrap):
    env, always_left = wrap(gym.make("CliffWalking-v1")), [0, 0, 0, 1]
    assert MCPrediction(always_left).learn(env, 1).num_timesteps == 100_000
    agent = MCPrediction(always_left, gamma=0.5, max_episode_steps=30).learn(env, 100)
    assert agent.num_timesteps == 120
    assert agent.state_value(36) == pytest.approx(-2)


@both_drivers
def test_a_truncated_return_ends_with_the_current_estimate(wrap):
    env = wrap(gym.make("CliffWalking-v1", max_episode_steps=1))
    # The first return is -1, and the second -1 and then the first.
    assert MCPrediction([0, 0, 0, 1]).learn(env, 2).state_value(36) == -1.5


def test_single_steps_add_up_to_one_run():
    for wrap, options in ((lambda env: env, {}), (stepped, {"reset_num_timesteps": False})):
        env, agent = wrap(loops()), QLearning(seed=0)
        for _ in range(60):
            agent.learn(env, 1, **options)
        assert snapshot(agent) == snapshot(QLearning(seed=0).learn(wrap(loops()), 60))


@pytest.mark.parametrize(
    ("make", "make_env"),
    [
        (OnPolicyMC, blackjack),
        (OnPolicyMC, lambda: stepped(blackjack())),
        (KLUCB, lambda: gym.make("KArmedBandit-v0", k=1000)),
    ],
)
def test_ctrl_c_stops_a_long_run_and_leaves_a_usable_agent(make, make_env):
    agent = make(seed=0).learn(make_env(), 10)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    started = time.process_time()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**13)
    signal.signal(signal.SIGINT, previous)
    assert time.process_time() - started < 1.3
    learnt = agent._state.Q["count"].sum()
    assert learnt > 100
    assert agent.learn(100)._state.Q["count"].sum() >= learnt + 100


def test_memory_does_not_grow_with_the_number_of_steps():
    agent = OnPolicyMC().learn(blackjack(), 1)

    def peak(steps):
        tracemalloc.start()
        agent.learn(steps)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(20_000_000) < peak(200_000) + 10_000


@pytest.mark.parametrize(
    ("env", "error", "message"),
    [
        (Scripted([1, np.nan]), ValueError, "but got nan"),
        (Scripted([1, -np.inf]), ValueError, "but got -inf"),
        (Scripted([1, 2], observation=2), ValueError, r"2 is not in Discrete\(2\)"),
        (Scripted([1, 2], observation=-1), ValueError, r"-1 is not in Discrete\(2\)"),
        (Scripted([1, RuntimeError("unplugged")]), RuntimeError, "unplugged"),
    ],
)
def test_a_faulty_environment_leaves_what_was_learnt_intact(env, error, message):
    agent = OnPolicyMC(seed=0).learn(Scripted([1, 2]), 10)
    before = snapshot(agent)
    with pytest.raises(error, match=message):
        agent.learn(env, 10)
    assert snapshot(agent) == before
    assert agent.learn(Scripted([5]), 1).ep_info_buffer == [{"r": 5, "l": 1}]


def test_verbose_prints_figures_and_stays_compiled(capsys):
    agent = UCB1(verbose=1).learn(gym.make("KArmedBandit-v0", means=[2], sigma=0), 100, log_interval=25)
    lines = capsys.readouterr().out.splitlines()
    assert agent.compiled
    assert len(lines) == 4
    assert "time/total_timesteps=100" in lines[-1]
    assert "rollout/ep_rew_mean=2.0" in lines[-1]


class EvenActionsOnly(gym.Wrapper):
    """FrozenLake in which a state allows two of the actions, and fails on the others."""

    def __init__(self):
        super().__init__(gym.make("FrozenLake-v1"))

    def _masked(self, state):
        self.mask = np.roll([1, 0, 1, 0], state).astype(np.int8)
        return {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        self.env.reset(seed=seed)
        self.unwrapped.s = (options or {}).get("state", 0)
        return self.unwrapped.s, self._masked(self.unwrapped.s)

    def step(self, action):
        assert self.mask[action]
        *outcome, _ = self.env.step(action)
        return *outcome, self._masked(outcome[0])


@every_agent
@pytest.mark.parametrize("vector", [False, True])
def test_action_masks_are_respected_when_asked(name, vector):
    env = gym.vector.SyncVectorEnv([EvenActionsOnly] * 3) if vector else EvenActionsOnly()
    agent = make_agent(name)
    if "policy" in agent.policies:
        agent = type(agent)([0.1, 0.2, 0.3, 0.4], seed=0)
    agent.learn(env, 500, use_action_mask=True)
    assert agent.visit_counts(0)[::2].sum() > 0
    assert agent.action_probabilities(0)[1::2].tolist() == [0, 0]
    assert agent.predict(0, deterministic=True)[0] in (0, 2)
    agent.learn(
        gym.make_vec("FrozenLake-v1", 2) if vector and not agent.rules.start else "FrozenLake-v1", 5000
    )
    assert agent.visit_counts(0)[1::2].sum() > 0 or name == "ExploreThenCommit"


def test_asking_for_a_mask_that_is_not_there_is_an_error():
    with pytest.raises(ValueError, match="gives no info"):
        QLearning().learn("FrozenLake-v1", 10, use_action_mask=True)
