"""Ways to choose an action. Ties break at random, and no rule picks a masked action."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.random import integer, uniform
from mc_agents.rules.base import ActionRule, Learner, allowed, n_actions
from mc_agents.rules.estimates import UNSET, rate_after

Score = Callable[[Learner, int, int], float]
Row = NDArray[np.float64]
FillRow = Callable[[Learner, int, Row], None]


@inline
def action_value(agent: Learner, state: int, action: int) -> float:
    return float(agent.Q[state, action].value)


@inline
def tried_value(agent: Learner, state: int, action: int) -> float:
    """The action's value, where an untried action ranks below every tried one."""
    cell = agent.Q[state, action]
    value: float = cell.value
    return value if cell.count > 0 else -math.inf


@inline
def scratch_score(agent: Learner, state: int, action: int) -> float:
    return float(agent.scratch[action])


@inline
def leader(score: Score, agent: Learner, state: int) -> tuple[int, float, bool]:
    """The first action with the top score, that score, and whether another action may have it too."""
    best, top, second = 0, -math.inf, -math.inf
    while not allowed(agent, state, best):
        best += 1
    for action in range(n_actions(agent)):
        if allowed(agent, state, action):
            candidate = score(agent, state, action)
            best = action if candidate > top else best
            lesser = top if top < candidate else candidate
            second = lesser if lesser > second else second
            top = candidate if candidate > top else top
    return best, top, second >= top


@inline
def argmax(score: Score, agent: Learner, state: int) -> int:
    """The first allowed action with the top score."""
    return leader(score, agent, state)[0]


@inline
def _count_ties(score: Score, agent: Learner, state: int, top: float) -> int:
    ties = 0
    for action in range(n_actions(agent)):
        ties += allowed(agent, state, action) and score(agent, state, action) == top
    return ties


@inline
def best_action(score: Score, agent: Learner, state: int) -> int:
    best, top, tied = leader(score, agent, state)
    if tied:
        skip = integer(agent.rng, _count_ties(score, agent, state, top))
        for action in range(n_actions(agent)):
            if allowed(agent, state, action) and score(agent, state, action) == top:
                best = action if skip == 0 else best
                skip -= 1
    return best


@inline
def random_action(agent: Learner, state: int) -> int:
    while True:
        action = integer(agent.rng, n_actions(agent))
        if allowed(agent, state, action):
            return action


@inline
def epsilon_in(agent: Learner, state: int, epsilon: float) -> float:
    """What an `epsilon` setting comes to in this state. It may go by the state's visits."""
    if epsilon >= UNSET:
        return epsilon
    visits = 0.0
    for action in range(n_actions(agent)):
        visits += agent.Q[state, action].count
    return float(rate_after(epsilon, visits))


@inline
def soft_action(score: Score, agent: Learner, state: int, epsilon: float) -> int:
    """Any action with probability epsilon, and otherwise a best one."""
    if uniform(agent.rng) < epsilon_in(agent, state, epsilon):
        return random_action(agent, state)
    return best_action(score, agent, state)


@inline
def soft_probabilities(score: Score, agent: Learner, state: int, epsilon: float, out: Row) -> None:
    """What `soft_action` samples from."""
    epsilon = max(epsilon_in(agent, state, epsilon), 0.0)
    _, top, _ = leader(score, agent, state)
    ties, choices = _count_ties(score, agent, state, top), 0
    for action in range(n_actions(agent)):
        choices += allowed(agent, state, action)
    for action in range(n_actions(agent)):
        probability = epsilon / choices + (score(agent, state, action) == top) * (1 - epsilon) / ties
        out[action] = probability * allowed(agent, state, action)


@inline
def weighted_action(agent: Learner, probabilities: Row) -> int:
    draw, chosen, below = uniform(agent.rng), 0, 0.0
    for action in range(n_actions(agent)):
        # The last action that can be taken also catches a draw that rounding leaves over.
        chosen = action if (below <= draw) & (probabilities[action] > 0) else chosen
        below += probabilities[action]
    return chosen


