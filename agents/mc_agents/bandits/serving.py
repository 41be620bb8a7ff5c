"""The part of a bandit agent that answers requests and takes rewards, from any number of threads."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from threading import RLock
from typing import Any, Self, cast

import numpy as np

from gym_mc.checks import whole_number
from gym_mc.jit import Function
from gym_mc.random import Rng
from gym_mc.spaces import MAX_TABLE_CELLS, Flags, Floats
from mc_agents.bandits.choice import Choice, flat_rewards, joined, log_of
from mc_agents.bandits.journal import Journal
from mc_agents.bandits.labels import OpenLabels, checked_label, is_batch, listed
from mc_agents.bandits.pulls import ALL_ARMS, ARM, FEATURES, OBSERVATION, PROPENSITY, REWARD, Puller
from mc_agents.bandits.roster import Roster
from mc_agents.logs.categories import labels_of
from mc_agents.logs.log import Log

_ARMS = str, int, np.integer
_NUMBERS = float, int, np.bool_, np.integer, np.floating


def locked(method: Function) -> Function:
    """The method, run by one thread at a time."""

    @wraps(method)
    def run(agent: "Serving", *arguments: Any, **options: Any) -> Any:
        with agent._lock:
            return method(agent, *arguments, **options)

    return cast(Function, run)


def _at_any_label(method: Function) -> Function:
    """`locked`, for a method whose observation may be a label that is new to the agent."""

    @wraps(method)
    def run(agent: "Serving", observation: Any = None, *arguments: Any, **options: Any) -> Any:
        with agent._lock:
            observation = agent._or_only(observation)
            agent._meet(observation)
            return method(agent, observation, *arguments, **options)

    return cast(Function, run)


@dataclass(kw_only=True, eq=False, repr=False)
class Serving(Roster):
    # The stream that `choose` draws from, if not that of `predict`.
    _choice_rng = cast(Rng | None, None)

    def __post_init__(self) -> None:
        self._lock, self._journal = RLock(), Journal(is_kept=False)
        super().__post_init__()

    def choose(
        self, observation: Any = None, among: Iterable[Any] | None = None, *, size: int | None = None
    ) -> Choice:
        """Choose an arm, and say how likely it was.

        Args:
            observation: A label, or a row of features for a linear agent. A list of them makes a batch.
            among: The arms that this request allows, or in a batch a list of them for each request.
            size: Makes a batch of this many choices at one observation.
        """
        with self._lock:
            puller = self._pulling()
            if (
                among is None
                and size is None
                and puller.fill(observation)
                and puller.choose(puller.one, ALL_ARMS)
            ):
                seen = (
                    observation.copy()
                    if puller.has_features
                    else puller.only
                    if observation is None
                    else observation
                )
                return Choice(puller.arms[int(puller.numbers[ARM])], puller.numbers[PROPENSITY], seen)
            return self._choose_any(observation, among, size)

    def update(self, action: Any, reward: Any, observation: Any = None) -> None:
        """Learn from one pull, or from a batch of them in order. If any is invalid, none is learnt.

        Args:
            action: The arm that was pulled, even if it has since been removed. Or the `Choice` itself.
            reward: What it paid.
            observation: What `choose` was told, unless `action` is the `Choice`.
        """
        if type(action) is Choice and observation is None:
            action, observation = action.arm, action.observation
        elif isinstance(action, list) and action and isinstance(action[0], Choice) and observation is None:
            batch = joined(action)
            action, observation = batch.arm, batch.observation
        with self._lock:
            puller = self._pulling()
            pulls, numbers, (low, high), is_learnt = puller.one, puller.numbers, puller.reward_range, False
            if isinstance(action, _ARMS) and isinstance(reward, _NUMBERS) and action in puller.columns:
                numbers[ARM], numbers[REWARD] = puller.columns[action], reward
                is_learnt = (
                    low <= numbers[REWARD] <= high and puller.fill(observation) and puller.update(pulls)
                )
            if not is_learnt:
                pulls = self._checked_pulls(action, reward, observation)
                self._pulling().update(pulls)
            if self._journal.is_kept:
                self._journal.write(pulls)

    @locked
    def add_arm(self, arm: Hashable | None = None) -> None:
        """Add an arm, by default with the next number. One that was removed comes back as it was."""
        active, removed = self._active_and_removed()
        arm = len(active + removed) if arm is None else checked_label(arm, "An arm")
        if arm in active:
            raise ValueError(f"The agent already has the arm {arm!r}.")
        self._set_arms([*active, arm], [each for each in removed if each != arm])

    @locked
    def remove_arm(self, arm: Hashable) -> None:
        """Stop choosing an arm. Its estimates are kept, and its late rewards are still learnt."""
        active, removed = self._active_and_removed()
        if (column := self._column(arm)) >= len(active):
            raise ValueError(f"The arm {arm!r} has already been removed.")
        if len(active) == 1:
            raise ValueError(f"{arm!r} is the only arm left. Add another before removing it.")
        removed.insert(0, active.pop(column))
        self._set_arms(active, removed)

    @locked
    def log(self, choices: Choice | Iterable[Choice], rewards: Any, features: Any = None) -> Log:
        """These choices and their rewards as an `ope.Log`, to evaluate other policies on or to learn from.

        Args:
            choices: What `choose` returned, or a list of such.
            rewards: One for each choice, flat or in the same batches.
            features: A row of numbers for each choice. A linear agent's choices bring their own.
        """
        batch, offered = joined(choices), None
        if any(batch.among):
            offered = np.ones((len(batch.among), self._state.actions.size), np.bool_)
            for mask, among in zip(offered, batch.among, strict=True):
                if among:
                    mask[:] = False
                    mask[list(map(self._column, among))] = True
        columns = {"action_space": self.action_space, "offered": offered, "features": features}
        return log_of(batch, rewards, self._state.has_features, columns)

    @locked
    def learn_from(self, log: Log) -> Self:
        """Learn each row of a log as one pull. Arms that the agent was not given count as removed."""
        if isinstance(log, Log) and not self._is_bound and (own := self._given_arms()):
            self._bind(self._observation_space_of(log), own)
        if isinstance(log, Log) and self._is_bound and self.env is None:
            self._check_rewards(log.rewards)
            # An agent that has so far been told no observations goes on without them.
            if log.has_observations and not (self._ignores_observations and self._state.has_learnt):
                self._meet(labels_of(log.observation_space))
            known, (active, removed) = self._pulling().columns, self._active_and_removed()
            retired = [arm for arm in labels_of(log.action_space) if arm not in known]
            if retired and vars(self)["arms"] and len(retired) < len(labels_of(log.action_space)):
                self._set_arms(active, removed + retired)
        super().learn_from(log)
        self._journal.writer = None  # its rows are no longer the whole story
        return self

    predict = _at_any_label(Roster.predict)
    state_value = _at_any_label(Roster.state_value)
    action_values = _at_any_label(Roster.action_values)
    action_probabilities = _at_any_label(Roster.action_probabilities)
    visit_counts = _at_any_label(Roster.visit_counts)
    standard_errors = _at_any_label(Roster.standard_errors)
    undecided_states = locked(Roster.undecided_states)
    learn = locked(Roster.learn)
    save = locked(Roster.save)

    def _pulling(self) -> Puller:
        state = self._bound_state or self._state  # the second, which is slower, explains that there is none
        puller: Puller | None = state.queries.get(state.masked)
        if puller is None:
            puller = state.queries[state.masked] = Puller(
                state, self.rules, self._choice_rng, self._reward_range
            )
        return puller

    def _active_and_removed(self) -> tuple[list[Hashable], list[Hashable]]:
        arms = labels_of(self._state.actions.space)
        return arms[: self._n_active], arms[self._n_active :]

    def _set_arms(self, active: list[Hashable], removed: list[Hashable]) -> None:
        before = self._pulling()
        super()._set_arms(active, removed)
        new_columns = np.array([self._column(arm) for arm in before.arms])
        self._journal.renumber_arms(before.width, new_columns)

    def _column(self, arm: Any) -> int:
        with suppress(KeyError, TypeError):
            return self._pulling().columns[arm.item() if getattr(arm, "shape", None) == () else arm]
        raise ValueError(f"The arm {arm!r:.100} is not in {self.action_space}.")

    def _or_only(self, observation: Any) -> Any:
        """The observation, which may be left out where the agent tells none apart."""
        if observation is not None:
            return observation
        numbering = self._state.observations
        if self._state.has_features:
            raise ValueError(f"{type(self).__name__} needs a row of features as the observation.")
        if numbering.size > 1:
            raise ValueError("This agent keeps estimates for each observation, so it needs observation=.")
        return numbering.element(0)

    def _rows(self, observation: Any, count: int | None) -> tuple[Floats, Any]:
        """A table of pulls at these observations, `count` long if given, and whether they were a batch."""
        state = self._state
        self._unseen(observation)
        if count is not None and not state.has_features and isinstance(state.observations, OpenLabels):
            _require_length(count, len(observation) if is_batch(observation) else count)
        self._meet(observation)
        states = self._states(observation)
        is_many = states.ndim > state.has_features
        length = len(states) if is_many else 1 if count is None else count
        _require_length(length if count is None else count, length)
        pulls = np.zeros((length, self._pulling().width))
        pulls[:, slice(FEATURES, None) if state.has_features else OBSERVATION] = states
        return pulls, is_many

    def _choose_any(self, observation: Any, among: Any, size: int | None) -> Choice:
        observation, offers, offered = self._or_only(observation), None, None
        size = None if size is None else whole_number("size", size, high=MAX_TABLE_CELLS)
        if among is not None:
            offers, is_per_request = _offers(among)
            offered, offers = self._masks(offers)
            if is_per_request:
                _require_length(len(offers) if size is None else size, len(offers))
                size = len(offers)
        pulls, is_many = self._rows(observation, size)
        puller, state = self._pulling(), self._state
        choose, masks = (puller.choose, ALL_ARMS) if offered is None else (puller.choose_among, offered)
        if len(pulls) > 1 and not state.has_features and (offered is None or len(offered) == 1):
            order = pulls[:, OBSERVATION].argsort(kind="stable")  # so that alike requests share their work
            choose(in_order := pulls[order], masks)
            pulls[order] = in_order
        else:
            choose(pulls, masks)

        if state.has_features:
            seen: Any = pulls[:, FEATURES:].reshape(-1, *self.observation_space.shape or ())
        else:
            seen = list(map(state.observations.element, pulls[:, OBSERVATION].astype(np.int64).tolist()))
        if not is_many and size is None:
            return Choice(
                puller.arms[int(pulls[0, ARM])], pulls.item(0, PROPENSITY), seen[0], offers and offers[0]
            )
        arms = state.actions.elements(pulls[:, ARM].astype(np.int64))
        return Choice(
            arms, pulls[:, PROPENSITY].copy(), seen, offers and offers * (len(pulls) // len(offers))
        )

    def _masks(self, offers: list[list[Any]]) -> tuple[Flags, list[list[Any]]]:
        """A request may still name an arm that has just been removed, and does not get it."""
        masks = np.zeros((len(offers), self._state.actions.size), np.bool_)
        n_active, arms, left = self._n_active, self._pulling().arms, []
        for mask, offer in zip(masks, offers, strict=True):
            if len(offer) == len(arms) or len(offer) == n_active:
                _refuse_mask(offer, arms)
            columns = [column for column in map(self._column, offer) if column < n_active]
            if not columns:
                raise ValueError(
                    f"among={offer!r:.100} leaves no arm to choose{(offer and ': all are removed') or ''}."
                )
            mask[columns] = True
            left.append([arms[column] for column in columns])
        return masks, left

    def _checked_pulls(self, action: Any, reward: Any, observation: Any) -> Floats:
        if isinstance(action, np.ndarray) and action.dtype.kind in "iu":
            distinct, position = np.unique(action.ravel(), return_inverse=True)
            columns = np.array([self._column(arm) for arm in distinct.tolist()], np.int64)[position]
        else:
            is_many = is_batch(action) or (type(action) is tuple and action not in self._pulling().arms)
            columns = np.array([self._column(arm) for arm in (listed(action) if is_many else [action])])
        rewards = flat_rewards(reward)
        if len(rewards) != len(columns):
            raise ValueError(f"update got {len(columns)} actions but {len(rewards)} rewards.")
        self._check_rewards(rewards)
        pulls, _ = self._rows(self._or_only(observation), len(rewards))
        pulls[:, ARM], pulls[:, REWARD] = columns, rewards
        return pulls


def _offers(among: Any) -> tuple[list[list[Any]], bool]:
    """The lists of arms, and whether there is one for each request or one for all."""
    if isinstance(among, str) or not isinstance(among, Iterable):
        raise ValueError(f"among must be a list of arms, not {among!r}.")
    entries = list(among)
    if entries and all(is_batch(entry) or isinstance(entry, set | frozenset) for entry in entries):
        return [listed(entry) for entry in entries], True
    return [entries], False


def _refuse_mask(offer: list[Any], arms: list[Any]) -> None:
    """Among numbered arms, a flag for each would pass for a list of arms 0 and 1."""
    if all(isinstance(entry, _NUMBERS) and entry in (0, 1) for entry in offer):
        has_flags = any(isinstance(entry, bool | np.bool_) for entry in offer)
        if len(offer) > 2 or (has_flags and not isinstance(arms[0], bool)):
            raise ValueError(f"among lists the arms on offer, but {offer!r:.100} is a mask.")


def _require_length(expected: int, given: int) -> None:
    if given != expected:
        raise ValueError(f"A batch of {expected:,} cannot take {given:,} observations or lists of arms.")
