"""A policy's mean return: exact where there is a model, and sampled elsewhere."""

import math
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit

from gym_mc import exact, rollouts
from gym_mc.checks import DEFAULT_MAX_EPISODE_STEPS, checked_gamma, whole_number
from gym_mc.policies import deterministic_action, policy_table
from gym_mc.recognition import Env, time_limit
from gym_mc.spaces import Floats, indexer_for
from mc_agents.experiments.environments import (
    bandit_of,
    contextual_bandit_of,
    is_table,
    recognised,
    with_action_masks,
)
from mc_agents.support.seeding import made_alike, seeded_globals

# The episodes to play by default, stepped and compiled: for a point of a curve, and for a score by itself.
QUICK, THOROUGH = (100, 100_000), (1000, 10_000_000)

_CONTEXTS = 100_000
_BATCHES = 100
# Each episode that reaches the default cut takes long, so sampling ends after this many, stepped or compiled.
_MOST_CUT = 2, 10


class Score(NamedTuple):
    """A policy's mean return.

    Attributes:
        mean_return: The mean of the discounted returns.
        standard_error: Its standard error, which is 0 if it is exact.
        method: Whether it comes from a model or from playing.
        cut: Whether episodes that had not ended were cut short.
        episodes: How many were played.
    """

    mean_return: float
    standard_error: float
    method: Literal["exact", "sampled"]
    cut: bool
    episodes: int = 0

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval."""
        margin = student_margin(self.standard_error, min(self.episodes, _BATCHES)) if self.episodes else 0
        return self.mean_return - float(margin), self.mean_return + float(margin)


def score(
    env: Env | str,
    policy: Any,
    episodes: int | None = None,
    *,
    gamma: float = 1.0,
    seed: int = 0,
    max_episode_steps: int | None = None,
    use_action_mask: bool = False,
) -> Score:
    """A policy's mean return in any environment: exact if it has a model, and otherwise from playing.

    Args:
        env: An environment or its id.
        policy: Anything that `exact.evaluate` takes. An agent acts greedily.
        episodes: How many to play. By default 1,000, or ten million where play is compiled, as on a shoe.
        gamma: The discount.
        seed: Fixes the episodes played.
        max_episode_steps: Where to cut an episode that might never end, if `env` has no time limit.
        use_action_mask: Also obey a mask that is only advice, as Taxi's is.
    """
    env = made_alike(partial(gym.make, env)) if isinstance(env, str) else env
    return Scorer(gamma, episodes, max_episode_steps, use_action_mask, THOROUGH).score(env, policy, seed)


@dataclass(frozen=True)
class Scorer:
    """How to score policies. See `score`."""

    gamma: float = 1.0
    episodes: int | None = None
    max_episode_steps: int | None = None
    use_action_mask: bool = False
    default_episodes: tuple[int, int] = QUICK

    def __post_init__(self) -> None:
        checked_gamma(self.gamma)
        if self.episodes is not None:
            whole_number("The number of episodes to score on", self.episodes, low=2)
        if self.max_episode_steps is not None:
            whole_number("The longest episode to score on", self.max_episode_steps, low=1)

    @property
    def cut_at(self) -> int:
        """The longest episode, where there is no time limit."""
        return int(self.max_episode_steps or DEFAULT_MAX_EPISODE_STEPS)

    def score(self, env: Env, policy: Any, seed: int = 0) -> Score:
        """`env` is left alone if it is recognised. A drifting bandit is scored on its arms as they stand."""
        if (bandit := bandit_of(env)) and bandit.drift:
            env = deepcopy(env)
            env.unwrapped.drift = 0.0  # type: ignore[attr-defined]
        # Learning resets with the plain seed, and should not be scored on the episodes that it saw.
        seed = int(np.random.SeedSequence(whole_number("seed", seed)).generate_state(1)[0])
        if (contextual := contextual_bandit_of(env)) and recognised(env):
            return _score_contexts(contextual, policy, int(self.episodes or _CONTEXTS), seed)
        try:
            return Score(self.evaluate(env, policy).mean_return, 0.0, "exact", False)
        except exact.UnknownEnvironment:
            with seeded_globals(seed):
                return self._sample(env, policy, seed)
        except exact.NeverEnds:
            if self.max_episode_steps:
                return self.score(TimeLimit(env, self.cut_at), policy)._replace(cut=True)
            # Up to the default cut, playing is far quicker than a backup for each step.
            brief = replace(self, episodes=self.episodes or self.default_episodes[0])
            return brief._sample(env, policy, seed)._replace(cut=True)

    def evaluate(self, env: Env, policy: Any) -> exact.Solution:
        """The policy's exact values."""
        return exact.evaluate(env, policy, self.gamma, use_action_mask=self.use_action_mask)

    def solve(self, env: Env) -> exact.Solution:
        """The optimal policy."""
        return exact.solve(env, self.gamma, use_action_mask=self.use_action_mask)

    def optimum(self, env: Env) -> float | None:
        """The best score that a policy can have, if that is known."""
        if (contextual := contextual_bandit_of(env)) and recognised(env):
            return _score_contexts(contextual, None, 10 * _CONTEXTS, 0).mean_return
        with suppress(exact.UnknownEnvironment, exact.NeverEnds):
            return self.solve(env).best_return
        return None

    def _sample(self, env: Env, policy: Any, seed: int) -> Score:
        limit, recognised_env = time_limit(env), recognised(env)
        is_compiled = recognised_env is not None
        if recognised_env:
            env = deepcopy(recognised_env.env)  # without its recorders, and with a shoe of its own
            env = TimeLimit(env, limit) if limit else env
        elif self.use_action_mask:
            env = with_action_masks(env)
        wanted = int(self.episodes or self.default_episodes[is_compiled])
        cut_at = None if limit else self.max_episode_steps
        batches, cut = _Batches(wanted), 0
        chunks = rollouts.play(env, policy, wanted, gamma=self.gamma, seed=seed, max_episode_steps=cut_at)
        for ended, _ in chunks:
            batches.add(ended.returns)
            cut += int(ended.cut.sum())
            if cut >= _MOST_CUT[is_compiled] and cut_at is None:
                break
        return batches.score(cut > 0)


