"""Targets that answer for each row of a log, and not for each observation."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gym_mc.model import SUM_TOLERANCE
from gym_mc.policies import deterministic_action
from gym_mc.spaces import Floats, Indices, indexer_for
from mc_agents.logs.categories import categorise, distinct, labels_of, plain
from mc_agents.logs.log import Log

# A table may have rows for observations that the log lacks, but hardly this many times its own.
_SPARSEST_TABLE = 50


@dataclass(frozen=True, eq=False)
class PerRow:
    """A target that gives its probabilities for each row of the log.

    Args:
        probabilities: A matrix with a column for each action, as from `predict_proba`, or a vector with the
            probability of each row's logged action. Its rows are in the order of those that the log was made
            from. Or a function of the log's features, or anything whose `predict` takes them.
        actions: The action of each column. By default a frame's column names, a classifier's `classes_`,
            or 0, 1, 2, ...
    """

    probabilities: Any
    actions: Sequence[Hashable] | None = None


_states: WeakKeyDictionary[Log, tuple[Indices, Indices]] = WeakKeyDictionary()


def logged_states(log: Log) -> tuple[Indices, Indices]:
    """The codes of the logged observations, and each row's position among them, found once for each log."""
    if log not in _states:
        codes = log.observations
        _states[log] = distinct(codes) if log.has_observations else (codes[:1], codes)
    return _states[log]


def is_per_row(log: Log, array: NDArray[Any]) -> bool:
    """Whether a matrix has a row for each logged row, not for each observation. If in doubt, it raises."""
    if array.ndim != 2 or len(array) == 1:
        return False
    fits_rows = len(array) in (len(log), len(log.whole))
    observations = indexer_for(log.observation_space)
    if log.observations_declared:
        return fits_rows and len(array) != observations.size
    if not log.has_observations:
        return True
    seen = observations.elements(logged_states(log)[0]).tolist()
    if not all(type(each) is int and 0 <= each < len(array) for each in seen):
        return fits_rows
    rows_used = max(seen) + 1
    if len(array) > _SPARSEST_TABLE * rows_used and fits_rows:
        return True
    if len(array) > _SPARSEST_TABLE * rows_used or (fits_rows and len(array) > rows_used):
        raise ValueError(
            f"The matrix has {len(array):,} rows, and the log has {len(log):,} with observations up to "
            f"{max(seen)}. If it has a row for each logged row, pass ope.PerRow(matrix). If it is a table by "
            "observation, give the log observation_space=."
        )
    return False


def in_log_order(log: Log, given: Any) -> Floats:
    """The rows of a matrix or vector that was made for the log's input, or for its whole's."""
    array, rows = np.asarray(given, dtype=np.float64), log.input_rows
    if array.ndim not in (1, 2) or len(array) not in (len(log), len(log.whole)):
        raise ValueError(
            f"The target has shape {array.shape}, but the log has {len(log):,} rows. For a table by "
            "observation, name the log's observations with observation= (--observation)."
        )
    if (rows[1:] > rows[:-1]).all():
        return array if len(array) == len(log) else array[rows]
    if len(array) == len(log) and (log.features is not None or log.whole is not log):
        raise ValueError(
            "The log has put its rows in order of episode, so the target's rows could be in either order. "
            "Pass a function of the features, or give the log the target as a column."
        )
    return np.asarray(array[rows])


def checked_rows(log: Log, rows: Floats) -> Floats:
    """The rows, if each is a distribution."""
    totals = rows.sum(axis=1)
    if not (rows.min() >= 0 and abs(totals - 1).max() <= SUM_TOLERANCE):
        row = np.argmin((rows >= 0).all(axis=1) & (abs(totals - 1) <= SUM_TOLERANCE))
        raise ValueError(
            f"At row {log.input_rows[row]} (counting from 0) the target gives {rows[row]}, which are not "
            "probabilities that sum to 1."
        )
    return rows


def answers_to_features(log: Log, policy: Any, labels: Any) -> tuple[Floats, Any]:
    """A policy's probabilities at each row's features, and the action of each column if that is known."""
    if log.features is None:
        raise ValueError("The target is a function of features, and the log has none. Give it features=.")
    owner = getattr(policy, "__self__", policy)
    answers = _answers(log.features, policy)
    if isinstance(answers[0], Mapping):
        labels = list({plain(action): None for answer in answers for action in answer})
        return np.array([[answer.get(label, 0.0) for label in labels] for answer in answers], float), labels
    if np.ndim(answers[0]):
        if labels is None and (space := getattr(owner, "action_space", None)) is not None:
            labels = labels_of(space)
        labels = getattr(owner, "classes_", None) if labels is None else labels
        return np.asarray(answers, dtype=np.float64), labels
    chosen = categorise(answers, "the target's actions", lambda row, problem: _refuse(log, row, problem))
    return np.eye(chosen.indexer.size)[chosen.codes], labels_of(chosen.space)


def _answers(features: Floats, policy: Any) -> Any:
    """A model and its methods take all the rows at once. A function takes one, unless it cannot."""
    if hasattr(policy, "predict"):
        answers = deterministic_action(policy.predict)(features)
    elif hasattr(getattr(policy, "__self__", None), "predict"):
        answers = policy(features)
    else:
        try:
            first = policy(features[0])
        except (ValueError, IndexError):
            answers = policy(features)
        else:
            if not all(np.array_equal(policy(row), policy(row)) for row in features[:64]):
                raise ValueError(
                    f"The target gave two answers, such as {first!r}, for the same features. A random policy "
                    "must return its probabilities, not a draw."
                )
            answers = list(map(policy, features))
    if not hasattr(answers, "__len__") or len(answers) != len(features):
        raise ValueError(
            f"The target must give an answer for each of the {len(features):,} rows of features."
        )
    return answers if isinstance(answers, list) else np.asarray(answers)


def _refuse(log: Log, row: int, problem: str) -> NoReturn:
    raise ValueError(f"The target's action at row {log.input_rows[row]} (counting from 0): {problem}.")
