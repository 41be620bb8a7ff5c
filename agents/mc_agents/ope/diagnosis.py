"""Judge whether a log can answer the question, and say why not."""

import math
from functools import cached_property

import numpy as np

from gym_mc.spaces import MAX_TABLE_CELLS, Flags, Floats, indexer_for
from mc_agents.logs.gaps import Gaps, Unlogged
from mc_agents.ope.intervals import lower_bound
from mc_agents.ope.weights import WeightedLog

MIN_EFFECTIVE_EPISODES = 30
MAX_LISTED = 100
# Propensities rounded to two or three places move the mean weight by about this much.
_NEGLIGIBLE_SHARE = 0.01
# A share that is read from the target itself needs no such allowance.
_NEGLIGIBLE_GAP = 0.001
_STANDARD_ERRORS = 3
_FALSE_ALARM_RISK = 1e-4


class Diagnosis:
    """What a log shows about its own fitness for a target, each part worked out when first needed."""

    def __init__(self, data: WeightedLog, cut_short: Flags) -> None:
        self._data = data
        self._cut_short = cut_short

    @cached_property
    def effective_sample_size(self) -> float:
        return _effective_size(self._data.relative_weights)

    @property
    def lacks_actions(self) -> bool:
        return bool(self._gap[0] or self._shortfall)

    @cached_property
    def _shortfall(self) -> float:
        """How far the weights fall short of averaging 1, or 0 if their spread explains it."""
        weights = self._data.discounted_weights
        shortfall = 1 - float(weights.mean())
        margin = _STANDARD_ERRORS * weights.std() / math.sqrt(len(weights))
        return shortfall if shortfall > margin + _NEGLIGIBLE_SHARE else 0.0

    @cached_property
    def _gap(self) -> tuple[float, Unlogged | None]:
        """The share of the target's episodes that take an action out of the log's reach, and an example."""
        data = self._data
        if data.target.table is None or not (gaps := Gaps(data.target)).lacking.any():
            return 0.0, None
        arrivals = data.discounts * data.previous(data.step_weights, first=1.0)
        shares = np.bincount(data.target.states[1], arrivals) * gaps.lacking / data.log.n_episodes
        if shares.sum() <= _NEGLIGIBLE_GAP:
            return 0.0, None
        return min(float(shares.sum()), 1.0), gaps.example(int(shares.argmax()))

    @cached_property
    def has_wrong_propensities(self) -> bool:
        """Whether the weights average more than 1, which true propensities cannot bring about."""
        weights, limit = self._data.discounted_weights, 1 + _NEGLIGIBLE_SHARE
        return bool(weights.mean() > limit and lower_bound(weights, _FALSE_ALARM_RISK) > limit)

    @cached_property
    def cut_share(self) -> float:
        """The share of the target's episodes that were cut short, each discounted to where that was."""
        if not self._cut_short.any():
            return 0.0
        data = self._data
        lost = (data.weights * data.gamma**data.lengths)[self._cut_short].sum()
        return float(lost / data.discounted_weights.sum()) if lost else 0.0

    @property
    def lacks_endings(self) -> bool:
        return self.cut_share > _NEGLIGIBLE_SHARE

    @cached_property
    def has_one_return(self) -> bool:
        return bool(np.ptp(self._data.returns) == 0)

    @property
    def shows_extremes(self) -> bool:
        """Whether the logged returns say anything of the size of those that were not logged."""
        return self._data.log.n_episodes >= MIN_EFFECTIVE_EPISODES and not (
            self.has_one_return or self.lacks_actions or self.lacks_endings or self.has_wrong_propensities
        )

    @cached_property
    def unlogged(self) -> tuple[int, list[Unlogged]]:
        """How many of the target's choices the log never made, and those that it would make most often."""
        target, log = self._data.target, self._data.log
        if target.table is None:
            return 0, []
        states, positions = target.states
        observations, actions = indexer_for(log.observation_space), indexer_for(log.action_space)
        by_state = log.has_observations and observations.size > 1 and self._fits_a_table
        if not by_state:
            positions = np.zeros_like(positions)
        visits = np.bincount(positions)
        missed = visits[:, None] * target.table
        missed[positions, log.actions] = 0.0
        cells = np.flatnonzero(missed)
        listed = cells[np.argsort(-missed.flat[cells], kind="stable")[:MAX_LISTED]]
        return len(cells), [
            Unlogged.from_codes(
                log,
                int(states[state]) if by_state else None,
                int(action),
                float(missed[state, action] / visits[state]),
            )
            for state, action in zip(*np.divmod(listed, actions.size), strict=True)
        ]

    @cached_property
    def known_max_weight(self) -> float | None:
        """The largest weight possible, if a fixed policy logged every choice that the target can make."""
        data = self._data
        if not data.log.is_one_step or data.target.table is None or not self._fits_a_table:
            return None
        if self.unlogged[0] or not data.target.is_fixed_by_pair(data.log.propensities):
            return None
        return float(data.weights.max())

    def problems(self) -> list[str]:
        """A sentence for each reason not to trust the estimates."""
        data, found = self._data, []
        mean_weight = data.discounted_weights.mean()
        if self.has_wrong_propensities:
            found.append(
                f"The weights average {mean_weight:.3g}, and true propensities would make that 1 at most: "
                "the propensities or the target's probabilities are wrong."
            )
        if self.lacks_actions:
            share = max(self._gap[0], self._shortfall)
            example = self._gap[1] or next(iter(self.unlogged[1]), None)
            found.append(
                f"The log lacks about {share:.{0 if share >= 0.01 else 1}%} of what the target would do"
                + (f", such as the action {example}" if example else "")
                + ", so it cannot say what that would earn"
                + (f": the weights average {mean_weight:.3g}, not 1." if self._shortfall else ".")
            )
        if self.lacks_endings:
            found.append(
                f"About {self.cut_share:.0%} of the target's episodes were cut short, and the estimates "
                "leave out what would have followed. If that is intended, give the time limit."
            )
        if mean_weight and (size := self._discounted_size) < MIN_EFFECTIVE_EPISODES:
            heaviest = data.discounted_weights.max() / data.discounted_weights.sum()
            found.append(
                f"The {data.log.n_episodes:,} episodes count for only {size:.3g}, and one of them holds "
                f"{heaviest:.0%} of the weight."
            )
        return found

    @property
    def only_early_steps_count(self) -> bool:
        """Whether discounting rescues episodes that are too long to weigh whole."""
        return self.effective_sample_size < MIN_EFFECTIVE_EPISODES <= self._discounted_size

    @cached_property
    def _discounted_size(self) -> float:
        return _effective_size(self._data.discounted_weights)

    @property
    def _fits_a_table(self) -> bool:
        n_actions = indexer_for(self._data.log.action_space).size
        return len(self._data.target.states[0]) * n_actions <= MAX_TABLE_CELLS


def _effective_size(weights: Floats) -> float:
    """(Σ w)² / Σ w²: how many equally weighted episodes would be as informative."""
    if not weights.any():
        return 0.0
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / np.square(scaled).sum())
