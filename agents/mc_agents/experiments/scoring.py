"""A policy's mean return: exact where there is a model, and sampled elsewhere."""

import math
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium.wrappers import TimeLimit

from gym_mc import KArmedBanditEnv, exact
from gym_mc.checks import checked_gamma, whole_number
from gym_mc.policies import policy_table
from gym_mc.recognition import Env, recognise, time_limit
from gym_mc.spaces import table_indexers


class Score(NamedTuple):
    """A mean return and its standard error. `cut` says that episodes which had not ended were cut short."""

    mean_return: float
    standard_error: float
    method: Literal["exact", "sampled"]
    cut: bool


@dataclass(frozen=True)
class Scorer:
    """How to score policies.

    Args:
        gamma: The discount.
        episodes: How many to play where there is no model.
        max_episode_steps: Where to cut an episode that might never end, if there is no time limit.
    """

    gamma: float = 1.0
    episodes: int = 100
    max_episode_steps: int = 1000

    def __post_init__(self) -> None:
        checked_gamma(self.gamma)
        whole_number("The number of episodes to score on", self.episodes, low=2)
        whole_number("The longest episode to score on", self.max_episode_steps, low=1)

    def score(self, env: Env, policy: Any, seed: int = 0) -> Score:
        """Score any policy that `exact.evaluate` takes. `env` is stepped only if it has no model."""
        if drifts(env):
            env = deepcopy(env)
            env.unwrapped.drift = 0.0  # type: ignore[attr-defined]
        try:
            return Score(exact.evaluate(env, policy, self.gamma).mean_return, 0.0, "exact", False)
        except exact.NeverEnds:
            limited = TimeLimit(env, int(self.max_episode_steps))
            return Score(exact.evaluate(limited, policy, self.gamma).mean_return, 0.0, "exact", True)
        except exact.UnknownEnvironment:
            return self._sample(env, _acting(policy, env, seed), seed)

    def optimum(self, env: Env) -> float | None:
        """The best score that a policy can have, if that is known."""
        with suppress(exact.UnknownEnvironment, exact.NeverEnds):
            return exact.solve(env, self.gamma).best_return
        return None

    def _sample(self, env: Env, act: Callable[[Any], Any], seed: int) -> Score:
        returns, cut = np.zeros(int(self.episodes)), False
        horizon = env.unwrapped.horizon if isinstance(env.unwrapped, KArmedBanditEnv) else None
        limit = time_limit(env) or horizon or int(self.max_episode_steps)
        # Learning resets with the plain seed, and should not be scored on the episodes that it saw.
        env_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
        for episode in range(len(returns)):
            observation, _ = env.reset(seed=None if episode else env_seed)
            for step in range(limit):
                observation, reward, terminated, truncated, _ = env.step(act(observation))
                returns[episode] += self.gamma**step * float(reward)
                if terminated or truncated:
                    break
            else:
                cut = True
        error = float(returns.std(ddof=1)) / math.sqrt(len(returns))
        return Score(float(returns.mean()), error, "sampled", cut)


def has_model(env: Env) -> bool:
    """Whether `Scorer` can score policies without stepping this environment."""
    with suppress(exact.UnknownEnvironment):
        recognise(env, through_recorders=True)
        return True
    return False


def drifts(env: Env) -> bool:
    """Whether this is a bandit whose arms move. It is scored on the arms as they stand."""
    return isinstance(env.unwrapped, KArmedBanditEnv) and env.unwrapped.drift > 0


def _acting(policy: Any, env: Env, seed: int) -> Callable[[Any], Any]:
    if hasattr(policy, "predict"):
        # [()] turns a 0-d array into a scalar, which environments can use as a key.
        return lambda observation: np.asarray(policy.predict(observation, deterministic=True)[0])[()]
    observations, actions = table_indexers(env.observation_space, env.action_space)
    rng = np.random.default_rng(seed)

    @cache
    def probabilities(state: int) -> Any:
        return policy_table(policy, observations, actions, np.array([state]))[0]

    return lambda seen: actions.element(
        int(rng.choice(actions.size, p=probabilities(observations.index(seen))))
    )
