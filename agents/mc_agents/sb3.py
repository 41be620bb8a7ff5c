"""Everything that imports Stable-Baselines3, and with it torch."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from mc_agents.engine.request import NO_LIMIT

try:
    from stable_baselines3.common import callbacks
    from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.utils import configure_logger
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
except ImportError as error:
    raise ImportError("Callbacks and loggers need Stable-Baselines3: install gym-mc's sb3 extra.") from error

_PERIODIC = (
    *("CallbackList", "CheckpointCallback", "EvalCallback", "MaskableEvalCallback"),
    *("EveryNTimesteps", "LogEveryNTimesteps", "ProgressBarCallback"),
)
_STOP_RULES = (callbacks.StopTrainingOnRewardThreshold, callbacks.StopTrainingOnNoModelImprovement)


def as_callback(callback: Any) -> BaseCallback:
    if isinstance(callback, list | tuple):
        return CallbackList([as_callback(each) for each in callback])
    if isinstance(callback, BaseCallback):
        return callback
    if not callable(callback):
        raise TypeError(f"callback must be an SB3 callback, a list of them or a function, not {callback!r}.")
    return ConvertCallback(callback)


class CallbackAdapter:
    """SB3's callbacks as the engine calls them."""

    def __init__(self, callback: Any) -> None:
        self._root = as_callback(callback)
        self._on_every_step = list(_with_members(self._root))
        self.is_periodic = all(map(_is_periodic, self._on_every_step))

    def start(self, agent: Any, total_timesteps: float, tb_log_name: str) -> None:
        self._root.init_callback(agent)
        names = {"self": agent, "total_timesteps": total_timesteps, "tb_log_name": tb_log_name}
        self._root.on_training_start(names, {})
        self._root.on_rollout_start()
        self._agent, self._n_envs = agent, getattr(agent.env, "num_envs", 1)

    def end(self) -> None:
        self._root.on_rollout_end()
        self._root.on_training_end()

    def call(self, **step: Any) -> bool:
        self._root.update_locals(step)
        return self._root.on_step()

    def quiet_calls(self) -> int:
        quiet = [NO_LIMIT // self._n_envs]
        for each in self._on_every_step:
            if isinstance(each, callbacks.EveryNTimesteps):
                steps = each.last_time_trigger + each.n_steps - self._agent.num_timesteps
                quiet.append(max(math.ceil(steps / self._n_envs) - 1, 0))
            elif (period := _period(each)) > 0:
                quiet.append(-(each.n_calls + 1) % int(period))
        return min(quiet)

    def skip(self, calls: int) -> None:
        for each in self._on_every_step:
            each.n_calls += calls
            if isinstance(each, callbacks.ProgressBarCallback):
                each.pbar.update(calls * self._n_envs)


def _with_members(callback: BaseCallback) -> Iterator[BaseCallback]:
    yield callback
    if type(callback) is CallbackList:
        for member in callback.callbacks:
            yield from _with_members(member)


def _period(callback: BaseCallback) -> float:
    return getattr(callback, "eval_freq", getattr(callback, "save_freq", 0))


def _is_periodic(callback: Any) -> bool:
    """Whether it is one of SB3's own that read no step, and so are any that it calls in turn."""
    kind = type(callback)
    if not kind.__module__.startswith(("stable_baselines3.", "sb3_contrib.")) or "_on_step" in vars(callback):
        return False
    children = [getattr(callback, name, None) for name in ("callback", "callback_on_new_best")]
    if kind is not callbacks.LogEveryNTimesteps and not all(map(_reads_no_step, filter(None, children))):
        return False
    return kind.__name__ in _PERIODIC and _period(callback) % 1 == 0


def _reads_no_step(callback: BaseCallback) -> bool:
    return all(type(each) in _STOP_RULES or _is_periodic(each) for each in _with_members(callback))


def new_logger(verbose: int, folder: str | None = None, name: str = "", fresh_run: bool = True) -> Logger:
    return configure_logger(verbose, folder, name, fresh_run)


def as_vec_env(env: Any) -> VecEnv:
    if isinstance(env, VecEnv):
        return env
    return _VectorEnvView(env) if isinstance(env, gym.vector.VectorEnv) else DummyVecEnv([lambda: env])


class _VectorEnvView(DummyVecEnv):
    """Shows callbacks the size, spaces and attributes of a Gymnasium vector environment."""

    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        self._env: Any = env.unwrapped
        VecEnv.__init__(self, env.num_envs, env.single_observation_space, env.single_action_space)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if hasattr(self._env, "get_attr"):
            values = self._env.get_attr(attr_name)
        else:
            values = [getattr(self._env, attr_name)] * self.num_envs
        return [values[index] for index in self._get_indices(indices)]

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("This view of a Gymnasium vector environment only reads it. Use agent.env itself.")

    reset = step_async = step_wait = _get_target_envs = close = _refuse
