"""Off-policy estimates with their confidence intervals."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gym_mc.exact import Solution
from mc_agents.ope import Report
from mc_agents.plots.canvas import BLUE, GREY, VERMILION, add_grid, add_legend, figure_of, flat_axes, kind_of


def off_policy_intervals(
    report: Report, truth: Solution | float | None = None, ax: Axes | None = None
) -> Figure:
    """Each estimator's value and interval. An arrow marks an end that nothing bounds.

    Args:
        report: The result of `ope.evaluate`. If it cannot be trusted, the title says so.
        truth: The true mean return or `exact.evaluate(env, policy)`, to draw as a line.
        ax: Where to draw.
    """
    if not isinstance(report, Report):
        raise TypeError(f"off_policy_intervals takes the result of ope.evaluate, not {kind_of(report)}.")
    true_values = (
        [] if truth is None else [truth.mean_return if isinstance(truth, Solution) else float(truth)]
    )
    estimates = report.estimates
    values, ends = [each.value for each in estimates], np.array([each.interval for each in estimates])
    left, right = _limits([*values, *ends.ravel(), *true_values])
    rows, colour = np.arange(len(estimates)), BLUE if report.trustworthy else VERMILION

    ax = flat_axes(ax, height=1.7 + 0.35 * len(rows))
    label = f"{100 * report.confidence:g}% interval"
    handles: list[Any] = ax.plot(values, rows, "o", color=colour, label="Estimate")
    handles.append(ax.hlines(rows, *ends.clip(left, right).T, color=colour, label=label))
    for unbounded, edge, arrow in zip(np.isinf(ends).T, (left, right), "<>", strict=True):
        if unbounded.any():
            ax.plot(np.full(unbounded.sum(), edge), rows[unbounded], arrow, color=colour, clip_on=False)
    handles += [ax.axvline(value, color=GREY, linestyle="--", label="True value") for value in true_values]
    ax.set_yticks(rows, [each.name.replace("_", " ") for each in estimates])
    title = f"Effective sample size {report.effective_sample_size:,.0f} of {report.n_episodes:,}"
    ax.set_title(title if report.trustworthy else f"These estimates cannot be trusted\n{title}")
    ax.set(xlim=(left, right), ylim=(len(rows) - 0.5, -0.5), xlabel="Mean return")
    ax.locator_params("x", nbins=5)
    add_grid(ax)
    add_legend(ax, handles, loc="center left", bbox_to_anchor=(1.02, 0.5))
    return figure_of(ax)


def _limits(points: list[float]) -> tuple[float, float]:
    finite = [point for point in points if math.isfinite(point)] or [0.0]
    low, high = min(finite), max(finite)
    margin = 0.15 * (high - low if not math.isclose(low, high) else abs(high) or 1.0)
    return low - margin, high + margin
