"""The answer to "what would this policy have earned?", with how far to trust it."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gym_mc.spaces import Flags, indexer_for
from mc_agents.logs.gaps import Unlogged
from mc_agents.ope.betting import Interval, betting_interval, bounded_weight_interval, plausible_bounds
from mc_agents.ope.blocks import dot
from mc_agents.ope.diagnosis import MAX_LISTED, Diagnosis
from mc_agents.ope.estimators import ESTIMATORS, distinct_estimators
from mc_agents.ope.intervals import REACH, Unseen, best_interval, unseen_by
from mc_agents.ope.moments import Moments, moments
from mc_agents.ope.weights import WeightedLog, WeightSums

UNBOUNDED = (-math.inf, math.inf)
_SHOWN_UNLOGGED = 4
_SHOWN_ACTIONS = 6
_TEXT_WIDTH = 88
ASSUMPTION = (
    "This assumes that episodes are independent, that none can weigh far more than the heaviest in the log, "
    f"and that rarely logged decisions earn within {REACH} standard deviations of the rest."
)


@dataclass(frozen=True, repr=False)
class Estimate:
    """One estimator's answer.

    Attributes:
        name: The estimator's name.
        value: Its estimate of the target's mean return.
        report: The report that it is part of.
    """

    name: str
    value: float
    report: "Report"

    @property
    def interval(self) -> Interval:
        """The report's interval: all the estimators aim at one number. A poor estimate may lie outside it."""
        return self.report.interval

    def __repr__(self) -> str:
        return f"Estimate({self.name}: {self.value:.6g}, {span(self.interval)})"


