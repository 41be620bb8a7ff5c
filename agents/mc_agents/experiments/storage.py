"""Finished runs on disk: one JSON file each, named by its seed and the fingerprint of its settings."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gym_mc.files import replacing
from mc_agents.experiments.learners import parameters_of
from mc_agents.experiments.runs import CURVES, Run, Task

FORMAT = "gym-mc run"
VERSION = 2


def run_paths(folder: Path, task: Task, learner: Any, seeds: Iterable[int]) -> dict[int, Path]:
    """Where a task's run is kept, for each seed. `learner` shows what its factory read from elsewhere."""
    from mc_agents.experiments.fingerprint import fingerprint

    settings = parameters_of(learner)
    with task.make_env() as env:
        key = fingerprint([VERSION, version("gym-mc"), replace(task, seed=0), env, type(learner), settings])
    return {seed: folder / f"run-{key[:32]}-{seed}.json" for seed in seeds}


def write_run(path: Path, label: str, task: Task, run: Run) -> None:
    """Keep a run. The label, seed and points are for people who read the file."""
    header = {"format": FORMAT, "version": VERSION, "key": path.stem}
    about = {"label": label, "seed": task.seed, task.unit: task.counts}
    with replacing(path) as file:
        file.write(json.dumps(header | about | {"run": asdict(run)}).encode())


def read_run(path: Path, task: Task) -> Run | None:
    """The run kept there, or None if it is missing, damaged or another's."""
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        kept = json.loads(path.read_bytes())
        run = Run(**kept["run"])
        curves = [list(map(float, getattr(run, name))) for name in CURVES]
        whole = all(len(curve) == len(task.counts) for curve in curves)
        if whole and (kept["format"], kept["version"], kept["key"]) == (FORMAT, VERSION, path.stem):
            return run
    return None
