"""`gym-mc evaluate`: a policy's mean return."""

from typing import Annotated

import typer

from mc_agents.cli.options import (
    AsJson,
    EnvId,
    EnvOptions,
    EvalEpisodes,
    EvalMaxSteps,
    Seed,
    ShowValues,
    Tabulate,
    UseActionMask,
    make_env,
    parse_value,
)
from mc_agents.cli.output import aside, show, show_json

_POLICY_HELP = "A saved agent, uniform, optimal, MODULE:FUNCTION, or probabilities such as 0.8,0.2."
_GAMMA_HELP = "The discount. By default 1, or with --values that of a saved agent's estimates."


def evaluate(
    env_id: EnvId,
    policy: Annotated[str, typer.Argument(metavar="POLICY", help=_POLICY_HELP)],
    env_options: EnvOptions = None,
    tabulate: Tabulate = False,
    use_action_mask: UseActionMask = False,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Let a saved agent explore, instead of acting greedily.")
    ] = False,
    gamma: Annotated[float | None, typer.Option(help=_GAMMA_HELP)] = None,
    eval_episodes: EvalEpisodes = None,
    eval_max_steps: EvalMaxSteps = None,
    seed: Seed = 0,
    values: ShowValues = False,
    as_json: AsJson = False,
) -> None:
    """Find a policy's mean return: exactly if the environment has a known model, or else by playing.

    Example: `gym-mc evaluate BlackjackInfinite-v0 agent.zip`
    """
    from mc_agents.cli.chart import chart_with_legend, is_blackjack
    from mc_agents.cli.policies import followed, read_policy
    from mc_agents.cli.values import describe_score, score_fields, show_values, value_rows
    from mc_agents.experiments.scoring import THOROUGH, Scorer

    with aside():
        env = make_env(env_id, env_options, tabulate)
        named = parse_value(policy) if "," in policy else policy
        given = read_policy(named, env, 1.0 if gamma is None else gamma, use_action_mask)
        if gamma is None:
            gamma = float(getattr(given, "gamma", 1.0)) if values else 1.0
        scorer = Scorer(gamma, eval_episodes, eval_max_steps, use_action_mask, THOROUGH)
        acting = followed(given, stochastic)
        rows = value_rows(scorer.evaluate(env, acting), given) if values else None
        score, optimum = scorer.score(env, acting, seed), scorer.optimum(env)
    if as_json:
        listed = {"values": rows} if rows else {}
        show_json({"env": env_id, **score_fields(score, scorer, optimum), **listed})
        return
    if rows:
        show_values(rows)
    elif is_blackjack(env) and optimum is not None and hasattr(acting, "predict"):
        show(*chart_with_legend(scorer.evaluate(env, acting), scorer.solve(env)))
    show(describe_score(score, scorer, optimum))
