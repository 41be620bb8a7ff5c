"""Monte Carlo prediction: Sutton & Barto, sections 5.1 and 5.2."""

from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.monte_carlo.given_policies import GIVEN_POLICY
from mc_agents.monte_carlo.prediction_agent import PredictionAgent
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.estimates import average_in
from mc_agents.rules.returns import counts, mark_first_state_visits, mark_first_visits
from mc_agents.settings import gamma_setting, setting


@inline
def update(agent: Learner, episode: Episode) -> None:
    steps = episode.steps
    mark_first_visits(agent, steps)
    mark_first_state_visits(agent, steps)
    G = 0.0 if episode.terminated else agent.V[episode.last_state].value
    for t in range(len(steps) - 1, -1, -1):
        G = agent.settings.gamma * G + steps[t].reward
        state, pair = agent.V[steps[t].state], agent.Q[steps[t].state, steps[t].action]
        if counts(agent, state, t):
            average_in(state, G)
        if counts(agent, pair, t):
            average_in(pair, G)


@dataclass(kw_only=True, eq=False, repr=False)
class MCPrediction(PredictionAgent):
    """Estimates a policy's V and Q by following it and averaging the returns.

    Args:
        policy: The policy to evaluate.
        first_visit: Count only an episode's first visit to each state or pair, and not every visit.
        gamma: The discount.
    """

    first_visit: bool = setting(True)
    gamma: float = gamma_setting()

    rules = Rules(GIVEN_POLICY, after_episode=update)
    policies = ("policy",)
    cell_fields = (("policy", "f8"),)
