from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from support import (
    Scripted,
    assert_within_errors,
    blackjack,
    chain,
    every_agent,
    leaning_to_stick,
    loops,
    make_agent,
    snapshot,
    stepped,
    stick_on_20,
)

from gym_mc import exact
from mc_agents import UCB1, MCExploringStarts, MCPrediction, OffPolicyMC, QLearning

STATES = np.arange(3)
KINDS = pytest.mark.parametrize("kind", [*AutoresetMode, "sb3"])


def vector_of(make_single, kind, n=4):
    def make_env():
        return stepped(make_single())

    if kind == "sb3":
        return pytest.importorskip("stable_baselines3.common.vec_env").DummyVecEnv([make_env] * n)
    return SyncVectorEnv([make_env] * n, autoreset_mode=kind)


@KINDS
def test_returns_never_run_across_episodes(kind):
    lengths = iter([2, 3, 4, 5])
    env = vector_of(lambda: Scripted([1] + [0] * (next(lengths) - 2) + [2]), kind)
    agent = MCPrediction([1, 0]).learn(env, total_episodes=50)
    assert agent.state_value(0) == 3
    assert agent.visit_counts(0).sum() == agent.num_episodes == 50


@KINDS
def test_truncated_returns_converge(kind):
    agent = MCPrediction(leaning_to_stick, gamma=0.8, seed=0).learn(vector_of(lambda: loops(3), kind), 25_000)
    truth = exact.evaluate(loops(), leaning_to_stick, gamma=0.8).state_value(STATES)
    assert_within_errors(agent.state_value(STATES), truth, agent.state_value_error(STATES))


@KINDS
def test_a_truncated_step_looks_at_where_it_stopped_and_not_at_the_reset(kind):
    env = vector_of(lambda: gym.wrappers.TimeLimit(Scripted([1, 1], observation=1), 1), kind)
    assert QLearning(seed=0).learn(env, 100).state_value(0) == 1


@KINDS
def test_exploring_starts_reach_every_pair(kind):
    agent = MCExploringStarts(seed=0).learn(vector_of(blackjack, kind), total_episodes=3000)
    assert np.count_nonzero(agent._state.Q["count"]) == 400


@KINDS
def test_exploring_starts_refuse_members_that_ignore_the_option(kind):
    with pytest.raises(ValueError, match="can start in a chosen state"):
        MCExploringStarts(seed=0).learn(vector_of(lambda: gym.make("FrozenLake-v1"), kind), 5000)


@KINDS
def test_masks_follow_each_member_through_resets(kind):
    env = vector_of(lambda: gym.make("Taxi-v4", max_episode_steps=7), kind)
    agent = QLearning(epsilon=1, seed=0).learn(env, 2000, use_action_mask=True)
    taxi = gym.make("Taxi-v4").unwrapped
    allowed = np.array([taxi.action_mask(state) for state in range(500)])
    assert agent.visit_counts(np.arange(500))[allowed == 1].sum() == 2000


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("observation", ["array", "tuple"])
def test_the_native_vector_environment_gives_right_values(mode, observation):
    env = gym.make_vec("BlackjackInfinite-v0", 512, autoreset_mode=mode, observation=observation)
    env = gym.vector.VectorWrapper(env)  # or it would not be stepped
    hands, truth = [(13, 2, 1), (20, 10, 0), (16, 7, 0)], exact.evaluate(blackjack(), stick_on_20)
    agent = MCPrediction(stick_on_20, seed=0).learn(env, 500_000)
    assert_within_errors(
        agent.state_value(hands), truth.state_value(np.array(hands)), agent.state_value_error(hands)
    )
    for control in OffPolicyMC(seed=0), MCExploringStarts(seed=0):
        assert (
            exact.evaluate(blackjack(observation=observation), control.learn(env, 500_000)).mean_return
            > -0.05
        )


@every_agent
def test_every_agent_keeps_its_budget_and_its_seed(name):
    first, second = (
        make_agent(name).learn(vector_of(loops, AutoresetMode.NEXT_STEP, 7), 100) for _ in range(2)
    )
    assert snapshot(first) == snapshot(second)
    assert first.num_timesteps >= 100 if first.rules.finishes() else first.num_timesteps == 100


def test_members_that_never_end_are_cut_off():
    agent = MCPrediction([0, 0, 0, 1], gamma=0.5).learn(
        gym.make_vec("CliffWalking-v1", 2, wrappers=[stepped]), 10, max_episode_steps=100
    )
    assert agent.num_timesteps == 200
    assert agent.state_value(36) == pytest.approx(-2)


def test_a_bad_reward_from_one_member_is_refused():
    scripts = iter([[1], [np.nan]])
    with pytest.raises(ValueError, match="but got nan"):
        QLearning().learn(SyncVectorEnv([lambda: Scripted(next(scripts))] * 2), 10)


@KINDS
def test_a_member_whose_episode_is_cut_starts_again(kind):
    agent = MCPrediction([1, 0], max_episode_steps=2).learn(
        vector_of(lambda: chain(5), kind), total_episodes=40
    )
    assert agent.visit_counts(np.arange(5))[:, 0].tolist() == [40, 40, 0, 0, 0]


