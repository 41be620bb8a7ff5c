"""Pictures of agents, exact solutions and results. Each plot takes `ax=` and returns the figure."""

from mc_agents.plots.blackjack import strategy_chart, value_surface, value_surfaces
from mc_agents.plots.canvas import new_figure
from mc_agents.plots.casino import count_edges
from mc_agents.plots.curves import bandit_curves, learning_curves, parameter_study, regret_curves
from mc_agents.plots.errors import value_errors
from mc_agents.plots.grids import grid_policy, grid_values, trajectories
from mc_agents.plots.intervals import off_policy_intervals
from mc_agents.plots.lines import curve
from mc_agents.plots.trees import search_tree

__all__ = [
    "bandit_curves",
    "count_edges",
    "curve",
    "grid_policy",
    "grid_values",
    "learning_curves",
    "new_figure",
    "off_policy_intervals",
    "parameter_study",
    "regret_curves",
    "search_tree",
    "strategy_chart",
    "trajectories",
    "value_errors",
    "value_surface",
    "value_surfaces",
]
