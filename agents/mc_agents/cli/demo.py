"""`gym-mc demo`: three Monte Carlo agents learn Blackjack."""

from typing import Annotated

import typer

from mc_agents.cli.options import AsJson, Seed, make_env
from mc_agents.cli.output import learn_with_bar, show, show_json


def demo(
    episodes: Annotated[float, typer.Option(metavar="N", help="Episodes for each agent.")] = 10_000_000,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Watch three Monte Carlo agents learn Blackjack, and check them against the exact answer.

    The first run also compiles the agents. Later runs reuse that code.
    """
    from rich.text import Text

    from gym_mc import exact
    from gym_mc.checks import whole_number
    from mc_agents.catalogue import MCExploringStarts, OffPolicyMC, OnPolicyMC
    from mc_agents.cli.chart import LEGEND, mistakes, strategy_chart
    from mc_agents.support.display import table

    episodes = whole_number("--episodes", episodes, low=1)
    env = make_env("BlackjackInfinite-v0", None)
    optimal = exact.solve(env)
    agents = {
        "On-policy": OnPolicyMC(seed=seed),
        "Off-policy": OffPolicyMC(seed=seed),
        "Adaptive starts": MCExploringStarts(starts="adaptive", seed=seed),
    }
    results, rows = {}, []
    for label, agent in agents.items():
        rate = episodes / learn_with_bar(agent, env, episodes, "episodes", label)
        mean_return, wrong = exact.evaluate(env, agent).mean_return, mistakes(agent, optimal)
        results[label] = {
            "mean_return": mean_return,
            "mistakes": sorted(wrong),
            "episodes_per_second": rate,
            "compiled": agent.compiled,
        }
        rows.append(
            [label, f"{mean_return:.6f}", f"{optimal.mean_return:.6f}", str(len(wrong)), f"{rate:,.0f}"]
        )
        if not as_json:
            title = f"{label}: {type(agent).__name__} after {episodes:,} episodes"
            show(Text(title, style="bold"), strategy_chart(agent, optimal), "")
    if as_json:
        show_json({"episodes": episodes, "seed": seed, "optimum": optimal.mean_return, "agents": results})
    else:
        show(LEGEND, "", table(["Agent", "Exact mean return", "Optimum", "Wrong of 200", "Episodes/s"], rows))
