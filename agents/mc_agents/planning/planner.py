"""An environment made ready for tree search, and a search's result as plain objects."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from gym_mc.policies import policy_table
from gym_mc.random import Rng
from gym_mc.recognition import RecognisedEnv, UnknownEnvironment, recognise
from gym_mc.spaces import table_indexers
from gym_mc.worlds.table import table_world
from mc_agents.engine.bypass import recognised_copies
from mc_agents.engine.request import NO_LIMIT, Request
from mc_agents.planning.look_alikes import expected_visits, has_look_alikes, likely_states
from mc_agents.planning.search import Problem, searcher
from mc_agents.planning.tree import END, Tree, new_tree

# Where nothing else would end a rollout.
_ROLLOUT_LIMIT = 1000
# Python sees Ctrl-C only between chunks of simulations.
_CHUNK = 4096


@dataclass(frozen=True)
class Outcome:
    """What an action led to, and in what share of its tries. At an episode's end `observation` is None."""

    observation: Any
    share: float
    branches: list["Branch"]


@dataclass(frozen=True)
class Branch:
    """An action that a search tried, with its estimated value, and its outcomes from the commonest down."""

    action: Any
    count: int
    value: float
    outcomes: list[Outcome]


class Planner:
    """Runs searches in one environment's world."""

    def __init__(self, env: Any, rollout_policy: Any, max_episode_steps: int | None) -> None:
        known = _recognised(env)
        self._observations, self._actions = table_indexers(
            known.env.observation_space, known.env.action_space
        )
        self._world = world = known.world()
        if world.has_memory or not world.chosen_starts:
            raise ValueError(
                f"MCTS cannot search this {type(known.env).__name__}: what happens next depends on earlier "
                "episodes, as with a shoe of cards or drifting arms, and an observation does not show that."
            )
        limit = min(known.time_limit or NO_LIMIT, max_episode_steps or NO_LIMIT)
        self._visits = None
        with suppress(UnknownEnvironment):  # a world need not have a table
            if has_look_alikes(known.model):
                self._model, self._world = known.model, table_world(known.model)
                self._visits = expected_visits(known.model, limit)

        decisions = world.decision_observations
        self._legal = np.zeros((self._observations.size, self._actions.size), bool)
        self._legal[decisions] = True if world.legal is None else world.legal[decisions]
        if self._world.dynamics.legal:
            raise ValueError("MCTS needs one action mask for each observation, but look-alike states differ.")
        policy = "uniform" if rollout_policy is None else rollout_policy
        bounds = policy_table(policy, self._observations, self._actions, decisions, self._legal[decisions])
        bounds = bounds.cumsum(axis=1)
        self._rollout_policy = np.ones(self._legal.shape)
        self._rollout_policy[decisions] = bounds / bounds[:, -1:]
        self._limits = limit, _ROLLOUT_LIMIT if limit == NO_LIMIT else limit

    def search(self, observation: int, simulations: int, c: float, gamma: float, rng: Rng) -> Tree:
        """The tree from an observation. It is empty if no episode can call for an action there."""
        n_states = self._observations.size if self._visits is None else self._model.n_states
        tree = new_tree(n_states, *self._legal.shape, simulations)
        if not self._legal[observation].any():
            return tree
        roots = np.empty(0, np.int64)
        if self._visits is not None:
            roots = likely_states(self._model, self._visits, observation)
        policies = self._legal, self._rollout_policy
        problem = Problem(self._world.data, *policies, len(roots) > 0, *self._limits, c, gamma)
        search = searcher(self._world.dynamics).typed_for(problem, tree, observation, roots, _CHUNK, rng)
        for done in range(0, simulations, _CHUNK):
            search(problem, tree, observation, roots, min(_CHUNK, simulations - done), rng)
        return tree

    def branches(self, tree: Tree, observation: int, depth: int) -> list[Branch]:
        """The tree's top levels, as a player would see them."""
        if depth == 0:
            return []
        nodes = np.flatnonzero(tree.nodes["observation"] == observation)
        return [
            Branch(
                self._actions.element(action), int(count), value, self._outcomes(tree, nodes, action, depth)
            )
            for action, (count, value) in enumerate(tree.choices[observation][["count", "value"]].tolist())
            if count
        ]

    def _outcomes(self, tree: Tree, nodes: Any, action: int, depth: int) -> list[Outcome]:
        counts: Counter[int | None] = Counter()
        for place in tree.edges["first_outcome"][nodes, action].tolist():
            while place:
                count, node, place = tree.outcomes[place].item()
                counts[None if node == END else int(tree.nodes["observation"][node])] += int(count)
        return [
            Outcome(
                None if seen is None else self._observations.element(seen),
                count / counts.total(),
                [] if seen is None else self.branches(tree, seen, depth - 1),
            )
            for seen, count in counts.most_common()
        ]


def _recognised(env: Any) -> RecognisedEnv:
    if not hasattr(env, "observation_space"):
        raise TypeError(f"Expected an environment or an id, not {env!r}.")
    if isinstance(env, gym.Env):
        try:
            return recognise(env, through_recorders=True)
        except UnknownEnvironment as reason:
            raise UnknownEnvironment(f"MCTS needs a model to simulate. {reason}") from None
    if copies := recognised_copies(env, Request("timesteps", [0], None), chooses_starts=False):
        return copies[0]
    raise UnknownEnvironment(
        "MCTS needs a model to simulate. Give it one environment in place of this vector."
    )