class SleepingArms(gym.Env):
    """One observation, at which two of four arms are awake."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.awake = self.np_random.permutation([1, 1, 0, 0])
        return 0, {"action_mask": self.awake}

    def step(self, action):
        assert self.awake[action]
        return 0, 0.0, self.np_random.random() < 0.3, False, self.reset()[1]


@KINDS
def test_members_with_one_observation_each_keep_their_own_mask(kind):
    env = vector_of(SleepingArms, kind)
    assert UCB1(seed=0).learn(env, 1000, use_action_mask=True).visit_counts(0).min() > 200
    with pytest.raises(ValueError, match="one action mask for each observation"):
        MCPrediction([0.25] * 4, seed=0).learn(env, 1000, use_action_mask=True)


def test_infos_may_come_as_a_list():
    plain, wrapped = (vector_of(lambda: loops(2), AutoresetMode.SAME_STEP) for _ in range(2))
    learnt = [snapshot(QLearning(seed=0).learn(env, 200)) for env in (plain, DictInfoToList(wrapped))]
    assert learnt[0] == learnt[1]


class ResetsEveryCopy(gym.vector.VectorEnv):
    """Like Gymnasium's native CartPole, it ignores `reset_mask`. Copy i pays 1 for 3 + 4i steps."""

    num_envs, metadata = 2, {"autoreset_mode": AutoresetMode.NEXT_STEP}
    single_observation_space, single_action_space = gym.spaces.Discrete(8), gym.spaces.Discrete(2)
    observation_space = gym.spaces.MultiDiscrete([8, 8])

    def reset(self, *, seed=None, options=None):
        self.left = np.array([3, 7])
        return self.left.copy(), {}

    def step(self, actions):
        paid = self.left > 0
        self.left = np.where(paid, self.left - 1, [3, 7])
        return self.left.copy(), 1.0 * paid, self.left == 0, np.zeros(2, bool), {}


def test_a_vector_that_cannot_reset_one_copy_has_no_episode_spliced():
    agent = MCPrediction([1, 0], max_episode_steps=5).learn(ResetsEveryCopy(), total_episodes=40)
    assert {episode["l"] for episode in agent.ep_info_buffer} == {3, 5}
    assert agent.state_value([1, 2, 3]).tolist() == pytest.approx([1, 2, 3], abs=0.2)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_chosen_starts_leave_a_vectors_statistics_right(mode):
    env = RecordEpisodeStatistics(vector_of(lambda: chain(5), mode), buffer_length=1000)
    agent = MCExploringStarts(seed=0).learn(env, total_episodes=100)
    assert not Counter(episode["l"] for episode in agent.ep_info_buffer) - Counter(env.length_queue)


def test_sb3s_wrappers_see_every_reset():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

    def in_a_dict():
        space = gym.spaces.Dict(position=gym.spaces.Discrete(5))
        return gym.wrappers.TransformObservation(chain(5), lambda seen: {"position": seen}, space)

    env = vec_env.VecMonitor(vec_env.VecExtractDictObs(vec_env.DummyVecEnv([in_a_dict] * 3), "position"))
    MCPrediction([1, 0], max_episode_steps=2).learn(env, total_episodes=40)
    assert env.episode_count == 0
    assert env.episode_lengths.max() <= 2
    agent = MCExploringStarts(seed=0).learn(env, total_episodes=300)
    assert agent.action_values(np.arange(5)) == pytest.approx(1)


def test_a_worker_that_resets_itself_after_reset_adds_no_step():
    env, agent = (
        gym.vector.AsyncVectorEnv([lambda: Scripted([1])] * 2, shared_memory=False),
        QLearning(seed=0),
    )
    for _ in range(3):
        agent.learn(env, 10)
        assert agent.ep_info_buffer == [{"r": 1, "l": 1}] * 10
    env.close()


def test_each_new_vector_and_each_resume_gets_a_new_seed():
    agent, draws = UCB1(c=1, seed=0), set()
    for _ in range(5):
        arms = gym.vector.VectorWrapper(gym.make_vec("KArmedBandit-v0", 2, means=[0.0]))
        draws.add(agent.learn(arms, 2).ep_info_buffer[0]["r"])
    assert len(draws) == 5


def test_an_agent_and_a_native_vector_with_one_seed_are_independent():
    coins = gym.make_vec("KArmedBandit-v0", 4000, means=[0.5, 0.5], rewards="bernoulli")
    actions = MCPrediction([0.5, 0.5], env=coins, seed=0).predict(coins.reset(seed=0)[0])[0]
    assert coins.step(actions)[1][actions == 0].mean() == pytest.approx(0.5, abs=4.5 * 0.5 / np.sqrt(2000))


def test_a_bare_vector_of_known_copies_is_compiled():
    for env in gym.make_vec("BlackjackInfinite-v0", 8), gym.make_vec("FrozenLake-v1", 2):
        assert MCExploringStarts(seed=0).learn(env, 100).compiled
    short = QLearning().learn(gym.make_vec("BlackjackInfinite-v0", 2, max_episode_steps=1), 100)
    assert short.num_episodes == 100
