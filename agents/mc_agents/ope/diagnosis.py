"""Judge whether a log can answer the question, and say why not."""

from functools import cached_property

import numpy as np

from gym_mc.spaces import MAX_TABLE_CELLS, Flags, indexer_for
from mc_agents.logs.gaps import Gaps, Unlogged
from mc_agents.ope.betting import lower_bound
from mc_agents.ope.blocks import blocks
from mc_agents.ope.weights import WeightedLog, WeightSums

MIN_EFFECTIVE_EPISODES = 30
MAX_LISTED = 100
# Propensities rounded to two places, or to two digits, move the mean weight by about this much.
_NEGLIGIBLE_SHARE = 0.01
# A share that is read from the target itself needs no such allowance.
_NEGLIGIBLE_GAP = 0.001
_FALSE_ALARM_RISK = 1e-4


class Diagnosis:
    """What a log shows about its own fitness for a target, each part worked out when first needed."""

    def __init__(self, data: WeightedLog, cut_short: Flags) -> None:
        self._data = data
        self._cut_short = cut_short

    @cached_property
    def effective_sample_size(self) -> float:
        data = self._data
        if data.log.is_one_step:
            return self._discounted_size
        return WeightSums.of(data.relative_weights.__getitem__, data.log.n_episodes).effective_size

    @property
    def lacks_actions(self) -> bool:
        return self.lacking_share > _NEGLIGIBLE_GAP

    @property
    def lacking_share(self) -> float:
        """The share of the target's episodes that the log is known to lack, even if it is negligible."""
        return max(self._gap[0], self._shortfall)

    @cached_property
    def _shortfall(self) -> float:
        """How far the weights fall short of averaging 1, or 0 if their spread or rounding explains it."""
        mean = self._data.mean_discounted_weight
        least = 1 - self._data.mean_weight_margin - _NEGLIGIBLE_SHARE
        return 1 - mean if mean < least and self._data.heaviest.mean_discounted_weight < least else 0.0

    @cached_property
    def _gap(self) -> tuple[float, Unlogged | None]:
        """The share of the target's episodes that take an action out of the log's reach, and an example."""
        data = self._data
        if data.target.table is None or not (gaps := Gaps(data.target)).lacking.any():
            return 0.0, None
        arrivals = None if data.log.is_one_step else data.discounts * data.previous(data.step_weights, 1.0)
        shares = np.bincount(data.target.states[1], arrivals) * gaps.lacking / data.log.n_episodes
        return min(float(shares.sum()), 1.0), gaps.example(int(shares.argmax()))

    @cached_property
    def has_wrong_propensities(self) -> bool:
        """Whether the weights average more than 1, which true propensities cannot bring about."""
        limit = 1 + _NEGLIGIBLE_SHARE
        if self._data.mean_discounted_weight <= limit:
            return False
        return lower_bound(self._data.lightest.discounted_weights, _FALSE_ALARM_RISK) > limit

    @cached_property
    def cut_share(self) -> float:
        """The share of the target's episodes that were cut short, each discounted to where that was."""
        if not self._cut_short.any():
            return 0.0
        data = self._data
        lost = (data.weights * data.gamma**data.lengths)[self._cut_short].sum()
        return float(lost / data.weight_sums.total) if lost else 0.0

    @property
    def lacks_endings(self) -> bool:
        return self.cut_share > _NEGLIGIBLE_SHARE

    @cached_property
    def has_one_return(self) -> bool:
        returns = self._data.returns
        return all((returns[part] == returns[0]).all() for part in blocks(len(returns)))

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
        states, pairs = target.states[0], target.pairs
        observations, actions = indexer_for(log.observation_space), indexer_for(log.action_space)
        by_state = log.has_observations and observations.size > 1 and self._fits_a_table
        positions = pairs.state if by_state else np.zeros_like(pairs.state)
        visits = np.bincount(positions, target.pair_counts)
        missed = visits[:, None] * target.table
        missed[positions, pairs.action] = 0.0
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

    def problems(self) -> list[str]:
        """A sentence for each reason not to trust the estimates."""
        data, found = self._data, []
        mean_weight = data.mean_discounted_weight
        if data.target.has_learnt_from_log:
            found.append(
                "The policy learnt from episodes of this log, so it has fitted their luck and looks better "
                "than it is. Learn from one part of log.split(), and evaluate on the other."
            )
        if self.has_wrong_propensities:
            found.append(
                f"The weights average {mean_weight:.3g}, and true propensities would make that 1 at most: "
                "the propensities or the target's probabilities are wrong."
            )
        if self.lacks_actions:
            share = self.lacking_share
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
            heaviest = data.weight_sums.largest / data.weight_sums.total
            found.append(
                f"The {data.log.n_episodes:,} episodes count for only {size:.3g}, and one of them holds "
                f"{heaviest:.0%} of the weight."
            )
        return found

    @property
    def only_early_steps_count(self) -> bool:
        """Whether discounting rescues episodes that are too long to weigh whole."""
        return self.effective_sample_size < MIN_EFFECTIVE_EPISODES <= self._discounted_size

    @property
    def _discounted_size(self) -> float:
        return self._data.weight_sums.effective_size

    @property
    def _fits_a_table(self) -> bool:
        n_actions = indexer_for(self._data.log.action_space).size
        return len(self._data.target.states[0]) * n_actions <= MAX_TABLE_CELLS
