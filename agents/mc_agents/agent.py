"""The base of every agent: Stable-Baselines3's interface over an algorithm's rules."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from gym_mc.masks import legal_rows
from gym_mc.progress import progress
from gym_mc.random import new_rng
from gym_mc.spaces import Floats
from mc_agents import saving
from mc_agents.engine import queries
from mc_agents.engine.request import Request
from mc_agents.engine.training import Training
from mc_agents.features import FeatureRows
from mc_agents.reporting import Reporting
from mc_agents.rules.actions import action_value
from mc_agents.saving import File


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
        use_action_mask: bool | None = None,
        max_episode_steps: int | None = None,
        n_jobs: int = 1,
    ) -> Self:
        """Learn more, keeping what was learnt before. `learn(env, n)` and SB3's `learn(n)` both work.

        Args:
            env: An environment, a vector environment (Gymnasium's or SB3's) or an id.
            total_timesteps: How many steps to take. Monte Carlo agents then finish the episode.
            total_episodes: How many episodes to play, instead.
            callback: An SB3 callback, a list of them or a function.
            log_interval: Episodes between log entries. "auto" makes 20 entries, None makes none.
            tb_log_name: The run's name in TensorBoard.
            reset_num_timesteps: Start counters and schedules afresh.
            progress_bar: Show one.
            use_action_mask: Take only the actions that the environment's mask allows. By default that is so
                if it has sb3-contrib's `action_masks()`. True also reads Gymnasium's `info["action_mask"]`.
            max_episode_steps: Overrides the agent's for this call.
            n_jobs: How many cores a Monte Carlo agent may use on a compiled environment; -1 for all.
        """
        if isinstance(env, Number):
            if isinstance(total_timesteps, Number):
                raise ValueError("The number of timesteps was given twice.")
            env, total_timesteps, callback = None, env, callback or total_timesteps
        if (total_timesteps is None) == (total_episodes is None):
            raise ValueError("Give learn either a number of timesteps or total_episodes=.")
        if callback:
            from mc_agents.sb3 import CallbackAdapter  # loads torch

            callback = CallbackAdapter(callback)
        request = Request(
            "timesteps" if total_episodes is None else "episodes",
            [total_timesteps if total_episodes is None else total_episodes],
            self.max_episode_steps if max_episode_steps is None else max_episode_steps,
            callback or None,
            log_interval,
            reset_num_timesteps,
            use_action_mask,
            n_jobs,
        )
        name = tb_log_name or type(self).__name__
        training = self._training(env, request, name)
        if callback:
            # SB3's progress bar takes an infinite total to mean that there is no telling.
            callback.start(self, training.total if total_episodes is None else float("inf"), name)
        if progress_bar:
            with progress(type(self).__name__, request.stages[-1]) as show:
                training.proceed(show=show)
        else:
            training.proceed()
        if callback:
            callback.end()
        return self

    def learn_in_stages(
        self,
        env: Any,
        counts: Iterable[float],
        unit: Literal["timesteps", "episodes"] = "timesteps",
        *,
        use_action_mask: bool | None = None,
        n_jobs: int = 1,
    ) -> Iterator[int]:
        """Do what one `learn` to the last count does, pausing to yield each count as it is reached.

        It is for learning curves. An episode may be in progress, so leave `env` alone during a pause.
        """
        request = Request(
            unit, list(counts), self.max_episode_steps, use_action_mask=use_action_mask, n_jobs=n_jobs
        )

        def stages() -> Iterator[int]:
            training = self._training(env, request, type(self).__name__)
            for count in request.stages[:-1]:
                training.proceed(until=count)
                yield count
            training.proceed()
            yield request.stages[-1]

        return stages()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """Choose an action, without changing what `learn` does next.

        Args:
            observation: One observation or a batch.
            state: Ignored; SB3 passes it.
            episode_start: Ignored; SB3 passes it.
            deterministic: Take the best action tried so far, instead of sampling the agent's policy.
            action_masks: The actions to choose from: one mask, or one for each observation.
        """
        states, legal = self._states(observation), None
        if action_masks is not None:
            legal = legal_rows(self._state.actions, action_masks)
        question = queries.greedy_actions if deterministic else queries.sampled_actions
        actions = self._state.actions.elements(self._ask(question, states, legal=legal))
        return actions[()] if type(actions) is np.ndarray else actions, None

    def state_value(self, observation: Any) -> Any:
        """The estimated return from an observation."""
        return self._state_values(self._states(observation))

    def action_values(self, observation: Any) -> Floats:
        """The estimated return after each action."""
        return self._values(self._states(observation))

    def action_probabilities(self, observation: Any) -> Floats:
        """The probability that `predict` gives each action: the propensities to log."""
        return self._probabilities(self._states(observation))

    def visit_counts(self, observation: Any) -> NDArray[np.int64]:
        """How many samples each action's estimate rests on."""
        return np.array(self._state.Q["count"][self._state.observations.indices(observation)], np.int64)

    def save(self, path: File) -> None:
        """Write the agent to a zip file. If that fails, any old file is untouched."""
        self._before_saving()
        parameters = saving.pack_parameters(self.parameters(), self.policies, self._state)
        saving.write(saving.capture(type(self), *parameters, self._state, self.compiled), path)

    @classmethod
    def load(cls, path: File, env: Any = None, **parameters: Any) -> Self:
        """Read a saved agent, with any of its parameters replaced. `Agent.load` opens every kind."""
        snapshot = saving.read(path)
        kind = saving.class_for(snapshot, cls)
        with saving.refusing(f"{snapshot.source} is damaged"):
            agent = kind(**saving.unpack_parameters(snapshot))
            agent._bind(snapshot.observation_space, snapshot.action_space)
            saving.restore(agent._state, snapshot, agent._moving_settings())
            agent.compiled = snapshot.compiled
            agent._after_loading()
        if agent.seed is None:  # or a server that loads the file for each request would repeat one draw
            agent._state.predict_rng[:] = new_rng(None)
        if unknown := parameters.keys() - agent.parameters().keys():
            raise TypeError(f"{kind.__name__} has no parameter {min(unknown)!r}.")
        for name, value in parameters.items():
            setattr(agent, name, value)
        if env is not None:
            agent.set_env(env)
        return agent

    def _training(self, env: Any, request: Request, log_name: str) -> Training:
        if env is None and self.env is None:
            raise ValueError("There is no environment to learn in: call learn(env, n).")
        self.set_env(self.env if env is None else env)
        training = Training(self._state, self._algorithm(), self.env, request)
        self.compiled = training.compiled
        if self._start_logs(log_name, request.reset_num_timesteps):
            training.log_with(self.dump_logs)
        return training

    def _before_saving(self) -> None:
        """Bring the state up to date with anything kept in Python."""

    def _after_loading(self) -> None:
        """Rebuild anything kept in Python from the state."""

    def _states(self, observation: Any) -> NDArray[Any]:
        """Observations as `_ask` takes them: their indices, or features for an agent that reads those."""
        numbering = self._state.observations
        return (
            numbering.rows(observation)
            if isinstance(numbering, FeatureRows)
            else numbering.indices(observation)
        )

    def _ask(self, question: queries.Question, states: NDArray[Any], *shape: int, legal: Any = None) -> Any:
        """An action for each observation, or floats of the given shape for each."""
        state, features = self._state, None
        if state.has_features:
            features, states = states.reshape(-1, states.shape[-1]), np.zeros(states.shape[:-1], np.int64)
        rows = states.flatten()
        answers = np.empty((len(rows), *shape), np.float64 if shape else np.int64)
        if self.policies:
            self._tabulate_policies(rows)
        queries.ask(state, self.rules, question, rows, answers, features, legal)
        return answers if states.ndim else answers[0]

    def _greedy_actions(self, states: NDArray[Any]) -> Any:
        return self._ask(queries.greedy_actions, states)

    def _probabilities(self, states: NDArray[Any]) -> Floats:
        return np.asarray(self._ask(queries.policy_rows, states, self._state.actions.size))

    def _values(self, states: NDArray[Any]) -> Floats:
        if (self.rules.value or self.rules.policy.value) in (None, action_value):
            return np.array(self._state.Q["value"][states])
        return np.asarray(self._ask(queries.value_rows, states, self._state.actions.size))

    def _state_values(self, states: NDArray[Any]) -> Any:
        best = np.asarray(self._greedy_actions(states))[..., None]
        return np.take_along_axis(self._values(states), best, axis=-1)[..., 0][()]

    def _policy_values(self, states: NDArray[Any]) -> Any:
        """Σ π(a|s)·Q(s, a), for agents that estimate the value of the policy they follow."""
        return (self._probabilities(states) * self._values(states)).sum(axis=-1)
