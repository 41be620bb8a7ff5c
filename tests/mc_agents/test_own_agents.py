"""Agents written as the manual's page on extending describes."""

import io
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from support import blackjack, chain, loops, stepped

from gym_mc import exact
from gym_mc.digest import digest, ingredients
from gym_mc.jit import CompileError, inline, unpack
from gym_mc.random import uniform
from mc_agents import AGENTS, Agent
from mc_agents.engine.cursors import stepper
from mc_agents.rules.actions import EPSILON_GREEDY, argmax, epsilon_greedy
from mc_agents.rules.base import Rules, opened
from mc_agents.rules.memory import Array
from mc_agents.settings import setting

agent_class = dataclass(kw_only=True, eq=False, repr=False)


@inline
def first(agent, state, action):
    return agent.Q[state, action].first


@inline
def second(agent, state, action):
    return agent.Q[state, action].second


@inline
def mean_of_both(agent, state, action):
    return (first(agent, state, action) + second(agent, state, action)) / 2


@inline
def double_update(agent, state, action, reward, next_state, terminated):
    cell, later = agent.Q[state, action], 0.0 if terminated else 0.99
    if uniform(agent.rng) < 0.5:
        cell.first += (
            reward + later * second(agent, next_state, argmax(first, agent, next_state)) - cell.first
        )
    else:
        cell.second += (
            reward + later * first(agent, next_state, argmax(second, agent, next_state)) - cell.second
        )


@agent_class
class DoubleQ(Agent):
    epsilon: float = setting(0.5)
    rules = Rules(epsilon_greedy(mean_of_both), after_step=double_update)
    cell_fields = (("first", "f8"), ("second", "f8"))


def test_predictions_and_values_follow_an_agents_own_score():
    agent = DoubleQ(seed=0).learn("Taxi-v4", 3_000_000)
    assert exact.evaluate("Taxi-v4", agent).mean_return == pytest.approx(7.93)
    assert agent.action_values(16).max() == agent.state_value(16) == 20


@inline
def count_start(agent, state):
    agent.memory.events[0] += 1


@inline
def count_step(agent, state, action, reward, next_state, terminated, truncated):
    agent.episode.steps[0] += 1
    agent.memory.events[1] += truncated
    agent.memory.longest[0] = max(agent.memory.longest[0], agent.episode.steps[0])


@inline
def check_length(agent, episode):
    agent.memory.events[2] += len(episode.steps) == agent.episode.steps[0]
    agent.Q[0, 0].value += episode.steps[0].state + len(episode.steps)


@agent_class
class Counting(Agent):
    epsilon: float = setting(1.0)
    n: int = setting(3, whole=True)
    rules = Rules(EPSILON_GREEDY, check_length, count_step, on_episode_start=count_start)
    memory = {"events": Array("n"), "longest": Array(), "steps": Array(dtype="i8", per_episode=True)}  # noqa: RUF012


def cut_chain():
    return gym.wrappers.TimeLimit(chain(9), 4)


@pytest.mark.parametrize(
    "make_env",
    [
        cut_chain,
        lambda: stepped(cut_chain()),
        lambda: gym.vector.SyncVectorEnv([lambda: stepped(cut_chain())] * 2),
    ],
    ids=["compiled", "stepping", "vector"],
)
def test_hooks_hear_of_starts_and_cuts_and_each_episode_has_its_own_memory(make_env):
    agent = Counting(seed=0).learn(make_env(), 10)
    starts, cuts, right_lengths = agent._state.memory["events"]
    assert (agent.num_timesteps, cuts, right_lengths) == (10, 2, 2)
    assert starts in (3, 4)
    assert agent._state.memory["longest"] == 4


def test_an_episode_in_progress_is_saved_with_its_steps_and_memory():
    Counting(seed=0).learn(cut_chain(), 6).save(file := io.BytesIO())
    resumed, straight = Agent.load(file).learn(cut_chain(), 10), Counting(seed=0).learn(cut_chain(), 16)
    assert resumed._state.memory["events"].tolist() == straight._state.memory["events"].tolist() == [4, 4, 4]
    assert resumed.action_values(0)[0] == straight.action_values(0)[0]


