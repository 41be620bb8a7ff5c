"""Thompson sampling."""

import math
from collections.abc import Callable

import numpy as np

from gym_mc.jit import inline
from gym_mc.random import beta, fill_normal
from gym_mc.spaces import Floats, Indices
from mc_agents.bandits.best_arm import chance_of_being_best
from mc_agents.bandits.families import BERNOULLI, FamilyAgent, sigma, update
from mc_agents.rules.actions import best_action, scratch_score
from mc_agents.rules.base import ActionRule, Learner, Rules, n_actions, opened
from mc_agents.rules.estimates import Cell


@inline
def beta_posterior(arm: Cell) -> tuple[float, float]:
    """From a uniform prior: 1 + successes and 1 + failures."""
    successes = arm.count * min(max(arm.value, 0.0), 1.0)
    return 1 + successes, 1 + arm.count - successes


@inline
def normal_posterior(arm: Cell, noise: float) -> tuple[float, float]:
    """From a flat prior: a mean and a deviation. An untried arm is sure to come first."""
    return arm.value + (0.0 if arm.count > 0 else math.inf), noise * arm.width


@inline
def _gaussian_draw(agent: Learner, state: int, action: int) -> float:
    mean, deviation = normal_posterior(agent.Q[state, action], sigma(agent, state))
    return float(mean + deviation * agent.scratch[action])


@inline
def sample(agent: Learner, state: int) -> int:
    if agent.settings.rewards == BERNOULLI:
        for action in range(n_actions(agent)):
            successes, failures = beta_posterior(agent.Q[state, action])
            agent.scratch[action] = beta(agent.rng, successes, failures)
        return best_action(scratch_score, agent, state)
    fill_normal(agent.rng, agent.scratch)
    return best_action(_gaussian_draw, agent, state)


def _posteriors(rules: Rules) -> Callable[..., None]:
    def fill_each(learner: Learner, states: Indices, out: Floats) -> None:
        agent = opened(learner)
        for row, state in enumerate(states):
            noise = sigma(agent, state)
            for action in range(n_actions(agent)):
                arm, bernoulli = agent.Q[state, action], agent.settings.rewards == BERNOULLI
                posterior = beta_posterior(arm) if bernoulli else normal_posterior(arm, noise)
                out[row, 0, action], out[row, 1, action] = posterior

    return fill_each


class Thompson(FamilyAgent):
    """Draws a mean for each arm from its posterior and pulls the highest. It takes `rewards` and `sigma`."""

    rules = Rules(ActionRule(sample, None), after_step=update)

    def _probabilities(self, states: Indices) -> Floats:
        distinct, position = np.unique(states, return_inverse=True)
        posteriors = self._ask(_posteriors, distinct, np.empty((len(distinct), 2, self._state.actions.size)))
        rows = np.zeros_like(posteriors[:, 0])
        for row, posterior, blocked in zip(rows, posteriors, self._state.Q["blocked"][distinct], strict=True):
            row[~blocked] = chance_of_being_best(
                *posterior[:, ~blocked], bernoulli=self.rewards == "bernoulli"
            )
        probabilities: Floats = rows[position.reshape(states.shape)]
        return probabilities
