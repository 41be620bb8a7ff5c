"""Off-policy evaluation: what would a policy have earned, judging from another policy's log?"""

from mc_agents.ope.log import Log

__all__ = ["Log"]
