"""Many games of Blackjack at once, sampled from the model."""

from typing import Any

from gymnasium.vector import AutoresetMode

from gym_mc.envs.blackjack.env import BlackjackInfiniteEnv
from gym_mc.envs.vector import TableVectorEnv


class BlackjackVectorEnv(TableVectorEnv):
    """What `gymnasium.make_vec("BlackjackInfinite-v0")` makes. `settings` go to `BlackjackInfiniteEnv`."""

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        super().__init__(BlackjackInfiniteEnv(**settings), num_envs, max_episode_steps, autoreset_mode)
