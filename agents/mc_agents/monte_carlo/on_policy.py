"""On-policy Monte Carlo control with an epsilon-greedy policy: Sutton & Barto, section 5.4."""

from dataclasses import dataclass
from typing import Any

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.bases.control import MonteCarloControl, chosen_epsilon_setting
from mc_agents.rules.actions import EPSILON_GREEDY, epsilon_greedy_value
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.control import explore, learn_lambda_returns, watch_on_policy
from mc_agents.rules.estimates import UNSET
from mc_agents.rules.returns import average_returns
from mc_agents.settings import Rate, setting


@inline
def was_not_scouting(agent: Learner, step: Any) -> bool:
    return bool(step.propensity > 0)


@inline
def update(agent: Learner, episode: Episode) -> None:
    settings = agent.settings
    if settings.first_visit == UNSET and watch_on_policy(agent, episode):
        learn_lambda_returns(epsilon_greedy_value, was_not_scouting, agent, episode)
        return
    G = 0.0 if episode.terminated else epsilon_greedy_value(agent, episode.last_state)
    # As a constant, `first_visit` costs nothing in the loop.
    if settings.textbook if settings.first_visit == UNSET else settings.first_visit:
        average_returns(agent, episode.steps, G, True, agent.settings.step_size)
    else:
        average_returns(agent, episode.steps, G, False, agent.settings.step_size)


@dataclass(kw_only=True, eq=False, repr=False)
class OnPolicyMC(MonteCarloControl):
    """Follows its own epsilon-greedy policy and averages the returns. Its values are that policy's.

    It also takes the arguments of `ControlAgent`.

    Args:
        epsilon: The chance of an action drawn from all of them, or a schedule. By default it is 0.1, and
            fades where states recur.
        first_visit: Average the whole return of an episode's first visit to each pair (True) or of every
            visit (False). These differ only where states recur, so either implies `textbook`.
    """

    epsilon: Rate | None = chosen_epsilon_setting()
    first_visit: bool | None = setting(None, choices=(False, True), fixed=True)

    rules = Rules(EPSILON_GREEDY, after_episode=update, behavior=explore)

    def _state_values(self, states: Indices) -> Any:
        return self._policy_values(states)
