"""Off-policy Monte Carlo prediction by importance sampling: Sutton & Barto, sections 5.5 and 5.6."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.spaces import Floats, Indices
from mc_agents.bases.given_policies import GIVEN_POLICY, given_behavior
from mc_agents.bases.prediction import PredictionAgent
from mc_agents.monte_carlo.look_alikes import LOOK_ALIKE_FIELDS, LookAlikeAgent, ratio_before
from mc_agents.monte_carlo.off_policy_traced import OVERLAP_FIELD, traced_update
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.estimates import UNSET, Cell, add_weighted
from mc_agents.rules.importance import (
    RATIO_FIELDS,
    WEIGHT_FIELDS,
    Weight,
    note_ratio,
    scaled,
    times,
    weighted_average_in,
    widening,
)
from mc_agents.rules.lineage import mark_visits, must_trace
from mc_agents.settings import setting


@inline
def update(agent: Learner, episode: Episode) -> None:
    steps, task = episode.steps, agent.memory.task[0]
    marked = _looks_for_revisits(agent, episode)
    if marked:
        mark_visits(agent, steps)
    if marked and (must_trace(agent, episode) or (task.states_recur and agent.settings.weighted == UNSET)):
        traced_update(agent, episode)
    elif marked:
        _importance_sample(agent, steps, agent.settings.weighted != 0, True)
    else:  # with constants, the usual case compiles to less
        _importance_sample(agent, steps, True, False)


@inline
def _importance_sample(agent: Learner, steps: NDArray[Any], weighted: bool, marked: bool) -> None:
    G, W, gamma = 0.0, (1.0, 0), agent.settings.gamma
    for t in range(len(steps) - 1, -1, -1):
        step = steps[np.uint64(t)]
        G = gamma * G + step.reward
        state, pair = agent.V[step.state], agent.Q[step.state, step.action]
        before = ratio_before(agent, steps, t) if state.look_alike & (t > 0) else 1.0
        if not marked or pair.first_visit == t:
            _average_in(pair, G, W, before, weighted)
        # Q takes this step's action as given. V has to answer for it.
        W = times(W, pair.policy / step.propensity)
        if not marked or state.first_visit == t:
            _average_in(state, G, W, before, weighted)
        else:
            agent.memory.task[0].states_recur = True


@inline
def _looks_for_revisits(agent: Learner, episode: Episode) -> bool:
    """After many whole episodes with none, the defaults look in only one of 64, which costs no speed."""
    task, settings = agent.memory.task[0], agent.settings
    task.episodes += 1
    is_default = (
        (settings.weighted == UNSET) & (settings.first_visit == UNSET) & (settings.step_size == UNSET)
    )
    is_plain = is_default & episode.terminated & (not task.traced) & (not task.states_recur)
    return bool((not is_plain) | (task.episodes < 1024) | (task.episodes & 63 == 0))


@inline
def _average_in(cell: Cell, G: float, W: Weight, before: float, weighted: bool) -> None:
    """`before` is how much the visit counts: 1, except where states look alike."""
    cell.visits += before
    if weighted:
        weighted_average_in(cell, G, (before * W[0], W[1]))
    elif before > 0:
        note_ratio(cell, before * scaled(1.0, W))
        add_weighted(cell, scaled(G, W), before / cell.visits)  # equation 5.5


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

    _merges = True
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
        cells = getattr(self._state, table)[states]
        return np.asarray(errors * widening(cells, self.weighted is not False, task["states_recur"]))
