"""Making a `Log`: from arrays, and from files beside reading them alone."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from harness import Row, rate, rates

from mc_agents import ope

ROWS, JSON_ROWS, N_ITEMS = 10_000_000, 300_000, 34


def measure() -> Iterator[Row]:
    """Rows a second, every check included."""
    rng = np.random.default_rng(0)
    items = rng.integers(N_ITEMS, size=ROWS)
    clicks = (rng.random(ROWS) < 0.01).astype(float)
    propensities = np.full(ROWS, round(1 / N_ITEMS, 6))
    names = np.array([f"item{item}" for item in range(N_ITEMS)])
    forms = {"integers": items, "sparse ids": items * 10**9, "text": names[items]}
    for form, actions in forms.items():
        ours = rate(partial(ope.Log, actions, clicks, propensities), ROWS)
        yield Row(f"Log from arrays, actions as {form}, 10M rows", ours, "rows/s", goal=">= 40M")

    table = pa.table({"action": items, "reward": clicks, "propensity": propensities})
    with tempfile.TemporaryDirectory() as folder:
        csv, lines = Path(folder, "clicks.csv"), Path(folder, "clicks.jsonl")
        pa.csv.write_csv(table, csv)
        ours, peer = rates([partial(ope.read_log, csv), partial(pd.read_csv, csv)], ROWS, rounds=2)
        yield Row("read_log, CSV, 10M rows", ours, "rows/s", "pandas.read_csv", peer)

        table[:JSON_ROWS].to_pandas().to_json(lines, orient="records", lines=True)
        works = [partial(ope.read_log, lines), partial(pd.read_json, lines, lines=True)]
        ours, peer = rates(works, JSON_ROWS, rounds=2)
        yield Row("read_log, JSON Lines, 300k rows", ours, "rows/s", "pandas.read_json", peer)

        command = partial(in_new_process, "from mc_agents.cli import main; main()", "ope", csv)
        reading = partial(in_new_process, "import sys, pandas; pandas.read_csv(sys.argv[1])", csv)
        ours, peer = rates([command, reading], ROWS, rounds=2)
        yield Row("gym-mc ope, CSV, 10M rows", ours, "rows/s", "a script of pandas.read_csv", peer, ">= 0.5x")


def in_new_process(program: str, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True)
