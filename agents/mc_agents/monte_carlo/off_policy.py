"""Off-policy Monte Carlo control with weighted importance sampling: Sutton & Barto, section 5.7."""

from dataclasses import dataclass
from typing import Any

from gym_mc.jit import inline
from mc_agents.monte_carlo.given_policies import GivenPolicyAgent, given_behavior
from mc_agents.rules.actions import (
    best_action,
    epsilon_greedy,
    greedy_value,
    soft_probabilities,
    tried_value,
    weighted_action,
)
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.estimates import UNSET
from mc_agents.rules.importance import WEIGHT_FIELDS, times, weighted_average_in
from mc_agents.settings import Rate, epsilon_setting, gamma_setting


@inline
def behave(agent: Learner, state: int) -> tuple[int, float]:
    if agent.settings.epsilon == UNSET:
        return given_behavior(agent, state)
    soft_probabilities(tried_value, agent, state, agent.settings.epsilon, agent.scratch)
    action = weighted_action(agent, agent.scratch)
    return action, agent.scratch[action]


@inline
def update(agent: Learner, episode: Episode) -> None:
    steps = episode.steps
    G = 0.0 if episode.terminated else greedy_value(agent, episode.last_state)
    W = (1.0, 0)
    for t in range(len(steps) - 1, -1, -1):
        G = agent.settings.gamma * G + steps[t].reward
        weighted_average_in(agent.Q[steps[t].state, steps[t].action], G, W)
        if t == 0 or steps[t].action != best_action(tried_value, agent, steps[t].state):
            break
        W = times(W, 1 / steps[t].propensity)


@dataclass(kw_only=True, eq=False, repr=False)
class OffPolicyMC(GivenPolicyAgent):
    """Learns the optimal policy while following another. It learns only from the greedy tails of episodes.

    `predict` follows the greedy target, softened by `epsilon` if that is given.

    Args:
        behavior: The policy to follow, uniform by default. It must be able to take every action.
        epsilon: Follow an epsilon-greedy version of the target instead. It may be a schedule.
        gamma: The discount.
    """

    behavior: Any = None
    epsilon: Rate | None = epsilon_setting(None, positive=True)
    gamma: float = gamma_setting()

    # The target never takes an untried action: in a log, no episode would ever agree with it.
    rules = Rules(epsilon_greedy(tried_value), after_episode=update, behavior=behave)
    policies = ("behavior",)
    cell_fields = (*WEIGHT_FIELDS, ("behavior", "f8"))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "epsilon" and value is not None and self.behavior is not None:
            raise ValueError("Give OffPolicyMC either behavior or epsilon, not both.")
        super().__setattr__(name, value)
