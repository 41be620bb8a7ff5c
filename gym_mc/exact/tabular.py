"""Solutions of a finite model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gym_mc.exact.chains import chain_values, visits
from gym_mc.exact.control import best_within, optimal_policy
from gym_mc.exact.look_alikes import best_on_views
from gym_mc.exact.process import Decisions, Process
from gym_mc.exact.solution import NeverEnds, Solution
from gym_mc.graph import COMPILED_FROM
from gym_mc.model import Model
from gym_mc.policies import policy_table
from gym_mc.spaces import Flags, Floats, Indexer, Indices

# The horizons of the discounts that may stand in for a time limit, as shares of that limit.
_HORIZONS = (0.1, 0.3, 1, 100)
_HIGHEST_GAMMA = 0.9999


@dataclass(frozen=True)
class TabularProblem:
    """A model, with all that its returns depend on."""

    model: Model
    spaces: tuple[Indexer, Indexer]
    time_limit: int | None
    gamma: float

    def solve(self) -> "TabularSolution":
        decisions = Decisions(self.model)
        try:
            return TabularSolution(self, decisions, *self._best_policy(decisions))
        except NeverEnds:
            if self.time_limit is None or self.gamma < 1:
                raise
        # Only the time limit keeps returns finite, and a discount can stand in for it.
        gammas = {min(1 - 1 / (1 + self.time_limit * share), _HIGHEST_GAMMA) for share in _HORIZONS}
        policies = (replace(self, gamma=each)._best_policy(decisions)[0] for each in sorted(gammas)[::-1])
        solutions = (TabularSolution(self, decisions, policy) for policy in policies)
        return max(solutions, key=lambda solution: solution.mean_return)

    def _best_policy(self, decisions: Decisions) -> tuple[Floats, Floats]:
        """With no time limit, the probability of each action in each view, and the value of each state."""
        views = decisions.views
        actions, values = self.optimum(decisions)
        chosen = np.empty(len(views), dtype=np.int64)
        chosen[views.of_state] = actions
        if views.hide_states and not np.array_equal(chosen[views.of_state], actions):
            chosen, values = best_on_views(decisions.process, views, self.gamma, actions, values)
        greedy = np.zeros((len(views), self.model.n_actions))
        greedy[np.arange(len(views)), chosen] = 1.0
        return greedy, values

    def optimum(self, decisions: Decisions) -> tuple[Indices, Floats]:
        """The best action and the value of each state, for a player who can tell all states apart."""
        if self.gamma < 1 and self.model.n_states >= COMPILED_FROM:
            from gym_mc.exact.discounted import discounted_optimum  # loads Numba

            return discounted_optimum(decisions, self.gamma)
        return optimal_policy(decisions.process, self.gamma)

    def evaluate(self, policy: Any) -> "TabularSolution":
        def table(decisions: Decisions) -> Floats:
            views = decisions.views
            return policy_table(policy, *self.spaces, views.observation, views.legal, keep_illegal=True)

        decisions = Decisions(self.model)
        if decisions.is_left_by(probabilities := table(decisions)):
            decisions = Decisions(self.model, cheating=True)
            probabilities = table(decisions)
        return TabularSolution(self, decisions, probabilities)


class TabularSolution(Solution):
    """Values are worked out on first use, since a learning curve needs only `mean_return`."""

    def __init__(
        self, problem: TabularProblem, decisions: Decisions, policy: Floats, optimum: Floats | None = None
    ) -> None:
        """`optimum` is each state's value, if the policy is the best one with no time limit."""
        super().__init__(problem.spaces, decisions.views, policy, problem.gamma)
        self._problem, self._decisions, self._optimum = problem, decisions, optimum
        if problem.time_limit is not None:
            self.mean_return = best_within(self._chain, problem.time_limit, self.gamma)[0]
        else:
            self.mean_return = decisions.from_start(self._values)
        if np.isnan(self.mean_return):
            raise NeverEnds(
                "The policy never ends some episodes, so it has no mean return. Use gamma < 1 or a TimeLimit."
            )

    @cached_property
    def best_return(self) -> float:
        if self._problem.time_limit is not None and self._bound_in_time[1]:
            return self._bound_in_time[0]
        return self.mean_return if self._optimum is not None else self._problem.solve().mean_return

    @cached_property
    def upper_bound(self) -> float:
        if self._problem.time_limit is not None:
            return self._bound_in_time[0]
        if not self._views.hide_states:
            return self.best_return
        decisions = Decisions(self._problem.model)
        return decisions.from_start(self._problem.optimum(decisions)[1])

    @cached_property
    def _bound_in_time(self) -> tuple[float, bool]:
        decisions = Decisions(self._problem.model)
        assert self._problem.time_limit is not None
        return best_within(decisions.process, self._problem.time_limit, self.gamma, decisions.views)

    @cached_property
    def _chain(self) -> Process:
        return self._decisions.process.following(self._view_policy[self._views.of_state])

    @cached_property
    def _values(self) -> Floats:
        """Each state's value."""
        return chain_values(self._chain, self.gamma) if self._optimum is None else self._optimum

    @cached_property
    def _state_values(self) -> Floats:
        return self._by_row(self._values[:, None], np.ones((len(self._values), 1), dtype=bool)).ravel()

    @cached_property
    def _action_values(self) -> Floats:
        process = self._decisions.process
        return self._by_row(process.backup(self._values, self.gamma), process.legal)

    def _by_row(self, table: Floats, legal: Flags) -> Floats:
        """A table over states as one over observations and ambiguous views, averaged over legal visits."""
        views, n_observations = self._views, self._observations.size
        seen, ambiguous = views.observation, views.ambiguous
        rows = np.full((n_observations + len(ambiguous), table.shape[1]), np.nan)
        rows[self._decisions.final_observations] = 0.0
        table = np.where(legal, table, -np.inf)
        if not views.hide_states and not len(ambiguous):
            rows[seen[views.of_state]] = table
            return rows
        weights = self._visits[:, None] * legal
        parts = np.hstack([weights * np.where(legal, table, 0.0), weights])
        by_view = views.totals(parts)
        observations, first = np.unique(seen, return_index=True)
        sums, counts = np.hsplit(np.vstack([np.add.reduceat(by_view, first), by_view[ambiguous]]), 2)
        means = np.divide(sums, counts, out=np.full_like(sums, -np.inf), where=counts > 0)
        rows[observations], rows[n_observations:] = np.vsplit(means, [len(observations)])
        return rows

    @cached_property
    def _visits(self) -> Floats:
        return visits(self._chain, 1.0)
