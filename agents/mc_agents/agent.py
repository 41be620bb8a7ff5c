"""The base of every agent: Stable-Baselines3's interface over an algorithm's rules."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from numbers import Number
from os import PathLike
from typing import IO, Any, ClassVar, Literal, Self, cast

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gym_mc.checks import MAX_REWARD, whole_number
from gym_mc.spaces import Floats, Indices
from mc_agents import saving
from mc_agents.engine import training
from mc_agents.engine.kernels import KernelMaker, greedy_actions, machine_code, policy_rows, sampled_actions
from mc_agents.engine.lanes import TALLY
from mc_agents.reporting import Reporting
from mc_agents.rules.base import Rules
from mc_agents.rules.estimates import CELL
from mc_agents.settings import settings_dtype, settings_of
from mc_agents.state import AgentState

File = str | PathLike[str] | IO[bytes]


@dataclass(kw_only=True, eq=False, repr=False)
class Agent(Reporting):
    """A tabular agent. A subclass supplies `rules` and declares its parameters with `setting`.

    Every method that takes an observation takes a batch too, and then gives one result for each.

    Args:
        env: What `learn` uses when it is given none: an environment, a vector environment or an id.
        seed: Fixes the result. A stepped environment is seeded from it too.
        verbose: 1 prints progress figures while learning.
        tensorboard_log: A folder to write TensorBoard logs to.
        max_episode_steps: Where to cut an episode short. By default that is left to the environment's
            time limit, or is 100,000 steps if it has none.

    Attributes:
        compiled: Whether the last `learn` used the compiled driver.
    """

    env: Any = None
    seed: int | None = None
    verbose: int = 0
    tensorboard_log: str | PathLike[str] | None = None
    max_episode_steps: int | None = None
    compiled: bool = field(default=False, init=False)

    _bound_state = cast(AgentState | None, None)

    rules: ClassVar[Rules]
    # Fields that the cells of Q and V have beyond `CELL`, and further ones for those of V alone.
    cell_fields: ClassVar[tuple[tuple[str, str], ...]] = ()
    state_fields: ClassVar[tuple[tuple[str, str], ...]] = ()
    # The parameters that hold policies.
    policies: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        self.tally = np.zeros(1, TALLY)
        # Where the last driver stopped, so that the next can carry on as if it had not.
        self.bookmark: dict[str, Any] = {}
        if self.env is not None:
            self.set_env(self.env)

    def __setattr__(self, name: str, value: Any) -> None:
        if declared := settings_of(type(self)).get(name):
            self.settings[name] = declared.encode(name, value)
        elif name == "max_episode_steps" and value is not None:
            value = whole_number(name, value, low=1)
        elif name == "seed":
            value = None if value is None else whole_number(name, value, high=1e100)
            if self._bound_state is not None:
                self._bound_state.reseed(value)
                self.bookmark = {}
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Every copy owns its arrays."""
        vars(self).update(
            state, tally=np.array(state["tally"]), settings=np.array(state.get("settings", self.settings))
        )
        if self._bound_state is not None:
            self._bound_state = copy(self._bound_state)
            self._bound_state.settings = self.settings

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in settings_of(type(self)))
        return f"{type(self).__name__}({', '.join(shown)})"

    def learn(
        self,
        env: Any = None,
        total_timesteps: Any = None,
        *,
        total_episodes: float | None = None,
        callback: Any = None,
        log_interval: int | Literal["auto"] | None = "auto",
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        use_action_mask: bool = False,
        max_episode_steps: int | None = None,
    ) -> Self:
        """Learn more, keeping what was learnt before. `learn(env, n)` and SB3's `learn(n)` both work.

        Args:
            env: An environment, a vector environment (Gymnasium's or SB3's) or an id.
            total_timesteps: How many steps to take. Monte Carlo agents then finish the episode.
            total_episodes: How many episodes to play, instead.
            callback: An SB3 callback, a list of them or a function. It is called on every step.
            log_interval: Episodes between log entries. "auto" makes 20 entries, None makes none.
            tb_log_name: The run's name in TensorBoard.
            reset_num_timesteps: Start counters and schedules afresh.
            progress_bar: Show one.
            use_action_mask: Take only the actions that `info["action_mask"]` allows.
            max_episode_steps: Overrides the agent's for this call.
        """
        if isinstance(env, Number):
            if isinstance(total_timesteps, Number):
                raise ValueError("The number of timesteps was given twice.")
            env, total_timesteps, callback = None, env, callback or total_timesteps
        if (total_timesteps is None) == (total_episodes is None):
            raise ValueError("Give learn either a number of timesteps or total_episodes=.")
        request = training.Request(
            "timesteps" if total_episodes is None else "episodes",
            [total_timesteps if total_episodes is None else total_episodes],
            self.max_episode_steps if max_episode_steps is None else max_episode_steps,
            tb_log_name or type(self).__name__,
            callback,
            log_interval,
            reset_num_timesteps,
            progress_bar,
            use_action_mask,
        )
        list(training.train(self, env, request))
        return self

    def learn_in_stages(
        self, env: Any, counts: Iterable[float], unit: Literal["timesteps", "episodes"] = "timesteps"
    ) -> Iterator[int]:
        """Do what one `learn` to the last count does, pausing to yield each count as it is reached.

        It is for learning curves. An episode may be in progress, so leave `env` alone during a pause.
        """
        request = training.Request(unit, list(counts), self.max_episode_steps, type(self).__name__)
        return training.train(self, env, request)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, None]:
        """Choose an action, without changing what `learn` does next.

        Args:
            observation: One observation or a batch.
            state: Ignored; SB3 passes it.
            episode_start: Ignored; SB3 passes it.
            deterministic: Take the best action tried so far, instead of sampling the agent's policy.
        """
        states = self._states(observation)
        actions = self._greedy_actions(states) if deterministic else self._ask(sampled_actions, states)
        return self._state.actions.elements(actions)[()], None

    def state_value(self, observation: Any) -> Any:
        """The estimated return from an observation."""
        return self._state_values(self._states(observation))

    def action_values(self, observation: Any) -> Floats:
        """The estimated return after each action."""
        return self._field("value", observation)

    def action_probabilities(self, observation: Any) -> Floats:
        """The probability that `predict` gives each action: the propensities to log."""
        return self._probabilities(self._states(observation))

    def visit_counts(self, observation: Any) -> NDArray[np.int64]:
        """How many samples each action's estimate rests on."""
        return self._field("count", observation).astype(np.int64)

    def save(self, path: File) -> None:
        """Write the agent to a zip file. If that fails, any old file is untouched."""
        saving.save(self, path)

    @classmethod
    def load(cls, path: File, env: Any = None, **parameters: Any) -> Self:
        """Read a saved agent, with any of its parameters replaced. `Agent.load` opens every kind."""
        agent = saving.load(cls, path, parameters)
        if env is not None:
            agent.set_env(env)
        return agent

    def set_env(self, env: Any) -> None:
        """Choose what `learn` uses when it is given no environment."""
        env = gym.make(env) if isinstance(env, str) else env
        if not hasattr(env, "observation_space"):
            raise TypeError(f"Expected an environment, a vector environment or an id, not {env!r}.")
        prefix = "single_" if isinstance(env, gym.vector.VectorEnv) else ""
        self._bind(getattr(env, f"{prefix}observation_space"), getattr(env, f"{prefix}action_space"))
        self.env = env

    def _bind(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        """Make the tables for these spaces, or check that the existing ones fit them."""
        if self._bound_state is not None:
            return self._bound_state.check_spaces(observation_space, action_space)
        cells = _cell_dtype(self.cell_fields), _cell_dtype(self.cell_fields + self.state_fields)
        self._bound_state = AgentState(
            observation_space, action_space, cells, self.settings, self.rules, self.seed
        )
        return self._initialise(self._bound_state)

    def parameters(self) -> dict[str, Any]:
        """The arguments that would make an untrained agent like this one, apart from `env`."""
        return {
            each.name: getattr(self, each.name) for each in fields(self) if each.init and each.name != "env"
        }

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
    def settings(self) -> NDArray[Any]:
        """The settings as rules see them now."""
        return np.zeros(1, settings_dtype(type(self)))

    @property
    def observation_space(self) -> gym.Space[Any]:
        return self._state.observations.space

    @property
    def action_space(self) -> gym.Space[Any]:
        return self._state.actions.space

    @property
    def _reward_range(self) -> tuple[float, float]:
        """The rewards that the agent can learn from."""
        return -MAX_REWARD, MAX_REWARD

    def _reward_error(self, reward: object) -> ValueError:
        low, high = self._reward_range
        return ValueError(f"{self!r} needs rewards from {low:g} to {high:g}, but got {reward}.")

    def _check_rewards(self, rewards: Floats) -> None:
        low, high = self._reward_range
        if len(rewards) == 1 and low <= rewards.item() <= high:  # a live update cannot wait for NumPy
            return
        if len(rewards) and not low <= rewards.min() <= rewards.max() <= high:
            raise self._reward_error(rewards[np.argmin((low <= rewards) & (rewards <= high))])

    def _tabulate_policies(self, states: Indices, afresh: bool = False) -> None:
        """Copy `policies` into the table for any of these states that is new, or `afresh` for all."""

    def _set_decision_states(self, states: Indices) -> None:
        """Called with all the states where an action can be taken, if the environment makes them known."""
        self._tabulate_policies(states)

    def _initialise(self, state: AgentState) -> None:
        """Fill in what does not start at zero."""

    def _states(self, observation: Any) -> Indices:
        return self._state.observations.indices(observation)

    def _field(self, name: str, observation: Any) -> Floats:
        return np.array(self._state.Q[name][self._states(observation)])

    def _ask(self, question: KernelMaker, states: Indices, answers: NDArray[Any] | None = None) -> Any:
        learner, rows = self._state.learner(self._state.predict_rng), states.flatten()
        answers = np.empty(len(rows), np.int64) if answers is None else answers
        self._tabulate_policies(rows)
        machine_code(question, (self.rules,), learner, rows, answers)(learner, rows, answers)
        return answers if states.ndim else answers[0]

    def _greedy_actions(self, states: Indices) -> Any:
        return self._ask(greedy_actions, states)

    def _probabilities(self, states: Indices) -> Floats:
        rows: Floats = self._ask(policy_rows, states, np.empty((states.size, self._state.actions.size)))
        return rows

    def _state_values(self, states: Indices) -> Any:
        return self._state.Q["value"][states, self._greedy_actions(states)]

    def _policy_values(self, states: Indices) -> Any:
        """Σ π(a|s)·Q(s, a), for agents that estimate the value of the policy they follow."""
        return (self._probabilities(states) * self._state.Q["value"][states]).sum(axis=-1)


@cache
def _cell_dtype(own_fields: tuple[tuple[str, str], ...]) -> np.dtype[Any]:
    return np.dtype([*CELL, *own_fields], align=True)
