"""The agent that plans each move by Monte Carlo tree search. The search itself is in `search.py`."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NoReturn, cast

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gym_mc.checks import whole_number
from gym_mc.jit import inline
from gym_mc.random import new_rng
from mc_agents.agent import Agent
from mc_agents.planning.planner import Branch, Planner
from mc_agents.planning.tree import Tree
from mc_agents.rules.actions import action_value, greedy, tried_value
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.estimates import PLAIN_CELL
from mc_agents.rules.memory import Array
from mc_agents.settings import setting
from mc_agents.state import AgentState

_AFFECT_SEARCHES = {"simulations", "c", "gamma", "rollout_policy", "seed", "max_episode_steps"}


@inline
def _learn_nothing(agent: Learner, episode: Episode) -> None:
    pass


@dataclass(eq=False, repr=False)
class MCTS(Agent):
    """Chooses each action by simulating what could follow it. It needs no training.

    A search depends only on the observation and the seed, so its result is kept and never worked out twice.

    Args:
        env: What to simulate: an environment with a known model, or its id. It is never stepped.
        simulations: How many to run for each observation.
        c: How much to explore, as a share of the range of values that the search has met.
        rollout_policy: What plays on from a new node. By default it takes any legal action.
        gamma: The discount. By default it is 1, or slightly less once a search has met a loop.
        max_episode_steps: How far to look ahead, if not as far as the environment's time limit.
    """

    env: Any = field(default=None, kw_only=False)
    simulations: int = setting(20_000, low=1, high=10_000_000, whole=True)
    _: KW_ONLY
    c: float = setting(2.0)
    rollout_policy: Any = None
    gamma: float | None = setting(None, high=1)

    rules = Rules(greedy(tried_value), after_episode=_learn_nothing, value=action_value)
    policies = ("rollout_policy",)
    cell = PLAIN_CELL
    memory: ClassVar = {"search_seed": Array(dtype="u8")}

    _planner = cast(Planner | None, None)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in _AFFECT_SEARCHES and self._is_bound:
            self._forget()
            if name == "seed":
                self._initialise(self._state)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_planner": None}

    def set_env(self, env: Any) -> None:
        """Choose what to simulate. An environment that cannot be is refused."""
        env = gym.make(env) if isinstance(env, str) else env
        planner = self._planner_for(env)
        super().set_env(env)
        self._forget()
        self._planner = planner

    def search_tree(self, observation: Any, depth: int = 2) -> list[Branch]:
        """The top `depth` levels of the search from one observation: a `Branch` for each action tried."""
        index = self._state.observations.index(observation)
        return self._current_planner().branches(
            self._search(index), index, whole_number("depth", depth, low=1)
        )

    def visit_counts(self, observation: Any) -> NDArray[np.int64]:
        """How often the search from an observation tried each action there."""
        self._states(observation)
        return super().visit_counts(observation)

    def learn(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            "MCTS has nothing to learn: it searches when it is asked. Call MCTS(env).predict(observation)."
        )

    def learn_in_stages(self, env: Any, counts: Iterable[float], *_: Any, **__: Any) -> Iterator[int]:
        """Yield each count and take no step, so that beside agents that learn its curve is a level line."""
        self.set_env(self.env if env is None else env)
        return (int(count) for count in counts)

    def _initialise(self, state: AgentState) -> None:
        state.memory["search_seed"][:] = new_rng(self.seed, "search")

    def _states(self, observation: Any) -> NDArray[Any]:
        indices, Q = super()._states(observation), self._state.Q
        for index in np.unique(indices[~Q["count"][indices].any(axis=-1)]).tolist():
            found = self._search(index).choices[index]
            Q["value"][index], Q["count"][index] = found["value"], found["count"]
        return indices

    def _search(self, index: int) -> Tree:
        rng = new_rng(np.random.SeedSequence([self._state.memory["search_seed"].item(), index]))
        settings = self._settings[0]
        return self._current_planner().search(
            index, int(self.simulations), settings["c"], settings["gamma"], rng
        )

    def _current_planner(self) -> Planner:
        if self.env is None:
            raise ValueError("MCTS needs an environment to simulate: MCTS(env), or MCTS.load(path, env).")
        if self._planner is None:
            self._planner = self._planner_for(self.env)
        return self._planner

    def _planner_for(self, env: Any) -> Planner:
        return Planner(env, self.rollout_policy, self.max_episode_steps)

    def _forget(self) -> None:
        self._planner = None
        self._state.Q["value"] = self._state.Q["count"] = 0
