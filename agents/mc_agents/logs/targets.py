"""Find how likely the policy under evaluation is to take each logged action."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_mc.checks import checked_choice
from gym_mc.model import SUM_TOLERANCE
from gym_mc.policies import deterministic_action, is_by_action, policy_table
from gym_mc.spaces import MAX_TABLE_CELLS, Floats, Indices, Labels, indexer_for
from mc_agents.logs.categories import distinct, labels_of, plain
from mc_agents.logs.columns import Origin, numbers
from mc_agents.logs.log import Log
from mc_agents.logs.offers import renumbered
from mc_agents.logs.per_row import (
    PerRow,
    answers_to_features,
    checked_rows,
    in_log_order,
    is_per_row,
    logged_states,
)


class Pairs(NamedTuple):
    """The distinct pairs of observation and action in a log.

    Attributes:
        state: Each pair's observation, as its position among the logged ones.
        action: Each pair's action.
        of_rows: Each row's pair.
    """

    state: Indices
    action: Indices
    of_rows: Indices


@dataclass(frozen=True, eq=False)
class Target:
    """A policy, as far as a log needs it.

    Attributes:
        log: The log, in spaces that also hold the policy's own actions.
        table: The probability of every action: a row for each logged observation in order of code, or one
            row for them all. None if only the logged action's is known.
        name: What to call it in a report.
        rows: If the policy depends on more than the observation, its probabilities at each row: of every
            action, and `table` is then their mean, or only of the logged one.
        is_logger: Whether this is the policy that made the log.
        has_learnt_from_log: Whether the policy is known to have learnt from some of these episodes.
    """

    log: Log
    table: Floats | None
    name: str = "a table of probabilities"
    rows: Floats | None = None
    is_logger: bool = False
    has_learnt_from_log: bool = False

    def probabilities(self, rows: slice = slice(None)) -> Floats:
        """The probability of each row's action."""
        if self.rows is None:
            return self._by_pair.take(self.pairs.of_rows[rows])
        given = self.rows[rows]
        return given if given.ndim == 1 else given[np.arange(len(given)), self.log.actions[rows]]

    def probabilities_of(self, action: int) -> Floats:
        """The probability of one action at each row."""
        return self.by_state[self.states[1], action] if self.rows is None else self.rows[:, action]

    def pair_probabilities(self) -> Floats | None:
        """The probability of each pair's action, or None if it is not the same at all the pair's rows."""
        if self.rows is None:
            return self._by_pair
        by_row, by_pair = self.probabilities(), np.empty(len(self.pairs.state))
        by_pair[self.pairs.of_rows] = by_row
        # A deterministic policy can match the logged action everywhere without being fixed by the pair.
        is_fixed = np.array_equal(by_pair.take(self.pairs.of_rows), by_row)
        return (
            by_pair
            if is_fixed and np.bincount(self.pairs.state, by_pair).max() <= 1 + SUM_TOLERANCE
            else None
        )

    @property
    def by_state(self) -> Floats:
        """`table`, with a row for each logged observation."""
        assert self.table is not None
        return np.broadcast_to(self.table, (len(self.states[0]), self.table.shape[1]))

    @property
    def states(self) -> tuple[Indices, Indices]:
        """The codes of the logged observations, and each row's position among them."""
        return logged_states(self.log)

    @cached_property
    def pairs(self) -> Pairs:
        n_actions, (codes, positions) = indexer_for(self.log.action_space).size, self.states
        keys, of_rows = distinct(
            positions * n_actions + self.log.actions if codes[1:].size else self.log.actions
        )
        return Pairs(keys // n_actions, keys % n_actions, of_rows)

    @cached_property
    def pair_counts(self) -> Indices:
        return np.bincount(self.pairs.of_rows)

    @cached_property
    def _by_pair(self) -> Floats:
        return self.by_state[self.pairs.state, self.pairs.action]


def target_for(log: Log, policy: Any) -> Target:
    """Apply any of the targets that `evaluate` takes to a log."""
    if isinstance(policy, Target):
        return policy
    target = _unrestricted(log, policy)
    chooser = policy.probabilities if isinstance(policy, PerRow) else policy
    if log.offered is not None and target.table is not None:
        target = _among_offered(target, chooser)
    learnt = any(agent.has_learnt_from(log) for agent in _learners_behind(chooser))
    return replace(target, has_learnt_from_log=learnt)


def _unrestricted(log: Log, policy: Any) -> Target:
    if policy is None:
        if log.target_probabilities is None:
            raise ValueError("There is no target: give a policy, or a log with target probabilities.")
        column = (log.origin.columns or {}).get("target_probabilities", "target_probabilities")
        return Target(log, None, f"the column {column!r}", log.target_probabilities)
    if isinstance(policy, str) and policy == "logged":
        return Target(log, None, "the logging policy", log.propensities, is_logger=True)
    if isinstance(policy, PerRow):
        return _from_rows(log, policy)
    if isinstance(policy, str):
        checked_choice("A target's name", policy, ("uniform", "logged"))
        actions = "all actions" if log.actions_declared else "the logged actions"
        return replace(_from_vector(log, policy), name=f"uniform over {actions}")
    if isinstance(policy, type):
        return _from_policy(log, policy)  # which refuses it
    if hasattr(policy, "predict") or callable(policy):
        return _from_rows(log, PerRow(policy)) if _reads_features(log, policy) else _from_code(log, policy)
    if (
        np.shape(policy) == (len(log),)
        and len(log) > indexer_for(log.action_space).size
        and np.sum(policy) > 2
    ):
        raise ValueError(
            "The target has a number for each row of the log. If each is its probability of the logged "
            "action, pass ope.PerRow(numbers)."
        )
    if is_by_action(policy):
        return _from_vector(_with_room_for(log, [dict(policy.items())]), policy)
    if is_per_row(log, array := np.asarray(policy)):
        return _from_rows(log, PerRow(policy))
    return _from_array(log, array)


def _among_offered(target: Target, policy: Any) -> Target:
    """The probabilities of each row's offered actions, scaled to sum to 1. An agent is given the mask."""
    log, actions = target.log, indexer_for(target.log.action_space)
    assert log.offered is not None
    rows = (target.by_state[target.states[1]] if target.rows is None else target.rows) * log.offered
    stuck = np.flatnonzero(~rows.any(axis=1))
    if len(stuck) and hasattr(policy, "predict") and hasattr(policy, "action_space"):
        masks = renumbered(log.offered[stuck], log.action_space, policy.action_space)
        if log.features is not None and target.rows is not None:
            seen = log.features[stuck]
        elif policy.observation_space == spaces.Discrete(1):
            seen = np.zeros(len(stuck), np.int64)
        else:
            seen = indexer_for(log.observation_space).elements(log.observations[stuck])
        if masks.any(axis=1).all():
            chosen = actions.indices(deterministic_action(policy.predict, actions)(seen, masks))
            rows[stuck, chosen] = log.offered[stuck, chosen]
    totals = rows.sum(axis=1, keepdims=True)
    if not totals.all():
        log.refuse("actions", int(totals.argmin()), "the target takes none of the actions offered here")
    return _by_row(log, rows / totals, f"{target.name}, among those offered")


def _reads_features(log: Log, policy: Any) -> bool:
    space = getattr(getattr(policy, "__self__", policy), "observation_space", None)
    if space is not None:
        return isinstance(space, spaces.Box)
    return log.features is not None and not log.has_observations


def _learners_behind(policy: Any) -> list[Any]:
    """The agents among a policy, the owner of its method, and whatever its code names."""
    found = [policy]
    if inspect.isfunction(policy):
        named = inspect.getclosurevars(policy)
        found += [*named.nonlocals.values(), *named.globals.values(), *(policy.__defaults__ or ())]
    elif isinstance(policy, partial):
        found += [policy.func, *policy.args, *policy.keywords.values()]
    owners = (each.__self__ if inspect.ismethod(each) else each for each in found)
    return [owner for owner in owners if hasattr(type(owner), "has_learnt_from")]


def _from_rows(log: Log, policy: PerRow) -> Target:
    given, labels = policy.probabilities, policy.actions
    if hasattr(given, "predict") or callable(given):
        rows, labels = answers_to_features(log, given, labels)
        name = f"{getattr(given, '__name__', type(given).__name__)}, given each row's features"
    else:
        rows, name = in_log_order(log, given), "probabilities for each row"
        if rows.ndim == 1 and np.asarray(given).dtype.kind in "iu":
            raise ValueError(
                "PerRow takes probabilities, and these integers may be actions. For a policy that chooses "
                "them, pass ope.PerRow(chosen == logged_actions). Give probabilities as floats."
            )
        if rows.ndim == 1:
            return Target(log, None, name, numbers(rows, "target_probabilities", Origin()))
        if labels is None and hasattr(given, "columns"):
            labels = given.columns
    rows = checked_rows(log, rows)
    if labels is None:
        log = _with_room_for(log, [rows[0]])
        labels = labels_of(log.action_space)
    labels = [plain(label) for label in labels]
    if not len(set(labels)) == len(labels) == rows.shape[1]:
        raise ValueError(f"There are {rows.shape[1]} columns of probabilities for the actions {labels}.")
    if hasattr(given, "columns") and not any(label in log.action_space for label in labels):
        raise ValueError(
            f"The columns {labels} name no action of the log. Pass ope.PerRow(frame, actions=[...])."
        )
    return _by_row(*_in_log_actions(log, rows, labels), name)


def _by_row(log: Log, rows: Floats, name: str) -> Target:
    states, positions = logged_states(log)
    _require_room(len(states), rows.shape[1])
    sums = np.stack([np.bincount(positions, column) for column in rows.T], axis=1)
    return Target(log, sums / np.bincount(positions)[:, None], name, rows)


def _in_log_actions(log: Log, rows: Floats, labels: list[Hashable]) -> tuple[Log, Floats]:
    """The log with room for these actions, and the rows with a column for each action of that log."""
    log = _with_room_for(log, [dict.fromkeys(labels)])
    actions = indexer_for(log.action_space)
    if (codes := [actions.index(label) for label in labels]) == list(range(actions.size)):
        return log, rows
    spread = np.zeros((len(rows), actions.size))
    spread[:, codes] = rows
    return log, spread


def _from_agent(log: Log, policy: Any, owner: Any) -> Target:
    """An agent answers in its own spaces. Those that it took from a log need not hold all of this one."""
    observations, actions = owner.observation_space, owner.action_space
    open_observations, open_actions = getattr(owner, "_open_spaces", (False, False))
    if observations == spaces.Discrete(1):  # it does the same everywhere
        asked, states = indexer_for(observations), None
    else:
        if not (open_observations and log.has_observations):
            log = log.recoded(observations, log.action_space)
        asked, states = indexer_for(log.observation_space), logged_states(log)[0]
        _require_room(len(states), indexer_for(actions).size)
    table = policy_table(policy, asked, indexer_for(actions), states)
    if open_actions:
        both = Labels(dict.fromkeys([*labels_of(log.action_space), *labels_of(actions)]))
        return Target(*_in_log_actions(log.recoded(log.observation_space, both), table, labels_of(actions)))
    return Target(log.recoded(log.observation_space, actions), table)


def _from_code(log: Log, policy: Any) -> Target:
    owner = getattr(policy, "__self__", policy)
    own: list[Any] = [getattr(owner, name, None) for name in ("observation_space", "action_space")]
    has_spaces = hasattr(owner, "predict") and None not in own
    if hasattr(policy, "predict"):
        target = _from_agent(log, policy, owner) if has_spaces else _from_policy(log, policy)
        name = f"the deterministic action of {type(policy).__name__}"
    elif has_spaces:
        target, name = _from_agent(log, policy, owner), f"{type(owner).__name__}.{policy.__name__}"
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
    states, _ = logged_states(log)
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
    states, _ = logged_states(log)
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
                f"log has the action {action!r}. Give a dict from action to probability instead, or name "
                "the columns of a matrix with ope.PerRow(matrix, actions=...)."
            )
    numbered = spaces.Discrete(n_actions)
    return log if numbered == log.action_space else log.recoded(log.observation_space, numbered)


def _require_room(n_states: int, n_actions: int) -> None:
    if n_states * n_actions > MAX_TABLE_CELLS:
        raise ValueError(
            f"{n_states:,} observations × {n_actions:,} actions is over the limit of {MAX_TABLE_CELLS:,} "
            "pairs for a policy. Give the target's probabilities as a column of the log instead."
        )
