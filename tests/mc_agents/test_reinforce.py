import gymnasium as gym
import numpy as np
import pytest
from support import LOOPS, Scripted

from gym_mc import FiniteMDPEnv, exact
from mc_agents import REINFORCE


class Recorded(gym.Wrapper):
    def reset(self, **options):
        self.actions = []
        return super().reset(**options)

    def step(self, action):
        self.actions.append(action)
        return super().step(action)


@pytest.mark.parametrize("baseline", [False, True])
def test_the_textbooks_update(baseline):
    rewards, env = np.array([1.0, -2.0, 4.0]), Recorded(Scripted([1.0, -2.0, 4.0]))
    sizes = {"step_size": 0.1, "baseline_step_size": 0.3}
    agent = REINFORCE(textbook=True, gamma=0.5, baseline=baseline, seed=0, **sizes)
    theta, v = np.zeros(2), 0.0
    for _ in range(5):
        agent.learn(env, total_episodes=1)
        for t, action in enumerate(env.actions):
            G = rewards[t:] @ 0.5 ** np.arange(3 - t)
            delta, v = G - baseline * v, v + 0.3 * (G - v)
            theta += 0.1 * 0.5**t * delta * (np.eye(2)[action] - np.exp(theta) / np.exp(theta).sum())
    np.testing.assert_allclose(agent.action_probabilities(0), np.exp(theta) / np.exp(theta).sum())
    assert agent.state_value(0) == pytest.approx(v)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "CliffWalking-v1"])
def test_defaults_come_within_a_tenth_of_the_best(env):
    agent, best = REINFORCE(seed=0).learn(env, 10_000_000), exact.solve(env).best_return
    assert exact.evaluate(env, agent).mean_return > best - 0.1 * abs(best)


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_the_scale_of_rewards_changes_nothing(scale):
    def policy(scale):
        P = [[[(p, s, r * scale, end) for p, s, r, end in row[a]] for a in row] for row in LOOPS.values()]
        return REINFORCE(seed=0).learn(FiniteMDPEnv(P, [1, 0, 0]), 5000).action_probabilities([0, 1, 2])

    np.testing.assert_array_equal(policy(scale), policy(1))


def test_it_finds_the_short_corridors_random_policy():
    """Example 13.1: the three states look alike, and the best policy goes right 59% of the time."""

    class ShortCorridor(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.place = 0
            return 0, {}

        def step(self, action):
            self.place = max(self.place + (2 * action - 1) * (-1 if self.place == 1 else 1), 0)
            return 0, -1.0, self.place == 3, False, {}

    agent = REINFORCE(textbook=True, step_size=2**-12, baseline_step_size=2**-6, seed=0)
    agent.learn(ShortCorridor(), total_episodes=3000)
    assert agent.action_probabilities(0)[1] == pytest.approx(0.586, abs=0.06)
