"""The part of `Agent` that checks its parameters, and makes its state from them and its spaces."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from itertools import count
from os import PathLike
from typing import Any, ClassVar, cast

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gym_mc.checks import MAX_REWARD, whole_number
from gym_mc.spaces import Floats, Indices
from mc_agents.engine.algorithm import Algorithm, RewardRange
from mc_agents.rules.base import Rules
from mc_agents.rules.checks import check_rules
from mc_agents.rules.estimates import CELL
from mc_agents.rules.memory import Array
from mc_agents.schedules import schedules_of
from mc_agents.settings import Setting, field_names, settings_dtype, settings_of
from mc_agents.state import AgentState, Layout

Fields = tuple[tuple[str, str], ...]

_definitions = count()


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    env: Any = None
    seed: int | None = None
    verbose: int = 0
    tensorboard_log: str | PathLike[str] | None = None
    max_episode_steps: int | None = None
    compiled: bool = field(default=False, init=False)

    rules: ClassVar[Rules]
    # The fields that every cell starts with, the further ones of Q and V, and those of V alone.
    cell: ClassVar[Fields] = CELL
    cell_fields: ClassVar[Fields] = ()
    state_fields: ClassVar[Fields] = ()
    # Further arrays, by name.
    memory: ClassVar[Mapping[str, Array]] = {}
    # The parameters that hold policies.
    policies: ClassVar[tuple[str, ...]] = ()

    # Whether copies that learn side by side can be merged, by `rules.merging`.
    _merges: ClassVar[bool] = False
    _bound_state = cast(AgentState | None, None)
    _definition: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        cls._definition = next(_definitions)  # a notebook may define a class again

    def __post_init__(self) -> None:
        if self.env is not None:
            self.set_env(self.env)
        self._constructed = True

    def __setattr__(self, name: str, value: Any) -> None:
        if name in settings_of(type(self)):
            return self._change_setting(name, value)
        if name == "env" and value is not None and "_constructed" in vars(self):
            return self.set_env(value)
        if name == "max_episode_steps" and value is not None:
            value = whole_number(name, value, low=1)
        elif name == "seed":
            value = None if value is None else whole_number(name, value, high=1e100)
            if self._bound_state is not None:
                self._bound_state.reseed(value)
        elif name[0] != "_" and name not in field_names(type(self)):
            self._check_new_attribute(name)
        return super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Every copy owns its arrays. Without a seed it has random numbers of its own too."""
        vars(self).update(state, _settings=np.array(state.get("_settings", self._settings)))
        if self._bound_state is not None:
            self._bound_state = copy(self._bound_state)
            self._bound_state.settings = self._settings
            if self.seed is None:
                self._bound_state.reseed(None)
                self._bound_state.seeds_env = True  # a copied environment would repeat the original's draws

    def __repr__(self) -> str:
        shown = (f"{name}={vars(self)[name]!r}" for name in settings_of(type(self)) if name in vars(self))
        return f"{type(self).__name__}({', '.join(shown)})"

    def parameters(self) -> dict[str, Any]:
        """The arguments that would make an untrained agent like this one, apart from `env`."""
        names = (each.name for each in fields(self) if each.init and each.name != "env")
        return {name: vars(self)[name] if name in vars(self) else getattr(self, name) for name in names}

    def set_env(self, env: Any) -> None:
        """Choose what `learn` uses when it is given no environment."""
        env = gym.make(env) if isinstance(env, str) else env
        if not hasattr(env, "observation_space"):
            raise TypeError(f"Expected an environment, a vector environment or an id, not {env!r}.")
        prefix = "single_" if isinstance(env, gym.vector.VectorEnv) else ""
        self._bind(getattr(env, f"{prefix}observation_space"), getattr(env, f"{prefix}action_space"))
        vars(self)["env"] = env

    @property
    def observation_space(self) -> gym.Space[Any]:
        """The observations that the agent's tables are for."""
        return self._state.observations.space

    @property
    def action_space(self) -> gym.Space[Any]:
        """The actions that the agent's tables are for."""
        return self._state.actions.space

    @property
    def _state(self) -> AgentState:
        if self._bound_state is None:
            raise ValueError(
                "The agent knows no spaces yet: give it an environment, or a bandit agent n_arms."
            )
        return self._bound_state

    @property
    def _is_bound(self) -> bool:
        return self._bound_state is not None

    @cached_property
    def _settings(self) -> NDArray[Any]:
        """The settings as rules see them now."""
        return np.zeros(1, settings_dtype(type(self)))

    @property
    def _reward_range(self) -> tuple[float, float]:
        """The rewards that the agent can learn from."""
        return -MAX_REWARD, MAX_REWARD

    def _initialise(self, state: AgentState) -> None:
        """Fill in what does not start at zero."""

    def _tabulate_policies(self, states: Indices, afresh: bool = False) -> None:
        """Copy `policies` into the table for any of these states that is new, or `afresh` for all."""

    def _set_decision_states(self, states: Indices) -> None:
        """Called with all the states where an action can be taken, if the environment makes them known."""
        self._tabulate_policies(states)

    def _is_mergeable(self, memory: Any) -> bool:
        """Whether an agent that `_merges`, and has this memory, still takes plain averages."""
        return getattr(self, "step_size", None) is None

    def _after_merge(self, states: Indices) -> None:
        """Bring up to date any field that follows from the averages."""

    def _bind(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        """Make the tables for these spaces, or check that the existing ones fit them."""
        if self._bound_state is None:
            self._bound_state = self._new_state(observation_space, action_space)
        else:
            self._bound_state.check_spaces(observation_space, action_space)

    def _widen(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        """Move to these spaces, keeping all that was learnt of the observations and actions they share."""
        state = self._new_state(observation_space, action_space)
        state.take_over(self._state)
        self._bound_state = state

    def _new_state(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> AgentState:
        check_rules(self.rules)
        Q_fields = (*self.cell, *self.cell_fields)
        cells = _cell_dtype(Q_fields), _cell_dtype((*Q_fields, *self.state_fields))
        layout = Layout(*cells, self.rules.start is not None, self.memory)
        state = AgentState(observation_space, action_space, layout, self._settings, self.seed)
        self._initialise(state)
        return state

    def _algorithm(self) -> Algorithm:
        """The agent as the engine sees it."""
        return Algorithm(
            self.rules,
            RewardRange(*self._reward_range, self),
            self._set_decision_states,
            self._tabulate_policies if self.policies else None,
            schedules_of(settings_of(type(self)), vars(self), self._settings),
            self._is_mergeable if self._merges else None,
            self._after_merge,
        )

    def _check_rewards(self, rewards: Floats) -> None:
        RewardRange(*self._reward_range, self).check(rewards)

    def _moving_settings(self) -> dict[str, Setting]:
        """The settings whose value now is set by a schedule or by the rules."""
        given = vars(self)
        declared = settings_of(type(self)).items()
        return {name: each for name, each in declared if callable(given[name]) or each.is_chosen(given[name])}

    def _change_setting(self, name: str, value: Any) -> None:
        declared, state = settings_of(type(self))[name], self._bound_state
        encoded = declared.encode(name, value)
        # Memory is sized by some settings, and compiled code would index past its end.
        is_fixed = declared.fixed or any(name in array.shape for array in self.memory.values())
        remakes_state = state is not None and is_fixed and value != vars(self).get(name)
        if state is not None and remakes_state and state.has_learnt:
            raise ValueError(
                f"What the agent has learnt belongs to {name}={getattr(self, name)!r}. "
                "Make a new agent for another."
            )
        if state is not None and value is None and declared.is_chosen(vars(self).get(name)):
            return  # the rules keep what they have chosen
        self._settings[name], vars(self)[name] = encoded, value
        if declared.start is not None:
            self._settings[f"chooses_{name}"] = value is None
        if state is not None and remakes_state:
            self._bound_state = self._new_state(state.observations.space, state.actions.space)

    def _check_new_attribute(self, name: str) -> None:
        if name in ("rules", "cell", "cell_fields", "state_fields", "memory", "policies"):
            raise AttributeError(f"{name} belongs to the class. Set it in a subclass.")
        # A subclass from elsewhere may keep attributes of its own.
        if not hasattr(type(self), name) and type(self).__module__.startswith("mc_agents."):
            known = sorted(field_names(type(self)) - {"compiled"})
            raise AttributeError(
                f"{type(self).__name__} has no parameter {name!r}. It has {', '.join(known)}."
            )


@cache
def _cell_dtype(cell: Fields) -> np.dtype[Any]:
    return np.dtype(list(cell), align=True)
