"""`gym-mc ope`: evaluate a policy on a log file."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

_AGENT_HELP = (
    "A saved agent, acting greedily; a prediction agent stands for the policy that it evaluated. "
    "The log must hold only episodes that the agent did not learn from."
)


def _column(help_text: str) -> Any:
    return typer.Option(help=help_text, metavar="COLUMN", rich_help_panel="Columns")


def _target(help_text: str, *names: str) -> Any:
    panel = "Target (uniform over the logged actions by default)"
    return typer.Option(*names, help=help_text, rich_help_panel=panel)


def ope(
    file: Annotated[Path, typer.Argument(help="A CSV, Parquet or JSON Lines file, or a Minari folder.")],
    agent: Annotated[Path | None, _target(_AGENT_HELP)] = None,
    stochastic: Annotated[
        bool, _target("Let the agent explore, instead of acting greedily.", "--stochastic")
    ] = False,
    target: Annotated[str | None, _target("The column with the target's probability of each action.")] = None,
    action: Annotated[str, _column("The actions.")] = "action",
    reward: Annotated[str, _column("The rewards.")] = "reward",
    propensity: Annotated[str, _column("The logging policy's probability of each action.")] = "propensity",
    observation: Annotated[list[str] | None, _column("The observations; repeat for each part.")] = None,
    episode: Annotated[str | None, _column('The episode ids, or "" if the rows are independent.')] = None,
    step: Annotated[str | None, _column("Numbers or times that order each episode.")] = None,
    terminated: Annotated[str | None, _column("True where an episode reached its end.")] = None,
    truncated: Annotated[str | None, _column("True where an episode was cut short.")] = None,
    gamma: Annotated[float, typer.Option(help="The discount factor.")] = 1.0,
    confidence: Annotated[float, typer.Option(help="The confidence level of the interval.")] = 0.95,
    return_bounds: Annotated[
        tuple[float, float] | None,
        typer.Option(help="The least and most a return can be, such as 0 1 for clicks.", metavar="LOW HIGH"),
    ] = None,
    max_weight: Annotated[float | None, typer.Option(help="The most an episode's weight can be.")] = None,
    time_limit: Annotated[
        int | None, typer.Option(help="Count episodes truncated after this many steps as finished.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Estimate what a policy would have earned, from another policy's log.

    Columns named observation, episode, step, terminated and truncated are used unless you name others.
    """
    from mc_agents.ope import evaluate, read_log, read_minari

    if agent is not None and target is not None:
        raise ValueError("Give one target: --agent or --target, not both.")
    if stochastic and agent is None:
        raise ValueError("--stochastic is for a saved agent: give --agent too.")
    policy: Any = None if target else "uniform"
    if agent is not None:
        from mc_agents import Agent
        from mc_agents.cli.policies import followed

        policy = followed(Agent.load(agent), stochastic)
    columns: dict[str, Any] = {
        "action": action,
        "reward": reward,
        "observation": observation or None,
        "episode": episode,
        "step": step,
        "terminated": terminated,
        "truncated": truncated,
        "target": target,
    }
    if file.is_dir():
        for name, column in columns.items():
            if column is not None and (name, column) not in (("action", "action"), ("reward", "reward")):
                raise ValueError(f"--{name} names a column, and a Minari dataset has none.")
        log = read_minari(file, propensity=propensity)
    else:
        log = read_log(file, propensity=propensity, **columns)
    report = evaluate(
        log,
        policy,
        gamma,
        confidence=confidence,
        return_bounds=return_bounds,
        max_weight=max_weight,
        time_limit=time_limit,
    )
    typer.echo(json.dumps(report.to_dict(), indent=2) if as_json else str(report))
