"""The values of a policy in a finite model."""

from functools import cached_property

import numpy as np

from gym_mc.exact.control import optimal_policy
from gym_mc.exact.linear import expected_sums
from gym_mc.exact.process import process_for
from gym_mc.exact.solution import NeverEnds, Solution
from gym_mc.recognition import RecognisedEnv
from gym_mc.spaces import Floats, Indexer


class TabularSolution(Solution):
    """Values are worked out on first use, since a learning curve needs only `mean_return`."""

    def __init__(
        self,
        known: RecognisedEnv,
        spaces: tuple[Indexer, Indexer],
        policy: Floats,
        gamma: float,
        state_values: Floats | None = None,
    ) -> None:
        self._process = process = process_for(known.model)
        super().__init__(spaces, process.observations, policy, gamma)
        self._time_limit = known.time_limit
        self._chain = process.following(policy[process.row])
        if state_values is not None:
            self._state_values = state_values
        if known.time_limit is not None:
            self.mean_return = self._chain.best_return_within(known.time_limit, self.gamma)
        else:
            self.mean_return = process.from_start(self._state_values)
        if np.isnan(self.mean_return):
            raise NeverEnds(
                "The policy never ends some episodes, so it has no mean return. Use gamma < 1 or a TimeLimit."
            )

    @cached_property
    def best_return(self) -> float:
        if self._time_limit is not None:
            return self._process.best_return_within(self._time_limit, self.gamma)
        return self._process.from_start(optimal_policy(self._process, self.gamma)[1])

    @cached_property
    def _state_values(self) -> Floats:
        return self._chain.values(self.gamma)

    @cached_property
    def _values(self) -> tuple[Floats, Floats]:
        process = self._process
        by_state = np.column_stack([self._state_values, process.backup(self._state_values, self.gamma)])
        table = np.full((self._observations.size, by_state.shape[1]), np.nan)
        table[process.final_observations] = table[process.observations] = 0.0
        np.add.at(table, process.observations[process.row], by_state * self._shares()[:, None])
        return table[:, 0].copy(), table[:, 1:].copy()

    def _shares(self) -> Floats:
        """Each state's share of the visits to the states that look like it."""
        process = self._process
        if len(process.observations) == process.n_states:
            return np.ones(process.n_states)
        # The tiny floor gives a value to observations that this policy never visits.
        visits = expected_sums(self._chain.transitions.T.tocsr(), process.initial).clip(min=1e-200)
        return np.asarray(visits / np.bincount(process.row, visits)[process.row])
