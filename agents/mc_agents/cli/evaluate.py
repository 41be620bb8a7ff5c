"""`gym-mc evaluate`: a policy's mean return."""

from typing import Annotated

import typer

from mc_agents.cli.options import (
    AsJson,
    EnvId,
    EnvOptions,
    EvalEpisodes,
    EvalMaxSteps,
    Gamma,
    Seed,
    ShowValues,
    make_env,
    parse_value,
)
from mc_agents.cli.output import aside, show, show_json

_POLICY_HELP = "A saved agent, uniform, optimal, MODULE:FUNCTION, or probabilities such as 0.8,0.2."


def evaluate(
    env_id: EnvId,
    policy: Annotated[str, typer.Argument(metavar="POLICY", help=_POLICY_HELP)],
    env_options: EnvOptions = None,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Let a saved agent explore, instead of acting greedily.")
    ] = False,
    gamma: Gamma = 1.0,
    eval_episodes: EvalEpisodes = 1000,
    eval_max_steps: EvalMaxSteps = 1000,
    seed: Seed = 0,
    values: ShowValues = False,
    as_json: AsJson = False,
) -> None:
    """Find a policy's mean return: exactly if the environment has a known model, or else by playing.

    Example: `gym-mc evaluate BlackjackInfinite-v0 agent.zip`
    """
    from gym_mc import exact
    from mc_agents.cli.chart import LEGEND, is_blackjack, strategy_chart
    from mc_agents.cli.policies import followed, read_policy
    from mc_agents.cli.values import describe_score, show_values, value_rows
    from mc_agents.experiments.scoring import Scorer

    scorer = Scorer(gamma, eval_episodes, eval_max_steps)
    with aside():
        env = make_env(env_id, env_options)
        given = read_policy(parse_value(policy) if "," in policy else policy, env, gamma)
        acting = followed(given, stochastic)
        rows = value_rows(exact.evaluate(env, acting, gamma), given) if values else None
        score, optimum = scorer.score(env, acting, seed), scorer.optimum(env)
    if as_json:
        listed = {"values": rows} if rows else {}
        show_json({"env": env_id, "gamma": gamma, **score._asdict(), "optimum": optimum, **listed})
        return
    if rows:
        show_values(rows)
    elif is_blackjack(env) and optimum is not None and hasattr(acting, "predict"):
        show(strategy_chart(exact.evaluate(env, acting, gamma), exact.solve(env, gamma)), LEGEND)
    show(describe_score(score, scorer, optimum))
