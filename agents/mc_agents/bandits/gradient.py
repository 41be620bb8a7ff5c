"""The gradient bandit: Sutton & Barto, section 2.8."""

import math
from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.bandits.base import GuardedAgent
from mc_agents.bandits.uncertainty import Assumptions, assuming, guarded, learn_reward
from mc_agents.rules.actions import Row, drawn_from
from mc_agents.rules.base import Learner, allowed, n_actions
from mc_agents.rules.estimates import UNSET, given_step_size
from mc_agents.settings import Rate, setting
from mc_agents.state import AgentState

# The default step size, for rewards whose noisiest arm has a deviation of 1.
_UNIT_STEP = 0.15


@inline
def assumptions(agent: Learner, state: int) -> Assumptions:
    return assuming(UNSET, agent.settings.step_size == UNSET)


@inline
def softmax(agent: Learner, state: int, out: Row) -> None:
    total = 0.0
    for action in range(n_actions(agent)):
        out[action] = agent.Q[state, action].odds * allowed(agent, state, action)
        total += out[action]
    for action in range(n_actions(agent)):
        out[action] *= 1 / total


@inline
def learn(agent: Learner, state: int, action: int, reward: float) -> None:
    total, given_step = agent.V[state], agent.settings.step_size != UNSET
    step_size = given_step_size(agent, agent.Q[state, action])
    kept = learn_reward(agent, state, action, reward)
    total.value += (reward - total.value) / total.count
    advantage = reward - total.value if agent.settings.baseline else reward
    step = advantage * step_size if given_step else advantage
    softmax(agent, state, agent.scratch)
    top, noise = -math.inf, 1e-150
    for arm in range(n_actions(agent)):
        cell = agent.Q[state, arm]
        cell.preference = kept * cell.preference + step * ((arm == action) - agent.scratch[arm])
        top, noise = max(top, cell.preference), max(noise, cell.sigma)
    # The default step size applies to all the steps so far, since early ones knew little of the noise.
    unit = 1.0 if given_step else _UNIT_STEP / noise
    # The floor leaves something to draw from if a mask hides the favourite.
    for cell in agent.Q[state]:
        cell.odds = math.exp(max((cell.preference - top) * unit, -700.0))


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBandit(GuardedAgent):
    """Draws arms from a softmax of preferences, and climbs the gradient of the expected reward.

    Args:
        step_size: The rate of ascent, or a schedule. Giving it selects the textbook's form. By default it
            follows the scale of the rewards, and every arm has a quota of pulls.
        baseline: Judge each reward against the mean of all so far, itself included.
    """

    step_size: Rate | None = setting(None, schedulable=True, by_visits=True, positive=True)
    baseline: bool = setting(True)

    rules = guarded(drawn_from(softmax), assumptions, learn)
    cell_fields = (*GuardedAgent.cell_fields, ("preference", "f8"), ("odds", "f8"))
    _needs_even_pulls = True

    def _initialise(self, state: AgentState) -> None:
        state.Q["odds"] = 1.0
