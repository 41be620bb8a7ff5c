"""What every environment must do."""

import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

from gym_mc import FiniteMDPEnv

TEXTBOOK = ["Gambler-v0", "GridWorld-v0", "Racetrack-v0", "RandomWalk-v0"]
IDS = ["BlackjackInfinite-v0", "KArmedBandit-v0", *TEXTBOOK]
MAKERS = {
    "blackjack": lambda: gym.make(IDS[0]),
    "blackjack tuples": lambda: gym.make(IDS[0], observation="tuple", auto_hit=False),
    "bandit": lambda: gym.make(IDS[1]),
    "long bandit": lambda: gym.make(IDS[1], rewards="bernoulli", horizon=5),
    "table": lambda: FiniteMDPEnv([[[(0.5, 1, 1, False), (0.5, 0, 2, True)]] * 2] * 2, [0.5, 0.5]),
    "gambler": lambda: gym.make("Gambler-v0", goal=10),
    "grid": lambda: gym.make("GridWorld-v0", layout="S.\n.G", slip=0.2),
    "racetrack": lambda: gym.make("Racetrack-v0", track="..F\nSS#"),
    "walk": lambda: gym.make("RandomWalk-v0"),
}


@pytest.fixture(params=MAKERS)
def env(request):
    return MAKERS[request.param]()


def play(env, steps=60):
    history = []
    for step in range(steps):
        history.append(env.step(step % env.action_space.n))
        if history[-1][2]:
            history.append(env.reset())
    return tuple(history)


def test_importing_registers_and_loads_nothing_heavy():
    code = (
        "import sys, gymnasium\n"
        f"for name in {IDS}: env = gymnasium.make('gym_mc:' + name); env.reset(); env.step(0)\n"
        "print(sorted({'numba', 'scipy', 'matplotlib', 'torch', 'mc_agents'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_gymnasium_checker_gives_no_warning(env, recwarn):
    check_env(env)
    assert not recwarn.list


@pytest.mark.parametrize("env_id", IDS)
def test_sb3_checker_gives_no_warning(env_id, recwarn):
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    recwarn.clear()
    checker.check_env(gym.make(env_id, render_mode="rgb_array"), skip_render_check=False)
    assert not recwarn.list


SB3_SETTINGS = {
    "PPO": {"n_steps": 64, "n_epochs": 1},
    "A2C": {},
    "DQN": {"learning_starts": 32, "buffer_size": 99},
}


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("name", SB3_SETTINGS)
def test_sb3_trains_without_wrappers(env_id, name):
    algorithm = getattr(pytest.importorskip("stable_baselines3"), name)
    model = algorithm("MlpPolicy", env_id, seed=0, device="cpu", **SB3_SETTINGS[name])
    before = model.policy.parameters_to_vector()
    model.learn(64)
    assert np.any(model.policy.parameters_to_vector() != before)


def test_play_after_a_reset_depends_only_on_the_generator(env):
    env.reset(seed=1)
    play(env, 7)
    state = env.np_random.bit_generator.state
    first = env.reset(), play(env)
    env.np_random.bit_generator.state = state
    assert data_equivalence(first, (env.reset(), play(env)), exact=True)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_plays_on_like_the_original(env, clone):
    env.reset(seed=2)
    twin = clone(env)
    assert data_equivalence(play(env), play(twin), exact=True)


def test_stepping_outside_an_episode_is_refused(env):
    with pytest.raises(ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    while not env.step(env.action_space.sample())[2]:
        pass
    with pytest.raises(ResetNeeded, match="call reset"):
        env.step(0)


def test_bad_input_is_refused_and_changes_nothing(env):
    env.reset(seed=3)
    twin = copy.deepcopy(env)
    for action in (-1, env.action_space.n, 0.5, "1", None, np.array([0, 1])):
        with pytest.raises(ValueError, match="action must be an integer"):
            env.step(action)
    with pytest.raises(ValueError, match="is not in"):
        env.reset(seed=4, options={"state": 99})
    with pytest.raises(ValueError, match="not 'start'"):
        env.reset(seed=4, options={"start": 0})
    assert data_equivalence(play(env), play(twin), exact=True)


@pytest.mark.parametrize("action", [np.int8(1), np.array(1), True, np.True_])
def test_actions_may_be_any_kind_of_integer(env, action):
    if env.action_space.n == 1:
        action = action ^ action
    env.reset(seed=5)
    twin = copy.deepcopy(env)
    assert data_equivalence(env.step(action), twin.step(int(action)), exact=True)


def test_reset_and_step_give_the_same_info_keys(env):
    assert env.reset(seed=0)[1].keys() == env.step(0)[4].keys()


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
def test_rendering_is_repeatable_and_leaves_play_alone(env_id, mode):
    env, plain = gym.make(env_id, render_mode=mode), gym.make(env_id)
    for each in (env, plain):
        each.reset(seed=6)
    frame = env.render()
    assert np.array_equal(frame, env.render())
    action = {"Racetrack-v0": 8}.get(env_id, 0)  # one that changes the picture
    assert env.step(action)[1] == plain.step(action)[1]
    assert not np.array_equal(frame, env.render())
    assert data_equivalence((env.reset(), play(env)), (plain.reset(), play(plain)), exact=True)
