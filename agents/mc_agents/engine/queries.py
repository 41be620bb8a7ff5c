"""The questions that every agent answers about a batch of observations, by its compiled rules."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import Packed, inline, unpack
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
    if legal is not None:
        legal = _for_each_row(legal, len(observations))
    key = rules, question, features is None, legal is None, state.masked
    if (prepared := state.queries.get(key)) is None:
        learner = state.learner(state.predict_rng)._replace(masked=state.masked or legal is not None)
        packed = Packed(learner)
        code = machine_code(_each_row, key[:4], packed, observations, answers, features, legal)
        prepared = state.queries[key] = partial(code, packed)
    prepared(observations, answers, features, legal)


def _for_each_row(legal: Flags, rows: int) -> Flags:
    if len(legal) not in (1, rows):
        raise ValueError(f"There are {len(legal)} action masks for {rows} observations.")
    if not legal.any(axis=1).all():
        raise ValueError("An action mask allows no action.")
    return np.array(np.broadcast_to(legal, (rows, legal.shape[1])), order="C")


@inline
def swap_masks(agent: Learner, observation: int, legal: Flags) -> None:
    for action in range(len(legal)):
        cell = agent.Q[observation, action]
        cell.blocked, legal[action] = not legal[action], not cell.blocked


def _each_row(rules: Rules, question: Question, *_: bool) -> Callable[..., None]:
    answer = inline(question(rules))

    def answer_each(packed: Packed, observations: Indices, answers: Any, features: Any, legal: Any) -> None:
        agent = opened(unpack(packed)[0])
        for row in range(len(observations)):
            if features is not None:
                for feature in range(features.shape[1]):
                    agent.episode.features[feature] = features[row, feature]
            if legal is not None:
                swap_masks(agent, observations[row], legal[row])
            answer(agent, observations[row], answers, row)
            if legal is not None:
                swap_masks(agent, observations[row], legal[row])

    return answer_each
