"""Monte Carlo prediction: Sutton & Barto, sections 5.1 and 5.2."""

from dataclasses import dataclass

from gym_mc.jit import inline, outline
from gym_mc.spaces import Floats
from mc_agents.bases.given_policies import GIVEN_POLICY
from mc_agents.bases.prediction import PredictionAgent
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.estimates import UNSET, Cell, average_in, given_step_size
from mc_agents.rules.lineage import (
    last_value,
    learn_return,
    mark_visits,
    must_trace,
)
from mc_agents.settings import setting


@inline
def update(agent: Learner, episode: Episode) -> None:
    steps = episode.steps
    mark_visits(agent, steps)
    if must_trace(agent, episode):
        traced_update(agent, episode)
        return
    G = 0.0
    for t in range(len(steps) - 1, -1, -1):
        G = agent.settings.gamma * G + steps[t].reward
        state, pair = agent.V[steps[t].state], agent.Q[steps[t].state, steps[t].action]
        if state.first_visit == t:
            average_in(state, G)
        if pair.first_visit == t:
            average_in(pair, G)


@outline
def traced_update(agent: Learner, episode: Episode) -> None:
    """The same pass, for returns that are not independent samples of the value."""
    steps, gamma, memory = episode.steps, agent.settings.gamma, agent.memory
    G, tail_share = last_value(agent, episode)
    for t in range(len(steps) - 1, -1, -1):
        G, tail_share = gamma * G + steps[t].reward, gamma * tail_share
        state, action = steps[t].state, steps[t].action
        _learn(agent, agent.V[state], memory.V_lineage[state], t, G, tail_share)
        _learn(agent, agent.Q[state, action], memory.Q_lineage[state, action], t, G, tail_share)


@inline
def _learn(agent: Learner, cell: Cell, lineage: Floats, t: int, G: float, tail_share: float) -> None:
    step_size = given_step_size(agent, cell)
    if cell.first_visit == t or not agent.settings.first_visit:
        if step_size == UNSET and not agent.settings.recency_weighted:
            step_size = 1 / (cell.count + 1)
        learn_return(agent, cell, lineage, G, tail_share, step_size)


@dataclass(kw_only=True, eq=False, repr=False)
class MCPrediction(PredictionAgent):
    """Estimates a policy's V and Q by following it and averaging the returns.

    Args:
        first_visit: Count only an episode's first visit to each state or pair, and not every visit.
        recency_weighted: Where episodes are cut short, favour recent returns, which end with better
            estimates. False averages all alike.
    """

    first_visit: bool = setting(True)
    recency_weighted: bool = setting(True)

    _merges = True
    rules = Rules(GIVEN_POLICY, after_episode=update)
    policies = ("policy",)
    cell_fields = (("policy", "f8"),)
