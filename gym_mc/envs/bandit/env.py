"""A k-armed bandit pulled one arm at a time."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from gym_mc.checks import (
    MAX_REWARD,
    NO_EPISODE,
    checked_action,
    checked_choice,
    checked_scale,
    chosen_start,
    whole_number,
)
from gym_mc.envs.base import NoModel, WorldEnv
from gym_mc.model import Model
from gym_mc.spaces import indexer_for
from gym_mc.worlds.base import World

MAX_ARMS = 10_000_000
REWARD_FAMILIES = ("gaussian", "bernoulli")

_OBSERVATIONS = indexer_for(spaces.Discrete(1))


def arm_generator(arm_seed: int | None) -> np.random.Generator:
    """A stream of its own for drawing arms. Otherwise `reset(seed=arm_seed)` would replay them as noise."""
    if arm_seed is not None and not (isinstance(arm_seed, int | np.integer) and arm_seed >= 0):
        raise ValueError(f"arm_seed must be an integer from 0 up, or None, not {arm_seed!r}.")
    return np.random.default_rng(arm_seed).spawn(1)[0]


def draw_means(rng: np.random.Generator, rewards: str, shape: int | tuple[int, ...]) -> NDArray[np.float64]:
    """Random arms: N(0, 1) for `"gaussian"` rewards, U(0, 1) for `"bernoulli"`."""
    checked_choice("rewards", rewards, REWARD_FAMILIES)
    return rng.standard_normal(shape) if rewards == "gaussian" else rng.random(shape)


def _checked_means(means: ArrayLike, rewards: str) -> NDArray[np.float64]:
    try:
        array = np.asarray(means, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"means must be a list of numbers: {error}") from None
    if array.ndim != 1 or not 1 <= len(array) <= MAX_ARMS:
        raise ValueError(f"means must be a list of 1 to {MAX_ARMS:,} numbers, not of shape {array.shape}.")
    low, high = (0, 1) if rewards == "bernoulli" else (-MAX_REWARD, MAX_REWARD)
    valid = (low <= array) & (array <= high)
    if not valid.all():
        arm = valid.argmin()
        raise ValueError(f"means[{arm}] is {array[arm]}, but {rewards} means are from {low:g} to {high:g}.")
    return array


class KArmedBanditEnv(WorldEnv):
    """The k-armed testbed of Sutton and Barto's Chapter 2.

    The observation is always 0, and `info["regret"]` is the best mean less that of the arm pulled.

    Args:
        k: The number of arms, unless `means` is given.
        means: Each arm's mean reward. By default they come from `draw_means`.
        rewards: `"gaussian"` or `"bernoulli"`.
        sigma: The standard deviation of Gaussian rewards.
        drift: The standard deviation of the step that every mean takes after each pull. The walk goes on
            across episodes, and a seeded reset takes it back to its start.
        horizon: The number of pulls in an episode.
        arm_seed: Seeds the drawing of the arms. `reset` seeds only the noise, so copies face the same arms.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        k: int = 10,
        means: ArrayLike | None = None,
        rewards: str = "gaussian",
        sigma: float = 1.0,
        drift: float = 0.0,
        horizon: int = 1,
        arm_seed: int | None = 0,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = checked_choice("render_mode", render_mode, (None, *self.metadata["render_modes"]))
        self.rewards, self.sigma, self.drift, self.horizon = rewards, sigma, drift, horizon
        if means is None:
            means = draw_means(arm_generator(arm_seed), rewards, whole_number("k", k, 1, MAX_ARMS))
        self._means = _checked_means(means, rewards).copy()
        self._first_means = self._means.copy()
        self.check_settings()
        super().__init__(spaces.Discrete(1), spaces.Discrete(self.k))
        self._pulls_left = 0
        self._last_pull: tuple[int, float] | None = None

    @property
    def k(self) -> int:
        """The number of arms."""
        return len(self._means)

    @property
    def means(self) -> NDArray[np.float64]:
        """Each arm's current mean reward. Assigning to it also moves the start of the drift."""
        return self._means

    @means.setter
    def means(self, means: ArrayLike) -> None:
        array = _checked_means(means, self.rewards)
        if len(array) != self.k:
            raise ValueError(f"This bandit has {self.k} arms, so it cannot take {len(array)} means.")
        self._means[:] = self._first_means[:] = array

    def check_settings(self) -> None:
        """Raise ValueError unless the attributes, which may have been edited, describe a bandit."""
        self.rewards = checked_choice("rewards", self.rewards, REWARD_FAMILIES)
        self.sigma = checked_scale("sigma", self.sigma)
        self.drift = checked_scale("drift", self.drift)
        self.horizon = whole_number("horizon", self.horizon, 1)
        _checked_means(self._means, self.rewards)

    @property
    def model(self) -> Model:
        self.check_settings()
        raise NoModel("A bandit has no table of outcomes: read its attributes instead.")

    def world(self) -> World:
        """The arms, for compiled code. It shares `means`, so that their drift shows here too."""
        from gym_mc.worlds.bandit import BanditSampler, bandit_world  # loads Numba

        self.check_settings()
        self._means = np.require(self._means, requirements="W")
        bernoulli = self.rewards == "bernoulli"
        return bandit_world(BanditSampler(self._means, bernoulli, self.sigma, self.drift, self.horizon))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start an episode of `horizon` pulls."""
        if options and (start := chosen_start(options)) is not None:
            _OBSERVATIONS.index(start)
        if seed is not None:
            super().reset(seed=seed)
            if self.drift:
                self._means[:] = self._first_means
        self._pulls_left = self.horizon
        self._last_pull = None
        return 0, {"regret": 0.0}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Pull an arm."""
        if not self._pulls_left:
            raise ResetNeeded(NO_EPISODE)
        means, rng = self._means, self.np_random
        arm = checked_action(action, len(means))
        mean = means.item(arm)
        regret = means.item(means.argmax()) - mean
        reward = rng.normal(mean, self.sigma) if self.rewards == "gaussian" else float(rng.random() < mean)
        if self.drift:
            means += rng.normal(0.0, self.drift, len(means))
            if self.rewards == "bernoulli":
                means.clip(0.0, 1.0, out=means)
        self._pulls_left -= 1
        self._last_pull = (arm, reward)
        return 0, reward, not self._pulls_left, False, {"regret": regret}

    def render(self) -> Any:
        """The arms' means and the last pull, as text or as a picture."""
        if self.render_mode is None:
            return None
        from gym_mc.envs.bandit import rendering

        draw = rendering.as_text if self.render_mode == "ansi" else rendering.as_picture
        return draw(self._means, self._last_pull)
