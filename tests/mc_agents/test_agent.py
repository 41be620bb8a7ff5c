"""What every agent promises, whatever its algorithm."""

import copy
import pickle
import random
import re
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import joblib
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support import Scripted, blackjack, both_drivers, every_agent, loops, make_agent, snapshot

from gym_mc.jit import inline
from mc_agents import UCB1, Agent, EpsilonGreedy, MCPrediction, OffPolicyMC, OnPolicyMC, QLearning
from mc_agents.rules.actions import EPSILON_GREEDY
from mc_agents.rules.base import NO_ACTION, Rules
from mc_agents.settings import epsilon_setting

COIN = random.Random(0)


@every_agent
def test_accessors_take_one_observation_or_a_batch(name):
    agent = make_agent(name).learn(blackjack(), 2000)
    batch = np.array([(13, 2, 1), (20, 10, 0), (16, 7, 0)])
    for method in agent.state_value, agent.action_values, agent.action_probabilities, agent.visit_counts:
        np.testing.assert_allclose(method(batch), [method(hand) for hand in batch])
        np.testing.assert_array_equal(method((13, 2, 1)), method(batch[0]))
    for deterministic in True, False:
        action, state = agent.predict(batch[0], deterministic=deterministic)
        assert (action.shape, state) == ((), None)
        assert agent.predict(batch[:1], deterministic=deterministic)[0].shape == (1,)
    assert agent.action_probabilities(batch).sum(axis=1) == pytest.approx(1)


@every_agent
@both_drivers
def test_one_seed_gives_one_result_whatever_happens_between(name, wrap):
    straight = make_agent(name).learn(wrap(loops()), total_episodes=400)
    env, interrupted = wrap(loops()), make_agent(name)
    for _ in range(4):
        interrupted.learn(env, total_episodes=100, progress_bar=True)
        interrupted.predict([0, 1, 2])
        interrupted.action_probabilities(0)
        env.reset()
    assert snapshot(interrupted) == snapshot(straight)
    assert snapshot(make_agent(name, seed=1).learn(wrap(loops()), total_episodes=400)) != snapshot(straight)


@every_agent
def test_a_copy_learns_on_like_the_original(name):
    agent = make_agent(name).learn(loops(), 100)
    copies = copy.copy(agent), copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))
    assert len({str(snapshot(each.learn(300))) for each in (agent, *copies)}) == 1


@both_drivers
@pytest.mark.parametrize("unit", ["timesteps", "episodes"])
def test_learning_in_stages_ends_where_one_call_does(wrap, unit):
    staged, straight = (OnPolicyMC(epsilon=lambda remaining: remaining, seed=0) for _ in range(2))
    stages = staged.learn_in_stages(wrap(loops()), [0, 7, 333, 1000], unit)
    assert [getattr(staged, f"num_{unit}") for _ in stages][:3] == [0, 7, 333]
    assert snapshot(staged) == snapshot(straight.learn(wrap(loops()), **{f"total_{unit}": 1000}))


def test_a_copy_has_settings_of_its_own():
    agent = OnPolicyMC(seed=0).learn(blackjack(), 10_000)
    twin = copy.copy(agent)
    twin.epsilon = 1
    assert [each.action_probabilities((20, 10, 0))[0] for each in (agent, twin)] == pytest.approx([0.95, 0.5])


def test_an_agent_learns_in_a_worker_that_gets_its_tables_read_only():
    agent = QLearning(env=loops(), seed=0)
    [learnt] = joblib.Parallel(2, max_nbytes=0)([joblib.delayed(agent.learn)(500)])
    assert snapshot(learnt) == snapshot(agent.learn(500))


def test_every_way_to_call_learn():
    expected = snapshot(OnPolicyMC(seed=0).learn(blackjack(), 1000))
    assert snapshot(OnPolicyMC(seed=0).learn("BlackjackInfinite-v0", 1e3)) == expected
    assert snapshot(OnPolicyMC(env=blackjack(), seed=0).learn(1000)) == expected
    assert snapshot(OnPolicyMC(env=blackjack(), seed=0).learn(total_timesteps=1000)) == expected


