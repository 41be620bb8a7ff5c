"""Blackjack with an infinite deck."""

from gym_mc.envs.blackjack.env import BlackjackInfiniteEnv

__all__ = ["BlackjackInfiniteEnv"]