@inline
def greedy_value(agent: Learner, state: int) -> float:
    """The value of the best action tried so far, or 0 if there is none."""
    _, top, _ = leader(tried_value, agent, state)
    return top if top > -math.inf else 0.0


@inline
def epsilon_greedy_value(agent: Learner, state: int) -> float:
    """Σ π(a|s)·Q(s, a) under the epsilon-greedy policy."""
    top, total, choices = -math.inf, 0.0, 0
    for action in range(n_actions(agent)):
        if allowed(agent, state, action):
            value = action_value(agent, state, action)
            top, total, choices = value if value > top else top, total + value, choices + 1
    return top + epsilon_in(agent, state, agent.settings.epsilon) * (total / choices - top)


@cache
def best_tried(value: Score | None = None, otherwise: Score | None = None) -> Callable[[Learner, int], int]:
    """Choose the tried action of highest `value`. Where none is counted as tried, a second score decides."""
    value = value or action_value
    otherwise = otherwise or value

    @inline
    def value_if_tried(agent: Learner, state: int, action: int) -> float:
        return value(agent, state, action) if agent.Q[state, action].count > 0 else -math.inf

    @inline
    def choose(agent: Learner, state: int) -> int:
        best, top, _ = leader(value_if_tried, agent, state)
        return best if top > -math.inf else argmax(otherwise, agent, state)

    return choose


def epsilon_greedy(score: Score) -> ActionRule:
    """Soft choice by the agent's `epsilon` setting, if it has a value."""

    @inline
    def sample(agent: Learner, state: int) -> int:
        return soft_action(score, agent, state, agent.settings.epsilon)

    @inline
    def probabilities(agent: Learner, state: int, out: Row) -> None:
        soft_probabilities(score, agent, state, agent.settings.epsilon, out)

    return ActionRule(sample, probabilities, value=action_value if score is tried_value else score)


def greedy(score: Score) -> ActionRule:
    """Take the action with the highest `score(agent, state, action)`."""

    @inline
    def sample(agent: Learner, state: int) -> int:
        return best_action(score, agent, state)

    @inline
    def probabilities(agent: Learner, state: int, out: Row) -> None:
        soft_probabilities(score, agent, state, 0.0, out)

    # The score may hold a bonus for exploring, so it is no value.
    return ActionRule(sample, probabilities, greedy=best_tried(otherwise=score))


def highest(fill_scores: FillRow) -> ActionRule:
    """Take the action to which `fill_scores(agent, state, scores)` gives most."""

    @inline
    def sample(agent: Learner, state: int) -> int:
        fill_scores(agent, state, agent.scratch)
        return best_action(scratch_score, agent, state)

    @inline
    def probabilities(agent: Learner, state: int, out: Row) -> None:
        fill_scores(agent, state, agent.scratch)
        soft_probabilities(scratch_score, agent, state, 0.0, out)

    return ActionRule(sample, probabilities)


@inline
def _renormalise(agent: Learner, state: int, out: Row) -> None:
    """Share what masked actions have among the others, or evenly if they had nothing."""
    total, choices = 0.0, 0
    for action in range(n_actions(agent)):
        total += out[action] * allowed(agent, state, action)
        choices += allowed(agent, state, action)
    for action in range(n_actions(agent)):
        out[action] = (out[action] / total if total > 0 else 1 / choices) * allowed(agent, state, action)


def drawn_from(fill_probabilities: FillRow) -> ActionRule:
    """Draw from what `fill_probabilities(agent, state, out)` gives."""

    @inline
    def probabilities(agent: Learner, state: int, out: Row) -> None:
        fill_probabilities(agent, state, out)
        if agent.masked:
            _renormalise(agent, state, out)

    @inline
    def sample(agent: Learner, state: int) -> int:
        probabilities(agent, state, agent.scratch)
        return weighted_action(agent, agent.scratch)

    return ActionRule(sample, probabilities)


GREEDY = greedy(action_value)
EPSILON_GREEDY = epsilon_greedy(action_value)
