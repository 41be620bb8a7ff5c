"""How `train`, `evaluate` and `solve` report returns and values."""

from contextlib import suppress
from typing import Any

import numpy as np

from gym_mc.exact import NeverEnds, Solution
from gym_mc.spaces import table_indexers
from mc_agents.agent import Agent
from mc_agents.cli.output import show
from mc_agents.experiments.scoring import Score, Scorer
from mc_agents.support.display import table


def describe_score(score: Score, scorer: Scorer, optimum: float | None) -> str:
    """A line or two about a policy's mean return."""
    lines = [f"Returns are discounted by gamma = {scorer.gamma:g}."] if scorer.gamma < 1 else []
    if score.method == "exact":
        lines.append(f"Mean return: {score.mean_return:.6f} (exact)")
    else:
        how = f"standard error {score.standard_error:.3g}, from {score.episodes:,} episodes"
        lines.append(f"Mean return: {score.mean_return:.6f} ({how})")
        lines.append("95% interval: {:.6f} to {:.6f}".format(*score.interval))
    if score.cut:
        lines.append(f"Episodes that had not ended were cut at {scorer.cut_at:,} steps.")
    if optimum is not None:
        lines.append(f"Optimum:     {optimum:.6f}")
    return "\n".join(lines)


def score_fields(score: Score, scorer: Scorer, optimum: float | None) -> dict[str, Any]:
    """The same for JSON."""
    fields = score._asdict() | {"interval": score.interval, "gamma": scorer.gamma, "optimum": optimum}
    fields["scored_episodes"] = fields.pop("episodes")
    return fields


def value_rows(solution: Solution, agent: Any = None) -> list[dict[str, Any]]:
    """Each observation's likeliest action and exact values, and the estimate of `agent` if it is one."""
    observations, actions = table_indexers(solution.observation_space, solution.action_space)
    seen = solution.observations
    batch = observations.elements(np.array([observations.index(each) for each in seen]))
    columns = {
        "observation": seen,
        "action": map(actions.element, solution.action_probabilities(batch).argmax(axis=1).tolist()),
        "value": solution.state_value(batch).tolist(),
    }
    if isinstance(agent, Agent):
        columns["estimate"] = agent.state_value(batch).tolist()
    try:
        columns["action_values"] = solution.action_values(batch).tolist()
    except NeverEnds:  # an action that the policy does not take may lead where it never ends
        columns["action_values"] = [_action_values(solution, each) for each in seen]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _action_values(solution: Solution, observation: Any) -> list[float] | None:
    with suppress(NeverEnds):
        return list(solution.action_values(observation).tolist())
    return None


def show_values(rows: list[dict[str, Any]]) -> None:
    """Print `value_rows` as a table."""
    headings = [key.replace("_", " ").capitalize() for key in rows[0]]
    show(table(headings, ([_cell(value) for value in row.values()] for row in rows)))


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return " ".join(map(_cell, value))
    return f"{value:7.4f}" if isinstance(value, float) else str(value)
