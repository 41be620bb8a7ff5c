"""Monte Carlo tree search: Sutton & Barto, section 8.11.

Actions are selected by UCT (Kocsis & Szepesvári 2006). Values are backed up from the best action, as in
MaxUCT (Keller & Helmert 2013), so they do not pay for the search's own exploring.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gym_mc.jit import Kernel, inline
from gym_mc.random import Rng, integer, uniform
from gym_mc.spaces import Flags, Floats, Indices
from gym_mc.worlds.base import Dynamics
from mc_agents.planning.tree import END, MOST_NEW_OUTCOMES, UNTRIED, Tree, back_up, note_outcome, value_range
from mc_agents.rules.estimates import UNSET

# On loops the default discount looks this many steps ahead for each node.
_HORIZON_PER_NODE = 20
_SHARING_A_BACKUP = 8


class Problem(NamedTuple):
    """What to search, and how.

    Attributes:
        data: The world's.
        legal: For each observation and action, whether it may be taken.
        rollout_policy: For each observation, the actions' cumulative probabilities, ending in exactly 1.
        has_look_alikes: Whether nodes go by the world's states, and not by observations.
        time_limit: The steps after which an episode ends.
        rollout_limit: The most steps of a rollout.
    """

    data: Any
    legal: Flags
    rollout_policy: Floats
    has_look_alikes: bool
    time_limit: int
    rollout_limit: int
    c: float
    gamma: float


@inline
def select(problem: Problem, tree: Tree, observation: int, bonus: float, rng: Rng) -> int:
    """An untried action, or else the one with the highest Q + bonus·uncertainty, which is UCT's at a leaf."""
    best, top = 0, -math.inf
    for action in range(tree.choices.shape[1]):
        choice = tree.choices[observation, action]
        # An untried action gets a random rank above all the others.
        score = choice.value + bonus * choice.uncertainty if choice.count else 1e300 * (1 + uniform(rng))
        is_better = (score > top) & problem.legal[observation, action]
        best, top = (action, score) if is_better else (best, top)
    return best


@cache
def searcher(dynamics: Dynamics) -> Kernel:
    """`search(problem, tree, observation, roots, simulations, rng)`, compiled for one kind of world."""
    reset, step, observe = dynamics.reset, dynamics.step, dynamics.observe

    @inline
    def roll_out(problem: Problem, state: int, steps: int, gamma: float, rng: Rng) -> float:
        G, discount = 0.0, 1.0
        for _ in range(min(steps, problem.rollout_limit)):
            draw, action = uniform(rng), 0
            for bound in problem.rollout_policy[observe(problem.data, state)]:
                action += bound <= draw
            state, reward, terminated = step(problem.data, state, action, rng)
            G, discount = G + discount * reward, discount * gamma
            if terminated:
                break
        return G

    @inline
    def node_of(problem: Problem, state: int) -> Any:
        return np.uint64(1 + (state if problem.has_look_alikes else observe(problem.data, state)))

    @inline
    def expand(problem: Problem, tree: Tree, node: int, state: int) -> None:
        new = tree.nodes[node]
        new.observation, new.exploration, new.last_simulation = observe(problem.data, state), 1.0, -1
        new.uncertainty = UNTRIED
        tree.totals[0].nodes += 1

    @inline
    def simulate(problem: Problem, tree: Tree, state: int, most_steps: int, rng: Rng) -> None:
        totals, node, depth, length = tree.totals[0], node_of(problem, state), 0, 0
        known_outcomes, c = totals.outcomes, problem.c * (value_range(tree) or 1.0)
        while node != END and depth < most_steps and totals.outcomes < known_outcomes + MOST_NEW_OUTCOMES:
            here = tree.nodes[node]
            if here.last_simulation == 0:  # the root
                expand(problem, tree, node, state)
            is_revisit = here.last_simulation == totals.simulations
            here.last_simulation, totals.has_loops = totals.simulations, totals.has_loops | is_revisit
            tree.path[length], length = node, length + (not is_revisit)

            # Selection
            action = select(problem, tree, here.observation, c * here.exploration, rng)
            state, reward, terminated = step(problem.data, state, action, rng)
            depth += 1
            reached = END if terminated or depth == problem.time_limit else node_of(problem, state)
            is_new = reached != END and tree.nodes[reached].last_simulation == 0
            if is_new:
                # Expansion, and simulation by the rollout policy
                expand(problem, tree, reached, state)
                steps_left = problem.time_limit - depth
                tree.nodes[reached].value = roll_out(problem, state, steps_left, totals.gamma, rng)
            note_outcome(tree, node, action, reward, reached)
            node = END if is_new else reached

        # Backup. Simulations that meet nothing new change little, so a few share that of the longest.
        if totals.outcomes > known_outcomes or totals.simulations % _SHARING_A_BACKUP == 0:
            for t in range(length - 1, -1, -1):
                back_up(tree, tree.path[t], problem.legal, c)

    def search(problem: Problem, tree: Tree, observation: int, roots: Indices, count: int, rng: Rng) -> None:
        totals = tree.totals[0]
        for _ in range(count):
            totals.simulations += 1
            totals.gamma = problem.gamma
            if problem.gamma == UNSET:  # undiscounted, going round a loop could tie with making progress
                totals.gamma = 1 - totals.has_loops / (_HORIZON_PER_NODE * max(totals.nodes, 10))
            # Loops could keep a simulation in the tree for ever. Half get a step for every four nodes, a
            # quarter twice as many, and so on.
            most_steps = (totals.nodes // 4 + 1) * min(totals.simulations & -totals.simulations, 1024)
            state = roots[integer(rng, len(roots))] if len(roots) else reset(problem.data, observation, rng)
            simulate(problem, tree, state, most_steps, rng)

    return Kernel(search)
