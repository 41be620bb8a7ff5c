"""The base of the bandit agents, which can also run live, with no environment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from gym_mc.checks import whole_number
from gym_mc.spaces import Floats, Indices
from mc_agents.averaging import AveragingAgent
from mc_agents.bandits.forgetting import PULL_FIELDS
from mc_agents.bandits.ranking import RANKING_FIELDS
from mc_agents.bandits.uncertainty import ARM_FIELDS, REVIEW_FIELDS
from mc_agents.engine.kernels import machine_code
from mc_agents.offline import OfflineBandit
from mc_agents.rules.base import Learner, Rules, opened
from mc_agents.settings import setting, settings_of


def _updates(rules: Rules) -> Callable[..., None]:
    after_step = rules.after_step
    assert after_step is not None

    def update_each(learner: Learner, tally: Any, states: Indices, actions: Indices, rewards: Floats) -> None:
        agent = opened(learner)
        for row in range(len(states)):
            after_step(agent, states[row], actions[row], rewards[row], states[row], True)
        tally[0].timesteps += len(states)

    return update_each


@dataclass(kw_only=True, eq=False, repr=False)
class BanditAgent(OfflineBandit, AveragingAgent):
    """An agent that seeks the best immediate reward, with one row of estimates for each observation.

    Args:
        n_arms: Make the agent ready to `predict(0)` and `update` without an environment.
        half_life: After this many more pulls at its observation, a reward counts half as much. By default
            nothing is forgotten.
    """

    n_arms: int | None = None
    half_life: float | None = setting(None, low=1)

    state_fields: ClassVar[tuple[tuple[str, str], ...]] = PULL_FIELDS + RANKING_FIELDS

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_arms is not None:
            self._bind(spaces.Discrete(1), spaces.Discrete(self.n_arms))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "n_arms" and value is not None:
            value = whole_number(name, value, low=1)
            if self._is_bound and value != self.n_arms:
                raise ValueError("n_arms cannot change once the agent has its tables.")
        super().__setattr__(name, value)

    def update(self, action: Any, reward: Any, observation: Any = None) -> None:
        """Learn from one pull, or from a batch of them in order. If any is invalid, none is learnt.

        Args:
            action: The arm that was pulled.
            reward: What it paid.
            observation: Where, if the agent has more than one observation.
        """
        tables = self._state
        actions, rewards = tables.actions.indices(action).flatten(), np.array(reward, np.float64).ravel()
        states = np.zeros(len(actions), np.int64)
        if observation is not None:
            states[:] = self._states(observation)
        elif tables.observations.size > 1:
            raise ValueError("This agent keeps estimates for each observation, so update needs observation=.")
        if len(rewards) != len(actions):
            raise ValueError(f"update got {len(actions)} actions but {len(rewards)} rewards.")
        self._check_rewards(rewards)
        arguments = tables.learner(), tables.counters, states, actions, rewards
        machine_code(_updates, (self.rules,), *arguments)(*arguments)


class GuardedAgent(BanditAgent):
    """A bandit agent whose rules come from `uncertainty.guarded`."""

    cell_fields: ClassVar[tuple[tuple[str, str], ...]] = ARM_FIELDS
    state_fields: ClassVar[tuple[tuple[str, str], ...]] = BanditAgent.state_fields + REVIEW_FIELDS

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in settings_of(type(self)) and self._is_bound:
            self._state.V["review_at"] = 0
