"""Many games of casino Blackjack at once."""

from functools import partial
from typing import Any

from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import TimeLimit

from gym_mc.checks import whole_number
from gym_mc.envs.casino.env import BlackjackCasinoEnv
from gym_mc.envs.vector import TableVectorEnv


def make_vector(
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **settings: Any,
) -> VectorEnv[Any, Any, Any]:
    """What `gymnasium.make_vec("BlackjackCasino-v0")` makes. Copies with a shoe each are stepped in turn."""
    if settings.get("decks") is None:
        return TableVectorEnv(BlackjackCasinoEnv(**settings), num_envs, max_episode_steps, autoreset_mode)
    makers = [partial(_with_shoe, max_episode_steps, settings)] * whole_number("num_envs", num_envs, 1)
    return SyncVectorEnv(makers, autoreset_mode=autoreset_mode)


def _with_shoe(max_episode_steps: int | None, settings: dict[str, Any]) -> Any:
    env = BlackjackCasinoEnv(**settings)
    return env if max_episode_steps in (None, -1) else TimeLimit(env, max_episode_steps)
