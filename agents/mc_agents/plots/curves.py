"""Learning and regret curves, from the results of experiments."""

from collections.abc import Mapping, Sequence
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from mc_agents.experiments import Comparison, TestbedResult
from mc_agents.plots.canvas import figure_of, flat_axes, kind_of
from mc_agents.plots.lines import curve

Results = TestbedResult | Sequence[TestbedResult] | Mapping[str, TestbedResult]

_ERRORS_IN_95_PERCENT = 1.96
_MEASURES = {"reward": "Average reward", "optimal_action": "Optimal action", "regret": "Cumulative regret"}


def learning_curves(comparison: Comparison, ax: Axes | None = None) -> Figure:
    """Each agent's mean return as it learns, with its band over the seeds, and the optimum if it is known.

    Args:
        comparison: The result of `experiments.compare`.
        ax: Where to draw.
    """
    if not isinstance(comparison, Comparison):
        raise TypeError(
            f"learning_curves takes the result of experiments.compare, not {kind_of(comparison)}."
        )
    ax, steps = flat_axes(ax), comparison.timesteps
    for label in comparison.scores:
        mean, low, high = comparison.band(label)
        curve(steps, mean, (low, high), label, ax=ax)
    if comparison.optimum is not None:
        curve(steps, comparison.optimum, label="Optimum, by dynamic programming", reference=True, ax=ax)
    ax.set(xlabel="Timesteps", ylabel="Mean return")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set_title(comparison.env_id, parse_math=False)
    return figure_of(ax)


def bandit_curves(
    results: Results,
    measure: Literal["reward", "optimal_action", "regret"] = "reward",
    ax: Axes | None = None,
) -> Figure:
    """A measure at each step of the testbed: its mean over the runs, in a 95% confidence band.

    Args:
        results: One result of `experiments.testbed`, a list of them, or a dict of them by label.
        measure: What to draw.
        ax: Where to draw.
    """
    if measure not in tuple(_MEASURES):
        raise ValueError(f"measure must be one of {', '.join(_MEASURES)}, not {measure!r}.")
    labelled = _labelled(results)
    ax = flat_axes(ax)
    for label, result in labelled:
        mean, margin = getattr(result, measure), _ERRORS_IN_95_PERCENT * getattr(result, f"{measure}_error")
        curve(result.steps, mean, (mean - margin, mean + margin) if result.runs > 1 else None, label, ax=ax)
    ax.set(xlabel="Steps", ylabel=_MEASURES[measure])
    if measure == "optimal_action":
        ax.set_ylim(0, 1)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return figure_of(ax)


def regret_curves(results: Results, ax: Axes | None = None) -> Figure:
    """Cumulative regret in a 95% band, over logarithmic steps: regret that grows as ln n is a straight line.

    Args:
        results: One result of `experiments.testbed`, a list of them, or a dict of them by label.
        ax: Where to draw.
    """
    ax = flat_axes(ax)
    figure = bandit_curves(results, "regret", ax)
    ax.set_xscale("log")
    return figure


def _labelled(results: Results) -> list[tuple[str, TestbedResult]]:
    if isinstance(results, Mapping):
        pairs = list(results.items())
    else:
        listed = results if isinstance(results, list | tuple) else [results]
        pairs = [(getattr(result, "agent", ""), result) for result in listed]  # type: ignore[misc]
    if not pairs:
        raise ValueError("There are no results to draw.")
    for _, result in pairs:
        if not isinstance(result, TestbedResult):
            raise TypeError(f"Expected results of experiments.testbed, not {kind_of(result)}.")
    return pairs
