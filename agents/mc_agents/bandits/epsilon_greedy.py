"""Epsilon-greedy: Sutton & Barto, sections 2.2 to 2.6."""

from dataclasses import dataclass

from gym_mc.checks import MAX_REWARD
from gym_mc.jit import inline
from mc_agents.bandits.base import BanditAgent
from mc_agents.rules.actions import EPSILON_GREEDY
from mc_agents.rules.base import NO_ACTION, Learner, Rules
from mc_agents.rules.estimates import average_in
from mc_agents.settings import Rate, epsilon_setting, setting, step_size_setting
from mc_agents.state import AgentState


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    average_in(agent.Q[state, action], reward, agent.settings.step_size)
    return NO_ACTION


@dataclass(kw_only=True, eq=False, repr=False)
class EpsilonGreedy(BanditAgent):
    """Pulls the arm that looks best, and now and then any arm.

    Args:
        epsilon: The chance of an arm drawn from all of them, or a schedule.
        initial_value: Every arm's estimate before its first pull. A high one drives early exploration.
        step_size: A rate or schedule that tracks changing arms. By default all rewards are averaged.
    """

    epsilon: Rate = epsilon_setting(0.1)
    initial_value: float = setting(0.0, low=-MAX_REWARD)
    step_size: Rate | None = step_size_setting()

    rules = Rules(EPSILON_GREEDY, after_step=update)

    def _initialise(self, state: AgentState) -> None:
        state.Q["value"] = self.initial_value
