"""The k-armed bandit."""

from gym_mc.envs.bandit.env import KArmedBanditEnv, draw_means

__all__ = ["KArmedBanditEnv", "draw_means"]
