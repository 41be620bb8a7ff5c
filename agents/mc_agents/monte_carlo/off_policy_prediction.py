"""Off-policy Monte Carlo prediction by importance sampling: Sutton & Barto, sections 5.5 and 5.6."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.spaces import Floats, Indices
from mc_agents.monte_carlo.given_policies import GIVEN_POLICY, given_behavior
from mc_agents.monte_carlo.lineage import mark_visits, must_trace
from mc_agents.monte_carlo.look_alikes import LOOK_ALIKE_FIELDS, LookAlikeAgent, ratio_before
from mc_agents.monte_carlo.off_policy_traced import OVERLAP_FIELD, traced_update
from mc_agents.monte_carlo.prediction_agent import PredictionAgent
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.estimates import UNSET, Cell
from mc_agents.rules.importance import (
    RATIO_FIELDS,
    WEIGHT_FIELDS,
    Weight,
    note_ratio,
    ordinary_average_in,
    scaled,
    times,
    weighted_average_in,
    widening,
)
from mc_agents.settings import setting


@inline
def update(agent: Learner, episode: Episode) -> None:
    steps, settings = episode.steps, agent.settings
    recurs = mark_visits(agent, steps)
    if recurs:
        agent.memory.task[0].states_recur = True
    if must_trace(agent, episode) or (recurs and (settings.weighted == UNSET or not settings.first_visit)):
        traced_update(agent, episode)
        return
    G, W = 0.0, (1.0, 0)
    for t in range(len(steps) - 1, -1, -1):
        G = settings.gamma * G + steps[t].reward
        pair = agent.Q[steps[t].state, steps[t].action]
        _average_in(agent, pair, steps, t, G, W)
        # Q takes this step's action as given. V has to answer for it.
        W = times(W, pair.policy / steps[t].propensity)
        _average_in(agent, agent.V[steps[t].state], steps, t, G, W)


@inline
def _average_in(agent: Learner, cell: Cell, steps: NDArray[Any], t: int, G: float, W: Weight) -> None:
    if cell.first_visit != t:
        return
    note_ratio(cell, W)
    if agent.V[steps[t].state].look_alike:
        before = ratio_before(agent, steps, t)
        G, W = (G, times(before, scaled(1.0, W))) if agent.settings.weighted else (scaled(G, W), before)
    elif not agent.settings.weighted:
        ordinary_average_in(cell, G, W)
        return
    weighted_average_in(cell, G, W)


@dataclass(kw_only=True, eq=False, repr=False)
class OffPolicyMCPrediction(PredictionAgent, LookAlikeAgent):
    """Estimates a policy's V and Q while following another.

    Args:
        behavior: The policy to follow, uniform by default. It must be able to take every action
            that the target can.
        weighted: True for weighted importance sampling. False for ordinary, which is unbiased but can have
            infinite variance. By default it is weighted until a state recurs or an episode is cut short,
            and from then on a return ends with an estimate where the behaviour leaves the target.
        first_visit: Count only an episode's first visit to each state or pair, or every visit. By default
            importance sampling counts the first, and returns that end with an estimate count all.
    """

    behavior: Any = None
    weighted: bool | None = setting(None, choices=(False, True))
    first_visit: bool | None = setting(None, choices=(False, True))

    rules = Rules(GIVEN_POLICY, after_episode=update, behavior=given_behavior)
    policies = ("policy", "behavior")
    cell_fields = (
        *WEIGHT_FIELDS,
        *RATIO_FIELDS,
        ("policy", "f8"),
        ("behavior", "f8"),
        OVERLAP_FIELD,
    )
    state_fields = (*PredictionAgent.state_fields, *LOOK_ALIKE_FIELDS)

    def _table_errors(self, table: Literal["Q", "V"], states: Indices) -> Floats:
        errors, task = super()._table_errors(table, states), self._state.memory["task"][0]
        if self.weighted is None and task["traced"]:
            return errors
        return np.asarray(errors * widening(getattr(self._state, table)[states], task["states_recur"]))
