"""`gym-mc train`: train one of our agents and save it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mc_agents.cli.options import (
    AsJson,
    EnvId,
    EnvOptions,
    EvalEpisodes,
    EvalMaxSteps,
    Seed,
    Tabulate,
    UseActionMask,
    make_env,
)
from mc_agents.cli.output import aside, learn_with_bar, show, show_json
from mc_agents.support.arguments import check_arguments

if TYPE_CHECKING:
    from gym_mc.recognition import Env
    from mc_agents.agent import Agent

_DEFAULT_TIMESTEPS = 1_000_000
_AGENT_HELP = "Such as OnPolicyMC, MCExploringStarts, MCUCB, OffPolicyMC, MCPrediction, QLearning or UCB1."
_OPTIONS_HELP = (
    "The agent's arguments, such as epsilon=0.05, epsilon=1..0.05, epsilon=visits:100 or policy=uniform."
)


def train(
    env_id: EnvId,
    name: Annotated[str, typer.Argument(metavar="AGENT", help=_AGENT_HELP)],
    options: Annotated[list[str] | None, typer.Argument(metavar="KEY=VALUE", help=_OPTIONS_HELP)] = None,
    env_options: EnvOptions = None,
    tabulate: Tabulate = False,
    use_action_mask: UseActionMask = False,
    timesteps: Annotated[
        float | None, typer.Option(metavar="N", help="Steps to learn from.", show_default="1e6")
    ] = None,
    episodes: Annotated[float | None, typer.Option(metavar="N", help="Episodes, instead of steps.")] = None,
    out: Annotated[Path, typer.Option("--output", "-o", help="Where to save the agent.")] = Path("agent.zip"),
    resume: Annotated[bool, typer.Option("--resume", help="Go on training the agent saved there.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    eval_episodes: EvalEpisodes = None,
    eval_max_steps: EvalMaxSteps = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Train an agent, save it, and report its mean return. Ctrl-C saves what it has learnt so far.

    Example: `gym-mc train FrozenLake-v1 QLearning epsilon=0.2 gamma=0.99 -e map_name=8x8`
    """
    from gym_mc.files import check_writable
    from mc_agents.cli.policies import followed, given_gamma
    from mc_agents.cli.values import describe_score, score_fields
    from mc_agents.experiments.scoring import Scorer
    from mc_agents.support.seeding import seeded_globals

    unit, amount = _budget(timesteps, episodes)
    out = out if out.suffix or out.is_dir() else out.with_suffix(".zip")
    if out.is_file() and not (resume or force):
        raise FileExistsError(
            f"{out} exists. Use --resume to go on from it, --force to replace it, or another -o."
        )
    with aside():
        env = make_env(env_id, env_options, tabulate)
        agent = _make_agent(name, options, env, seed, out if resume else None, use_action_mask)
        check_writable(out)
        # A resumed run must not be shown the same draws again.
        with seeded_globals(seed + int(agent._state.Q["count"].sum())):
            seconds = _learn_and_save(agent, env, amount, unit, out, use_action_mask)
        scorer = Scorer(given_gamma(agent), eval_episodes, eval_max_steps, use_action_mask)
        score, optimum = scorer.score(env, followed(agent), seed), scorer.optimum(env)
    if as_json:
        counts = {"timesteps": agent.num_timesteps, "episodes": agent.num_episodes, "seconds": seconds}
        about = {"env": env_id, "agent": name, "file": str(out), "compiled": agent.compiled, **counts}
        show_json(score_fields(score, scorer, optimum) | about)
        return
    learnt = (
        f"{name} learnt from {agent.num_timesteps:,} steps in {agent.num_episodes:,} episodes, "
        f"in {seconds:.2f} s ({'compiled' if agent.compiled else 'stepping'})."
    )
    show(
        learnt if agent.num_timesteps else f"{name} needs no training: it searches when it is asked.",
        f"Saved to {out}",
        describe_score(score, scorer, optimum),
    )


def _budget(timesteps: float | None, episodes: float | None) -> tuple[Literal["timesteps", "episodes"], int]:
    from gym_mc.checks import whole_number

    if episodes is None:
        amount = _DEFAULT_TIMESTEPS if timesteps is None else timesteps
        return "timesteps", whole_number("--timesteps", amount, low=1)
    if timesteps is not None:
        raise ValueError("Give --timesteps or --episodes, not both.")
    return "episodes", whole_number("--episodes", episodes, low=1)


def _make_agent(
    name: str, words: list[str] | None, env: "Env", seed: int, saved: Path | None, use_action_mask: bool
) -> "Agent":
    from mc_agents.catalogue import AGENTS
    from mc_agents.cli.policies import agent_options

    if name not in AGENTS:
        raise ValueError(f"There is no agent {name!r} to train. Choose from {', '.join(AGENTS)}.")
    kind = AGENTS[name]
    options = agent_options(words, env, kind.policies, None, use_action_mask)
    check_arguments(kind, options)
    if saved:
        if fixed := options.keys() & kind.policies:
            raise ValueError(
                f"The saved agent's estimates belong to its own {min(fixed)}, which cannot change."
            )
        return kind.load(saved, env, **options)
    if "policy" in kind.policies and "policy" not in options:
        raise ValueError(
            f"{name} evaluates a policy. Add policy=uniform, optimal, FILE.zip or MODULE:FUNCTION."
        )
    return kind(env=env, seed=seed, **options)


def _learn_and_save(
    agent: "Agent",
    env: "Env",
    amount: int,
    unit: Literal["timesteps", "episodes"],
    out: Path,
    use_action_mask: bool,
) -> float:
    before = agent._state.Q["count"].copy()
    try:
        seconds = learn_with_bar(
            agent, env, amount, unit, type(agent).__name__, use_action_mask=use_action_mask or None
        )
    except BaseException:
        if (agent._state.Q["count"] != before).any():  # a run that learnt nothing replaces no file
            agent.save(out)
            typer.echo(f"Stopped after {agent.num_timesteps:,} steps. Saved to {out}", err=True)
        raise
    agent.save(out)
    return seconds
