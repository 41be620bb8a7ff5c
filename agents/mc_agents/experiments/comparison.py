"""What `compare` returns: learning curves, as arrays, a table, a plot and CSV."""

import csv
import io
import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.files import replacing
from gym_mc.spaces import Floats
from mc_agents.experiments.runs import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import Group

_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Learning curves on one environment. Printing it gives a table of their ends.

    Attributes:
        env_id: The environment's id, or else the name of its class.
        timesteps: The points at which every run was scored.
        seeds: The seeds.
        runs: For each label, one run for each seed.
        optimum: The best score that a policy can have, or None if that is not known.
        confidence: The level of the intervals.
    """

    env_id: str
    timesteps: NDArray[np.int64]
    seeds: tuple[int, ...]
    runs: dict[str, list[Run]]
    optimum: float | None
    confidence: float = 0.95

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

    def band(self, label: str) -> tuple[Floats, Floats, Floats]:
        """The mean score at each point, and the ends of its Student t interval. One seed gives NaN ends."""
        mean, margin = self._mean_and_margin(self.scores[label])
        return mean, mean - margin, mean + margin

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the curves with their bands."""
        from mc_agents.plots import learning_curves

        return learning_curves(self, ax=ax)

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write a row for each label, seed and point. If that fails, any old file is untouched."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(["agent", "seed", "timesteps", "score", "regret", "seconds", "chosen_starts"])
        for label, runs in self.runs.items():
            name = f"'{label}" if label.lstrip().startswith(_FORMULA_STARTS) else label
            for seed, run in zip(self.seeds, runs, strict=True):
                regret = ["" if math.isnan(value) else value for value in run.regret]
                for point in zip(self.timesteps, run.scores, regret, run.seconds, strict=True):
                    writer.writerow([name, seed, *point, run.chosen_starts])
        with replacing(Path(path)) as file:
            file.write(text.getvalue().encode())

    def to_dict(self) -> dict[str, Any]:
        """Everything, as lists and numbers."""
        agents = {}
        for label, runs in self.runs.items():
            band = dict(zip(("mean", "low", "high"), np.array(self.band(label)).tolist(), strict=True))
            agents[label] = band | {"runs": [vars(run).copy() for run in runs]}
        return {
            "env": self.env_id,
            "timesteps": self.timesteps.tolist(),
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
        title = f"{self.env_id} after {self.timesteps[-1]:,} timesteps, seeds: {len(self.seeds)}"
        body = table(headings, ([row[heading] for heading in headings] for row in cells))
        return Group(Text(title, style="bold"), body, *map(Text, self._notes()))

    def __repr__(self) -> str:
        from rich.console import Console

        text = io.StringIO()
        Console(file=text, width=110, color_system=None, force_jupyter=False).print(self)
        return text.getvalue().rstrip()

    def _curves(self, name: str) -> dict[str, Floats]:
        return {label: np.array([getattr(run, name) for run in runs]) for label, runs in self.runs.items()}

    def _mean_and_margin(self, curves: Floats) -> tuple[Floats, Floats]:
        from scipy.special import stdtrit

        n, mean = len(curves), curves.mean(axis=0)
        if n == 1:
            return mean, np.full_like(mean, np.nan)
        return mean, stdtrit(n - 1, (1 + self.confidence) / 2) * curves.std(axis=0, ddof=1) / math.sqrt(n)

    def _cells(self, label: str) -> dict[str, str]:
        runs = self.runs[label]
        gap = None if self.optimum is None else max(self.optimum - self.scores[label][:, -1].mean(), 0.0)
        return {
            "Agent": label + " *" * runs[0].chosen_starts + " !" * any(run.cut for run in runs),
            "Mean return": self._ending(self.scores[label], 4),
            "Gap": "" if gap is None else f"{gap:.4f}",
            "Regret": self._ending(self.regret[label], 0),
            "Seconds": f"{self.seconds[label][:, -1].mean():.4f}",
        }

    def _ending(self, curves: Floats, places: int) -> str:
        mean, margin = (values[-1] for values in self._mean_and_margin(curves))
        return " +/- ".join(f"{value:,.{places}f}" for value in (mean, margin) if not np.isnan(value))

    def _notes(self) -> list[str]:
        runs = [run for runs in self.runs.values() for run in runs]
        notes = [f"Returns are {'sampled' if runs[0].sampled else 'exact'}, for the greedy policy."]
        if self.optimum is not None:
            notes[0] += f" The optimum is {self.optimum:.4f}."
        if len(self.seeds) > 1:
            notes.append(f"+/- gives the {100 * self.confidence:g}% interval of the mean over seeds.")
        if any(run.chosen_starts for run in runs):
            notes.append("* Chooses its episodes' starts, which Stable-Baselines3's algorithms cannot.")
        if any(run.cut for run in runs):
            notes.append("! For some seeds its policy left episodes unended, and scoring cut them short.")
        return notes
