"""Read values from an agent or an exact solution, telling estimates from mere initial values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.exact import Solution
from gym_mc.spaces import Floats
from mc_agents.agent import Agent
from mc_agents.bases.prediction import PredictionAgent
from mc_agents.plots.canvas import kind_of


def require_values(source: object) -> None:
    if not isinstance(source, Agent | Solution):
        raise TypeError(f"Expected an agent or an exact solution, not {kind_of(source)}.")


def sample_counts(agent: Agent, observations: Any) -> NDArray[np.int64]:
    """How many samples each state's value rests on."""
    if isinstance(agent, PredictionAgent):
        # Off-policy, an action can have returns where its state has none with any weight.
        return np.asarray(agent._state.V["count"][agent._state.observations.indices(observations)], np.int64)
    return np.asarray(agent.visit_counts(observations).sum(axis=-1))


def state_values(source: Agent | Solution, observations: Any) -> Floats:
    """The values of a batch of observations, NaN where an agent has no sample."""
    values = np.asarray(source.state_value(observations))
    if isinstance(source, Agent):
        return np.where(sample_counts(source, observations) > 0, values, np.nan)
    return values