def test_counters_reset_unless_told_not_to_and_learning_is_kept():
    agent = QLearning().learn(loops(), 100).learn(50)
    assert agent.num_timesteps == 50
    assert agent.learn(25, reset_num_timesteps=False).num_timesteps == 75
    assert agent.visit_counts([0, 1, 2]).sum() == 175


@both_drivers
def test_a_schedule_runs_from_1_to_0_over_the_whole_count(wrap):
    seen = []
    agent = QLearning(epsilon=lambda remaining: seen.append(remaining) or 0.1).learn(wrap(loops()), 1000)
    assert (seen[0], seen[-1]) == (1, 0.01)
    assert seen == sorted(seen, reverse=True)
    seen.clear()
    agent.learn(1000, reset_num_timesteps=False)
    assert (seen[0], seen[-1]) == (0.5, 0.01)


def test_epsilon_is_shared_among_all_actions_and_can_be_changed():
    agent = OnPolicyMC(seed=0).learn(blackjack(), 10_000)
    assert agent.action_probabilities((20, 10, 0)) == pytest.approx([0.95, 0.05])
    agent.epsilon = 0.5
    assert agent.action_probabilities((20, 10, 0)) == pytest.approx([0.75, 0.25])


def test_greedy_prefers_a_tried_action_however_bad():
    agent = UCB1(n_arms=3, c=1)
    agent.update(1, -5.0)
    assert agent.predict(0, deterministic=True)[0] == 1
    assert agent.action_probabilities(0).tolist() == [0.5, 0, 0.5]


@both_drivers
def test_ties_break_at_random_while_learning(wrap):
    env = wrap(gym.make("KArmedBandit-v0", means=[0.0] * 4, sigma=0))
    counts = OnPolicyMC(epsilon=0, seed=0).learn(env, 4000).visit_counts(0)
    assert np.abs(counts - 1000).max() < 4.5 * np.sqrt(4000 * 0.25 * 0.75)


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=30))
def test_an_estimate_is_the_sample_mean(rewards):
    agent = UCB1(n_arms=1)
    agent.update([0] * len(rewards), rewards)
    assert agent.action_values(0)[0] == pytest.approx(np.mean(rewards), abs=1e-6)


class Guess(gym.Env):
    """Pays 1 for action 6 on one observation, and for action 5 on the others."""

    action_space = spaces.Discrete(2, start=5)

    def __init__(self, space):
        self.observation_space = space
        space.seed(0)
        self.special = space.sample()

    def reset(self, *, seed=None, options=None):
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == 5 + (str(self.shown) == str(self.special))), True, False, {}


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[1, 1], [4, -2]]),
        spaces.MultiBinary(3),
        spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)]),
        spaces.Dict(b=spaces.Discrete(2, start=7), a=spaces.Tuple([spaces.Discrete(3)])),
    ],
    ids=str,
)
def test_any_discrete_space_is_learnt_and_saved(space, tmp_path):
    env = Guess(space)
    OffPolicyMC(seed=0).learn(env, 600).save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent", env=env)
    for _ in range(30):
        assert env.step(agent.predict(env.reset()[0], deterministic=True)[0])[1] == 1


