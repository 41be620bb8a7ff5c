"""Thompson sampling."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gym_mc.jit import inline
from gym_mc.random import beta, fill_normal
from gym_mc.spaces import Floats, Indices
from mc_agents.bandits.best_arm import POSTERIOR, find_chances
from mc_agents.bandits.families import BERNOULLI, FamilyAgent, family_assumptions
from mc_agents.bandits.uncertainty import guarded, keep_reviewed, share_with_due_arms
from mc_agents.engine.kernels import machine_code
from mc_agents.rules.actions import Row, best_action, scratch_score, soft_probabilities
from mc_agents.rules.base import ActionRule, Learner, Rules, allowed, n_actions, opened
from mc_agents.rules.estimates import Cell


@inline
def beta_posterior(arm: Cell) -> tuple[float, float]:
    """From a uniform prior: 1 + successes and 1 + failures."""
    successes = arm.count * min(max(arm.value, 0.0), 1.0)
    return 1 + successes, 1 + arm.count - successes


@inline
def normal_posterior(arm: Cell) -> tuple[float, float]:
    """From a flat prior: a mean and a deviation."""
    return arm.center, arm.error


@inline
def _gaussian_draw(agent: Learner, state: int, action: int) -> float:
    mean, deviation = normal_posterior(agent.Q[state, action])
    return float(mean + deviation * agent.scratch[action])


@inline
def sample(agent: Learner, state: int) -> int:
    if agent.settings.rewards == BERNOULLI:
        for action in range(n_actions(agent)):
            successes, failures = beta_posterior(agent.Q[state, action])
            agent.scratch[action] = beta(agent.rng, successes, failures)
            if agent.Q[state, action].due:
                agent.scratch[action] = -math.inf
        return best_action(scratch_score, agent, state)
    fill_normal(agent.rng, agent.scratch)
    return best_action(_gaussian_draw, agent, state)


@inline
def chances(agent: Learner, state: int, posteriors: Any, out: Row) -> None:
    bernoulli, certain = agent.settings.rewards == BERNOULLI, False
    for action in range(n_actions(agent)):
        arm, posterior = agent.Q[state, action], posteriors[action]
        posterior.first, posterior.second = beta_posterior(arm) if bernoulli else normal_posterior(arm)
        if not allowed(agent, state, action) or (arm.count == 0 and arm.due):
            posterior.first = -math.inf
        agent.scratch[action] = arm.count == 0
        certain |= arm.count == 0 and not (bernoulli or arm.due) and allowed(agent, state, action)
    if certain:
        return soft_probabilities(scratch_score, agent, state, 0.0, out)
    find_chances(posteriors, bernoulli)
    total = 0.0
    for posterior in posteriors:
        total += posterior.chance
    for action in range(n_actions(agent)):
        out[action] = posteriors[action].chance / total
    return None


def _rows(rules: Rules) -> Callable[..., None]:
    def fill_each(learner: Learner, states: Indices, posteriors: Any, out: Floats) -> None:
        agent = opened(learner)
        for row, state in enumerate(states):
            keep_reviewed(family_assumptions, agent, state)
            chances(agent, state, posteriors, out[row])
            share_with_due_arms(agent, state, out[row])

    return fill_each


class Thompson(FamilyAgent):
    """Draws a mean for each arm from its posterior and pulls the highest."""

    rules = guarded(ActionRule(sample, None), family_assumptions)

    def _probabilities(self, states: Indices) -> Floats:
        distinct, position = np.unique(states, return_inverse=True)
        rows = np.empty((len(distinct), self._state.actions.size))
        arguments = self._state.learner(), distinct, np.empty(rows.shape[1], POSTERIOR), rows
        machine_code(_rows, (self.rules,), *arguments)(*arguments)
        probabilities: Floats = rows[position.reshape(states.shape)]
        return probabilities
