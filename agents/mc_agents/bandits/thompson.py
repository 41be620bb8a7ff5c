"""Thompson sampling."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gym_mc.checks import MAX_REWARD
from gym_mc.jit import inline
from gym_mc.random import Rng, beta, fill_normal, uniform
from mc_agents.bandits.best_arm import POSTERIORS, fill_chances
from mc_agents.bandits.families import BERNOULLI, FamilyAgent, family_assumptions
from mc_agents.bandits.uncertainty import guarded
from mc_agents.logs.categories import labels_of
from mc_agents.rules.actions import Row, best_action, scratch_score
from mc_agents.rules.base import ActionRule, Learner, n_actions
from mc_agents.rules.memory import Array
from mc_agents.state import AgentState

_LEAST_SHAPE, _MOST_SHAPE = 0.01, 1e12


@inline
def beta_posterior(agent: Learner, state: int, action: int) -> tuple[float, float]:
    """The prior's shapes, or else 1 and 1, plus the successes and the failures."""
    arm = agent.Q[state, action]
    a, b = (agent.memory.priors[action, 0], agent.memory.priors[action, 1]) if arm.has_prior else (1.0, 1.0)
    successes = arm.count * min(max(arm.value, 0.0), 1.0)
    # An untried arm waits for its share as one that is due.
    return -math.inf if arm.due else a + successes, b + (arm.count - successes)


@inline
def normal_posterior(agent: Learner, state: int, action: int) -> tuple[float, float]:
    """A mean and a deviation. Without a prior they are the arm's mean and its standard error."""
    arm = agent.Q[state, action]
    if not arm.has_prior:
        return arm.center, arm.error
    mean, deviation = agent.memory.priors[action, 0], agent.memory.priors[action, 1]
    # Until rewards have varied, the prior's deviation stands in for their noise.
    prior_pulls = (arm.sigma / deviation) ** 2 if arm.sigma > 0 else 1.0
    share = arm.count / (arm.count + prior_pulls)
    return mean + share * (arm.value - mean), deviation * math.sqrt(prior_pulls / (arm.count + prior_pulls))


@inline
def posterior(agent: Learner, state: int, action: int) -> tuple[float, float]:
    if agent.settings.rewards == BERNOULLI:
        return beta_posterior(agent, state, action)
    return normal_posterior(agent, state, action)


@inline
def _beta_odds(rng: Rng, a: float, b: float) -> float:
    """x / (1 - x) for x from Beta(a, b). A Gamma(a) draw is a Gamma(a + 1) draw times U^(1/a)."""
    x = beta(rng, a + (a < 1), b + (b < 1))
    odds = x / (1 - x)
    if a < 1 or b < 1:
        odds *= math.exp((a < 1) * math.log1p(-uniform(rng)) / a - (b < 1) * math.log1p(-uniform(rng)) / b)
    return odds


@inline
def _gaussian_draw(agent: Learner, state: int, action: int) -> float:
    return float(agent.Q[state, action].center + agent.Q[state, action].error * agent.scratch[action])


@inline
def sample(agent: Learner, state: int) -> int:
    draws = agent.scratch
    if agent.settings.rewards == BERNOULLI:
        for action in range(n_actions(agent)):
            a, b = beta_posterior(agent, state, action)
            draws[action] = _beta_odds(agent.rng, a, b) if a > 0 else -math.inf
        return best_action(scratch_score, agent, state)
    fill_normal(agent.rng, draws)
    if not agent.V[state].has_prior:
        return best_action(_gaussian_draw, agent, state)
    for action in range(n_actions(agent)):
        mean, deviation = normal_posterior(agent, state, action)
        draws[action] = mean + deviation * draws[action]
    return best_action(scratch_score, agent, state)


@inline
def probabilities(agent: Learner, state: int, out: Row) -> None:
    fill_chances(posterior, agent, state, agent.settings.rewards == BERNOULLI, out)


