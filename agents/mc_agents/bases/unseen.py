"""What an agent that learnt from a log does at an observation that the log did not hold."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gym_mc.masks import legal_rows
from gym_mc.spaces import Flags, Floats, Indices, Labels
from mc_agents.agent import Agent
from mc_agents.logs.categories import labels_of, plain

_OUTSIDE = -1
# Keys of the state's `extras`.
_OPEN, _RANKING = "open_spaces", "action_ranking"


@dataclass(kw_only=True, eq=False, repr=False)
class OpenSpaces(Agent):
    """Where it has tried nothing, its best action is the one that did best over all observations."""

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        if _RANKING not in self._state.extras:
            return super().predict(observation, state, episode_start, deterministic, action_masks)
        rows, actions = self._rows_or_outside(observation), self._state.actions
        unknown = rows == _OUTSIDE
        if unknown.any():
            observation = self._state.observations.elements(rows.clip(0))
        chosen, _ = super().predict(observation, state, episode_start, deterministic, action_masks)
        if deterministic:
            unknown = unknown | ~self._state.Q["count"][rows].any(axis=-1)
        if not unknown.any():
            return chosen, None
        legal = self._allowed(rows)
        if action_masks is not None:
            legal = legal_rows(actions, action_masks)
        best = np.broadcast_to(self._best_overall(legal).reshape(-1), rows.size).reshape(rows.shape)
        chosen = actions.elements(np.where(unknown, best, actions.indices(chosen)))
        return chosen[()] if type(chosen) is np.ndarray else chosen, None

    predict.__doc__ = Agent.predict.__doc__

    def action_probabilities(self, observation: Any) -> Floats:
        """The probability that `predict` gives each action: the propensities to log."""
        if _RANKING not in self._state.extras:
            return super().action_probabilities(observation)
        rows = self._rows_or_outside(observation)
        certain = np.arange(self._state.actions.size) == self._best_overall(self._allowed(rows))[..., None]
        return np.where((rows == _OUTSIDE)[..., None], certain, self._probabilities(np.asarray(rows.clip(0))))

    @property
    def _open_spaces(self) -> tuple[bool, bool]:
        """Whether the observations, and whether the actions, are only those met so far."""
        taken = self._state.extras.get(_OPEN, (False, False))
        own = self.observation_space, self.action_space
        observations, actions = (
            bool(flag) or isinstance(space, Labels) for flag, space in zip(taken, own, strict=True)
        )
        return observations, actions

    @_open_spaces.setter
    def _open_spaces(self, flags: tuple[bool, bool]) -> None:
        self._state.extras[_OPEN] = np.array(flags)

    def _rank_actions(self) -> None:
        """Score each action by its mean lead over the others tried at the same observation."""
        if self._state.has_features:
            return
        rows = np.flatnonzero(self._state.Q["count"].any(axis=1))
        counts, values = self._state.Q["count"][rows], self._values(rows)
        tried, visits = counts > 0, counts.sum(axis=1, keepdims=True)
        values = np.where(tried, values, 0.0)
        has_rivals = tried.sum(axis=1, keepdims=True) > 1
        if has_rivals.any():
            values, visits = (
                values - values.sum(axis=1, keepdims=True) / tried.sum(axis=1, keepdims=True),
                visits * has_rivals,
            )
        totals = (visits * tried).sum(axis=0)
        scores = (visits * tried * values).sum(axis=0) / np.maximum(totals, 1)
        self._state.extras[_RANKING] = np.where(totals > 0, scores, np.finfo(float).min)

    def _best_overall(self, legal: Flags) -> Indices:
        if self._state.extras[_RANKING].shape != (self._state.actions.size,):  # actions have been added
            self._rank_actions()
        return np.asarray(np.where(legal, self._state.extras[_RANKING], -np.inf).argmax(axis=-1))

    def _allowed(self, rows: Indices) -> Flags:
        return np.asarray(~self._state.Q["blocked"][rows] | (rows == _OUTSIDE)[..., None])

    def _rows_or_outside(self, observation: Any) -> Indices:
        try:
            return self._states(observation)
        except ValueError:
            numbering, given = self._state.observations, plain(observation)
            example = plain(numbering.element(0))
            is_one = is_like(given, example)
            is_batch = isinstance(given, tuple) and all(is_like(each, example) for each in given)
            if not (self._open_spaces[0] and (is_one or is_batch)):
                raise
        known = {label: row for row, label in enumerate(labels_of(numbering.space))}
        return np.array(
            known.get(given, _OUTSIDE) if is_one else [known.get(each, _OUTSIDE) for each in given]
        )


def is_like(label: Any, example: Any) -> bool:
    """Whether a label has the example's form. One that does not is a mistake, and not something new."""
    if isinstance(example, tuple):
        return isinstance(label, tuple) and len(label) == len(example) and all(map(is_like, label, example))
    if isinstance(example, Real):
        return isinstance(label, Real) and label == label
    return isinstance(label, type(example))
