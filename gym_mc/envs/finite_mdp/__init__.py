"""A table of outcomes, in the forms that people have one, as an environment."""

from gym_mc.envs.finite_mdp.env import FiniteMDPEnv

__all__ = ["FiniteMDPEnv"]
