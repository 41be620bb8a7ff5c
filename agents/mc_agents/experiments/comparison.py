"""What `compare` returns: learning curves, as arrays, a table, a plot and CSV."""

import csv
import io
import math
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from gym_mc.checks import checked_choice
from gym_mc.files import replacing
from gym_mc.spaces import Floats
from mc_agents.experiments.learners import plain
from mc_agents.experiments.runs import Run, Unit
from mc_agents.experiments.scoring import standard_error, student_margin

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import Group

_FORMULA_STARTS = ("=", "+", "-", "@")
_MEASURES = ("score", "earned", "regret", "seconds", "timesteps", "episodes")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Learning curves on one environment. Printing it gives a table of their ends.

    Attributes:
        env_id: The environment's id, or else the name of its class.
        points: The counts at which every run was scored.
        seeds: The seeds.
        runs: For each label, one run for each seed.
        optimum: The best score that a policy can have, or None if that is not known.
        confidence: The level of the intervals.
        parameters: For each label, the learner's `algorithm` and parameters.
        unit: What `points` count.
    """

    env_id: str
    points: NDArray[np.int64]
    seeds: tuple[int, ...]
    runs: dict[str, list[Run]]
    optimum: float | None
    confidence: float = 0.95
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    unit: Unit = "timesteps"

    @property
    def timesteps(self) -> NDArray[Any]:
        """The steps taken by each point. With a budget in episodes, their mean over all runs."""
        if self.unit == "timesteps":
            return self.points
        return np.asarray(np.mean([*self._curves("timesteps").values()], axis=(0, 1)))

    @property
    def scores(self) -> dict[str, Floats]:
        """For each label, the greedy policy's mean return, with shape (seeds, points)."""
        return self._curves("scores")

    @property
    def regret(self) -> dict[str, Floats]:
        """Likewise the cumulative regret on a bandit whose arms stay put, and NaN elsewhere."""
        return self._curves("regret")

    @property
    def seconds(self) -> dict[str, Floats]:
        """Likewise the wall time of learning so far, without compiling and scoring."""
        return self._curves("seconds")

    @property
    def earned(self) -> dict[str, Floats]:
        """Likewise the mean undiscounted return of the episodes played since the last point, or NaN."""
        return self._curves("earned")

    @property
    def varying(self) -> list[str]:
        """The parameters that differ between the learners that have them."""
        values: dict[str, set[Any]] = {}
        for parameters in self.parameters.values():
            for name, value in parameters.items():
                values.setdefault(name, set()).add(value)
        return [name for name in values if len(values[name]) > 1]

    def band(self, label: str, measure: str = "score") -> tuple[Floats, Floats, Floats]:
        """The mean at each point, and the ends of its Student t interval. One seed gives NaN ends.

        Args:
            label: Which learner.
            measure: "score", "earned", "regret", "seconds", "timesteps" or "episodes".
        """
        return self._interval(self._values(label, measure))

    def summary(self, label: str, measure: str = "score") -> tuple[float, float, float]:
        """The last point of `band`. For "earned", the mean return of all of a run's episodes."""
        values = self._values(label, measure)
        if measure == "earned":
            played = np.diff(self._values(label, "episodes"), prepend=0)
            with np.errstate(invalid="ignore"):
                values = (np.nansum(values * played, axis=1) / played.sum(axis=1))[:, None]
        mean, low, high = (float(each[-1]) for each in self._interval(values))
        return mean, low, high

    def select(self, *names: str, **parameters: Any) -> Self:
        """The learners with any of these labels or algorithms, and all of these values or lists of values."""
        for name in names:
            checked_choice("A name", name, [*dict.fromkeys([*self.runs, *self._values_of("algorithm")])])
        kept = [
            each for each in self.runs if not names or {each, self.parameters[each]["algorithm"]} & {*names}
        ]
        for name, wanted in parameters.items():
            if not self._values_of(name):
                raise ValueError(f"No learner has a parameter {name!r}. Those that vary are {self.varying}.")
            allowed = list(wanted) if np.ndim(wanted) else [wanted]
            values = [checked_choice(name, plain(each), self._values_of(name)) for each in allowed]
            kept = [label for label in kept if self.parameters[label].get(name, ...) in values]
        if not kept:
            raise ValueError("No learner meets all of these conditions.")
        runs, described = ({label: each[label] for label in kept} for each in (self.runs, self.parameters))
        return replace(self, runs=runs, parameters=described)  # type: ignore[arg-type]

    def plot(
        self, ax: "Axes | None" = None, *, measure: str = "score", against: str | None = None
    ) -> "Figure":
        """Draw a measure's curves with their bands, or its `summary` against a parameter."""
        from mc_agents.plots.curves import learning_curves, parameter_study

        return parameter_study(self, against, measure, ax) if against else learning_curves(self, ax, measure)

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write a row for each label, seed and point. If that fails, any old file is untouched."""
        text, varying = io.StringIO(), self.varying
        writer = csv.writer(text)
        measures = ["timesteps", "score", "regret", "seconds", "chosen_starts", "earned", "episodes"]
        writer.writerow(["agent", "seed", *measures, *varying])
        for label, runs in self.runs.items():
            parameters = [self.parameters[label].get(name) for name in varying]
            for seed, run in zip(self.seeds, runs, strict=True):
                starts = [run.chosen_starts] * len(self.points)
                columns = run.timesteps, run.scores, run.regret, run.seconds, starts, run.earned, run.episodes
                for point in zip(*columns, strict=True):
                    writer.writerow(map(_csv_cell, [label, seed, *point, *parameters]))
        with replacing(Path(path)) as file:
            file.write(text.getvalue().encode())

    def to_dict(self) -> dict[str, Any]:
        """Everything, as lists and numbers."""
        agents = {}
        for label, runs in self.runs.items():
            band = dict(zip(("mean", "low", "high"), np.array(self.band(label)).tolist(), strict=True))
            agents[label] = band | {"parameters": self.parameters[label], "runs": list(map(asdict, runs))}
        return {
            "env": self.env_id,
            self.unit: self.points.tolist(),
            "seeds": list(self.seeds),
            "optimum": self.optimum,
            "confidence": self.confidence,
            "agents": agents,
        }

    def __rich__(self) -> "Group":
        from rich.console import Group
        from rich.text import Text

        from mc_agents.support.display import table

        scores = self.scores
        labels = sorted(scores, key=lambda label: -scores[label][:, -1].mean())
        cells = [self._cells(label) for label in labels]
        headings = [heading for heading in cells[0] if any(row[heading] for row in cells)]
        title = f"{self.env_id} after {self.points[-1]:,} {self.unit}, seeds: {len(self.seeds)}"
        body = table(headings, ([row[heading] for heading in headings] for row in cells))
        return Group(Text(title, style="bold"), body, *map(Text, self._notes()))

    def __repr__(self) -> str:
        from rich.console import Console

        text = io.StringIO()
        Console(file=text, width=110, color_system=None, force_jupyter=False).print(self)
        return text.getvalue().rstrip()

    def _curves(self, name: str) -> dict[str, Floats]:
        return {label: np.array([getattr(run, name) for run in runs]) for label, runs in self.runs.items()}

    def _values(self, label: str, measure: str) -> Floats:
        name = "scores" if checked_choice("measure", measure, _MEASURES) == "score" else measure
        return np.array([getattr(run, name) for run in self.runs[label]], float)

    def _values_of(self, name: str) -> list[Any]:
        return list(dict.fromkeys(each[name] for each in self.parameters.values() if name in each))

    def _interval(self, curves: Floats) -> tuple[Floats, Floats, Floats]:
        mean = curves.mean(axis=0)
        margin = student_margin(standard_error(curves), len(curves), self.confidence)
        return mean, mean - margin, mean + margin

    def _cells(self, label: str) -> dict[str, str]:
        runs, score = self.runs[label], self.summary(label)[0]
        return {
            "Agent": label + " *" * runs[0].chosen_starts + " !" * any(run.cut for run in runs),
            "Mean return": self._ending(label, "score", 4),
            "Gap": "" if self.optimum is None else f"{max(self.optimum - score, 0.0):.4f}",
            "Regret": self._ending(label, "regret", 0),
            "Seconds": f"{self.summary(label, 'seconds')[0]:.4f}",
        }

    def _ending(self, label: str, measure: str, places: int) -> str:
        mean, _, high = self.summary(label, measure)
        return " +/- ".join(f"{value:,.{places}f}" for value in (mean, high - mean) if not np.isnan(value))

    def _notes(self) -> list[str]:
        runs = [run for runs in self.runs.values() for run in runs]
        method = "sampled" if all(run.sampled for run in runs) else "exact"
        notes = [f"Returns are {method}, for the greedy policy."]
        if self.optimum is not None:
            notes[0] += f" The optimum is {self.optimum:.4f}."
        if len(self.seeds) > 1:
            notes.append(f"+/- gives the {100 * self.confidence:g}% interval of the mean over seeds.")
        if any(run.chosen_starts for run in runs):
            notes.append("* Chooses its episodes' starts, which Stable-Baselines3's algorithms cannot.")
        if any(run.cut for run in runs):
            notes.append("! For some seeds its policy left episodes unended, and scoring cut them short.")
        return notes


def _csv_cell(value: Any) -> Any:
    """NaN is left empty, and text that a spreadsheet would run stays text."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return "" if isinstance(value, float) and math.isnan(value) else value