class Report:
    """Estimates of a target policy's mean return, from `evaluate`. Each part is worked out on first use.

    `report[name]` is the `Estimate` of `"ordinary"`, `"weighted"`, `"per_decision"`,
    `"weighted_per_decision"`, `"discounting_aware"`, `"weighted_discounting_aware"` or `"doubly_robust"`.

    Attributes:
        target: In words, the policy that was evaluated.
        n_rows: The number of decisions in the log.
        n_episodes: The number of episodes.
        n_truncated: How many of them were cut short, other than by the time limit given.
        gamma: The discount factor.
        confidence: The share of logs whose interval should hold the true value.
    """

    def __init__(
        self,
        data: WeightedLog,
        cut_short: Flags,
        confidence: float,
        return_bounds: Interval | None,
        max_weight: float | None,
    ) -> None:
        self.target = data.target.name
        self.n_rows = len(data.log)
        self.n_episodes = data.log.n_episodes
        self.n_truncated = int(np.count_nonzero(cut_short))
        self.gamma = data.gamma
        self.confidence = confidence
        self._data = data
        self._cut_short = cut_short
        self._given_bounds = return_bounds
        self._given_max_weight = max_weight
        self._diagnosis = Diagnosis(data, cut_short)
        self._values: dict[str, float] = {}

    def __getitem__(self, name: str) -> Estimate:
        if name not in ESTIMATORS:
            raise KeyError(f"There is no estimator {name!r}. Choose from {', '.join(ESTIMATORS)}.")
        if name == "doubly_robust" and self.trustworthy:  # one pass finds it and its interval
            return Estimate(name, self._moments[name].value, self)
        if name not in self._values:
            self._values[name] = ESTIMATORS[name](self._data)
        return Estimate(name, self._values[name], self)

    def __iter__(self) -> Iterator[str]:
        return iter(ESTIMATORS)

    @property
    def estimates(self) -> list[Estimate]:
        """Every estimate, but for those that must equal another on such a log."""
        return [self[name] for name in distinct_estimators(self._data)]

    @property
    def estimator(self) -> str:
        """The name of the estimator that suits this log best, on which the interval is built."""
        return self._best[0]

    @property
    def value(self) -> float:
        """That estimator's estimate of the target's mean return."""
        return self[self.estimator].value

    @property
    def interval(self) -> Interval:
        """The confidence interval for the true value. If a problem was found, the assumption-free one."""
        return self._best[1]

    @cached_property
    def assumption_free_interval(self) -> Interval:
        """A wider interval that needs only the return bounds, and is infinite without them."""
        return self._betting_interval((1 - self.confidence) / 2)

    @property
    def assumption(self) -> str:
        """In plain words, what `interval` takes for granted."""
        if self.problems:
            return "This assumes only that episodes are independent and that the return bounds hold."
        return ASSUMPTION

    @cached_property
    def _best(self) -> tuple[str, Interval]:
        if self.problems:
            return self._data.weighted_estimator, self.assumption_free_interval
        name, interval = best_interval(self._moments, self._unseen(self._data.weight_sums), self.confidence)
        return name, clipped(interval, self.return_bounds)

    @cached_property
    def _moments(self) -> dict[str, Moments]:
        return moments(self._data)

    def _unseen(self, weights: WeightSums) -> Unseen:
        """What the log may be hiding from an estimate that gives its episodes these weights."""
        data, diagnosis, (low, high) = self._data, self._diagnosis, self.return_bounds
        value = self[data.weighted_estimator].value
        room = max(value - low, 0.0), max(high - value, 0.0)
        # The sum of squares about the value. Where it cancels to less than 0, the returns hardly differ.
        squares = dot(data.returns, data.returns) / self.n_episodes - value * (
            2 * data.returns.mean() - value
        )
        lacking, cut = diagnosis.lacking_share, diagnosis.cut_share
        gaps = lacking * room[0] - cut * low, lacking * room[1] + cut * high
        return unseen_by(weights, self.n_episodes, room, math.sqrt(max(squares, 0.0)), gaps)

    def _betting_interval(self, risk: float) -> Interval:
        bounds, diagnosis = self.return_bounds, self._diagnosis
        if bounds == UNBOUNDED or diagnosis.has_wrong_propensities or self._data.target.has_learnt_from_log:
            return bounds
        if self._given_max_weight and not (self.n_truncated or diagnosis.lacks_actions):
            centre = self["weighted"].value
            narrow = bounded_weight_interval(self._data, bounds, self._given_max_weight, centre, risk)
            bounds = clipped(narrow, bounds)
        return clipped(betting_interval(self._data, self.return_bounds, self._cut_short, risk), bounds)

    @cached_property
    def return_bounds(self) -> Interval:
        """The least and most that the interval takes a return to be.

        Unless given, they are inferred from the extremes in the log, or infinite if it cannot show them.
        """
        if self._given_bounds is None and not self._diagnosis.shows_extremes:
            return UNBOUNDED
        low, high = self._given_bounds or plausible_bounds(self._data.returns_to_go)
        # An episode that was cut short might have earned nothing more.
        return (min(low, 0.0), max(high, 0.0)) if self.n_truncated else (low, high)

    @property
    def effective_sample_size(self) -> float:
        """(Σ w)² / Σ w² over the episodes' weights: how many on-policy episodes the log is worth."""
        return self._diagnosis.effective_sample_size

    @property
    def largest_weight(self) -> float:
        """The largest of the episodes' weights."""
        return self._whole_weights.largest

    @property
    def mean_weight(self) -> float:
        """The mean of the episodes' weights, which is near 1 in a log that covers the target."""
        return self._whole_weights.total / self.n_episodes

    @property
    def unlogged(self) -> list[Unlogged]:
        """The target's choices that the log never made: the 100 it would make most often."""
        return self._diagnosis.unlogged[1]

    @property
    def n_unlogged(self) -> int:
        """How many such choices there are. A target given as a column shows none."""
        return self._diagnosis.unlogged[0]

    @cached_property
    def action_counts(self) -> dict[Any, int]:
        """How often the 100 rarest of the logged actions were taken, rarest first."""
        target = self._data.target
        counts = np.bincount(target.pairs.action, target.pair_counts)
        actions = indexer_for(target.log.action_space)
        logged = np.flatnonzero(counts)
        rarest = logged[np.argsort(counts[logged], kind="stable")[:MAX_LISTED]]
        return {actions.element(code): int(counts[code]) for code in rarest.tolist()}

    @cached_property
    def problems(self) -> list[str]:
        """A sentence for each reason that the estimates cannot be trusted."""
        problems = self._diagnosis.problems()
        if self._given_bounds is None and self._diagnosis.has_one_return:
            problems.append(
                f"Every return is {self._data.returns[0]:g}, so a rare other one could be any size."
            )
        return problems

    @property
    def trustworthy(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """In plain words, whether the log can answer the question."""
        if self.problems:
            sentences = ["The estimates cannot be trusted.", *self.problems]
        else:
            low, high = self.interval
            sentences = [
                f"With {self._level} confidence the mean return is between {low:.4g} and {high:.4g}.",
                self.assumption,
            ]
        if self._diagnosis.only_early_steps_count:
            sentences.append(
                "Whole episodes are too long to weigh: ignore the ordinary and weighted estimates."
            )
        if self.return_bounds == UNBOUNDED and not self._diagnosis.has_wrong_propensities:
            sentences.append("For a finite interval, give return bounds: return_bounds=(0, 1) for clicks.")
        return " ".join(sentences)

    def to_dict(self) -> dict[str, Any]:
        """The whole report in types that JSON can hold. An infinite end of an interval is None."""
        return {
            "estimates": {
                each.name: {"value": each.value, "interval": finite(each.interval)} for each in self.estimates
            },
            "interval": finite(self.interval),
            "assumption_free_interval": finite(self.assumption_free_interval),
            "return_bounds": finite(self.return_bounds),
            "unlogged": [each._asdict() for each in self.unlogged],
            "action_counts": [{"action": each, "count": n} for each, n in self.action_counts.items()],
            "notes": self._notes,
        } | {
            name: getattr(self, name)
            for name in (
                *("target", "confidence", "gamma", "n_rows", "n_episodes", "n_truncated", "n_unlogged"),
                *("effective_sample_size", "largest_weight", "mean_weight"),
                *("value", "estimator", "assumption", "trustworthy", "problems", "verdict"),
            )
        }

    def __repr__(self) -> str:
        answer = {
            "mean return": f"{self.value:.6g} ({self.estimator})",
            f"{self._level} interval": span(self.interval),
            "assumption-free": span(self.assumption_free_interval),
        }
        estimates = {each.name: f"{each.value:.6g}" for each in self.estimates}
        return laid_out([answer, estimates, self._facts()], self._notes, self.verdict)

    @cached_property
    def _whole_weights(self) -> WeightSums:
        data = self._data
        is_same = data.weights is data.discounted_weights
        return data.weight_sums if is_same else WeightSums.of(data.weights.__getitem__, self.n_episodes)

    @property
    def _notes(self) -> list[str]:
        log = self._data.log
        one_step = [] if log.has_episodes else ["Each row is taken as an episode of its own."]
        return [*log.origin.notes, *one_step]

    @property
    def _level(self) -> str:
        return f"{100 * self.confidence:g}%"

    def _facts(self) -> dict[str, str]:
        cut = f", {self.n_truncated:,} cut short" if self.n_truncated else ""
        n_actions = indexer_for(self._data.log.action_space).size
        counts = [f"{action!r} ({count:,})" for action, count in self.action_counts.items()]
        which = "logged actions" if len(counts) <= _SHOWN_ACTIONS else "rarest logged actions"
        facts = {
            "target": self.target,
            "log": f"{self.n_rows:,} rows, {n_actions:,} actions, {self.n_episodes:,} episodes{cut}",
            which: ", ".join(counts[:_SHOWN_ACTIONS]),
            "effective sample size": f"{self.effective_sample_size:,.1f}",
            "largest weight": f"{self.largest_weight:.4g} (mean {self.mean_weight:.4g})",
        }
        if error := self._data.rounding.error:
            facts["propensities"] = f"allowed to be off by {error:g}, as they may be rounded"
        if self.return_bounds != UNBOUNDED:
            source = "given" if self._given_bounds else "assumed from the log"
            facts["return bounds"] = f"{span(self.return_bounds)} ({source})"
        if self.n_unlogged:
            more = self.n_unlogged - _SHOWN_UNLOGGED
            shown = "; ".join(map(str, self.unlogged[:_SHOWN_UNLOGGED]))
            facts["actions never logged"] = shown + (f"; and {more:,} more" if more > 0 else "")
        return facts


def clipped(interval: Interval, bounds: Interval) -> Interval:
    low, high = sorted(np.clip(interval, *bounds).tolist())
    return low, high


def laid_out(tables: list[dict[str, str]], notes: list[str], verdict: str) -> str:
    """Tables of labelled facts, then notes, then the verdict."""
    width = max(len(label) for table in tables for label in table)
    blocks = ["\n".join(f"{label:<{width}}  {fact}" for label, fact in table.items()) for table in tables]
    return "\n".join(["\n\n".join(blocks), *notes, "", textwrap.fill(verdict, _TEXT_WIDTH)])


def span(interval: Interval) -> str:
    return "unbounded" if interval == UNBOUNDED else f"{interval[0]:.4g} to {interval[1]:.4g}"


def finite(interval: Interval) -> list[float | None]:
    return [end if math.isfinite(end) else None for end in interval]
