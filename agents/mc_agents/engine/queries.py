"""The questions that every agent answers about a batch of observations, by its compiled rules."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.spaces import Flags, Floats, Indices
from mc_agents.engine.kernels import machine_code
from mc_agents.rules.actions import best_tried
from mc_agents.rules.base import Learner, Rules, n_actions, opened
from mc_agents.state import AgentState

# Given the rules, it makes `answer(agent, observation, answers, row)`.
Question = Callable[[Rules], Callable[..., None]]


def sampled_actions(rules: Rules) -> Callable[..., None]:
    sample = rules.policy.sample

    def answer(agent: Learner, observation: int, actions: Indices, row: int) -> None:
        actions[row] = sample(agent, observation)

    return answer


def greedy_actions(rules: Rules) -> Callable[..., None]:
    value = rules.value or rules.policy.value
    greedy = rules.greedy or (None if rules.value else rules.policy.greedy) or best_tried(value)

    def answer(agent: Learner, observation: int, actions: Indices, row: int) -> None:
        actions[row] = greedy(agent, observation)

    return answer


def policy_rows(rules: Rules) -> Callable[..., None]:
    probabilities = rules.policy.probabilities
    assert probabilities is not None

    def answer(agent: Learner, observation: int, rows: Floats, row: int) -> None:
        probabilities(agent, observation, rows[row])

    return answer


def value_rows(rules: Rules) -> Callable[..., None]:
    value = rules.value or rules.policy.value
    assert value is not None

    def answer(agent: Learner, observation: int, rows: Floats, row: int) -> None:
        for action in range(n_actions(agent)):
            rows[row, action] = value(agent, observation, action)

    return answer


def ask(
    state: AgentState,
    rules: Rules,
    question: Question,
    observations: Indices,
    answers: NDArray[Any],
    features: Floats | None = None,
    legal: Flags | None = None,
) -> None:
    """Fill in an answer for each observation. `legal` replaces the masks for these answers alone."""
    learner = state.learner(state.predict_rng)
    if legal is not None:
        learner, legal = learner._replace(masked=True), np.array(legal, order="C")
    arguments = learner, observations, answers, features, legal
    machine_code(_each_row, (rules, question, features is None, legal is None), *arguments)(*arguments)


@inline
def _swap_masks(agent: Learner, observation: int, legal: Flags) -> None:
    for action in range(len(legal)):
        cell = agent.Q[observation, action]
        cell.blocked, legal[action] = not legal[action], not cell.blocked


def _each_row(rules: Rules, question: Question, *_: bool) -> Callable[..., None]:
    answer = inline(question(rules))

    def answer_each(learner: Learner, observations: Indices, answers: Any, features: Any, legal: Any) -> None:
        agent = opened(learner)
        for row in range(len(observations)):
            if features is not None:
                for feature in range(features.shape[1]):
                    agent.episode.features[feature] = features[row, feature]
            if legal is not None:
                _swap_masks(agent, observations[row], legal[row])
            answer(agent, observations[row], answers, row)
            if legal is not None:
                _swap_masks(agent, observations[row], legal[row])

    return answer_each
