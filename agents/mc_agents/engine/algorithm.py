"""What the engine knows of an agent, apart from its state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gym_mc.spaces import Floats, Indices
from mc_agents.rules.base import Rules


class RewardRange(NamedTuple):
    """The rewards that an agent can learn from. Compiled code does not look, so Python must."""

    low: float
    high: float
    owner: object

    def error(self, reward: object) -> ValueError:
        return ValueError(
            f"{self.owner!r} needs rewards from {self.low:g} to {self.high:g}, but got {reward}."
        )

    def check(self, rewards: Floats) -> None:
        low, high, _ = self
        if len(rewards) == 1 and low <= rewards.item() <= high:  # a live update cannot wait for NumPy
            return
        if len(rewards) and not low <= rewards.min() <= rewards.max() <= high:
            raise self.error(rewards[np.argmin((low <= rewards) & (rewards <= high))])


class Algorithm(NamedTuple):
    """An agent's rules, and the few things that it does in Python while they run.

    Attributes:
        rules: What is compiled.
        rewards: What it accepts.
        set_decision_states: Hears of all the observations that can call for an action, where that is known.
        tabulate_policies: `(observations, afresh)`, before the agent acts on any that may be new or have a
            new mask. None if it was given no policy.
        move_schedules: Takes the progress remaining. None if it has no schedule.
        is_mergeable: Given its `memory`, whether its estimates are still plain averages. None if never.
        after_merge: Brings up to date whatever it derives from them, for these observations.
    """

    rules: Rules
    rewards: RewardRange
    set_decision_states: Callable[[Indices], None]
    tabulate_policies: Callable[[Indices, bool], None] | None
    move_schedules: Callable[[float], None] | None
    is_mergeable: Callable[[Any], bool] | None
    after_merge: Callable[[Indices], None]
