"""What it costs to give an environment a model, and how fast learning is afterwards."""

import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np
from harness import Row, rates
from scipy import sparse

from gym_mc import FiniteMDPEnv, tabulate
from gym_mc.envs.textbook.tracks import LEFT
from gym_mc.tabulation.chance import Script
from mc_agents import OnPolicyMC


class StudentRacetrack(gym.Env[Any, Any]):
    """The book's exercise as it is usually written, with arrays, a step counter and a trajectory."""

    def __init__(self) -> None:
        self.track = np.array([list(row) for row in LEFT.split()])
        self.starts = np.argwhere(self.track == "S")
        self.observation_space = gym.spaces.MultiDiscrete([*self.track.shape, 5, 5])
        self.action_space = gym.spaces.Discrete(9)

    def restart(self) -> None:
        self.position = self.starts[self.np_random.integers(len(self.starts))].copy()
        self.velocity = np.zeros(2, int)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.restart()
        self.steps, self.trajectory = 0, []
        return np.concatenate([self.position, self.velocity]), {}

    def step(self, action: int) -> Any:
        self.steps += 1
        if self.np_random.random() >= 0.1:
            velocity = np.clip(self.velocity + np.array(divmod(action, 3)) - 1, 0, 4)
            self.velocity = velocity if velocity.any() else self.velocity
        (row, column), (up, right), finished = self.position, self.velocity, False
        for part in range(1, max(up, right) + 1):
            share = part / max(up, right)
            self.position = np.array([row - round(up * share), column + round(right * share)])
            if self.position[0] < 0 or self.track[tuple(self.position)] == "#":
                self.restart()
                break
            if finished := self.track[tuple(self.position)] == "F":
                break
        self.trajectory.append(tuple(self.position))
        return np.concatenate([self.position, self.velocity]), -1.0, finished, False, {"steps": self.steps}


class BareGrid(gym.Env[Any, Any]):
    """A step about as cheap as one can be, which is the worst case for the ratio."""

    observation_space, action_space = gym.spaces.Discrete(150 * 150), gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.row = self.column = 0
        return 0, {}

    def step(self, action: int) -> Any:
        if self.np_random.random() < 0.9:
            down, right = ((-1, 0), (0, 1), (1, 0), (0, -1))[action]
            self.row, self.column = min(max(self.row + down, 0), 149), min(max(self.column + right, 0), 149)
        return self.row * 150 + self.column, -1.0, self.row == self.column == 149, False, {}


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def step_seconds(env: gym.Env[Any, Any], steps: int = 20_000) -> float:
    """The time of one `step` in random play, without the resets."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    env.reset(seed=0)
    start = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            start += seconds(env.reset)
    return (time.process_time() - start) / steps


def cost(name: str, env: gym.Env[Any, Any]) -> Row:
    """One call is needed for each state, action and branch. Surveys and checks count as overhead."""
    needed, list_outcomes = 0, Script.outcomes

    def counting(script: Script, run: Callable[[], Any], method: str) -> Any:
        def counted() -> Any:
            nonlocal needed
            needed += 1
            return run()

        return list_outcomes(script, counted, method)

    step = step_seconds(env)
    with patch.object(Script, "outcomes", counting):
        taken = seconds(lambda: tabulate(env))
    step = min(step, step_seconds(env))
    return Row(f"tabulate: {name}", taken, "s", f"its {needed:,} steps", needed * step, "2x at most")


def arrays(name: str, n_states: int, outcomes: int, is_dense: bool) -> Row:
    rng, n_rows = np.random.default_rng(0), 4 * n_states
    weights = rng.random((n_rows, outcomes))
    columns = (rng.integers(n_states, size=(n_rows, 1)) + np.arange(outcomes)) % n_states
    entries = (
        (weights / weights.sum(axis=1, keepdims=True)).ravel(),
        (np.repeat(np.arange(n_rows), outcomes), columns.ravel()),
    )
    transitions = sparse.csr_matrix(entries, shape=(n_rows, n_states))
    if is_dense:
        transitions = transitions.toarray().reshape(n_states, 4, n_states)
    rewards, start = rng.random((n_states, 4)), np.full(n_states, 1 / n_states)
    ours, copying = rates(
        [
            lambda: FiniteMDPEnv.from_arrays(transitions, rewards, start),
            lambda: (transitions.copy(), rewards.copy()),
        ],
        1,
        5,
    )
    return Row(f"from_arrays: {name}", 1000 / ours, "ms", "copying them", 1000 / copying, "3x at most")


def measure() -> Iterator[Row]:
    yield cost("a racetrack written with NumPy", StudentRacetrack())
    yield cost(
        "rainy Taxi with a fickle passenger", gym.make("Taxi-v4", is_rainy=True, fickle_passenger=True)
    )
    yield cost("a 150 by 150 grid with a three-line step", BareGrid())
    yield cost("Blackjack-v1", gym.make("Blackjack-v1"))

    def learning(env: gym.Env[Any, Any], steps: int) -> Callable[[], object]:
        return lambda: OnPolicyMC(seed=0).learn(env, steps)

    table = tabulate(StudentRacetrack())
    tabulated, written = rates(
        [learning(env, 10_000_000) for env in (table, gym.make("Racetrack-v0"))], 10_000_000, 2
    )
    (stepped,) = rates([learning(StudentRacetrack(), 50_000)], 50_000, 2)
    yield Row("learning on the tabulated racetrack", tabulated, "steps/s", "Racetrack-v0", written, "1x")
    yield Row(
        "learning on the tabulated racetrack", tabulated, "steps/s", "the same, stepped", stepped, "about 90x"
    )

    yield arrays("dense, 2,000 states, 5 outcomes", 2_000, 5, is_dense=True)
    yield arrays("dense, 1,500 states, no zeros", 1_500, 1_500, is_dense=True)
    yield arrays("sparse, 100,000 states, 5 outcomes", 100_000, 5, is_dense=False)
    yield arrays("sparse, 1,000,000 states, 5 outcomes", 1_000_000, 5, is_dense=False)
