"""Legal actions, and the spaces beyond `Discrete`."""

import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import every_agent, loops, make_agent, stepped

from gym_mc import exact
from mc_agents import Agent, QLearning


def test_masked_learning_is_compiled_and_knows_the_masks_of_unseen_states():
    agent, taxi = QLearning(seed=0).learn("Taxi-v4", 300, use_action_mask=True), gym.make("Taxi-v4").unwrapped
    states = np.array(exact.solve("Taxi-v4").observations).ravel()
    legal = np.array([taxi.action_mask(state) for state in states], bool)
    assert agent.compiled
    assert legal[np.arange(len(states)), agent.predict(states, deterministic=True)[0]].all()
    assert not agent.visit_counts(states)[~legal].any()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda make: make(),
        lambda make: stepped(make()),
        lambda make: gym.vector.SyncVectorEnv([lambda: stepped(make())] * 2),
    ],
    ids=["compiled", "stepping", "vector"],
)
def test_an_environments_own_mask_is_obeyed_unasked(wrap):
    counts = (
        QLearning(epsilon=1, seed=0)
        .learn(wrap(lambda: gym.make("Gambler-v0", goal=6)), 2000)
        .visit_counts([1, 2])
    )
    assert (counts > 0).tolist() == [[False, True, False, False], [False, True, True, False]]


@every_agent
def test_predict_takes_masks_for_that_call_alone(name):
    agent = make_agent(name).learn(loops(), 200)
    before = agent.action_probabilities([0, 1, 2])
    for deterministic in True, False:
        actions = agent.predict([0, 0, 1, 1], deterministic=deterministic, action_masks=[[0, 1], [1, 0]] * 2)[
            0
        ]
        assert actions.tolist() == [1, 0, 1, 0]
    assert agent.predict(2, action_masks=np.array([False, True]))[0] == 1
    np.testing.assert_array_equal(agent.action_probabilities([0, 1, 2]), before)
    with pytest.raises(ValueError, match="allows no action"):
        agent.predict(0, action_masks=[0, 0])


class Dials(gym.Env):
    """Pays for setting two dials to what it shows. The first dial may not be 0."""

    observation_space, action_space = spaces.Box(1, 2, (2,), np.int32), spaces.MultiDiscrete([3, 4])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers(1, 3, 2, np.int32)
        return self.shown, {}

    def action_masks(self):
        return [False, True, True] + [True] * 4

    def step(self, action):
        assert action[0] != 0
        return self.shown, np.array([float((action == self.shown).all())]), True, False, {}


@pytest.mark.parametrize("vector", [False, True])
def test_integer_boxes_and_multidiscrete_actions_with_sb3_contribs_masks(vector):
    def scalar():
        return gym.wrappers.TransformReward(Dials(), lambda reward: reward.item())

    env = gym.vector.SyncVectorEnv([scalar] * 2) if vector else Dials()
    QLearning(epsilon=1, seed=0).learn(env, 1000).save(file := io.BytesIO())
    assert Agent.load(file).predict([[1, 2], [2, 1]], deterministic=True)[0].tolist() == [[1, 2], [2, 1]]


def test_sb3_contribs_evaluation_passes_its_masks():
    evaluation = pytest.importorskip("sb3_contrib.common.maskable.evaluation")
    env = gym.wrappers.TransformReward(Dials(), lambda reward: reward.item())
    mean, _ = evaluation.evaluate_policy(QLearning(env=env), env, warn=False)
    assert mean == 0
