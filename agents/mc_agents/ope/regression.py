"""The model behind the doubly robust estimator when the context is numeric: the user's regressor."""

from collections.abc import Callable, Hashable
from copy import deepcopy
from typing import Any

import numpy as np

from gym_mc.spaces import Floats, indexer_for
from mc_agents.logs.log import Log
from mc_agents.ope.weights import FOLDS, Values, WeightedLog

# With fewer rows than this, their mean is the model.
_FEWEST_ROWS = 20
_MOST_ONE_HOT = 100
_ANY_ACTION = object()

Predict = Callable[[Floats], Any]


class Regression:
    """For each action and fold, a copy of a regressor that is fitted to the returns in the other folds.

    The copies know nothing of the target, so two targets on one log share them.
    """

    def __init__(self, regressor: Any, log: Log) -> None:
        if isinstance(regressor, type) or not (hasattr(regressor, "fit") and hasattr(regressor, "predict")):
            raise ValueError(
                f"regressor must be an object with fit and predict, as Ridge() is: {regressor!r}."
            )
        if log.features is None:
            raise ValueError("A regressor needs numbers to fit. Give the log features= (--feature).")
        self.name = type(regressor).__name__
        self._regressor, self._inputs = regressor, log.features
        if 1 < (n_observations := indexer_for(log.observation_space).size) <= _MOST_ONE_HOT:
            self._inputs = np.hstack([log.features, np.eye(n_observations)[log.observations]])
        self._models: dict[tuple[Hashable, int], Predict] = {}

    def __call__(self, data: WeightedLog) -> Values:
        """Q(s_t, a_t) and V(s_t) under the target for each row, from models that never saw its episode."""
        log, target, folds = data.log, data.target, data.folds
        action_values, state_values = np.zeros(len(log)), np.zeros(len(log))
        actions = indexer_for(log.action_space)
        # A column says nothing of the other actions, so only a model blind to actions has a known V.
        blind = target.table is None
        for action in range(1 if blind else actions.size):
            label = _ANY_ACTION if blind else actions.element(action)
            taken = np.full(len(log), True) if blind else log.actions == action
            chances = np.ones(len(log)) if blind else target.probabilities_of(action)
            for fold in range(FOLDS):
                # Where the target never takes the action, its weight is 0 and Q drops out.
                if len(rows := np.flatnonzero((folds == fold) & (chances > 0))):
                    if (label, fold) not in self._models:
                        self._models[label, fold] = self._fitted(data, taken & (folds != fold), folds != fold)
                    values = np.ravel(self._models[label, fold](self._inputs[rows]))
                    state_values[rows] += chances[rows] * values
                    action_values[rows] += taken[rows] * values
        if not np.isfinite(state_values).all():
            raise ValueError(f"The regressor {self.name} predicted a value that is not a finite number.")
        return lambda rows: (action_values[rows], state_values[rows])

    def _fitted(self, data: WeightedLog, rows: Any, fallback_rows: Any) -> Predict:
        returns = data.returns_to_go[rows if rows.any() else fallback_rows]
        if np.count_nonzero(rows) < _FEWEST_ROWS or not np.ptp(returns):
            return lambda inputs: np.full(len(inputs), returns.mean() if len(returns) else 0.0)
        # A clone forgets an earlier fit, which may have seen the rows that it will be asked about.
        clone = getattr(type(self._regressor), "__sklearn_clone__", deepcopy)
        model = clone(self._regressor)
        model.fit(self._inputs[rows], returns)
        if hasattr(model, "predict_proba"):  # a classifier of clicks
            return lambda inputs: model.predict_proba(inputs) @ model.classes_
        return lambda inputs: model.predict(inputs)
