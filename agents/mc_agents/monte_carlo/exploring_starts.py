"""Monte Carlo control with exploring starts: Sutton & Barto, section 5.3."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.averaging import AveragingAgent
from mc_agents.monte_carlo.starts import START_FIELDS, STARTS, next_start
from mc_agents.rules.actions import GREEDY, greedy_value
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.returns import average_returns
from mc_agents.settings import Rate, gamma_setting, setting, step_size_setting


@inline
def update(agent: Learner, episode: Episode) -> None:
    G = 0.0 if episode.terminated else greedy_value(agent, episode.last_state)
    average_returns(agent, episode.steps, G, True, agent.settings.step_size)
    for step in episode.steps:
        agent.V[step.state].startable = True


@dataclass(kw_only=True, eq=False, repr=False)
class MCExploringStarts(AveragingAgent):
    """Starts each episode with a chosen state and action, and then acts greedily.

    The environment must have a known model, or honour `reset(options={"state": observation})`.

    Args:
        starts: "uniform" over all pairs, or "adaptive" to favour those whose rank is still in doubt.
        step_size: A rate or schedule that forgets old returns. By default they are all averaged.
        gamma: The discount.
    """

    starts: Literal["uniform", "adaptive"] = setting("uniform", choices=STARTS)
    step_size: Rate | None = step_size_setting()
    gamma: float = gamma_setting()

    rules = Rules(GREEDY, after_episode=update, start=next_start)
    cell_fields = START_FIELDS

    def _set_decision_states(self, states: Indices) -> None:
        V, deck = self._state.V, self._state.deck
        V["startable"] = False
        V["startable"][states] = True
        if not np.all(V["startable"][deck[1 : 1 + deck[0]] // self._state.actions.size]):
            deck[0] = 0  # it was dealt for another environment
