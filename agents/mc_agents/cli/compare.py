"""`gym-mc compare`: learning curves of several agents on one budget."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mc_agents.cli.options import (
    AsJson,
    EnvId,
    EnvOptions,
    EvalEpisodes,
    EvalMaxSteps,
    Tabulate,
    UseActionMask,
    group_by_agent,
    make_env,
)
from mc_agents.cli.output import aside, show, show_json

if TYPE_CHECKING:
    from gym_mc.recognition import Env

_AGENTS_HELP = (
    "Our agents or Stable-Baselines3's (PPO, MaskablePPO, ...), each followed by its own KEY=VALUE options. "
    "The word defaults, or no agent at all, stands for ours that suit the environment."
)
_GAMMA_HELP = "The discount of the scores, and of each agent that has no gamma= of its own."


def compare(
    env_id: EnvId,
    agents: Annotated[list[str] | None, typer.Argument(metavar="AGENT", help=_AGENTS_HELP)] = None,
    env_options: EnvOptions = None,
    tabulate: Tabulate = False,
    use_action_mask: UseActionMask = False,
    timesteps: Annotated[float, typer.Option(metavar="N", help="Each run's budget.")] = 100_000,
    episodes: Annotated[float | None, typer.Option(metavar="N", help="Episodes, instead of steps.")] = None,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Runs of each agent.")] = 5,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The first seed.")] = 0,
    points: Annotated[int, typer.Option(min=1, metavar="N", help="Scores on each curve.")] = 20,
    gamma: Annotated[float | None, typer.Option(help=_GAMMA_HELP)] = None,
    eval_episodes: EvalEpisodes = None,
    eval_max_steps: EvalMaxSteps = None,
    jobs: Annotated[int, typer.Option(metavar="N", help="Worker processes; -1 for one on each core.")] = 1,
    out: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder that keeps finished runs for next time.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write every curve to this file.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the curves in this PNG, SVG or PDF file.")] = None,
    measure: Annotated[
        Literal["score", "earned", "regret"],
        typer.Option(help="What --plot draws. Earned is while learning."),
    ] = "score",
    as_json: AsJson = False,
) -> None:
    """Compare agents, ours and Stable-Baselines3's, on the same number of timesteps.

    Example: `gym-mc compare BlackjackInfinite-v0 MCUCB OnPolicyMC epsilon=0.05 PPO`
    """
    from gym_mc.files import check_writable, replacing
    from mc_agents.experiments import comparing
    from mc_agents.experiments.learners import unique

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot takes a .png, .svg or .pdf file, not {plot}.")
    with aside():
        env = make_env(env_id, env_options, tabulate)
        factories = unique(_entries(agents or ["defaults"], env, gamma, use_action_mask))
        for path in filter(None, (csv, plot)):
            check_writable(path)
        result = comparing.compare(
            env,
            factories,
            timesteps,
            range(seed, seed + seeds),
            episodes=episodes,
            points=points,
            use_action_mask=use_action_mask,
            gamma=gamma,
            eval_episodes=eval_episodes,
            eval_max_steps=eval_max_steps,
            n_jobs=jobs,
            output=out,
            progress_bar=True,
        )
    if as_json:
        show_json(result.to_dict())
    else:
        show(result)
    if csv:
        result.to_csv(csv)
    if plot:
        with replacing(plot) as file:
            result.plot(measure=measure).savefig(file, format=plot.suffix[1:])


def _entries(
    words: list[str], env: "Env", gamma: float | None, use_action_mask: bool
) -> Iterator[tuple[str, Any]]:
    from mc_agents.cli.policies import agent_options
    from mc_agents.experiments.learners import default_agents, factory_for

    for name, *settings in group_by_agent(words):
        if name == "defaults":
            if settings:
                raise ValueError(
                    f"defaults takes no options, so {settings[0]} needs an agent's name before it."
                )
            yield from default_agents(env).items()
            continue
        options = agent_options(settings, env, ["behavior"], gamma, use_action_mask)
        if "verbose" in options:  # a worker process would print in the middle of the result
            raise ValueError("compare shows its own progress, and takes no verbose=.")
        yield " ".join([name, *settings]), factory_for(name, **options)