def test_a_setting_that_sizes_memory_changes_only_before_learning():
    agent = Counting(env=cut_chain())
    agent.n = 7
    assert agent.learn(5)._state.memory["events"].shape == (7,)
    with pytest.raises(ValueError, match="belongs to n=7"):
        agent.n = 9


@inline
def misspelt(agent, state, action, reward, next_state, terminated):
    agent.Q[state, action].value += reward
    agent.Q[state, action].vlaue *= 0.5


@inline
def calls_misspelt(agent, state, action, reward, next_state, terminated):
    misspelt(agent, state, action, reward, next_state, terminated)


@inline
def allocates(agent, state, action, reward, next_state, terminated):
    agent.Q[state, action].value = np.zeros(3)[0]


@inline
def too_few(agent, state, action, reward):
    pass


def undecorated(agent, state, action, reward, next_state, terminated):
    pass


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (
            calls_misspelt,
            r"(?s)^misspelt cannot be compiled, at line \d+ of .*test_own_agents.py.*vlaue \*= 0.5",
        ),
        (allocates, r"(?s)^allocates cannot be compiled.*np.zeros\(3\)"),
        (too_few, r"after_step rule too_few, at line \d+ .* must take \(agent, state"),
        (undecorated, "undecorated.* needs the decorator"),
    ],
)
def test_a_mistake_in_a_rule_is_told_briefly_with_its_line(rule, message):
    @agent_class
    class Mistaken(Agent):
        epsilon: float = setting(0.1)
        rules = Rules(EPSILON_GREEDY, after_step=rule)

    with pytest.raises(CompileError, match=message) as raised:
        Mistaken().learn(loops(), 1)
    assert len(str(raised.value).splitlines()) <= 3


@inline
def returns_no_action(agent, state, action, reward, next_state, terminated):
    return next_state + 10**7


def test_an_action_out_of_range_and_a_missing_decorator_are_errors():
    class Undecorated(Agent):
        epsilon: float = setting(0.1)
        rules = Rules(EPSILON_GREEDY, after_step=returns_no_action)

    with pytest.raises(TypeError, match="needs the decorator @dataclass"):
        Undecorated()
    with pytest.raises(ValueError, match="out of range"):
        agent_class(Undecorated)(seed=0).learn(chain(5), 10)


@inline
def sum_features(agent, state, action, reward, next_state, terminated):
    agent.memory.total[0] += agent.episode.features[0] - reward
    agent.Q[0, action].count += 1


@inline
def feature_of(agent, state, action):
    return agent.episode.features[action]


@agent_class
class Contextual(Agent):
    epsilon: float = setting(0.0)
    rules = Rules(epsilon_greedy(feature_of), after_step=sum_features)
    memory = {"features": Array("features", per_episode=True), "total": Array()}  # noqa: RUF012


class PaysFirstFeature(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (2,), np.float64), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.random(2)
        return self.shown, {}

    def step(self, action):
        assert action == self.shown.argmax()
        reward = self.shown[0]
        return self.reset()[0], reward, False, self.np_random.random() < 0.3, {}


@pytest.mark.parametrize("mode", [None, *gym.vector.AutoresetMode])
def test_rules_see_the_features_that_they_acted_on(mode):
    env = (
        gym.vector.SyncVectorEnv([PaysFirstFeature] * 3, autoreset_mode=mode) if mode else PaysFirstFeature()
    )
    agent = Contextual(seed=0).learn(env, total_episodes=30)
    assert agent._state.memory["total"] == 0
    assert agent.predict([[0.1, 0.9], [0.7, 0.2]])[0].tolist() == [1, 0]
    with pytest.raises(ValueError, match="NaN"):
        agent.predict([np.nan, 0])
    with pytest.raises(ValueError, match="Box of features"):
        Contextual(env=blackjack())


@pytest.mark.parametrize("kind", [*AGENTS.values(), DoubleQ, Counting])
def test_every_agents_code_can_be_cached(kind):
    for rule in stepper(kind().rules if isinstance(kind.rules, property) else kind.rules):
        assert digest(ingredients(lambda: (rule, opened, unpack)))  # noqa: B023
