"""Many games of Blackjack at once, sampled from the model."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from gym_mc.envs.blackjack.env import BlackjackInfiniteEnv
from gym_mc.envs.blackjack.rules import OBSERVATIONS
from gym_mc.envs.vector import CompiledVectorEnv, kernels_for
from gym_mc.jit import inline
from gym_mc.random import Rng
from gym_mc.spaces import Indices
from gym_mc.worlds.table import TABLE, TableSampler

_EVERY_OBSERVATION = OBSERVATIONS.elements(np.arange(OBSERVATIONS.size))
_step = TABLE.step
_EVERY_COLUMN = _EVERY_OBSERVATION.T.copy()


@inline
def _transition(
    sampler: TableSampler, copy: int, state: int, action: int, rng: Rng
) -> tuple[int, float, bool]:
    return _step(sampler, state, action, rng)


class BlackjackVectorEnv(CompiledVectorEnv):
    """What `gymnasium.make_vec("BlackjackInfinite-v0")` makes. `settings` go to `BlackjackInfiniteEnv`."""

    _kernels = kernels_for(TABLE.reset, TABLE.observe, _transition)

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        single = BlackjackInfiniteEnv(**settings)
        self.start_states = single.start_states
        sampler, starts = single.world().data, OBSERVATIONS.indices(self.start_states)
        super().__init__(single, sampler, starts, num_envs, max_episode_steps, autoreset_mode)
        self._as_tuples = isinstance(single.observation_space, spaces.Tuple)

    def _batch(self, seen: Indices) -> Any:
        if self._as_tuples:
            return tuple(_EVERY_COLUMN.take(seen, axis=1))
        return _EVERY_OBSERVATION.take(seen, axis=0)
