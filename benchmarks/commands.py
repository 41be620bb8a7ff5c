"""Start-up: each command's wall time with and without compiled code on disk, and the cost of importing."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Row

# In this order, since `evaluate` reads what `train` saves. Each has its goal when warm.
COMMANDS = {
    "--help": "",
    "demo": "under 5 s",
    "train BlackjackInfinite-v0 MCUCB --force": "",
    "evaluate BlackjackInfinite-v0 agent.zip": "",
    "solve BlackjackInfinite-v0": "",
    "compare BlackjackInfinite-v0": "",
    "compare BlackjackInfinite-v0 --jobs 2": "",
    "ope log.csv": "",
    "figures 5.1": "",
}
LOG = "action,reward,propensity\n" + "0,1,0.5\n1,0,0.5\n1,1,0.5\n" * 1000


def command_seconds(command: str, folder: str, cache: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "mc_agents.cli", *command.split()],
        cwd=folder,
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - start


def import_milliseconds(module: str) -> float:
    """In a new interpreter, whose own start is left out."""
    script = f"from time import perf_counter as now; start = now(); import {module}; print(now() - start)"
    return 1000 * float(subprocess.check_output([sys.executable, "-c", script]))


def measure() -> Iterator[Row]:
    pairs = [(import_milliseconds("gym_mc"), import_milliseconds("gymnasium")) for _ in range(10)]
    ours, theirs = map(min, zip(*pairs, strict=True))
    yield Row("import gym_mc", ours, "ms", "import gymnasium", theirs, "at most 1.25x")

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log.csv").write_text(LOG)
        for command, goal in COMMANDS.items():
            name = f"gym-mc {command.split()[0]}" + " --jobs 2" * ("--jobs" in command)
            with tempfile.TemporaryDirectory() as cache:
                yield Row(f"{name}, cold", command_seconds(command, folder, cache), "s")
                warm = min(command_seconds(command, folder, cache) for _ in range(3))
                yield Row(f"{name}, warm", warm, "s", goal=goal)
