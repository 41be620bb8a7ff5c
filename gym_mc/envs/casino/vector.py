"""Many games of casino Blackjack at once."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import TimeLimit

from gym_mc.checks import whole_number
from gym_mc.envs.casino.env import BlackjackCasinoEnv
from gym_mc.envs.vector import TableVectorEnv, _mask_info, kernels_for
from gym_mc.jit import inline
from gym_mc.worlds.shoe import INFINITE_DECK

_step = INFINITE_DECK.step


@inline
def _step_copy(casino: Any, copy: int, state: int, action: int, rng: Any) -> tuple[int, float, bool]:
    return _step(casino, state, action, rng)


class CasinoVectorEnv(TableVectorEnv):
    """Copies of the game with an infinite deck, dealt card by card in compiled code."""

    _kernels = kernels_for(INFINITE_DECK.reset, INFINITE_DECK.observe, _step_copy)

    def __init__(self, single: BlackjackCasinoEnv, *settings: Any) -> None:
        super().__init__(single, *settings)
        world = single.world()
        self._world, self._legal = world.data, world.legal

    def _begin(self, mask: Any, *, seeded: bool) -> dict[str, Any]:
        return _mask_info(self._legal, self._seen, mask)

    def _step_infos(self, restarted: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        final = {} if restarted is None else _mask_info(self._legal, self._final, restarted)
        return _mask_info(self._legal, self._seen, np.ones(self.num_envs, bool)), final


def make_vector(
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **settings: Any,
) -> VectorEnv[Any, Any, Any]:
    """What `gymnasium.make_vec("BlackjackCasino-v0")` makes. Copies with a shoe each are stepped in turn."""
    if settings.get("decks") is None:
        return CasinoVectorEnv(BlackjackCasinoEnv(**settings), num_envs, max_episode_steps, autoreset_mode)
    makers = [partial(_with_shoe, max_episode_steps, settings)] * whole_number("num_envs", num_envs, 1)
    return SyncVectorEnv(makers, autoreset_mode=autoreset_mode)


def _with_shoe(max_episode_steps: int | None, settings: dict[str, Any]) -> Any:
    env = BlackjackCasinoEnv(**settings)
    return env if max_episode_steps in (None, -1) else TimeLimit(env, max_episode_steps)
