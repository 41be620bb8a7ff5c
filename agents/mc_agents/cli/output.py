"""Results go to stdout. Progress, and whatever else is printed meanwhile, goes to stderr."""

import json
import sys
import time
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any, Literal

import typer

if TYPE_CHECKING:
    from rich.console import RenderableType

    from gym_mc.recognition import Env
    from mc_agents.agent import Agent

_BAR_STAGES = 200


def aside() -> redirect_stdout[Any]:
    """Keeps what agents and environments print out of the result."""
    return redirect_stdout(sys.stderr)


def show(*parts: "RenderableType") -> None:
    """Print each part on its own lines. Text is never read as markup."""
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str))


def show_json(result: dict[str, Any]) -> None:
    """Print strict JSON, with null for a number that is not finite."""
    text = json.dumps(result, default=_listed)
    typer.echo(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))


def _listed(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def learn_with_bar(
    agent: "Agent",
    env: "Env",
    amount: int,
    unit: Literal["timesteps", "episodes"],
    label: str,
    **options: Any,
) -> float:
    """Learn under a progress bar. Returns the seconds taken, without those spent compiling."""
    from gym_mc.progress import progress

    counts = [amount * stage // _BAR_STAGES for stage in range(_BAR_STAGES + 1)]
    stages = agent.learn_in_stages(env, counts, unit, **options)
    with progress(label, amount) as advance_to:
        next(stages)  # a stage of nothing, in which the driver compiles
        start = time.perf_counter()
        for count in stages:
            advance_to(count)
        return time.perf_counter() - start
