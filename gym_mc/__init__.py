"""Gymnasium environments with finite models and exact answers. Importing this package registers them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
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


_MODULES = {
    "BlackjackCasinoEnv": "envs.casino",
    "BlackjackInfiniteEnv": "envs.blackjack",
    "ContextualBanditEnv": "envs.contextual_bandit",
    "FiniteMDPEnv": "envs.finite_mdp",
    "KArmedBanditEnv": "envs.bandit",
    **dict.fromkeys(["CannotTabulate", "load_env", "save_env", "tabulate"], "tabulation"),
}


def __getattr__(name: str) -> Any:
    # A program that only wants the ids registered should not wait for the rest.
    if name not in _MODULES:
        raise AttributeError(f"module 'gym_mc' has no attribute {name!r}")
    return getattr(import_module(f"gym_mc.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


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
