"""Monte Carlo prediction: Sutton & Barto, sections 5.1 and 5.2."""

from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.monte_carlo.bootstrapped import (
    LINEAGE_FIELDS,
    last_value,
    learn_return,
    mark_visits,
    must_trace,
)
from mc_agents.monte_carlo.given_policies import GIVEN_POLICY
from mc_agents.monte_carlo.prediction_agent import PredictionAgent
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.estimates import UNSET, average_in
from mc_agents.rules.returns import counts
from mc_agents.settings import setting


@inline
def update(agent: Learner, episode: Episode) -> None:
    steps = episode.steps
    recurs = mark_visits(agent, steps)
    if must_trace(agent, episode) or (not agent.settings.first_visit and recurs):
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


@inline
def traced_update(agent: Learner, episode: Episode) -> None:
    """The same pass, for returns that are not independent samples of the value."""
    steps, settings = episode.steps, agent.settings
    G, tail_share = last_value(agent, episode)
    for t in range(len(steps) - 1, -1, -1):
        G, tail_share = settings.gamma * G + steps[t].reward, settings.gamma * tail_share
        state, pair = agent.V[steps[t].state], agent.Q[steps[t].state, steps[t].action]
        if counts(agent, state, t):
            learn_return(agent, state, G, tail_share, _step_size(agent, state.count))
        if counts(agent, pair, t):
            learn_return(agent, pair, G, tail_share, _step_size(agent, pair.count))


@inline
def _step_size(agent: Learner, count: float) -> float:
    plain_average = agent.settings.step_size == UNSET and not agent.settings.recency_weighted
    return 1 / (count + 1) if plain_average else agent.settings.step_size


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

    rules = Rules(GIVEN_POLICY, after_episode=update)
    policies = ("policy",)
    cell_fields = (("policy", "f8"), *LINEAGE_FIELDS)
