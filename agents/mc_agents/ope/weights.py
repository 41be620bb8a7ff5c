"""Importance ratios and returns, each worked out when first needed."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Floats, Indices
from mc_agents.logs.targets import Target
from mc_agents.ope.blocks import Column, blocks, dot
from mc_agents.ope.rounding import Rounding

# True propensities give a weight this large once in 1e100 episodes. Stopping there keeps sums finite.
MAX_WEIGHT = 1e100
FOLDS = 5

# From some rows of a log to their Q(s_t, a_t) and V(s_t) under a target.
Values = Callable[[slice], tuple[Floats, Floats]]
ValueModel = Callable[["WeightedLog"], Values]


class WeightSums(NamedTuple):
    """All that most questions need to know of a column of weights."""

    total: float
    squares: float
    largest: float

    @classmethod
    def of(cls, weights: Column, length: int) -> "WeightSums":
        parts = np.array([(part.sum(), dot(part, part), part.max()) for part in map(weights, blocks(length))])
        return cls(float(parts[:, 0].sum()), float(parts[:, 1].sum()), float(parts[:, 2].max()))

    @property
    def effective_size(self) -> float:
        """(Σ w)² / Σ w²: how many equally weighted episodes would be as informative."""
        return self.total**2 / self.squares if self.squares else 0.0


class WeightedLog:
    """A log seen through a target policy.

    Below, ρ_t is the target's probability of the action at step t over its propensity, and ρ_{0:t} is the
    product of those up to t. Products are held as logarithms, which long episodes cannot overflow.
    """

    def __init__(self, target: Target, gamma: float, model: ValueModel, offset: float = 0.0) -> None:
        self.target = target
        self.log = target.log
        self.gamma = gamma
        self.model = model
        self._offset = offset

    @property
    def weighted_estimator(self) -> str:
        """The name of the estimator that goes with `discounted_weights`."""
        return "weighted" if self.gamma == 1 or self.log.is_one_step else "weighted_discounting_aware"

    @cached_property
    def rounding(self) -> Rounding:
        if self.target.is_logger:  # its weights are 1, however its propensities were written
            return Rounding(np.ones(1))
        return Rounding(self.log.propensities, abs(self.mean_discounted_weight - 1) > self.mean_weight_margin)

    @property
    def lightest(self) -> "WeightedLog":
        """The same, with each propensity as large as it can have been before rounding."""
        return self._with_offset(self.rounding.error)

    @property
    def heaviest(self) -> "WeightedLog":
        """The same, with each as small."""
        return self._with_offset(-self.rounding.error)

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
    def weight_sums(self) -> WeightSums:
        """Those of `discounted_weights`."""
        return WeightSums.of(self.discounted_weights.__getitem__, self.log.n_episodes)

    @property
    def mean_discounted_weight(self) -> float:
        return self.weight_sums.total / self.log.n_episodes

    @property
    def mean_weight_margin(self) -> float:
        """Three standard errors of `mean_discounted_weight`."""
        n = self.log.n_episodes
        return 3 * math.sqrt(max(self.weight_sums.squares / n - self.mean_discounted_weight**2, 0.0) / n)

    @cached_property
    def weighted_return(self) -> float:
        """The sum of weight·return."""
        return dot(self.weights, self.returns)

    def doubly_robust_terms(self, episodes: slice) -> tuple[Floats, Floats]:
        """For some episodes, the model's V of their start, and the weighted correction of that."""
        if self.target.is_logger:  # its weights are all 1, so a model has nothing to correct
            return self.returns[episodes], np.zeros_like(self.returns[episodes])
        rows = self.rows_of(episodes)
        action_values, state_values = self._values(rows)
        corrections = self.log.rewards[rows] - action_values
        if self.log.is_one_step:
            return state_values, corrections * self.ratios[rows]
        starts = self.log.offsets[episodes] - rows.start
        next_values = np.roll(state_values, -1)
        next_values[starts - 1] = 0.0
        corrections = (
            (corrections + self.gamma * next_values) * self.discounts[rows] * self.step_weights[rows]
        )
        return state_values[starts], np.add.reduceat(corrections, starts)

    @cached_property
    def folds(self) -> NDArray[np.uint8]:
        """Each row's fold. Episodes take turns."""
        turns = np.tile(np.arange(FOLDS, dtype=np.uint8), 200)  # NumPy copies long pieces faster
        folds = np.tile(turns, self.log.n_episodes // len(turns) + 1)[: self.log.n_episodes]
        return folds if self.log.is_one_step else np.repeat(folds, self.lengths)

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

    def ratios_at(self, rows: slice, out: Floats | None = None) -> Floats:
        """ρ_t for some rows, without keeping them."""
        propensities = self.log.propensities[rows]
        if self._offset:
            propensities = propensities + self._offset
            propensities.clip(abs(self._offset), 1.0, out=propensities)
        return np.divide(self.target.probabilities(rows), propensities, out=out)

    def rows_of(self, episodes: slice) -> slice:
        return episodes if self.log.is_one_step else slice(*self.log.offsets[[episodes.start, episodes.stop]])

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

    @cached_property
    def _values(self) -> Values:
        return self.model(self)

    def _new_ratios(self) -> Floats:
        ratios = np.empty(len(self.log))
        for rows in blocks(len(ratios)):
            self.ratios_at(rows, out=ratios[rows])
        return ratios

    def _with_offset(self, offset: float) -> "WeightedLog":
        return WeightedLog(self.target, self.gamma, self.model, offset) if offset else self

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
