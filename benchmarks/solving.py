"""`exact.solve` beside QuantEcon's modified policy iteration, on the same models and to the same accuracy."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import Row
from scipy.sparse import csr_array

from gym_mc import FiniteMDPEnv, exact

# The error that both may leave, as a share of the largest value.
ACCURACY = 1e-10

# A sparse matrix with a row for each state and action, and a table of rewards.
Arrays = tuple[Any, Any]


def arrays_of(next_state: Any, probability: Any, reward: Any) -> Arrays:
    """From tables indexed by state, action and outcome."""
    probability = np.broadcast_to(probability, next_state.shape)
    offsets = np.arange(0, next_state.size + 1, next_state.shape[2], dtype=np.int32)
    entries = probability.flatten(), next_state.ravel().astype(np.int32), offsets
    transitions = csr_array(entries, shape=(len(offsets) - 1, len(next_state)))
    transitions.sum_duplicates()
    return transitions, (probability * reward).sum(axis=2)


def random_graph(n_states: int, n_actions: int = 4, n_outcomes: int = 5) -> Arrays:
    rng, shape = np.random.default_rng(0), (n_states, n_actions, n_outcomes)
    probability = rng.dirichlet(np.ones(n_outcomes), shape[:2])
    return arrays_of(rng.integers(n_states, size=shape), probability, rng.random((*shape[:2], 1)))


def grid(n_states: int, rewards: str, slip: float = 0.1) -> Arrays:
    """A square on which a move may slip to either side. The far corner is an absorbing goal."""
    side = round(n_states**0.5)
    row, column = np.divmod(np.arange(side * side)[:, None, None], side)
    way = (np.arange(4)[:, None] + [0, 1, 3]) % 4
    row, column = row + np.array([-1, 0, 1, 0])[way], column + np.array([0, 1, 0, -1])[way]
    next_state = row.clip(0, side - 1) * side + column.clip(0, side - 1)
    next_state[-1] = goal = side * side - 1
    reward = {
        "step cost": np.full(next_state.shape, -1.0),
        "goal reward": 1.0 * (next_state == goal),
        "random rewards": np.random.default_rng(0).random(side * side)[next_state],
    }[rewards]
    reward[-1] = 0
    return arrays_of(next_state, [1 - 2 * slip, slip, slip], reward)


def quantecon_solver(arrays: Arrays, gamma: float) -> Callable[[float], Any] | None:
    """A function from the error allowed to the values."""
    try:
        from quantecon.markov import DiscreteDP
    except ImportError:
        return None
    transitions, reward = arrays
    problem = DiscreteDP(
        reward.ravel(), transitions, gamma, *np.divmod(np.arange(reward.size), reward.shape[1])
    )
    # Its values are within half of epsilon of the truth.
    return lambda error: problem.solve("mpi", epsilon=2 * error, max_iter=10**6).v


SHAPES: dict[str, Callable[[int], Arrays]] = {
    "random graph": random_graph,
    "grid with a step cost": partial(grid, rewards="step cost"),
    "grid with a goal reward": partial(grid, rewards="goal reward"),
    "grid with random rewards": partial(grid, rewards="random rewards"),
}


def side_by_side(shape: str, n_states: int, gamma: float, rounds: int) -> Row:
    """Each round solves a new environment, so that nothing is kept from the one before."""
    arrays = SHAPES[shape](n_states)
    n_states = len(arrays[1])
    peer, ours, theirs = quantecon_solver(arrays, gamma), np.inf, np.inf
    for _ in range(rounds):
        env = FiniteMDPEnv.from_arrays(*arrays, np.arange(n_states) == 0)
        start = time.perf_counter()
        solution = exact.solve(env, gamma)
        ours = min(ours, time.perf_counter() - start)
        if peer is not None:
            states = env.model.decision_states
            values = solution.state_value(states)
            error, start = ACCURACY * abs(values).max(), time.perf_counter()
            peer_values = peer(error)
            theirs = min(theirs, time.perf_counter() - start)
            np.testing.assert_allclose(values, peer_values[states], rtol=0, atol=2 * error)
    name = f"solve, {shape}, {n_states:,} states, gamma {gamma}"
    return Row(name, 1 / ours, "solves/s", "QuantEcon", None if peer is None else 1 / theirs, "2x")


def warm_up() -> None:
    for shape in SHAPES:
        side_by_side(shape, 1000, 0.9, 1)


def measure() -> Iterator[Row]:
    warm_up()
    for shape in SHAPES:
        for n_states, rounds in ((1000, 9), (10_000, 3), (100_000, 5 if shape == "random graph" else 1)):
            for gamma in (0.9, 0.99, 0.999):
                yield side_by_side(shape, n_states, gamma, rounds)


def million() -> Iterator[Row]:
    """A few minutes, nearly all of them QuantEcon's."""
    warm_up()
    for shape, rounds in (("random graph", 3), ("grid with a step cost", 1), ("grid with a goal reward", 1)):
        for gamma in (0.9, 0.999):
            yield side_by_side(shape, 1_000_000, gamma, rounds)
