"""`gym-mc figures`: recompute Sutton & Barto's figures, and a few more."""

import inspect
from pathlib import Path
from typing import Annotated

import typer

_DOTS_PER_INCH = 120


def figures(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Which figures, such as 5.2. All by default.", metavar="[NAME]..."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the PNG files.")] = Path(
        "figures"
    ),
    seed: Annotated[int, typer.Option(help="Fixes the pictures, for any number of jobs.")] = 0,
    jobs: Annotated[int, typer.Option(help="How many cores to use; -1 for all.")] = -1,
    list_names: Annotated[bool, typer.Option("--list", help="List the figures instead.")] = False,
) -> None:
    """Recompute figures and examples of Sutton & Barto's chapters 2 to 8 at full size, and a few more."""
    from joblib import parallel_config

    from gym_mc.files import replacing
    from mc_agents.figures import FIGURES

    if list_names:
        for name, draw in FIGURES.items():
            typer.echo(f"{name:<13}{(inspect.getdoc(draw) or '').partition(chr(10))[0]}")
        return
    for name in names or ():
        if name not in FIGURES:
            raise ValueError(f"There is no figure {name!r}. Choose from {', '.join(FIGURES)}.")
    if seed < 0:
        raise ValueError(f"--seed must be 0 or more, not {seed}.")
    if jobs < 1 and jobs != -1:
        raise ValueError(f"--jobs must be 1 or more, or -1 for every core, not {jobs}.")
    for name in dict.fromkeys(names or FIGURES):
        path = output / f"figure-{name}.png"
        try:
            # The file is opened first, so that a bad folder is found before the work is done.
            with replacing(path) as file, parallel_config(n_jobs=jobs):
                FIGURES[name](seed).savefig(file, format="png", dpi=_DOTS_PER_INCH)
        except OSError as error:
            raise ValueError(f"Cannot write {path}: {error.strerror or error}.") from error
        typer.echo(path)
