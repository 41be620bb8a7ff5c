"""Gymnasium environments with finite models and exact answers. Importing this package registers them."""

import gymnasium

from gym_mc.envs.bandit import KArmedBanditEnv
from gym_mc.envs.blackjack import BlackjackInfiniteEnv
from gym_mc.envs.finite_mdp import FiniteMDPEnv

__all__ = ["BlackjackInfiniteEnv", "FiniteMDPEnv", "KArmedBanditEnv"]

# Both environments check their own input and call order, so the two default wrappers would only slow them.
gymnasium.register(
    "BlackjackInfinite-v0",
    entry_point="gym_mc.envs.blackjack:BlackjackInfiniteEnv",
    vector_entry_point="gym_mc.envs.blackjack.vector:BlackjackVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
gymnasium.register(
    "KArmedBandit-v0",
    entry_point="gym_mc.envs.bandit:KArmedBanditEnv",
    vector_entry_point="gym_mc.envs.bandit.vector:BanditVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
