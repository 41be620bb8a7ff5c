"""Learning and regret curves, from the results of experiments."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from gym_mc.checks import checked_choice
from mc_agents.plots.canvas import figure_of, flat_axes, kind_of
from mc_agents.plots.lines import curve

_ERRORS_IN_95_PERCENT = 1.96
_MEASURES = {"reward": "Average reward", "optimal_action": "Optimal action", "regret": "Cumulative regret"}
_COMPARED = {
    "score": "Mean return",
    "earned": "Mean return while learning",
    "regret": "Cumulative regret",
    "seconds": "Seconds",
    "timesteps": "Timesteps",
    "episodes": "Episodes",
}
# An axis is logarithmic where its values differ by more than this factor.
_WIDE_RANGE = 30


@runtime_checkable
class Compared(Protocol):
    """What the plots read of the result of `experiments.compare`."""

    @property
    def env_id(self) -> str: ...
    @property
    def points(self) -> Any: ...
    @property
    def unit(self) -> str: ...
    @property
    def optimum(self) -> float | None: ...
    @property
    def parameters(self) -> Mapping[str, Mapping[str, Any]]: ...
    def band(self, label: str, measure: str) -> tuple[Any, Any, Any]: ...
    def summary(self, label: str, measure: str) -> tuple[float, float, float]: ...


@runtime_checkable
class Tested(Protocol):
    """What they read of the result of `experiments.testbed`, besides a measure and its `_error`."""

    @property
    def runs(self) -> int: ...
    @property
    def steps(self) -> Any: ...


Results = Tested | Sequence[Tested] | Mapping[str, Tested]


def learning_curves(comparison: Compared, ax: Axes | None = None, measure: str = "score") -> Figure:
    """Each agent's mean return as it learns, with its band over the seeds, and the optimum if it is known.

    Args:
        comparison: The result of `experiments.compare`.
        ax: Where to draw.
        measure: "score" for the greedy policy, "earned" for the episodes played while learning, or another
            that `Comparison.band` takes.
    """
    bands = {label: comparison.band(label, measure) for label in _labels(comparison)}
    ax = flat_axes(ax)
    for label, (mean, low, high) in bands.items():
        curve(comparison.points, mean, (low, high), label, ax=ax)
    ax.set_xlabel(comparison.unit.capitalize())
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _finish(ax, comparison, measure, comparison.points)


def parameter_study(
    comparison: Compared, parameter: str, measure: str = "score", ax: Axes | None = None
) -> Figure:
    """How the runs ended, against one parameter. Learners that differ in nothing else share a line.

    Args:
        comparison: The result of `experiments.compare`. Learners with no number for `parameter` are left out.
        parameter: Its name, such as "epsilon".
        measure: Any that `Comparison.summary` takes.
        ax: Where to draw.
    """
    described = {label: comparison.parameters[label] for label in _labels(comparison)}
    swept = {label: each for label, each in described.items() if isinstance(each.get(parameter), int | float)}
    if not swept:
        raise ValueError(f"No learner has a number for {parameter!r}, so there is nothing to plot against.")
    lines: dict[str, list[tuple[float, ...]]] = {}
    for label, own in swept.items():
        rivals = [each for each in swept.values() if each["algorithm"] == own["algorithm"]]
        differing = [key for key in own if key != parameter and any(each[key] != own[key] for each in rivals)]
        name = " ".join([own["algorithm"], *(f"{key}={own[key]}" for key in differing)])
        lines.setdefault(name, []).append((own[parameter], *comparison.summary(label, measure)))
    ax = flat_axes(ax)
    for name, points in lines.items():
        x, mean, low, high = np.transpose(sorted(points))
        curve(x, mean, (low, high), name, marker="o", ax=ax)
    values = np.unique([each[parameter] for each in swept.values()])
    if values[-1] > _WIDE_RANGE * values[0] > 0:
        ax.set_xscale("log")
    ax.set_xlabel(parameter, parse_math=False)
    return _finish(ax, comparison, measure, values)


def _labels(comparison: Compared) -> list[str]:
    if not isinstance(comparison, Compared):
        raise TypeError(f"Expected the result of experiments.compare, not {kind_of(comparison)}.")
    return list(comparison.parameters)


def _finish(ax: Axes, comparison: Compared, measure: str, x: Any) -> Figure:
    if measure == "score" and comparison.optimum is not None:
        curve(x, comparison.optimum, label="Optimum, by dynamic programming", reference=True, ax=ax)
        # A policy that never ends can score so low that it would flatten every other curve.
        if ax.dataLim.ymin < -_WIDE_RANGE * abs(comparison.optimum) < 0:
            ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(abs(comparison.optimum))), linscale=3)
            means = [comparison.band(label, measure)[0] for label in comparison.parameters]
            ax.set_ylim(min(2 * np.min(means), -abs(comparison.optimum)), max(1.2 * comparison.optimum, 0))
    ax.set_ylabel(_COMPARED[measure])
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
    checked_choice("measure", measure, tuple(_MEASURES))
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


def _labelled(results: Results) -> list[tuple[str, Tested]]:
    if isinstance(results, Mapping):
        pairs = list(results.items())
    else:
        listed = results if isinstance(results, list | tuple) else [results]
        pairs = [(getattr(result, "agent", ""), result) for result in listed]  # type: ignore[misc]
    if not pairs:
        raise ValueError("There are no results to draw.")
    if others := [result for _, result in pairs if not isinstance(result, Tested)]:
        raise TypeError(f"Expected results of experiments.testbed, not {kind_of(others[0])}.")
    return pairs
