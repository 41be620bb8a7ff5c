"""The list of commands, and how their errors reach the user."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from mc_agents.cli.blackjack import blackjack
from mc_agents.cli.compare import compare
from mc_agents.cli.demo import demo
from mc_agents.cli.evaluate import evaluate
from mc_agents.cli.figures import figures
from mc_agents.cli.ope import ope
from mc_agents.cli.solve import solve
from mc_agents.cli.train import train

# Typer does not export the base of its usage errors, and its home differs between releases.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(add_completion=False, rich_markup_mode="markdown", pretty_exceptions_enable=False)
for command in (demo, blackjack, train, evaluate, solve, compare, ope, figures):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"gym-mc {version('gym-mc')}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Monte Carlo reinforcement learning and bandits for Gymnasium. Start with `gym-mc demo`."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 1 for bad input, 2 for bad usage, 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a character still gets the result
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return app(list(arguments) or ["--help"], prog_name="gym-mc", standalone_mode=False) or 0
    except _UsageError as error:
        return _report(error.format_message(), 2)
    except Exception as error:
        from gymnasium.error import Error as GymnasiumError

        if not isinstance(error, ValueError | TypeError | OSError | ImportError | GymnasiumError):
            raise
        return _report(str(error).replace("gym_mc.tabulate(env)", "--tabulate"), 1)


def _report(message: str, status: int) -> int:
    typer.echo(f"Error: {' '.join(message.split())}", err=True)
    return status
