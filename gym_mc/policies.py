"""Turn any kind of policy into a table of probabilities."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.model import SUM_TOLERANCE
from gym_mc.spaces import Indexer, Indices, Labels

# A neural network one-hot encodes each batch, so its memory grows with the batch times the space.
_BATCH_SIZE = 512
_SECOND_ASKS = (16, 256)


def policy_table(
    policy: Any, observations: Indexer, actions: Indexer, states: Indices | None = None
) -> NDArray[np.float64]:
    """The probability that a policy takes each action, with a row for each of `states`.

    Args:
        policy: A function from an observation to an action, a vector of probabilities or a dict from action
            to probability; anything with `predict`, which gives its deterministic action; `"uniform"`, one
            vector or one dict for every observation; or a table with a row for every observation.
        observations: The numbering of the observations.
        actions: The numbering of the actions.
        states: The numbers of the observations to ask about. By default, all.

    Raises:
        ValueError: If an answer is neither an action nor probabilities. It names the observation.
    """
    states = np.arange(observations.size) if states is None else np.asarray(states, dtype=np.int64)
    if isinstance(policy, type):
        raise ValueError(f"The policy is the class {policy.__name__}: pass an instance of it.")
    if hasattr(policy, "predict"):
        table = _from_predict(policy.predict, observations, actions, states)
    elif callable(policy):
        table = _from_function(policy, observations, actions, states)
        if len(states):
            _require_same_again(policy, observations, actions, states, table)
    else:
        table = _from_array(_spelt_out(policy, observations, actions), observations, actions, states)
    with np.errstate(invalid="ignore", over="ignore"):
        totals = table.sum(axis=1)
    valid = (table >= 0).all(axis=1) & (abs(totals - 1) <= SUM_TOLERANCE)
    if not valid.all():
        row = valid.argmin()
        if np.isnan(table[row]).any():
            fault = "include NaN"
        else:
            fault = "include a negative one" if table[row].min() < 0 else f"sum to {totals[row]:.9g}, not 1"
        raise _bad_answer(observations, states[row], f"the probabilities {table[row]} {fault}")
    table /= totals[:, None]
    return table


def is_by_action(policy: Any) -> bool:
    """Whether this is a dict from action to probability, or a pandas Series indexed by action."""
    return hasattr(policy, "items") and np.ndim(policy) < 2


def _spelt_out(policy: Any, observations: Indexer, actions: Indexer) -> Any:
    """The vector that a name or a dict stands for. Anything else stays as it is."""
    if isinstance(policy, str):
        if policy != "uniform":
            raise ValueError(f"The only policy with a name is 'uniform', not {policy!r}.")
        return np.full(actions.size, 1 / actions.size)
    if not is_by_action(policy):
        return policy
    shares = dict(policy.items())
    has_every_state = len(shares) == observations.size > 1 and set(shares) == set(range(len(shares)))
    if has_every_state and all(isinstance(share, int | np.integer) for share in shares.values()):
        raise ValueError(
            "A dict gives each action's probability, and this one may give each observation's action. "
            "Pass its `get` for that, or write the probabilities as floats."
        )
    try:
        return _as_vector(shares, actions)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A policy that is a dict gives each action's probability, but {error}.") from None


def _as_vector(shares: Mapping[Any, float], actions: Indexer) -> NDArray[np.float64]:
    vector = np.zeros(actions.size)
    for action, share in shares.items():
        vector[actions.index(action)] = share
    return vector


def _require_same_again(
    policy: Callable[[Any], Any], observations: Indexer, actions: Indexer, states: Indices, table: Any
) -> None:
    """One draw of a random policy would pass for a deterministic policy, so ask again."""
    rows = np.linspace(0, len(states) - 1, np.clip(len(states), *_SECOND_ASKS)).astype(np.int64)
    again = _from_function(policy, observations, actions, states[rows])
    for row in rows[~np.isclose(again, table[rows], atol=1e-4, equal_nan=True).all(axis=1)]:
        fault = "it gave two different answers. A random policy must return its probabilities, not a draw"
        raise _bad_answer(observations, states[row], fault)


def _from_predict(
    predict: Callable[..., Any], observations: Indexer, actions: Indexer, states: Indices
) -> NDArray[np.float64]:
    options = {"deterministic": True}
    try:
        inspect.signature(predict).bind_partial(**options)
    except (TypeError, ValueError):  # it has no such parameter, or no signature
        options = {}

    def act(observation: Any) -> Any:
        answer = predict(observation, **options)
        has_state = isinstance(answer, tuple) and len(answer) == 2 and not _is_label(answer, actions)
        return answer[0] if has_state else answer

    table = np.zeros((len(states), actions.size))
    for first in range(0, len(states), _BATCH_SIZE):
        batch, rows = states[first : first + _BATCH_SIZE], table[first : first + _BATCH_SIZE]
        chosen = None
        # Not every `predict` takes a batch. Asking one at a time raises any real error again.
        with suppress(Exception):
            chosen = actions.indices(act(observations.elements(batch)))
        if chosen is not None and chosen.shape == batch.shape:
            rows[np.arange(len(batch)), chosen] = 1.0
        else:
            rows[:] = _from_function(act, observations, actions, batch)
    return table


def _from_function(
    policy: Callable[[Any], Any], observations: Indexer, actions: Indexer, states: Indices
) -> NDArray[np.float64]:
    table = np.zeros((len(states), actions.size))
    for row, state in enumerate(states.tolist()):
        answer = policy(observations.element(state))
        try:
            if isinstance(answer, Mapping):
                table[row] = _as_vector(answer, actions)
            elif (not isinstance(answer, list | tuple) and not np.ndim(answer)) or _is_label(answer, actions):
                table[row, actions.index(answer)] = 1.0
            elif np.shape(answer) == (actions.size,):
                table[row] = answer
            else:
                raise ValueError(f"it gave shape {np.shape(answer)}, not {actions.size} probabilities")
        except (TypeError, ValueError) as error:
            raise _bad_answer(observations, state, str(error).rstrip(".")) from None
    return table


def _from_array(policy: Any, observations: Indexer, actions: Indexer, states: Indices) -> NDArray[np.float64]:
    shapes = (actions.size,), (observations.size, actions.size)
    try:
        array = np.asarray(policy, dtype=np.float64)
        found = f"an array of shape {array.shape}" if array.ndim else repr(policy)
    except (TypeError, ValueError):
        array, found = np.empty(()), f"this {type(policy).__name__}"
    if array.shape not in shapes:
        raise ValueError(
            f"A policy is a function, an object with predict, or probabilities of shape {shapes[0]} or "
            f"{shapes[1]}, not {found}."
        )
    return np.broadcast_to(array, shapes[1])[states]


def _is_label(answer: Any, actions: Indexer) -> bool:
    """Whether a tuple is the name of an action."""
    with suppress(ValueError):  # it holds an array
        return isinstance(answer, tuple) and isinstance(actions.space, Labels) and answer in actions.space
    return False


def _bad_answer(observations: Indexer, state: int, fault: str) -> ValueError:
    return ValueError(f"The policy is invalid at observation {observations.element(int(state))}: {fault}.")
