"""Make Stable-Baselines3's models, and take their learning curves. Importing this loads torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc.recognition import Env
from gym_mc.spaces import Labels
from mc_agents.experiments.progress import Progress

try:
    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.logger import Logger
except ImportError as error:
    raise ImportError("Comparing with Stable-Baselines3's algorithms needs gym-mc's sb3 extra.") from error


def make_model(algorithm: Any, /, *, env: Env, seed: int, **options: Any) -> Any:
    """A model of this class, with a small network on the CPU unless `options` say otherwise."""
    if isinstance(env.observation_space, Labels) or isinstance(env.action_space, Labels):
        raise ValueError(f"{algorithm.__name__} takes no labels. Give FiniteMDPEnv numbered=True.")
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    try:
        return algorithm(env=env, seed=seed, **{"policy": policy, "device": "cpu"} | options)
    except (AssertionError, NotImplementedError) as error:  # how it refuses spaces and settings
        raise ValueError(f"{algorithm.__name__} cannot learn here: {error}") from error


def learn(model: Any, timesteps: Sequence[int], record: Callable[[Progress], None], n_arms: int) -> None:
    """Learn in one call, so that schedules span the budget.

    Args:
        model: What learns.
        timesteps: Where to call `record`. The last is the budget.
        record: Given the progress so far, while the model knows nothing of any later step.
        n_arms: How many arms to count the pulls of, or 0.
    """
    if not (model.verbose or model.tensorboard_log or model._custom_logger):
        model.set_logger(Logger(None, []))  # the default leaves an empty folder behind
    model.learn(timesteps[-1], callback=_Curve(timesteps, record, n_arms))


class _Curve(BaseCallback):
    """Records a point at the first step past it: after every update within it, and before any beyond."""

    def __init__(self, timesteps: Sequence[int], record: Callable[[Progress], None], n_arms: int) -> None:
        super().__init__()
        self._due, self._record, self._pulls = list(timesteps), record, np.zeros(n_arms)
        self._episodes, self._total_return, self._running_returns = 0, 0.0, np.zeros(1)

    def _on_step(self) -> bool:
        self._record_before(self.num_timesteps)
        if len(self._pulls):
            np.add.at(self._pulls, self.locals["actions"], 1)
        normalizer, dones = self.model.get_vec_normalize_env(), self.locals["dones"]
        rewards = normalizer.get_original_reward() if normalizer else self.locals["rewards"]
        returns = self._running_returns + rewards
        self._episodes += int(dones.sum())
        self._total_return += float(returns[dones].sum())
        self._running_returns = np.where(dones, 0.0, returns)
        # Stopping here keeps PPO from finishing a rollout that overruns the budget.
        return bool(self._due)

    def _on_training_end(self) -> None:
        self._record_before(np.inf)

    def _record_before(self, timestep: float) -> None:
        while self._due and self._due[0] < timestep:
            self._record(Progress(self._due.pop(0), self._episodes, self._total_return, self._pulls))


@contextmanager
def one_thread() -> Iterator[None]:
    """Rounding depends on the number of threads, and joblib varies that with the number of workers."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
