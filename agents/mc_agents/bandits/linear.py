"""What LinUCB and LinearThompson share."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from gym_mc.checks import whole_number
from gym_mc.jit import inline
from mc_agents.bandits import regression
from mc_agents.bandits.base import GuardedAgent
from mc_agents.bandits.regression import deviation, predicted, read_context, rough_prediction
from mc_agents.bandits.uncertainty import Assumptions, assuming, guarded
from mc_agents.rules.actions import Row
from mc_agents.rules.base import ActionRule, Learner, Rules, allowed
from mc_agents.rules.estimates import UNSET, Cell
from mc_agents.rules.memory import Array
from mc_agents.settings import Rate, setting
from mc_agents.state import AgentState

MAX_FEATURES = 2000


@inline
def assumptions(agent: Learner, state: int) -> Assumptions:
    return assuming(UNSET, agent.settings.ridge == UNSET)


@inline
def value(agent: Learner, state: int, arm: int) -> float:
    read_context(agent)
    return predicted(agent, arm)


@inline
def _waits(arm: Cell) -> bool:
    """An untried arm waits for its share as one that is due."""
    return bool(arm.count == 0 and arm.due)


@inline
def posterior(agent: Learner, state: int, arm: int) -> tuple[float, float]:
    """The arm's predicted reward in the context last read, and `alpha` times its deviation."""
    if _waits(agent.Q[0, arm]):
        return agent.Q[0, arm].center, 0.0
    return predicted(agent, arm), agent.settings.alpha * deviation(agent, arm)


@inline
def add_means(agent: Learner, scores: Row) -> None:
    """Turn each arm's multiple of its deviation into its score, exact wherever it could be the highest."""
    read_context(agent)
    ceilings, floor, contenders = agent.memory.ceilings, -math.inf, 0
    for arm, cell in enumerate(agent.Q[0]):
        mean, bound = (cell.center, 0.0) if _waits(cell) else rough_prediction(agent, arm)
        reach = agent.settings.alpha * bound * scores[arm]
        ceilings[arm] = mean + max(reach, 0.0) if allowed(agent, 0, arm) else -math.inf
        floor = max(floor, ceilings[arm] - abs(reach))
    for ceiling in ceilings:
        contenders += ceiling >= floor
    for arm in range(len(scores)):
        if contenders > 1 and ceilings[arm] >= floor:
            mean, spread = posterior(agent, 0, arm)
            scores[arm] = mean + scores[arm] * spread
        else:
            scores[arm] = ceilings[arm]


def linear_rules(policy: ActionRule) -> Rules:
    return guarded(policy, assumptions, regression.learn, regression.refit)._replace(value=value)


@dataclass(kw_only=True, eq=False, repr=False)
class LinearAgent(GuardedAgent):
    """A bandit agent whose observation is a row of features, with a linear model of each arm's reward.

    Args:
        n_features: The length of a row. With `n_arms` or `arms`, it makes the agent ready to run live.
        alpha: How far to explore, as a multiple of the uncertainty of an arm's predicted reward.
        ridge: Giving it selects the textbook's form: this penalty on the raw features, no intercept, and
            noise taken to be 1. By default all three follow the data, and every arm has a quota of pulls.
    """

    n_features: int | None = None
    alpha: Rate = setting(1.0, schedulable=True)
    ridge: float | None = setting(None, low=1e-100, fixed=True)

    cell_fields = GuardedAgent.cell_fields + regression.ARM_FIELDS
    state_fields = GuardedAgent.state_fields + regression.SHARED_FIELDS
    memory: ClassVar[dict[str, Array]] = {**regression.MEMORY, "ceilings": Array("actions", saved=False)}

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "n_features" and value is not None:
            value = whole_number(name, value, low=1, high=MAX_FEATURES)
        if name == "n_features" and self._is_bound and value != self.n_features:
            raise ValueError("n_features cannot change once the agent has its tables.")
        super().__setattr__(name, value)

    @property
    def _state(self) -> AgentState:
        if self._bound_state is None:
            raise ValueError("The agent knows no spaces yet: give it an environment, or n_features and arms.")
        return self._bound_state

    def _live_space(self) -> spaces.Space[Any] | None:
        return spaces.Box(-np.inf, np.inf, (self.n_features,), np.float64) if self.n_features else None

    def _bind(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        if isinstance(observation_space, spaces.Box):
            size = whole_number("The number of features", math.prod(observation_space.shape), 1, MAX_FEATURES)
            if self.n_features not in (None, size):
                raise ValueError(f"n_features is {self.n_features}, but the observations have {size}.")
            # Bounds mean nothing to a regression.
            observation_space = spaces.Box(-np.inf, np.inf, observation_space.shape, np.float64)
        super()._bind(observation_space, action_space)
