"""The answer to "is this policy better than that one?", from the same episodes for both."""

from functools import cached_property
from typing import Any

import numpy as np

from mc_agents.ope.betting import Interval
from mc_agents.ope.intervals import Unseen, best_interval
from mc_agents.ope.moments import moments
from mc_agents.ope.report import ASSUMPTION, Report, finite, laid_out, span
from mc_agents.ope.weights import WeightedLog, WeightSums


class Lift:
    """How much more a policy would have earned than a baseline, from `compare`.

    Attributes:
        policy: The `Report` of the policy alone.
        baseline: That of the baseline.
        confidence: The share of logs whose interval should hold the true difference.
    """

    def __init__(self, policy: Report, baseline: Report) -> None:
        self.policy, self.baseline = policy, baseline
        self.confidence = policy.confidence

    @property
    def estimator(self) -> str:
        """The name of the estimator that suits this comparison best."""
        return self._best[0]

    @property
    def value(self) -> float:
        """The policy's mean return less the baseline's."""
        return self.policy[self.estimator].value - self.baseline[self.estimator].value

    @property
    def interval(self) -> Interval:
        """The confidence interval for the difference. If a problem was found, the assumption-free one."""
        return self._best[1]

    @cached_property
    def assumption_free_interval(self) -> Interval:
        """A far wider interval that needs only the return bounds."""
        risk = (1 - self.confidence) / 4
        ours, theirs = self.policy._betting_interval(risk), self.baseline._betting_interval(risk)
        return ours[0] - theirs[1], ours[1] - theirs[0]

    @cached_property
    def problems(self) -> list[str]:
        """A sentence for each reason that the comparison cannot be trusted."""
        ours, theirs = self.policy.problems, self.baseline.problems
        return [
            *(each if each in theirs else f"For the policy: {each}" for each in ours),
            *(f"For the baseline: {each}" for each in theirs if each not in ours),
        ]

    @property
    def trustworthy(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    @property
    def winner(self) -> str | None:
        """`"policy"` or `"baseline"`, or None if the log cannot tell them apart or cannot be trusted."""
        low, high = self.interval
        if self.problems or low <= 0 <= high:
            return None
        return "policy" if low > 0 else "baseline"

    @property
    def verdict(self) -> str:
        """In plain words, which is better."""
        if self.problems:
            return " ".join(["The comparison cannot be trusted.", *self.problems])
        low, high = self.interval
        finding, amount = {
            "policy": ("The policy is better than the baseline.", f"{low:.4g} to {high:.4g} more"),
            "baseline": ("The policy is worse than the baseline.", f"{-high:.4g} to {-low:.4g} less"),
            None: ("The log cannot tell them apart.", f"from {abs(low):.4g} less to {high:.4g} more"),
        }[self.winner]
        return f"{finding} With {self.policy._level} confidence it earns {amount} an episode. {ASSUMPTION}"

    def to_dict(self) -> dict[str, Any]:
        """The comparison and both reports, in types that JSON can hold."""
        plain = ("value", "estimator", "confidence", "winner", "trustworthy", "problems", "verdict")
        return {name: getattr(self, name) for name in plain} | {
            "interval": finite(self.interval),
            "assumption_free_interval": finite(self.assumption_free_interval),
            "policy": self.policy.to_dict(),
            "baseline": self.baseline.to_dict(),
        }

    def __repr__(self) -> str:
        answer = {
            "difference": f"{self.value:+.6g} ({self.estimator})",
            f"{self.policy._level} interval": span(self.interval),
            "assumption-free": span(self.assumption_free_interval),
        }
        sides = {
            side: f"{report[self.estimator].value:.6g} ({report.target})"
            for side, report in (("policy", self.policy), ("baseline", self.baseline))
        }
        return laid_out(
            [answer, sides | {"log": self.policy._facts()["log"]}], self.policy._notes, self.verdict
        )

    @cached_property
    def _best(self) -> tuple[str, Interval]:
        if self.problems:
            return self.policy._data.weighted_estimator, self.assumption_free_interval
        return best_interval(moments(self.policy._data, self.baseline._data), self._unseen(), self.confidence)

    def _unseen(self) -> Unseen:
        """An episode moves the difference by as much as it weighs more for one side than for the other."""
        ours, theirs = self.policy._data, self.baseline._data
        more, less = _excess(ours, theirs), _excess(theirs, ours)
        if not (more.total or less.total):  # they may still differ where the log never went
            more = less = ours.weight_sums
        gain, loss = self.policy._unseen(more), self.baseline._unseen(less)
        jumps = max(gain.jumps[0], loss.jumps[1]), max(gain.jumps[1], loss.jumps[0])
        gaps = gain.gaps[0] + loss.gaps[1], gain.gaps[1] + loss.gaps[0]
        return Unseen(jumps, gaps, gain.long_tail or loss.long_tail)


def _excess(one: WeightedLog, other: WeightedLog) -> WeightSums:
    weights, others = one.discounted_weights, other.discounted_weights
    return WeightSums.of(lambda part: np.maximum(weights[part] - others[part], 0.0), len(weights))
