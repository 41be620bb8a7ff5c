"""Epsilon-greedy: Sutton & Barto, sections 2.2 to 2.6."""

from dataclasses import dataclass
from typing import Any

from gym_mc.checks import MAX_REWARD
from gym_mc.jit import inline
from gym_mc.random import uniform
from mc_agents.bandits.base import BanditAgent
from mc_agents.bandits.forgetting import add_to_mean, count_pull
from mc_agents.bandits.ranking import MATCH_FIELDS, ranked, rerank
from mc_agents.bandits.uncertainty import share_with
from mc_agents.rules.actions import EPSILON_GREEDY, Row, epsilon_in, random_action, soft_probabilities
from mc_agents.rules.base import NO_ACTION, Learner, Rules, n_actions
from mc_agents.rules.estimates import UNSET, Cell, given_step_size, move_toward
from mc_agents.settings import Rate, epsilon_setting, setting, step_size_setting
from mc_agents.state import AgentState

# Below any reward, and above what `ranking` takes for no score.
_LAST = -1e200


@inline
def _is_untried(arm: Cell) -> bool:
    return bool(arm.count == 0)


@inline
def score(agent: Learner, state: int, action: int) -> float:
    arm = agent.Q[state, action]
    return _LAST if _is_untried(arm) & agent.settings.chooses_initial_value else float(arm.value)


@inline
def line(agent: Learner, state: int, action: int) -> tuple[float, float]:
    return score(agent, state, action), 0.0


best_arm = ranked(line).sample


@inline
def sample(agent: Learner, state: int) -> int:
    if agent.settings.chooses_initial_value and agent.V[state].n_tried < n_actions(agent):
        action = random_action(agent, state)
        if _is_untried(agent.Q[state, action]):
            return action
    if uniform(agent.rng) < epsilon_in(agent, state, agent.settings.epsilon):
        return random_action(agent, state)
    return best_arm(agent, state)


@inline
def probabilities(agent: Learner, state: int, out: Row) -> None:
    soft_probabilities(score, agent, state, agent.settings.epsilon, out)
    if agent.settings.chooses_initial_value and agent.V[state].n_tried < n_actions(agent):
        share_with(_is_untried, agent, state, out)


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    count_pull(agent, state)
    arm = agent.Q[state, action]
    is_first = _is_untried(arm) and agent.settings.chooses_initial_value
    if is_first:
        agent.V[state].n_tried += 1
    if agent.settings.step_size == UNSET or is_first:
        add_to_mean(arm, reward)
    else:
        move_toward(arm, reward, given_step_size(agent, arm))
    rerank(line, agent, state, action)
    return NO_ACTION


@dataclass(kw_only=True, eq=False, repr=False)
class EpsilonGreedy(BanditAgent):
    """Pulls the arm that looks best, and now and then any arm.

    Args:
        epsilon: The chance of an arm drawn from all of them, or a schedule.
        initial_value: Giving it selects the textbook's form: every arm's estimate before its first pull. By
            default an arm has an even share of the pulls until its first reward, which becomes its estimate.
        step_size: A rate or schedule that tracks changing arms. By default all rewards are averaged.
    """

    epsilon: Rate = epsilon_setting(0.1)
    initial_value: float | None = setting(None, low=-MAX_REWARD, fixed=True, start=0.0)
    step_size: Rate | None = step_size_setting()

    rules = Rules(EPSILON_GREEDY._replace(sample=sample, probabilities=probabilities), after_step=update)
    cell_fields = MATCH_FIELDS
    state_fields = (*BanditAgent.state_fields, ("n_tried", "f8"))

    def _change_setting(self, name: str, value: Any) -> None:
        other = {"step_size": "half_life", "half_life": "step_size"}.get(name)
        if other and value is not None and vars(self).get(other) is not None:
            raise ValueError("step_size and half_life are two ways to forget. Give one of them.")
        super()._change_setting(name, value)

    def _initialise(self, state: AgentState) -> None:
        state.Q["value"] = self.initial_value or 0.0
