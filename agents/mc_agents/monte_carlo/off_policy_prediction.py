"""Off-policy Monte Carlo prediction by importance sampling: Sutton & Barto, sections 5.5 and 5.6."""

from dataclasses import dataclass
from typing import Any

from gym_mc.jit import inline
from mc_agents.monte_carlo.given_policies import GIVEN_POLICY, given_behavior
from mc_agents.monte_carlo.prediction_agent import PredictionAgent
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.estimates import Cell
from mc_agents.rules.importance import WEIGHT_FIELDS, Weight, ordinary_average_in, times, weighted_average_in
from mc_agents.rules.returns import counts, mark_first_state_visits, mark_first_visits
from mc_agents.settings import gamma_setting, setting


@inline
def _average_in(agent: Learner, cell: Cell, t: int, G: float, W: Weight) -> None:
    if counts(agent, cell, t):
        if agent.settings.weighted:
            weighted_average_in(cell, G, W)
        else:
            ordinary_average_in(cell, G, W)


@inline
def update(agent: Learner, episode: Episode) -> None:
    steps = episode.steps
    mark_first_visits(agent, steps)
    mark_first_state_visits(agent, steps)
    G = 0.0 if episode.terminated else agent.V[episode.last_state].value
    W = (1.0, 0)
    for t in range(len(steps) - 1, -1, -1):
        G = agent.settings.gamma * G + steps[t].reward
        pair = agent.Q[steps[t].state, steps[t].action]
        _average_in(agent, pair, t, G, W)
        # Q takes this step's action as given. V has to answer for it.
        W = times(W, pair.policy / steps[t].propensity)
        _average_in(agent, agent.V[steps[t].state], t, G, W)


@dataclass(kw_only=True, eq=False, repr=False)
class OffPolicyMCPrediction(PredictionAgent):
    """Estimates a policy's V and Q while following another.

    Args:
        policy: The target policy, which may be stochastic.
        behavior: The policy to follow, uniform by default. It must be able to take every action
            that the target can.
        weighted: Use weighted importance sampling. Ordinary is unbiased, but its variance can be infinite.
        first_visit: Count only an episode's first visit to each state or pair, and not every visit.
        gamma: The discount.
    """

    behavior: Any = None
    weighted: bool = setting(True)
    first_visit: bool = setting(True)
    gamma: float = gamma_setting()

    rules = Rules(GIVEN_POLICY, after_episode=update, behavior=given_behavior)
    policies = ("policy", "behavior")
    cell_fields = (*WEIGHT_FIELDS, ("policy", "f8"), ("behavior", "f8"))
