import io
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import loops, snapshot

from gym_mc import FiniteMDPEnv, exact
from mc_agents import SARSA, Agent, DoubleQLearning, DynaQ, ExpectedSARSA, QLearning, TDPrediction, ope
from mc_agents.planning import model

MAKERS = {
    "expected": ExpectedSARSA,
    "double": DoubleQLearning,
    "n-step": partial(SARSA, n=4),
    "traces": partial(SARSA, trace_decay=0.8),
    "dyna": DynaQ,
    "sweeping": partial(DynaQ, prioritized=True),
}
each_maker = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
STATES = [0, 1, 2]


def reloaded(agent):
    agent.save(file := io.BytesIO())
    return Agent.load(io.BytesIO(file.getvalue()))


class Recorded(gym.Wrapper):
    """Keeps each episode as a list of `(state, action, reward, next_state, terminated)`."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes = []

    def reset(self, **options):
        self.state, info = super().reset(**options)
        self.episodes.append([])
        return self.state, info

    def step(self, action):
        result = super().step(action)
        self.episodes[-1].append((self.state, action, result[1], result[0], result[2]))
        self.state = result[0]
        return result


def taught(kind, seed, **options):
    """An agent's action values after some episodes, and those episodes."""
    agent = kind(epsilon=0.5, step_size=0.1, gamma=0.9, initial_value=0.5, seed=seed, **options)
    env = Recorded(loops())
    return agent.learn(env, total_episodes=20).action_values(STATES), filter(None, env.episodes)


some_seeds = settings(max_examples=10, deadline=None, derandomize=True)


@some_seeds
@given(st.integers(0, 999))
def test_expected_sarsas_updates_are_the_books(seed):
    (learnt, episodes), Q = taught(ExpectedSARSA, seed), np.full((3, 2), 0.5)
    for s, a, reward, s2, ended in (step for episode in episodes for step in episode):
        Q[s, a] += 0.1 * (reward + 0.9 * (not ended) * (Q[s2].max() + Q[s2].mean()) / 2 - Q[s, a])
    np.testing.assert_allclose(learnt, Q)


@some_seeds
@given(st.integers(0, 999), st.integers(1, 6))
def test_n_step_sarsas_updates_are_the_books(seed, n):
    (learnt, episodes), Q = taught(SARSA, seed, n=n), np.full((3, 2), 0.5)
    for steps in episodes:
        for t, (s, a, *_) in enumerate(steps):
            G = sum(0.9**k * step[2] for k, step in enumerate(steps[t : t + n]))
            G += 0.9**n * Q[steps[t + n][:2]] if t + n < len(steps) else 0
            Q[s, a] += 0.1 * (G - Q[s, a])
    np.testing.assert_allclose(learnt, Q)


@some_seeds
@given(st.integers(0, 999), st.floats(0.01, 1))
def test_traced_sarsas_updates_are_the_books(seed, trace_decay):
    (learnt, episodes), Q = taught(SARSA, seed, trace_decay=trace_decay), np.full((3, 2), 0.5)
    for steps in episodes:
        z = np.zeros((3, 2))
        for t, (s, a, reward, _, ended) in enumerate(steps):
            z *= 0.9 * trace_decay
            z[s, a] += 1
            Q += 0.1 * (reward + (0 if ended else 0.9 * Q[steps[t + 1][:2]]) - Q[s, a]) * z
    np.testing.assert_allclose(learnt, Q, atol=1e-7)


def test_sarsa_takes_n_or_traces():
    with pytest.raises(ValueError, match="only one of them"):
        SARSA(n=2, trace_decay=0.5)


def test_double_q_learning_is_not_taken_in_by_noise():
    """The book's Example 6.7: going left leads to many noisy actions, each worth -0.1."""
    noisy = [(0.5, 1, 0.9, True), (0.5, 1, -1.1, True)]
    start = {0: [(1.0, 1, 0.0, False)], 1: [(1.0, 0, 0.0, True)]}
    env = FiniteMDPEnv({0: start, 1: dict.fromkeys(range(10), noisy)}, [1.0, 0.0])

    def share_left(kind):
        agents = (kind(step_size=0.1, seed=seed).learn(env, total_episodes=100) for seed in range(50))
        return np.mean([agent.visit_counts(0)[0] for agent in agents]) / 100

    assert share_left(DoubleQLearning) < 0.35 < 0.6 < share_left(QLearning)


@each_maker
@pytest.mark.parametrize("env", ["FrozenLake-v1", "Taxi-v4"])
def test_defaults_come_close_to_the_best(make, env):
    agent = make(seed=0)
    agent.learn(env, 30_000 if isinstance(agent, DynaQ) else 1_000_000)
    assert exact.evaluate(env, agent).mean_return > 0.95 * exact.solve(env).mean_return


