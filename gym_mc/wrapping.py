"""Look through the wrappers around an environment."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym

# By name, because importing it would load torch.
_SB3_MONITOR = ("stable_baselines3.common.monitor", "Monitor")


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and last the environment itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def is_monitor(wrapper: Any) -> bool:
    """Whether this is Stable-Baselines3's `Monitor`."""
    return (type(wrapper).__module__, type(wrapper).__qualname__) == _SB3_MONITOR
