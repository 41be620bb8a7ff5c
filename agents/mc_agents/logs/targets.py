"""Find how likely the policy under evaluation is to take each logged action."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc.policies import is_by_action, policy_table
from gym_mc.spaces import MAX_TABLE_CELLS, Floats, Indices, Labels, indexer_for
from mc_agents.logs.categories import distinct, plain
from mc_agents.logs.log import NARROW_SPACES, Log


@dataclass(frozen=True, eq=False)
class Target:
    """A policy, as far as a log needs it.

    Attributes:
        log: The log, in spaces that also hold the policy's own actions.
        table: The probability of every action: a row for each logged observation in order of code, or one
            row for them all. None if the target is a column of the log.
        name: What to call it in a report.
    """

    log: Log
    table: Floats | None
    name: str = "a table of probabilities"

    def probabilities(self) -> Floats:
        """A new array with the probability of each row's action."""
        if self.table is None:
            return np.array(self.log.target_probabilities)
        if len(self.table) == 1:
            return np.asarray(self.table[0][self.log.actions])
        return np.asarray(self.table.take(self.states[1] * self.table.shape[1] + self.log.actions))

    @cached_property
    def states(self) -> tuple[Indices, Indices]:
        """The codes of the logged observations, and each row's position among them."""
        return distinct(self.log.observations)

    @cached_property
    def pairs(self) -> Indices:
        """A number for each row's pair of observation and action, counted from 0 without gaps."""
        return distinct(self.states[1] * indexer_for(self.log.action_space).size + self.log.actions)[1]

    def is_fixed_by_pair(self, values: Floats) -> bool:
        """Whether rows with the same observation and action always have the same value."""
        by_pair = np.empty(self.pairs.max() + 1)
        by_pair[self.pairs] = values
        return bool(np.array_equal(by_pair[self.pairs], values))


def target_for(log: Log, policy: Any) -> Target:
    """Apply any of the targets that `evaluate` takes to a log."""
    if policy is None:
        if log.target_probabilities is None:
            raise ValueError("There is no target: give a policy, or a log with target probabilities.")
        column = (log.origin.columns or {}).get("target_probabilities", "target_probabilities")
        return Target(log, None, f"the column {column!r}")
    if isinstance(policy, str):
        actions = "all actions" if log.actions_declared else "the logged actions"
        return replace(_from_vector(log, policy), name=f"uniform over {actions}")
    if isinstance(policy, type):
        return _from_policy(log, policy)  # which refuses it
    if hasattr(policy, "predict") or callable(policy):
        return _from_code(log, policy)
    if is_by_action(policy):
        return _from_vector(_with_room_for(log, [dict(policy.items())]), policy)
    return _from_array(log, np.asarray(policy))


def _from_code(log: Log, policy: Any) -> Target:
    owner = getattr(policy, "__self__", policy)  # an agent's method answers in the agent's spaces
    own: list[Any] = [getattr(owner, name, None) for name in ("observation_space", "action_space")]
    if has_spaces := hasattr(owner, "predict") and None not in own:
        log = log.recoded(own[0], own[1], NARROW_SPACES)
    if hasattr(policy, "predict"):
        target, name = _from_policy(log, policy), f"the deterministic action of {type(policy).__name__}"
    elif has_spaces:
        target, name = _from_policy(log, policy), f"{type(owner).__name__}.{policy.__name__}"
    else:
        target = _from_function(log, policy)
        name = f"the function {getattr(policy, '__name__', type(policy).__name__)}"
    if not (log.has_observations or has_spaces):
        name += ", asked only about 0, as the log has no observations"
    return replace(target, name=name)


def _from_vector(log: Log, vector: Any) -> Target:
    table = policy_table(vector, indexer_for(spaces.Discrete(1)), indexer_for(log.action_space))
    return Target(log, table, "the same probabilities everywhere")


def _from_array(log: Log, array: Floats) -> Target:
    if array.ndim not in (1, 2) or not array.size:
        return _from_policy(log, array)  # which refuses it
    log = _with_room_for(log, [np.atleast_2d(array)[0]])
    if array.ndim == 1:
        return _from_vector(log, array)
    if not log.observations_declared:
        log = log.recoded(spaces.Discrete(len(array)), log.action_space)
    return _from_policy(log, array)


def _from_function(log: Log, policy: Callable[[Any], Any]) -> Target:
    observations = indexer_for(log.observation_space)
    states, _ = distinct(log.observations)
    _require_room(len(states), indexer_for(log.action_space).size)
    try:
        answers = [policy(observations.element(state)) for state in states.tolist()]
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        if log.has_observations:
            raise
        raise ValueError(
            f"The log has no observations, so the target was given 0, and it failed: {error!r}. "
            "Name their column with observation=, or give Log the observations."
        ) from error
    return _from_policy(_with_room_for(log, answers), policy)


def _from_policy(log: Log, policy: Any) -> Target:
    states, _ = distinct(log.observations)
    actions = indexer_for(log.action_space)
    _require_room(len(states), actions.size)
    table = policy_table(policy, indexer_for(log.observation_space), actions, states)
    return Target(log, table)


def _with_room_for(log: Log, answers: list[Any]) -> Log:
    """The log, in an action space that fits a policy's answers. The log may lack some of its actions."""
    if log.actions_declared:
        return log
    indexer = indexer_for(log.action_space)
    logged: list[Hashable] = indexer.elements(np.arange(indexer.size)).tolist()
    named = dict.fromkeys(logged)
    for answer in answers:
        if isinstance(answer, Mapping):
            named.update(dict.fromkeys(map(plain, answer)))
        elif (isinstance(answer, tuple) and isinstance(logged[0], tuple)) or not np.ndim(answer):
            named[plain(answer)] = None
        else:
            return _with_numbered_actions(log, logged, len(answer))
    if None in named:
        raise ValueError("The policy gave None, which is not an action.")
    return log if len(named) == len(logged) else log.recoded(log.observation_space, Labels(named))


def _with_numbered_actions(log: Log, logged: list[Hashable], n_actions: int) -> Log:
    for action in logged:
        if not isinstance(action, int) or not 0 <= action < n_actions:
            raise ValueError(
                f"A vector of {n_actions} probabilities stands for the actions 0 to {n_actions - 1}, but the "
                f"log has the action {action!r}. Give a dict from action to probability instead."
            )
    numbered = spaces.Discrete(n_actions)
    return log if numbered == log.action_space else log.recoded(log.observation_space, numbered)


def _require_room(n_states: int, n_actions: int) -> None:
    if n_states * n_actions > MAX_TABLE_CELLS:
        raise ValueError(
            f"{n_states:,} observations × {n_actions:,} actions is over the limit of {MAX_TABLE_CELLS:,} "
            "pairs for a policy. Give the target's probabilities as a column of the log instead."
        )
