"""Everything that imports Stable-Baselines3, and with it torch."""

from typing import Any

import gymnasium as gym

try:
    from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.utils import configure_logger
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
except ImportError as error:
    raise ImportError("Callbacks and loggers need Stable-Baselines3: install gym-mc's sb3 extra.") from error


def as_callback(callback: Any) -> BaseCallback:
    if isinstance(callback, list | tuple):
        return CallbackList([as_callback(each) for each in callback])
    if isinstance(callback, BaseCallback):
        return callback
    if not callable(callback):
        raise TypeError(f"callback must be an SB3 callback, a list of them or a function, not {callback!r}.")
    return ConvertCallback(callback)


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
