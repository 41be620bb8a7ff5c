"""Experiments that take many runs, and the theory to draw beside them."""

from mc_agents.experiments.bandit_testbed import TestbedResult, testbed
from mc_agents.experiments.comparing import compare
from mc_agents.experiments.comparison import Comparison
from mc_agents.experiments.regret_bounds import lai_robbins_rate, ucb1_bound
from mc_agents.experiments.scoring import Score, score

__all__ = [
    "Comparison",
    "Score",
    "TestbedResult",
    "compare",
    "lai_robbins_rate",
    "score",
    "testbed",
    "ucb1_bound",
]