class _Batches:
    """Rounds dealt from one shoe depend on each other, but the means of long batches hardly do."""

    def __init__(self, episodes: int) -> None:
        self._edges = np.linspace(0, episodes, min(episodes, _BATCHES) + 1).round().astype(int)
        self._sums, self.played = np.zeros(len(self._edges) - 1), 0

    def add(self, returns: Floats) -> None:
        totals = np.append(0.0, returns.cumsum())
        self._sums += np.diff(totals[(self._edges - self.played).clip(0, len(returns))])
        self.played += len(returns)

    def score(self, cut: bool = False) -> Score:
        sizes, mean = np.diff(self._edges.clip(max=self.played)), float(self._sums.sum()) / self.played
        error = standard_error((self._sums - mean * sizes)[sizes > 0]) / sizes[sizes > 0].mean()
        return Score(mean, float(error), "sampled", cut, self.played)


def _score_contexts(bandit: Any, policy: Any, wanted: int, seed: int) -> Score:
    """The mean rewards of the arms chosen, without their noise. A policy of None chooses the best."""
    rng, batches = np.random.default_rng(seed), _Batches(wanted)
    while batches.played < wanted:
        contexts, means = bandit.contexts(
            min(wanted - batches.played, max(2**22 // bandit.weights.size, 1)), rng
        )
        rewards = (
            means.max(axis=1) if policy is None else (means * _chances(bandit, policy, contexts)).sum(axis=1)
        )
        if is_table(bandit):
            return Score(float(rewards.mean()), 0.0, "exact", False)
        batches.add(rewards)
    return batches.score()


def _chances(bandit: Any, policy: Any, contexts: Floats) -> Floats:
    rows, arms = indexer_for(gym.spaces.Discrete(len(contexts))), indexer_for(bandit.action_space)
    if hasattr(policy, "predict"):
        chosen = arms.indices(deterministic_action(policy.predict)(contexts))
        return np.asarray(chosen.reshape(len(contexts), 1) == np.arange(arms.size), float)
    return policy_table((lambda row: policy(contexts[row])) if callable(policy) else policy, rows, arms)


def standard_error(samples: Floats) -> Any:
    """That of the mean over the first axis. One sample gives NaN."""
    if len(samples) < 2:
        return np.full(samples.shape[1:], np.nan)
    return samples.std(axis=0, ddof=1) / math.sqrt(len(samples))


def student_margin(error: Any, samples: int, confidence: float = 0.95) -> Any:
    """Half the width of the Student t interval."""
    from scipy.special import stdtrit

    return stdtrit(samples - 1, (1 + confidence) / 2) * error
