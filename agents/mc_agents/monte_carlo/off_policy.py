"""Off-policy Monte Carlo control with weighted importance sampling: Sutton & Barto, section 5.7."""

from dataclasses import dataclass
from typing import Any

from gym_mc.jit import inline
from mc_agents.bases.control import MonteCarloControl
from mc_agents.bases.given_policies import GivenPolicyAgent, given_behavior
from mc_agents.monte_carlo.look_alikes import LOOK_ALIKE_FIELDS, LookAlikeAgent
from mc_agents.rules.actions import (
    action_value,
    best_action,
    epsilon_greedy,
    greedy_value,
    soft_action,
    soft_probabilities,
    tried_value,
    weighted_action,
)
from mc_agents.rules.base import Episode, Learner, Rules
from mc_agents.rules.control import EPSILON, control_memory, learn_lambda_returns, was_greedy, watch
from mc_agents.rules.estimates import UNSET, given_step_size
from mc_agents.rules.importance import WEIGHT_FIELDS, Weight, times, weighted_average_in
from mc_agents.rules.loops import on_loops
from mc_agents.rules.scouting import is_scouting, scout_action
from mc_agents.settings import Rate, epsilon_setting
from mc_agents.state import AgentState


@inline
def behave(agent: Learner, state: int) -> tuple[int, float]:
    if agent.settings.epsilon != UNSET:
        soft_probabilities(tried_value, agent, state, agent.settings.epsilon, agent.scratch)
        action = weighted_action(agent, agent.scratch)
        return action, agent.scratch[action]
    if not on_loops(agent) or agent.memory.task[0].has_behavior:
        return given_behavior(agent, state)
    # A random walk would seldom reach the end. λ-returns need no propensities.
    if is_scouting(agent):
        return scout_action(agent, state), 0.0
    return soft_action(action_value, agent, state, EPSILON), 1.0


@inline
def target_takes(agent: Learner, step: Any) -> bool:
    return bool(step.action == best_action(tried_value, agent, step.state))


@inline
def with_way_here(W: Weight, agent: Learner, steps: Any, t: int) -> Weight:
    """W, and for a look-alike also the importance ratio of the actions that led to it."""
    if agent.V[steps[t].state].look_alike & (t > 0):
        for step in steps[:t]:
            W = times(W, target_takes(agent, step) / step.propensity)
    return W


@inline
def update(agent: Learner, episode: Episode) -> None:
    if watch(agent, episode):
        learn_lambda_returns(greedy_value, was_greedy, agent, episode)
        return
    steps = episode.steps
    G = 0.0 if episode.terminated else greedy_value(agent, episode.last_state)
    W = (1.0, 0)
    for t in range(len(steps) - 1, -1, -1):
        G = agent.settings.gamma * G + steps[t].reward
        cell = agent.Q[steps[t].state, steps[t].action]
        # The book asks after the update, so a lucky return makes its own action greedy and is passed on.
        agrees = t > 0 and not agent.settings.textbook and target_takes(agent, steps[t])
        if agent.settings.step_size != UNSET:
            cell.weight *= 1 - given_step_size(agent, cell)
        weighted_average_in(cell, G, with_way_here(W, agent, steps, t))
        if t > 0 and (agent.settings.textbook or cell.count == 1):
            agrees = target_takes(agent, steps[t])
        if not agrees:
            break
        W = times(W, 1 / steps[t].propensity)


@dataclass(kw_only=True, eq=False, repr=False)
class OffPolicyMC(MonteCarloControl, GivenPolicyAgent, LookAlikeAgent):
    """Learns the optimal policy while following another, from the stretches where the two agree.

    `predict` follows the greedy target, softened by `epsilon` if that is given. It also takes the arguments
    of `ControlAgent`. A `step_size` shrinks the weights of earlier returns by that share at each update.

    Args:
        behavior: The policy to follow, which must be able to take every action. By default it is uniform,
            and epsilon-greedy where states recur.
        epsilon: Follow an epsilon-greedy version of the target instead. It may be a schedule.
    """

    behavior: Any = None
    epsilon: Rate | None = epsilon_setting(None, positive=True)

    # The target never takes an untried action: in a log, no episode would ever agree with it.
    rules = Rules(epsilon_greedy(tried_value), after_episode=update, behavior=behave)
    policies = ("behavior",)
    cell_fields = (*WEIGHT_FIELDS, ("behavior", "f8"))
    state_fields = (*MonteCarloControl.state_fields, *GivenPolicyAgent.state_fields, *LOOK_ALIKE_FIELDS)
    memory = control_memory(("has_behavior", "?"))

    def _initialise(self, state: AgentState) -> None:
        super()._initialise(state)
        state.memory["task"]["has_behavior"] = self.behavior is not None

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "epsilon" and value is not None and self.behavior is not None:
            raise ValueError("Give OffPolicyMC either behavior or epsilon, not both.")
        super().__setattr__(name, value)
