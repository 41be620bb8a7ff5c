"""Importance ratios and returns, each worked out when first needed."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from gym_mc.spaces import Floats, Indices
from mc_agents.logs.targets import Target

# True propensities give a weight this large once in 1e100 episodes. Stopping there keeps sums finite.
MAX_WEIGHT = 1e100


class WeightedLog:
    """A log seen through a target policy.

    Below, ρ_t is the target's probability of the action at step t over its propensity, and ρ_{0:t} is the
    product of those up to t. Products are held as logarithms, which long episodes cannot overflow.
    """

    def __init__(self, target: Target, gamma: float) -> None:
        self.target = target
        self.log = target.log
        self.gamma = gamma

    @cached_property
    def ratios(self) -> Floats:
        """ρ_t for each row."""
        return self._new_ratios()

    @cached_property
    def weights(self) -> Floats:
        """ρ_{0:T-1} for each episode."""
        return self.ratios if self.log.is_one_step else _capped_exp(self._log_weights)

    @cached_property
    def relative_weights(self) -> Floats:
        """The episodes' weights, scaled alike so that they neither overflow nor all underflow."""
        return self.ratios if self.log.is_one_step else relative_exp(self._log_weights)

    @cached_property
    def returns(self) -> Floats:
        """Each episode's discounted return."""
        return self.episode_sums(self.discounted_rewards)

    @cached_property
    def log_step_weights(self) -> Floats:
        """ln ρ_{0:t} for each row."""
        return self.running_sums(self._log_ratios())

    @cached_property
    def step_weights(self) -> Floats:
        """ρ_{0:t} for each row."""
        return self.ratios if self.log.is_one_step else _capped_exp(self.log_step_weights)

    @cached_property
    def stopping_chances(self) -> Floats:
        """For each row, the chance that its episode stops there, if discounting is a chance of stopping."""
        chances = (1 - self.gamma) * self.discounts
        chances[self.last_rows] = self.discounts[self.last_rows]
        return chances

    @cached_property
    def discounted_weights(self) -> Floats:
        """For each episode, its mean weight up to where discounting stops it. They should average 1."""
        if self.gamma == 1 or self.log.is_one_step:
            return self.weights
        return self.episode_sums(self.stopping_chances * self.step_weights)

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.log.offsets)

    @cached_property
    def last_rows(self) -> Indices:
        return self.log.offsets[1:] - 1

    @cached_property
    def times(self) -> Indices:
        """t for each row."""
        return np.arange(len(self.log)) - np.repeat(self.log.offsets[:-1], self.lengths)

    @cached_property
    def discounts(self) -> Floats:
        """γ^t for each row."""
        return (self.gamma ** np.arange(self.lengths.max(), dtype=np.float64))[self.times]

    @cached_property
    def discounted_rewards(self) -> Floats:
        """γ^t·r_t for each row."""
        rewards = self.log.rewards
        return rewards if self.gamma == 1 or self.log.is_one_step else self.discounts * rewards

    @cached_property
    def returns_to_go(self) -> Floats:
        """The discounted return from each row on."""
        return self._scanned("accumulate_returns", self.log.rewards, self.gamma)

    def episode_sums(self, values: Floats) -> Floats:
        """The sum of each episode's rows."""
        return values if self.log.is_one_step else np.add.reduceat(values, self.log.offsets[:-1])

    def running_sums(self, values: Floats) -> Floats:
        """For each row, the sum over its episode so far."""
        return self._scanned("accumulate_sums", values)

    def running_maxima(self, values: Floats) -> Floats:
        """For each row, the largest value of its episode so far."""
        return self._scanned("accumulate_maxima", values)

    def previous(self, values: Floats, first: float) -> Floats:
        """For each row, the value of the row before, or `first` at the start of an episode."""
        shifted = np.roll(values, 1)
        shifted[self.log.offsets[:-1]] = first
        return shifted

    def _log_ratios(self) -> Floats:
        ratios = self._new_ratios()
        return ln(ratios, out=ratios)

    @cached_property
    def _log_weights(self) -> Floats:
        return self.episode_sums(self._log_ratios())

    def _new_ratios(self) -> Floats:
        probabilities = self.target.probabilities()
        return np.divide(probabilities, self.log.propensities, out=probabilities)

    def _scanned(self, kernel: str, values: Floats, *settings: Any) -> Floats:
        if self.log.is_one_step:
            return values
        from mc_agents.ope import scans  # one-step logs never wait for the compiler

        scanned = values.copy()
        getattr(scans, kernel)(scanned, self.log.offsets, *settings)
        return scanned


def ln(values: Floats, out: Floats | None = None) -> Floats:
    """The logarithm, with minus infinity for 0."""
    with np.errstate(divide="ignore"):
        return np.log(values, out=out)


def relative_exp(logarithms: Floats) -> Floats:
    """The exponentials over the largest of them, or zeros if they are all zero."""
    largest = logarithms.max()
    return np.exp(logarithms - (largest if largest > -np.inf else 0.0))


def _capped_exp(logarithms: Floats) -> Floats:
    capped = np.minimum(logarithms, math.log(MAX_WEIGHT))
    return np.exp(capped, out=capped)