@dataclass(kw_only=True, eq=False, repr=False)
class Thompson(FamilyAgent):
    """Draws a mean for each arm from its posterior and pulls the highest.

    Args:
        prior: The shapes (a, b) of a Beta for Bernoulli rewards, or a Gaussian's (mean, deviation). One pair
            serves every arm. A dict or a list gives each arm its own, or None. It needs `rewards`.
    """

    prior: Any = None

    rules = guarded(ActionRule(sample, probabilities), family_assumptions)
    memory: ClassVar[dict[str, Array]] = {"priors": Array("actions", 2), **POSTERIORS}
    _arm_fields = ("blocked", "has_prior")

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_bound and (
            name == "prior"
            or (name == "rewards" and value != self.rewards and self._state.Q["has_prior"].any())
        ):
            raise ValueError("Priors, and their family of rewards, are fixed once the agent has its tables.")
        super().__setattr__(name, value)

    def add_arm(self, arm: Hashable | None = None, prior: tuple[float, float] | None = None) -> None:
        """Add an arm, with its own prior or else the one that all arms have."""
        with self._lock:
            pair = None if prior is None else self._checked_prior(prior)
            super().add_arm(arm)
            if pair:
                _set_prior(self._state, self._n_active - 1, pair)

    def parameters(self) -> dict[str, Any]:
        parameters = super().parameters()
        if self._is_bound and not _is_pair(self.prior):
            priors = [pair if pair[1] else None for pair in self._state.memory["priors"].tolist()]
            parameters["prior"] = priors[: self._n_active] if any(priors) else None
        return parameters

    def _initialise(self, state: AgentState) -> None:
        priors = self.prior
        # Tables that are being widened take over the priors of the arms that they had.
        if priors is None or (self._is_bound and not _is_pair(priors)):
            return
        arms = labels_of(state.actions.space)
        if _is_pair(priors):
            priors = [priors] * len(arms)
        elif isinstance(priors, Mapping):
            if unknown := [arm for arm in priors if arm not in arms]:
                raise ValueError(f"prior names {unknown[0]!r}, which is not in {state.actions.space}.")
            priors = [priors.get(arm) for arm in arms]
        elif not isinstance(priors, list | tuple | np.ndarray) or len(priors) != len(
            vars(self)["arms"] or arms
        ):
            raise ValueError(
                f"prior must be a pair, or a dict or list with one for each arm, not {priors!r}."
            )
        for column, pair in enumerate(priors):
            if pair is not None:
                _set_prior(state, column, self._checked_prior(pair))

    def _after_loading(self) -> None:
        super()._after_loading()
        for pair in self._state.memory["priors"][self._state.Q["has_prior"].any(axis=0)].tolist():
            self._checked_prior(pair)

    def _checked_prior(self, pair: Any) -> tuple[float, float]:
        if self.rewards is None:
            raise ValueError('A prior needs rewards="bernoulli" or rewards="gaussian", to say what it means.')
        if self.rewards == "bernoulli":
            if not (_is_pair(pair) and all(_LEAST_SHAPE <= shape <= _MOST_SHAPE for shape in pair)):
                raise ValueError(f"A Beta prior is two shapes from {_LEAST_SHAPE} to 1e12, not {pair!r}.")
        elif not (_is_pair(pair) and abs(pair[0]) <= MAX_REWARD and 1e-50 <= pair[1] <= MAX_REWARD):
            raise ValueError(f"A Gaussian prior is a mean and a deviation above 0, not {pair!r}.")
        return float(pair[0]), float(pair[1])


def _is_pair(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple | np.ndarray)
    return (
        is_sequence and len(value) == 2 and all(isinstance(each, int | float | np.number) for each in value)
    )


def _set_prior(state: AgentState, column: int, pair: tuple[float, float]) -> None:
    state.memory["priors"][column], state.Q["has_prior"][:, column] = pair, True
