"""The gradient bandit: Sutton & Barto, section 2.8."""

import math
from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.bandits.base import BanditAgent
from mc_agents.rules.actions import Row, drawn_from
from mc_agents.rules.base import NO_ACTION, Learner, Rules, allowed, n_actions
from mc_agents.rules.estimates import average_in
from mc_agents.settings import Rate, setting
from mc_agents.state import AgentState


@inline
def softmax(agent: Learner, state: int, out: Row) -> None:
    total = 0.0
    for action in range(n_actions(agent)):
        out[action] = agent.Q[state, action].odds * allowed(agent, state, action)
        total += out[action]
    for action in range(n_actions(agent)):
        out[action] *= 1 / total


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    average_in(agent.Q[state, action], reward)
    average_in(agent.V[state], reward)
    advantage = reward - agent.V[state].value if agent.settings.baseline else reward
    softmax(agent, state, agent.scratch)
    top = -math.inf
    for arm in range(n_actions(agent)):
        gradient = (arm == action) - agent.scratch[arm]
        agent.Q[state, arm].preference += agent.settings.step_size * advantage * gradient
        top = max(top, agent.Q[state, arm].preference)
    # The floor leaves something to draw from if a mask hides the favourite.
    for cell in agent.Q[state]:
        cell.odds = math.exp(max(cell.preference - top, -700.0))
    return NO_ACTION


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBandit(BanditAgent):
    """Draws arms from a softmax of preferences, and climbs the gradient of the expected reward.

    Args:
        step_size: The rate of ascent, or a schedule.
        baseline: Judge each reward against the mean of all so far, itself included.
    """

    step_size: Rate = setting(0.1, schedulable=True, positive=True)
    baseline: bool = setting(True)

    rules = Rules(drawn_from(softmax), after_step=update)
    cell_fields = (("preference", "f8"), ("odds", "f8"))

    def _initialise(self, state: AgentState) -> None:
        state.Q["odds"] = 1.0
