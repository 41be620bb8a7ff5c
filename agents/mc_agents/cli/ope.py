"""`gym-mc ope`: evaluate a policy on a log file, or compare two."""

import json
import pkgutil
from pathlib import Path
from typing import Annotated, Any

import typer

_AGENT_HELP = "A saved agent, acting greedily; a prediction agent stands for the policy that it evaluated."
_BASELINE_HELP = (
    "Say whether the target is better than this: logged (the policy that made the log), uniform, a saved "
    "agent, or a column of probabilities."
)
_REGRESSOR_HELP = "A class that learns rewards from the features, such as sklearn.linear_model:Ridge."


def _column(help_text: str) -> Any:
    return typer.Option(help=help_text, metavar="COLUMN", rich_help_panel="Columns")


def _reading(help_text: str, *names: str) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel="Reading")


def _target(help_text: str, *names: str) -> Any:
    panel = "Target (uniform over the logged actions by default)"
    return typer.Option(*names, help=help_text, rich_help_panel=panel)


def ope(
    files: Annotated[
        list[Path],
        typer.Argument(help="CSV, Parquet, JSON Lines or Excel files, or a folder of them or of Minari's."),
    ],
    agent: Annotated[Path | None, _target(_AGENT_HELP)] = None,
    stochastic: Annotated[
        bool, _target("Let saved agents explore, instead of acting greedily.", "--stochastic")
    ] = False,
    target: Annotated[str | None, _target("The column with the target's probability of each action.")] = None,
    baseline: Annotated[str | None, _target(_BASELINE_HELP)] = None,
    action: Annotated[str, _column("The actions.")] = "action",
    reward: Annotated[str, _column("The rewards.")] = "reward",
    propensity: Annotated[
        str, _column("The logging policy's probability of each action, or one number for all.")
    ] = "propensity",
    observation: Annotated[list[str] | None, _column("The observations; repeat for each part.")] = None,
    next_observation: Annotated[list[str] | None, _column("What was seen after each action.")] = None,
    feature: Annotated[
        list[str] | None, _column("A number that describes the context; repeat for each.")
    ] = None,
    episode: Annotated[
        list[str] | None, _column('The episode ids; repeat for each part. "" if the rows are independent.')
    ] = None,
    step: Annotated[str | None, _column("Numbers or times that order each episode.")] = None,
    terminated: Annotated[str | None, _column("True where an episode reached its end.")] = None,
    truncated: Annotated[str | None, _column("True where an episode was cut short.")] = None,
    encoding: Annotated[str, _reading("That of a CSV or JSON file.")] = "utf-8",
    sheet: Annotated[str | None, _reading("The sheet of a workbook.")] = None,
    match_case: Annotated[
        bool | None, _reading("Whether labels such as Red and red differ.", "--match-case/--ignore-case")
    ] = None,
    regressor: Annotated[str | None, typer.Option(help=_REGRESSOR_HELP, metavar="MODULE:CLASS")] = None,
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
    """Estimate what a policy would have earned, from another policy's log, or whether it beats a baseline.

    Columns named observation, episode, step, terminated and truncated are used unless you name others.
    """
    from mc_agents.logs.minari import is_minari
    from mc_agents.logs.targets import target_for
    from mc_agents.ope import compare, evaluate, read_log, read_minari

    baseline_is_saved = any(Path(f"{baseline}{suffix}").is_file() for suffix in ("", ".zip") if baseline)
    if agent is not None and target is not None:
        raise ValueError("Give one target: --agent or --target, not both.")
    if stochastic and agent is None and not baseline_is_saved:
        raise ValueError("--stochastic is for a saved agent: give --agent too.")
    columns: dict[str, Any] = {
        "action": action,
        "reward": reward,
        "observation": observation or None,
        "next_observation": next_observation or None,
        "features": feature or None,
        "episode": episode or None,
        "step": step,
        "terminated": terminated,
        "truncated": truncated,
    }

    def read(target: str | None) -> Any:
        if len(files) > 1 or not is_minari(files[0]):
            options: dict[str, Any] = {"encoding": encoding, "sheet": sheet, "match_case": match_case}
            return read_log(files, propensity=propensity, target=target, **columns, **options)
        named = [
            name for name, column in (columns | {"target": target}).items() if column not in (None, name)
        ]
        if named:
            raise ValueError(f"--{named[0].replace('_', '-')} names a column, and a Minari dataset has none.")
        return read_minari(files[0], propensity=propensity)

    policy = _saved(agent, stochastic) if agent else None if target else "uniform"
    settings: dict[str, Any] = {
        "gamma": gamma,
        "confidence": confidence,
        "return_bounds": return_bounds,
        "max_weight": max_weight,
        "time_limit": time_limit,
        "regressor": None if regressor is None else _instance(regressor),
    }
    answer: Any
    if baseline is None:
        answer = evaluate(read(target), policy, **settings)
    elif baseline in ("logged", "uniform"):
        answer = compare(read(target), policy, baseline, **settings)
    else:
        other = _saved(Path(baseline), stochastic) if baseline_is_saved else target_for(read(baseline), None)
        answer = compare(read(target), policy, other, **settings)
    typer.echo(json.dumps(answer.to_dict(), indent=2) if as_json else str(answer))


def _saved(path: Path, stochastic: bool) -> Any:
    from mc_agents.agent import Agent
    from mc_agents.cli.policies import followed

    return followed(Agent.load(path), stochastic)


def _instance(name: str) -> Any:
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ImportError(f"Cannot import the regressor {name}: {error}.") from error
    return found() if isinstance(found, type) else found
