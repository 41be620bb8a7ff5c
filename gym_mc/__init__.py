"""Gymnasium environments with finite models and exact answers. Importing this package registers them."""

import gymnasium

from gym_mc.envs.bandit import KArmedBanditEnv
from gym_mc.envs.blackjack import BlackjackInfiniteEnv
from gym_mc.envs.casino import BlackjackCasinoEnv
from gym_mc.envs.contextual_bandit import ContextualBanditEnv
from gym_mc.envs.finite_mdp import FiniteMDPEnv
from gym_mc.tabulation import CannotTabulate, load_env, save_env, tabulate

__all__ = [
    "BlackjackCasinoEnv",
    "BlackjackInfiniteEnv",
    "CannotTabulate",
    "ContextualBanditEnv",
    "FiniteMDPEnv",
    "KArmedBanditEnv",
    "load_env",
    "save_env",
    "tabulate",
]


def _register(env_id: str, entry_point: str, vector_entry_point: str | None = None) -> None:
    # Each environment checks its own input and call order, so the two default wrappers would only slow it.
    gymnasium.register(
        env_id,
        entry_point=f"gym_mc.envs.{entry_point}",
        vector_entry_point=vector_entry_point and f"gym_mc.envs.{vector_entry_point}",
        order_enforce=False,
        disable_env_checker=True,
    )


_register("BlackjackInfinite-v0", "blackjack:BlackjackInfiniteEnv", "blackjack.vector:BlackjackVectorEnv")
_register("BlackjackCasino-v0", "casino:BlackjackCasinoEnv", "casino.vector:make_vector")
_register("KArmedBandit-v0", "bandit:KArmedBanditEnv", "bandit.vector:BanditVectorEnv")
_register("ContextualBandit-v0", "contextual_bandit:ContextualBanditEnv")
_register("Gambler-v0", "textbook.gambler:GamblerEnv", "textbook.gambler:make_vector")
_register("GridWorld-v0", "textbook.grid_world:GridWorldEnv", "textbook.grid_world:make_vector")
_register("Racetrack-v0", "textbook.racetrack:RacetrackEnv", "textbook.racetrack:make_vector")
_register("RandomWalk-v0", "textbook.random_walk:RandomWalkEnv", "textbook.random_walk:make_vector")