@pytest.mark.parametrize(
    "make", [*MAKERS.values(), partial(TDPrediction, "uniform", trace_decay=0.9)], ids=[*MAKERS, "prediction"]
)
def test_resuming_in_mid_episode_is_exact(make):
    env = gym.make("FrozenLake-v1")
    whole, parts = make(seed=0).learn(env, 3000), make(seed=0).learn(env, 7)
    for steps in 500, 1002, 1491:
        parts = reloaded(parts).learn(env, steps, reset_num_timesteps=False)
    assert snapshot(parts) == snapshot(whole)


def test_dyna_q_without_planning_is_q_learning():
    dyna, plain = (
        each.learn("FrozenLake-v1", 5000) for each in (DynaQ(planning_steps=0, seed=0), QLearning(seed=0))
    )
    assert snapshot(dyna)[:2] == snapshot(plain)[:2]


@some_seeds
@given(st.integers(0, 999), st.booleans())
def test_dyna_q_solves_the_task_that_its_counts_describe(seed, prioritized):
    env = Recorded(loops())
    agent = DynaQ(planning_steps=3000, prioritized=prioritized, epsilon=1, gamma=0.9, seed=seed).learn(
        env, 100
    )
    Q, steps = agent.action_values(STATES), [step for episode in env.episodes for step in episode]
    for pair in {step[:2] for step in steps}:
        targets = [r + 0.9 * (not ended) * Q[s2].max() for s, a, r, s2, ended in steps if (s, a) == pair]
        assert Q[pair] == pytest.approx(np.mean(targets), abs=1e-6)


def test_sweeping_carries_a_reward_back_at_once():
    env = FiniteMDPEnv(
        {s: {0: [(1.0, (s + 1) % 50, float(s == 49), s == 49)]} for s in range(50)}, np.eye(50)[0]
    )
    swept, drawn = (
        DynaQ(planning_steps=50, prioritized=each, seed=0).learn(env, 50) for each in (True, False)
    )
    assert (swept.state_value(0), drawn.state_value(0)) == (1, 0)


def test_a_full_model_still_finds_the_values(monkeypatch):
    monkeypatch.setattr(model, "_OUTCOMES_PER_PAIR", 0)
    monkeypatch.setattr(model, "_FEWEST_OUTCOMES", 2)
    agent = DynaQ(gamma=0.9, planning_steps=2, seed=0).learn(loops(), 300_000)
    np.testing.assert_allclose(
        agent.action_values(STATES), exact.solve(loops(), gamma=0.9).action_values(STATES), atol=0.1
    )


@pytest.mark.parametrize("kind", [ExpectedSARSA, DoubleQLearning, DynaQ])
def test_a_log_teaches_the_values_and_learning_goes_on_from_them(kind):
    agent = kind(gamma=0.9, epsilon=0.2, seed=0).learn_from(ope.collect(loops(), "uniform", 30_000, seed=0))
    policy = agent.action_probabilities(STATES) if kind is ExpectedSARSA else agent
    truth = exact.evaluate(loops(), policy, gamma=0.9)
    np.testing.assert_allclose(agent.action_values(STATES), truth.action_values(STATES), atol=0.1)
    np.testing.assert_allclose(
        agent.learn(loops(), 100).action_values(STATES), truth.action_values(STATES), atol=0.2
    )


def test_dyna_qs_model_follows_its_labels_when_a_log_adds_some():
    def log(places, moves, rewards):
        rows = {"episode": [0] * len(places), "observation": places, "action": moves, "reward": rewards}
        return ope.read_log(rows | {"propensity": [0.5] * len(places)})

    agent = DynaQ(gamma=0.5, planning_steps=500, seed=0).learn_from(log(["m", "n"], ["x", "y"], [0.0, 1.0]))
    agent = reloaded(agent.learn_from(log(["a", "n"], ["b", "y"], [0.0, 3.0]), passes=1))
    assert agent.state_value(["a", "m", "n"]) == pytest.approx([1, 1, 2])


def test_a_damaged_model_is_refused(monkeypatch):
    monkeypatch.setattr("mc_agents.planning.model_based.outcomes_of", lambda _: np.array([[0.0, 0, 3, 1]]))
    with pytest.raises(ValueError, match="out of range"):
        reloaded(DynaQ(seed=0).learn(loops(), 100))


def test_a_released_file_of_a_users_expected_sarsa_opens_as_ours_without_their_class():
    """In a new process, where no other test has defined the class."""
    script = f"""
import json, numpy as np
from mc_agents import Agent, ExpectedSARSA
folder = {str(Path(__file__).parent / "saved" / "1" / "cases")!r}
agent, expected = Agent.load(folder + "/own_class"), json.load(open(folder + "/expected.json"))["own_class"]
assert type(agent) is ExpectedSARSA
assert (agent.textbook, agent.gamma, agent.epsilon, agent.step_size) == (True, 1, 0.1, 0.5)
for name in "state_value", "action_values", "visit_counts", "action_probabilities":
    np.testing.assert_allclose(getattr(agent, name)([0, 1, 2]), expected[name])
"""
    subprocess.run([sys.executable, "-c", script], check=True)
