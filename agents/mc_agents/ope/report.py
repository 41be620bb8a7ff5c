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
from mc_agents.ope.diagnosis import MAX_LISTED, Diagnosis
from mc_agents.ope.estimators import ESTIMATORS, distinct_estimators
from mc_agents.ope.intervals import Interval, betting_interval, bounded_weight_interval, plausible_bounds
from mc_agents.ope.weights import WeightedLog

UNBOUNDED = (-math.inf, math.inf)
_SHOWN_UNLOGGED = 4
_SHOWN_ACTIONS = 6
_TEXT_WIDTH = 88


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
        """The report's interval, stretched to reach this estimate if need be. Its ends may be infinite."""
        low, high = self.report.interval
        return min(low, self.value), max(high, self.value)

    def __repr__(self) -> str:
        return f"Estimate({self.name}: {self.value:.6g}, {_span(self.interval)})"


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
        if name not in self._values:
            self._values[name] = ESTIMATORS[name](self._data)
        return Estimate(name, self._values[name], self)

    def __iter__(self) -> Iterator[str]:
        return iter(ESTIMATORS)

    @property
    def estimates(self) -> list[Estimate]:
        """Every estimate, but for those that must equal another on such a log."""
        return [self[name] for name in distinct_estimators(self._data)]

    @cached_property
    def interval(self) -> Interval:
        """The confidence interval for the true value. It is infinite if nothing bounds the returns."""
        bounds, diagnosis = self.return_bounds, self._diagnosis
        if bounds == UNBOUNDED or diagnosis.has_wrong_propensities:
            return bounds
        risk = (1 - self.confidence) / 2
        low, high = betting_interval(self._data, bounds, self._cut_short, risk)
        # Rounded propensities can push the two ends past each other.
        low, high = sorted(np.clip([low, high], *bounds).tolist())
        if not (self.n_truncated or diagnosis.lacks_actions) and (
            max_weight := self._given_max_weight or diagnosis.known_max_weight
        ):
            narrow = bounded_weight_interval(self._data, bounds, max_weight, self["weighted"].value, risk)
            low, high = sorted((max(low, narrow[0]), min(high, narrow[1])))
        return low, high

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
        return float(self._data.weights.max())

    @property
    def mean_weight(self) -> float:
        """The mean of the episodes' weights, which is near 1 in a log that covers the target."""
        return float(self._data.weights.mean())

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
        """How often the 100 rarest of the logged actions were taken, rarest first. A misspelt one leads."""
        log = self._data.log
        counts, actions = np.bincount(log.actions), indexer_for(log.action_space)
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
                f"With {self._level} confidence the mean return is between {low:.4g} and {high:.4g}."
            ]
        if self._diagnosis.only_early_steps_count:
            sentences.append(
                "Whole episodes are too long to weigh: ignore the ordinary and weighted estimates."
            )
        if self.return_bounds == UNBOUNDED and not self._diagnosis.has_wrong_propensities:
            sentences.append("For a finite interval, give return bounds, such as 0 and 1 for clicks.")
        return " ".join(sentences)

    def to_dict(self) -> dict[str, Any]:
        """The whole report in types that JSON can hold. An infinite end of an interval is None."""
        return {
            "estimates": {
                each.name: {"value": each.value, "interval": _finite(each.interval)}
                for each in self.estimates
            },
            "interval": _finite(self.interval),
            "return_bounds": _finite(self.return_bounds),
            "unlogged": [each._asdict() for each in self.unlogged],
            "action_counts": [{"action": each, "count": n} for each, n in self.action_counts.items()],
            "notes": self._notes,
        } | {
            name: getattr(self, name)
            for name in (
                *("target", "confidence", "gamma", "n_rows", "n_episodes", "n_truncated", "n_unlogged"),
                *("effective_sample_size", "largest_weight", "mean_weight"),
                *("trustworthy", "problems", "verdict"),
            )
        }

    def __repr__(self) -> str:
        rows = [("estimator", "value", f"{self._level} interval")]
        rows += [(each.name, f"{each.value:.6g}", _span(each.interval)) for each in self.estimates]
        width = max(len(label) for label in [*self._facts(), *(row[0] for row in rows)])
        estimates = [f"{name:<{width}}  {value:>12}  {interval}" for name, value, interval in rows]
        facts = [f"{label:<{width}}  {fact}" for label, fact in self._facts().items()]
        verdict = textwrap.fill(self.verdict, _TEXT_WIDTH)
        return "\n".join([*estimates, "", *facts, *self._notes, "", verdict])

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
        if self.return_bounds != UNBOUNDED:
            source = "given" if self._given_bounds else "assumed from the log"
            facts["return bounds"] = f"{_span(self.return_bounds)} ({source})"
        if self.n_unlogged:
            more = self.n_unlogged - _SHOWN_UNLOGGED
            shown = "; ".join(map(str, self.unlogged[:_SHOWN_UNLOGGED]))
            facts["actions never logged"] = shown + (f"; and {more:,} more" if more > 0 else "")
        return facts


def _span(interval: Interval) -> str:
    return "unbounded" if interval == UNBOUNDED else f"{interval[0]:.4g} to {interval[1]:.4g}"


def _finite(interval: Interval) -> list[float | None]:
    return [end if math.isfinite(end) else None for end in interval]