def test_a_new_algorithm_needs_no_change_to_a_driver():
    @inline
    def keep_last(agent, state, action, reward, next_state, terminated):
        agent.Q[state, action].value = reward
        return NO_ACTION

    @dataclass(kw_only=True, eq=False, repr=False)
    class KeepLast(Agent):
        epsilon: float = epsilon_setting(1.0)
        rules = Rules(EPSILON_GREEDY, after_step=keep_last)

    agent = KeepLast(seed=0).learn(gym.make("KArmedBandit-v0", means=[1, 2], sigma=0), 50)
    assert agent.compiled
    assert agent.action_values(0).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: OnPolicyMC(epsilon=1.5), "epsilon must be a number from 0 to 1"),
        (lambda: OnPolicyMC(epsilon=np.nan), "epsilon must be"),
        (lambda: OnPolicyMC(gamma=lambda _: 1), "gamma must be"),
        (lambda: OnPolicyMC(step_size=0), "step_size must be above 0"),
        (lambda: OnPolicyMC(first_visit="no"), "first_visit must be"),
        (lambda: OnPolicyMC(seed=-1), "seed must be"),
        (lambda: OnPolicyMC(epsilon=lambda left: left - 0.5).learn(loops(), 1000), "its schedule gave"),
        (lambda: OffPolicyMC(epsilon=0.1, behavior=[0.5, 0.5]), "not both"),
        (lambda: setattr(OffPolicyMC(behavior=[0.5, 0.5]), "epsilon", 0.1), "not both"),
        (lambda: setattr(UCB1(n_arms=3), "n_arms", 4), "n_arms cannot be set"),
        (
            lambda: MCPrediction(lambda _: COIN.randrange(2)).learn(loops(), 1),
            "not a draw",
        ),
        (lambda: OnPolicyMC().learn(100), "no environment"),
        (lambda: OnPolicyMC().learn(loops()), "either a number of timesteps"),
        (lambda: OnPolicyMC().learn(loops(), -1), "total_timesteps must be"),
        (lambda: OnPolicyMC().learn(loops(), 10.5), "whole number"),
        (lambda: OnPolicyMC().predict(0), "knows no spaces"),
        (lambda: OnPolicyMC(env="CartPole-v1"), "DiscretizeObservation"),
        (lambda: OnPolicyMC(env=Guess(spaces.MultiBinary(64))), "too large for a table"),
        (lambda: OnPolicyMC(env=loops()).learn(blackjack(), 10), "agent's observation space is Discrete"),
        (lambda: OnPolicyMC(env=loops()).predict(3), r"3 is not in Discrete\(3\)"),
        (lambda: OnPolicyMC(env=loops()).action_values([0, -1]), "-1 is not a whole number from 0 to 2"),
        (lambda: MCPrediction([0.5, 0.4]).learn(Scripted([1]), 1), "sum to 0.9"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_assigning_an_environment_checks_its_spaces():
    agent = QLearning().learn("FrozenLake-v1", 10)
    with pytest.raises(ValueError, match="observation space"):
        agent.env = gym.make("FrozenLake8x8-v1")
    agent.env.unwrapped.observation_space.n = 64
    with pytest.raises(ValueError, match="observation space"):
        agent.learn("FrozenLake8x8-v1", 10)


def test_estimates_keep_the_settings_that_they_were_made_under():
    agent = EpsilonGreedy(n_arms=2)
    agent.initial_value = 5
    assert agent.action_values(0).tolist() == [5, 5]
    learnt = MCPrediction([0.5, 0.5], gamma=0.9).learn(loops(), 10)
    learnt.gamma = 0.9
    with pytest.raises(ValueError, match=r"belongs to gamma=0\.9"):
        learnt.gamma = 0.5
    with pytest.raises(AttributeError, match="no parameter 'learning_rate'"):
        learnt.learning_rate = 0.1


@both_drivers
def test_copies_of_an_unseeded_agent_go_their_own_ways(wrap):
    agent = UCB1(c=1).learn(wrap(gym.make("KArmedBandit-v0")), 5)
    assert len({copy.deepcopy(agent).learn(5).ep_info_buffer[0]["r"] for _ in range(3)}) == 3


@every_agent
def test_an_agent_shows_only_what_the_manual_documents(name):
    manual = "".join(page.read_text("utf-8") for page in Path(__file__).parents[2].glob("docs/*.md"))
    public = [each for each in dir(make_agent(name)) if each[0] != "_"]
    assert [each for each in public if not re.search(rf"[`.(]{each}\b|, {each}=", manual)] == []
