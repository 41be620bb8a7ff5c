"""Monte Carlo control with exploring starts: Sutton & Barto, section 5.3."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.bases.control import MonteCarloControl
from mc_agents.monte_carlo.look_alikes import LOOK_ALIKE_FIELDS, LookAlikeAgent, counts_after_chosen_start
from mc_agents.monte_carlo.starts import (
    START_FIELDS,
    STARTS,
    SURVEY_FIELDS,
    SURVEY_STATE_FIELDS,
    next_start,
    note_survey,
)
from mc_agents.rules.actions import GREEDY, greedy_value
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.control import control_memory, learn_lambda_returns, was_greedy, watch
from mc_agents.rules.returns import average_returns_where
from mc_agents.rules.scouting import with_scouts
from mc_agents.settings import setting

_act = with_scouts(GREEDY)


@inline
def behave(agent: Learner, state: int) -> tuple[int, float]:
    agent.V[state].startable = True  # in case the environment does not list it
    return _act(agent, state)


@inline
def update(agent: Learner, episode: Episode) -> None:
    if watch(agent, episode):
        learn_lambda_returns(greedy_value, was_greedy, agent, episode)
    elif agent.memory.task[0].is_survey:
        note_survey(agent, episode)
    else:
        G = 0.0 if episode.terminated else greedy_value(agent, episode.last_state)
        first_visit, step_size = agent.settings.textbook != 0, agent.settings.step_size
        average_returns_where(counts_after_chosen_start, agent, episode.steps, G, first_visit, step_size)


@dataclass(kw_only=True, eq=False, repr=False)
class MCExploringStarts(MonteCarloControl, LookAlikeAgent):
    """Starts each episode with a chosen state and action, and then acts greedily.

    The environment must have a known model, or honour `reset(options={"state": observation})`.
    It also takes the arguments of `ControlAgent`.

    Args:
        starts: "uniform" over all pairs, or "adaptive" to favour those whose rank is still in doubt.
    """

    starts: Literal["uniform", "adaptive"] = setting("uniform", choices=STARTS)

    rules = Rules(GREEDY, after_episode=update, behavior=behave, start=next_start)
    cell_fields = START_FIELDS
    state_fields = (*MonteCarloControl.state_fields, *LOOK_ALIKE_FIELDS, *SURVEY_STATE_FIELDS)
    memory = control_memory(*SURVEY_FIELDS)

    def _set_decision_states(self, states: Indices) -> None:
        V, deck = self._state.V, self._state.deck
        V["startable"] = False
        V["startable"][states] = True
        if not np.all(V["startable"][deck[1 : 1 + deck[0]] // self._state.actions.size]):
            deck[0] = 0  # it was dealt for another environment
