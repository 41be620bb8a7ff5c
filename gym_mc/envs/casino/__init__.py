"""Blackjack as casinos deal it."""

from gym_mc.envs.casino.env import BlackjackCasinoEnv

__all__ = ["BlackjackCasinoEnv"]
