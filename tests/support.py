"""Environments, policies and checks that several test files share."""

import gymnasium as gym
import numpy as np
import pytest

from gym_mc import FiniteMDPEnv
from mc_agents import AGENTS

# The linear agents need rows of features and MCTS does not learn, so they have tests of their own.
every_agent = pytest.mark.parametrize(
    "name", [name for name in AGENTS if "features" not in AGENTS[name].memory and name != "MCTS"]
)


def stick_on_20(observation):
    return int(observation[0] < 20)


def leaning_to_stick(observation):
    return [0.75, 0.25]


def make_agent(name, **options):
    """Any agent, with a two-action policy to evaluate if it needs one."""
    needs_policy = "policy" in AGENTS[name].policies
    return AGENTS[name](*[leaning_to_stick] * needs_policy, **{"seed": 0, **options})


def blackjack(**options):
    return gym.make("BlackjackInfinite-v0", **options)


def stepped(env):
    """The same environment, where only the stepping driver can serve."""
    return gym.Wrapper(env)


both_drivers = pytest.mark.parametrize("wrap", [lambda env: env, stepped], ids=["compiled", "stepping"])

LOOPS = {
    0: {0: [(0.6, 0, 1.0, False), (0.4, 1, 0.0, False)], 1: [(0.5, 2, -1.0, False), (0.5, 2, 0.5, True)]},
    1: {0: [(0.7, 0, -0.5, False), (0.3, 1, 2.0, True)], 1: [(0.8, 2, 0.0, False), (0.2, 1, -2.0, True)]},
    2: {0: [(0.5, 1, -1.0, False), (0.5, 2, 0.0, True)], 1: [(0.3, 2, 1.0, False), (0.7, 0, 1.5, True)]},
}


def loops(max_episode_steps=None):
    """Three states that lead back to one another."""
    env = FiniteMDPEnv(LOOPS, [0.5, 0.25, 0.25])
    return env if max_episode_steps is None else gym.wrappers.TimeLimit(env, max_episode_steps)


def chain(length, last_reward=1.0):
    """Either action moves on, and the last step pays."""
    table = {
        state: {
            action: [
                (1.0, min(state + 1, length - 1), last_reward * (state == length - 1), state == length - 1)
            ]
            for action in (0, 1)
        }
        for state in range(length)
    }
    return FiniteMDPEnv(table, np.eye(1, length)[0])


class Scripted(gym.Env):
    """Pays these rewards in turn, always in state 0, and then ends. An exception among them is raised."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self, rewards, observation=0):
        self.script, self.observation = rewards, observation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = list(self.script)
        return 0, {}

    def step(self, action):
        reward = self.left.pop(0)
        if isinstance(reward, BaseException):
            raise reward
        return self.observation, reward, not self.left, False, {}


def snapshot(agent):
    """All that an agent has learnt."""
    return [table[name].tolist() for table in (agent._state.Q, agent._state.V) for name in ("value", "count")]


def assert_within_errors(estimates, truth, errors, z=4.5):
    estimates, truth, errors = np.broadcast_arrays(estimates, truth, errors)
    assert np.isfinite(errors).all()
    np.testing.assert_array_less(np.abs(estimates - truth), z * errors + 1e-9)
