"""An agent's estimates against the exact values."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from gym_mc.exact import Solution
from mc_agents.agent import Agent
from mc_agents.plots.canvas import BLUE, GREY, add_grid, figure_of, flat_axes, kind_of
from mc_agents.plots.estimates import sample_counts

_MOST_VECTOR_POINTS = 5000
# Counts that differ by less than this factor leave too few powers of ten to read the axis by.
_NARROW_RANGE = 100


def value_errors(agent: Agent, truth: Solution, per_action: bool = False, ax: Axes | None = None) -> Figure:
    """Each estimate's error against its number of samples. Noise narrows to the right, and bias does not.

    Args:
        agent: The agent. What it never visited is counted in the title, and not drawn.
        truth: `exact.evaluate(env, policy)` or `exact.solve(env)`, whichever the agent estimates.
        per_action: Draw action values instead of state values.
        ax: Where to draw.
    """
    if not isinstance(agent, Agent) or not isinstance(truth, Solution):
        raise TypeError(
            f"Expected an agent and an exact solution, not {kind_of(agent)} and {kind_of(truth)}."
        )
    agent._state.check_spaces(truth.observation_space, truth.action_space)
    if (gamma := getattr(agent, "gamma", truth.gamma)) != truth.gamma:
        raise ValueError(f"The agent's gamma is {gamma}, but the exact values are for {truth.gamma}.")
    states = truth.observations
    if per_action:
        counts, errors = agent.visit_counts(states), agent.action_values(states) - truth.action_values(states)
    else:
        counts, errors = sample_counts(agent, states), agent.state_value(states) - truth.state_value(states)
    visited = counts > 0
    if not visited.any():
        raise ValueError("The agent has no estimates yet: call learn first.")
    counts, errors = counts[visited], errors[visited]

    ax = flat_axes(ax)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.scatter(
        counts, errors, 14, BLUE, alpha=0.7, linewidths=0, rasterized=len(counts) > _MOST_VECTOR_POINTS
    )
    title = f"RMS error {np.sqrt(np.mean(errors**2)):.2g} over {len(errors):,} "
    title += "action values" if per_action else "state values"
    title += "" if visited.all() else f" ({np.sum(~visited):,} unvisited)"
    ax.set(xscale="log", xlabel="Samples", ylabel="Estimate − exact value", title=title)
    if counts.max() < _NARROW_RANGE * counts.min():
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.set_xlim(left=max(ax.get_xlim()[0], 0.8))  # no tick for a fraction of a sample
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.xaxis.set_minor_formatter(NullFormatter())
    add_grid(ax)
    return figure_of(ax)
