"""Turn any kind of policy into a table of probabilities."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.model import SUM_TOLERANCE
from gym_mc.spaces import Flags, Indexer, Indices, Labels

# A neural network one-hot encodes each batch, so its memory grows with the batch times the space.
_BATCH_SIZE = 512
_SECOND_ASKS = (16, 256)


def policy_table(
    policy: Any,
    observations: Indexer,
    actions: Indexer,
    states: Indices | None = None,
    legal: Flags | None = None,
    *,
    keep_illegal: bool = False,
) -> NDArray[np.float64]:
    """The probability that a policy takes each action, with a row for each of `states`.

    Args:
        policy: A function from an observation to an action, a vector of probabilities or a dict from action
            to probability; anything with `predict`, which gives its deterministic action; `"uniform"`, one
            vector or one dict for every observation; or a table with a row for every observation.
        observations: The numbering of the observations.
        actions: The numbering of the actions.
        states: The numbers of the observations to ask about. By default, all.
        legal: For each of `states`, which actions are allowed. The probabilities of those are scaled to sum
            to 1, and a `predict` that takes `action_masks` is given them.
        keep_illegal: Where the policy takes only illegal actions, keep its answer instead of raising.

    Raises:
        ValueError: If an answer is no legal action and no probabilities. It names the observation.
    """
    states = np.arange(observations.size) if states is None else np.asarray(states, dtype=np.int64)
    if isinstance(policy, type):
        raise ValueError(f"The policy is the class {policy.__name__}: pass an instance of it.")
    if hasattr(policy, "predict"):
        table = _from_predict(policy.predict, observations, actions, states, legal)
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
    if legal is not None:
        table *= legal | (keep_illegal & ~(table * legal).any(axis=1, keepdims=True))
        totals = table.sum(axis=1)
        if not totals.all():
            raise no_legal_action(observations, states[totals.argmin()])
    table /= totals[:, None]
    return table


def no_legal_action(observations: Indexer, state: int) -> ValueError:
    return _bad_answer(observations, state, "it takes only actions that are not legal there")


def deterministic_action(predict: Callable[..., Any], actions: Indexer | None = None) -> Callable[..., Any]:
    """`predict` as a function from an observation, and perhaps its mask, to the action alone."""
    options = {"deterministic": True} if _takes(predict, "deterministic") else {}
    takes_masks = _takes(predict, "action_masks")

    def act(observation: Any, mask: Flags | None = None) -> Any:
        masks = {"action_masks": mask} if takes_masks and mask is not None else {}
        answer = predict(observation, **options, **masks)
        is_pair = isinstance(answer, tuple) and len(answer) == 2
        return answer[0] if is_pair and not (actions and _is_label(answer, actions)) else answer

    return act


def _takes(function: Callable[..., Any], keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial(**{keyword: None})
    except (TypeError, ValueError):  # it has no such parameter, or no signature
        return False
    return True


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
    same = np.isclose(again, table[rows], atol=1e-4, equal_nan=True).all(axis=1)
    if not same.all():
        fault = "it gave two different answers. A random policy must return its probabilities, not a draw"
        raise _bad_answer(observations, states[rows[same.argmin()]], fault)


def _from_predict(
    predict: Callable[..., Any], observations: Indexer, actions: Indexer, states: Indices, legal: Flags | None
) -> NDArray[np.float64]:
    act = deterministic_action(predict, actions)
    table = np.zeros((len(states), actions.size))
    for first in range(0, len(states), _BATCH_SIZE):
        batch, rows = states[first : first + _BATCH_SIZE], table[first : first + _BATCH_SIZE]
        chosen, masks = None, None if legal is None else legal[first : first + _BATCH_SIZE]
        # Not every `predict` takes a batch. Asking one at a time raises any real error again.
        with suppress(Exception):
            chosen = actions.indices(act(observations.elements(batch), masks))
        if chosen is not None and chosen.shape == batch.shape:
            rows[np.arange(len(batch)), chosen] = 1.0
        else:
            rows[:] = _from_function(act, observations, actions, batch, masks)
    return table


def _from_function(
    policy: Callable[..., Any],
    observations: Indexer,
    actions: Indexer,
    states: Indices,
    masks: Flags | None = None,
) -> NDArray[np.float64]:
    table = np.zeros((len(states), actions.size))
    for row, state in enumerate(states.tolist()):
        seen = observations.element(state)
        answer = policy(seen) if masks is None else policy(seen, masks[row])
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
