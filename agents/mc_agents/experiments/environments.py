"""What experiments ask of an environment: whether it is recognised, whether it is a bandit, and its masks."""

from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from gym_mc.envs.bandit import KArmedBanditEnv
from gym_mc.envs.contextual_bandit import ContextualBanditEnv
from gym_mc.recognition import Env, RecognisedEnv, UnknownEnvironment, recognise


def recognised(env: Env) -> RecognisedEnv | None:
    """The environment behind any recorders, if it can be scored without being stepped."""
    with suppress(UnknownEnvironment):
        return recognise(env, through_recorders=True)
    return None


def bandit_of(env: Env) -> KArmedBanditEnv | None:
    """The k-armed bandit inside the wrappers, if that is what it is."""
    return env.unwrapped if isinstance(env.unwrapped, KArmedBanditEnv) else None


def contextual_bandit_of(env: Env) -> ContextualBanditEnv | None:
    """Likewise the contextual bandit."""
    return env.unwrapped if isinstance(env.unwrapped, ContextualBanditEnv) else None


def is_table(bandit: ContextualBanditEnv | None) -> bool:
    """Whether it was made from a classification table, where the best arm always pays 1."""
    return hasattr(bandit, "classes")


def with_action_masks(env: Env) -> Env:
    """The environment with sb3-contrib's `action_masks()`."""
    return env if env.has_wrapper_attr("action_masks") else _MasksFromInfo(env)


class _MasksFromInfo(gym.Wrapper[Any, Any, Any, Any]):
    """Gives Gymnasium's `info["action_mask"]`, and allows every action where there is none."""

    _mask = None

    def reset(self, **options: Any) -> Any:
        return self._noting(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._noting(self.env.step(action))

    def action_masks(self) -> Any:
        mask = np.ones(gym.spaces.flatdim(self.action_space)) if self._mask is None else self._mask
        return np.concatenate(mask, axis=None) != 0 if isinstance(mask, tuple) else np.asarray(mask, bool)

    def _noting(self, result: Any) -> Any:
        self._mask = result[-1].get("action_mask")
        return result
