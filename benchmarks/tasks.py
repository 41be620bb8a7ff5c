"""Tasks with loops, on which the control agents' defaults are judged."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from gym_mc import FiniteMDPEnv

Task = Callable[[], gym.Env[Any, Any]]


def grid(layout: str, limit: int | None = None, slip: float = 0.0, **rewards: float) -> Task:
    options = {"layout": layout, "slip": slip, "rewards": rewards}
    return partial(gym.make, "GridWorld-v0", max_episode_steps=limit, **options)


def maze(side: int, seed: int) -> str:
    """Winding passages one cell wide, dug by a depth-first search, with the goal far from the start."""
    rng, cells, path = np.random.default_rng(seed), np.full((side, side), "#"), [(0, 0)]
    cells[0, 0] = "S"
    while path:
        row, column = path[-1]
        near = ((row - 2, column), (row + 2, column), (row, column - 2), (row, column + 2))
        if undug := [cell for cell in near if min(cell) >= 0 and max(cell) < side and cells[cell] == "#"]:
            path.append(cell := undug[rng.integers(len(undug))])
            cells[cell] = cells[(row + cell[0]) // 2, (column + cell[1]) // 2] = "."
        else:
            path.pop()
    cells[-1, -1] = "G"
    return "\n".join(map("".join, cells))


def ice(side: int, seed: int) -> str:
    """An open field where one cell in ten is a hole."""
    cells = np.where(np.random.default_rng(seed).random((side, side)) < 0.1, "H", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    return "\n".join(map("".join, cells))


def random_graph(states: int, seed: int, ending: float, limit: int | None = None) -> gym.Env[Any, Any]:
    """Each of four actions leads to three random states, or ends the episode. Rewards have both signs."""
    rng = np.random.default_rng(seed)

    def outcomes() -> list[tuple[float, int, float, bool]]:
        chances = [*(1 - ending) * rng.dirichlet(np.ones(3)), ending]
        return [(p, int(rng.integers(states)), rng.normal(), i == 3) for i, p in enumerate(chances) if p]

    env = FiniteMDPEnv([[outcomes() for _ in range(4)] for _ in range(states)], np.eye(1, states)[0])
    return gym.wrappers.TimeLimit(env, limit) if limit else env


def ring(states: int, limit: int) -> gym.Env[Any, Any]:
    """Every action moves one state on. The one that matches the state's parity pays 1."""
    table = [
        [[(1.0, (state + 1) % states, float(action == state % 2), False)] for action in (0, 1)]
        for state in range(states)
    ]
    return gym.wrappers.TimeLimit(FiniteMDPEnv(table, np.full(states, 1 / states)), limit)


def waiting(chance: float, cost: float, cash: float, limit: int) -> gym.Env[Any, Any]:
    """Wait for a prize of 10, which comes with this chance at each step, or take the cash."""
    table = [[[(1 - chance, 0, -cost, False), (chance, 0, 10.0, True)], [(1.0, 0, cash, True)]]]
    return gym.wrappers.TimeLimit(FiniteMDPEnv(table, [1.0]), limit)


STANDARD: dict[str, Task] = {
    "lake": partial(gym.make, "FrozenLake-v1"),
    "8x8 lake": partial(gym.make, "FrozenLake8x8-v1"),
    "cliff": partial(gym.make, "CliffWalking-v1"),
    "Taxi": partial(gym.make, "Taxi-v4"),
    "windy grid": partial(gym.make, "GridWorld-v0", layout="windy"),
    "racetrack": partial(gym.make, "Racetrack-v0"),
}
FURTHER: dict[str, Task] = {
    "maze, goal pays 1e-6": grid(maze(21, 11), step=0, goal=1e-6),
    "slippery maze, steps cost 1e6": grid(maze(17, 12), slip=0.2, step=-1e6),
    "ice with holes, 300 steps": grid(ice(14, 13), 300, slip=0.2, step=0, goal=1, hole=-1),
    "corridor of 150 with a lure": grid(f"HS{'.' * 148}G", step=0, goal=1, hole=0.5),
    "corridor of 60, 80 steps": grid(f"S{'.' * 59}G", 80, slip=0.1, step=0, goal=1),
    "gambler": partial(gym.make, "Gambler-v0"),
    "gambler, favourable coin": partial(gym.make, "Gambler-v0", p_heads=0.55),
    "random graph": partial(random_graph, 60, 14, ending=0.04),
    "random graph with no end, 100 steps": partial(random_graph, 30, 15, ending=0, limit=100),
    "random graph with a rare end, 100 steps": partial(random_graph, 30, 15, ending=0.001, limit=100),
    "ring of 50 with no end, 10 steps": partial(ring, 50, limit=10),
    "long free wait": partial(waiting, 0.002, cost=0, cash=5, limit=10_000),
    "long wait at a cost": partial(waiting, 0.002, cost=0.001, cash=5, limit=10_000),
}
