"""Epsilon-greedy: Sutton & Barto, sections 2.2 to 2.6."""

from dataclasses import dataclass
from typing import Any

from gym_mc.jit import inline
from gym_mc.random import uniform
from mc_agents.bandits.base import BanditAgent
from mc_agents.bandits.forgetting import add_to_mean, count_pull
from mc_agents.bandits.ranking import MATCH_FIELDS, ranked, rerank
from mc_agents.rules.actions import EPSILON_GREEDY, epsilon_in, random_action
from mc_agents.rules.base import NO_ACTION, Learner, Rules
from mc_agents.rules.estimates import UNSET, given_step_size, move_toward
from mc_agents.settings import Rate, epsilon_setting, initial_value_setting, step_size_setting
from mc_agents.state import AgentState


@inline
def line(agent: Learner, state: int, action: int) -> tuple[float, float]:
    return agent.Q[state, action].value, 0.0


best_arm = ranked(line).sample


@inline
def sample(agent: Learner, state: int) -> int:
    if uniform(agent.rng) < epsilon_in(agent, state, agent.settings.epsilon):
        return random_action(agent, state)
    return best_arm(agent, state)


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    count_pull(agent, state)
    if agent.settings.step_size == UNSET:
        add_to_mean(agent.Q[state, action], reward)
    else:
        move_toward(agent.Q[state, action], reward, given_step_size(agent, agent.Q[state, action]))
    rerank(line, agent, state, action)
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
    initial_value: float = initial_value_setting()
    step_size: Rate | None = step_size_setting()

    rules = Rules(EPSILON_GREEDY._replace(sample=sample), after_step=update)
    cell_fields = MATCH_FIELDS

    def _change_setting(self, name: str, value: Any) -> None:
        other = {"step_size": "half_life", "half_life": "step_size"}.get(name)
        if other and value is not None and vars(self).get(other) is not None:
            raise ValueError("step_size and half_life are two ways to forget. Give one of them.")
        super()._change_setting(name, value)

    def _initialise(self, state: AgentState) -> None:
        state.Q["value"] = self.initial_value
