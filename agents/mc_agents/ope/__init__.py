"""Off-policy evaluation: what would a policy have earned, judging from another policy's log?"""

from mc_agents.logs.gaps import Unlogged
from mc_agents.logs.log import Log
from mc_agents.logs.minari import read_minari
from mc_agents.logs.per_row import PerRow
from mc_agents.logs.reading import read_log
from mc_agents.ope.collecting import collect
from mc_agents.ope.comparison import Lift
from mc_agents.ope.evaluation import compare, evaluate
from mc_agents.ope.report import Estimate, Report

__all__ = [
    "Estimate",
    "Lift",
    "Log",
    "PerRow",
    "Report",
    "Unlogged",
    "collect",
    "compare",
    "evaluate",
    "read_log",
    "read_minari",
]
