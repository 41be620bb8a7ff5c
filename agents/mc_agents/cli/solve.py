"""`gym-mc solve`: the optimal policy by dynamic programming."""

import math

from mc_agents.cli.options import (
    AsJson,
    EnvId,
    EnvOptions,
    Gamma,
    ShowValues,
    Tabulate,
    UseActionMask,
    make_env,
)
from mc_agents.cli.output import aside, show, show_json


def solve(
    env_id: EnvId,
    env_options: EnvOptions = None,
    tabulate: Tabulate = False,
    use_action_mask: UseActionMask = False,
    gamma: Gamma = 1.0,
    values: ShowValues = False,
    as_json: AsJson = False,
) -> None:
    """Find the optimal policy and its exact values, for an environment with a known model.

    Example: `gym-mc solve BlackjackInfinite-v0 -e dealer_hits_soft_17=true`
    """
    from gym_mc import exact
    from mc_agents.cli.chart import chart_with_legend, is_blackjack
    from mc_agents.cli.values import show_values, value_rows

    with aside():
        env = make_env(env_id, env_options, tabulate)
        solution = exact.solve(env, gamma, use_action_mask=use_action_mask)
    if as_json:
        returns = {"mean_return": solution.mean_return, "best_return": solution.best_return}
        show_json({"env": env_id, "gamma": gamma, **returns, "values": value_rows(solution)})
        return
    if values:
        show_values(value_rows(solution))
    elif is_blackjack(env):
        show(*chart_with_legend(solution, solution))
    show(f"Mean return of the optimal policy: {solution.mean_return:.6f}")
    if not math.isclose(solution.best_return, solution.mean_return, abs_tol=1e-7):
        show(f"With one that also watches the time limit: {solution.best_return:.6f}")
