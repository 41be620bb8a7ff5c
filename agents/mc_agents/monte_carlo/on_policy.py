"""On-policy Monte Carlo control with an epsilon-greedy policy: Sutton & Barto, section 5.4."""

from dataclasses import dataclass
from typing import Any

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.averaging import AveragingAgent
from mc_agents.rules.actions import EPSILON_GREEDY, epsilon_greedy_value
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.returns import average_returns
from mc_agents.settings import Rate, epsilon_setting, gamma_setting, setting, step_size_setting


@inline
def update(agent: Learner, episode: Episode) -> None:
    G = 0.0 if episode.terminated else epsilon_greedy_value(agent, episode.last_state)
    average_returns(agent, episode.steps, G, agent.settings.first_visit, agent.settings.step_size)


@dataclass(kw_only=True, eq=False, repr=False)
class OnPolicyMC(AveragingAgent):
    """Follows its own epsilon-greedy policy and averages the returns. Its values are that policy's.

    Args:
        epsilon: The chance of an action drawn from all of them, or a schedule.
        first_visit: Count only an episode's first visit to each pair, and not every visit.
        step_size: A rate or schedule that forgets old returns. By default they are all averaged.
        gamma: The discount.
    """

    epsilon: Rate = epsilon_setting(0.1)
    first_visit: bool = setting(True)
    step_size: Rate | None = step_size_setting()
    gamma: float = gamma_setting()

    rules = Rules(EPSILON_GREEDY, after_episode=update)

    def _state_values(self, states: Indices) -> Any:
        return self._policy_values(states)
