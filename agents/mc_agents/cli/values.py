"""How `train`, `evaluate` and `solve` report returns and values."""

from typing import Any

import numpy as np

from gym_mc.exact import NeverEnds, Solution
from mc_agents import Agent
from mc_agents.cli.output import show
from mc_agents.experiments.scoring import Score, Scorer
from mc_agents.support.display import table


def describe_score(score: Score, scorer: Scorer, optimum: float | None) -> str:
    """A line or two about a policy's mean return."""
    how = "exact"
    if score.method == "sampled":
        how = f"standard error {score.standard_error:.3g}, from {scorer.episodes:,} episodes"
    lines = [f"Mean return: {score.mean_return:.6f} ({how})"]
    if score.cut:
        lines.append(f"Episodes that had not ended were cut at {scorer.max_episode_steps:,} steps.")
    if optimum is not None:
        lines.append(f"Optimum:     {optimum:.6f}")
    return "\n".join(lines)


def value_rows(solution: Solution, agent: Any = None) -> list[dict[str, Any]]:
    """Each observation's likeliest action and exact values, and the estimate of `agent` if it is one."""
    rows = []
    for observation in solution.observations:
        try:
            action_values = solution.action_values(observation).tolist()
        except NeverEnds:  # an action that the policy does not take may lead where it never ends
            action_values = None
        rows.append(
            {
                "observation": np.asarray(observation).tolist(),
                "action": int(solution.predict(observation, deterministic=True)[0]),
                "value": float(solution.state_value(observation)),
                **({"estimate": float(agent.state_value(observation))} if isinstance(agent, Agent) else {}),
                "action_values": action_values,
            }
        )
    return rows


def show_values(rows: list[dict[str, Any]]) -> None:
    """Print `value_rows` as a table."""
    headings = [key.replace("_", " ").capitalize() for key in rows[0]]
    show(table(headings, ([_cell(value) for value in row.values()] for row in rows)))


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_cell, value))
    return f"{value:7.4f}" if isinstance(value, float) else str(value)
