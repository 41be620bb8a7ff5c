"""Logged decisions, checked and grouped by episode."""

import copy
from collections.abc import Sized
from functools import cached_property, partial
from numbers import Real
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from gym_mc.spaces import Flags, Floats, Indices
from mc_agents.logs.categories import Categories, Refuse, categorise, chained, row_codes
from mc_agents.logs.columns import Origin, as_array, constant_column, feature_rows, flags, numbers
from mc_agents.logs.episodes import flags_at_ends, group_by_id, offsets_after
from mc_agents.logs.offers import checked_offers, renumbered
from mc_agents.logs.spelling import checked_spelling

UNKNOWN = -1
NARROW_SPACES = (
    "An agent that took its spaces from a log has rows only for the values logged. To cover more, make "
    "the agent with env=, or give its first log observation_space= and action_space="
)

Column = TypeVar("Column", bound=Sized)


class Log:
    """Decisions that some policy made, with what they earned and how likely each was.

    Every argument up to `target_probabilities` has one entry for each row. Arrays that need no conversion
    are not copied, so leave them unchanged while the log is in use.

    Args:
        actions: What was done: integers or labels.
        rewards: What it earned.
        propensities: The probability with which the logging policy chose that action, or one for all rows.
        observations: What the policy saw: integers, labels, or rows of them.
        episode_ids: Which episode the row is from: integers, labels, or rows of them. Episodes may be
            interleaved. Without ids, an episode runs up to the next row marked `terminated` or `truncated`;
            without those too, each row is one.
        steps: Numbers or times that order the rows of each episode id. By default they are in order.
        terminated: Whether the episode reached its end here. One that never does was truncated.
        truncated: Whether the episode was cut short here.
        next_observations: What was seen after the action. It shows where a truncated episode stopped, and is
            ignored where one terminated.
        features: Numbers that describe the context, as an array of rows by features.
        offered: Which actions the policy could choose from, as rows by the actions of `action_space`.
        target_probabilities: The probability with which the policy to evaluate would choose that action.
        final_observations: For each episode, in order of id, the code of the observation after its last row.
        observation_space: The space of the observations. By default, the values found.
        action_space: The space of the actions. By default, the values found.
        match_case: Whether labels such as "Red" and "red" are different. By default such a pair is refused,
            unless its space is given or the log shows that they are.
        origin: The table that the rows came from, to name in messages.

    Attributes:
        offsets: Episode `i` is the rows from `offsets[i]` up to `offsets[i + 1]`, in time order.
        observations: Each row's observation, as its code in `observation_space` (see `gym_mc.spaces`).
        actions: Each row's action, as its code in `action_space`.
        rewards: Each row's reward.
        propensities: Each row's propensity.
        features: Each row's features, as floats in an array of rows by features, or None.
        offered: For each row and action, whether it could be chosen. None if all could.
        target_probabilities: Each row's target probability, or None.
        truncated: For each episode, whether it was cut short.
        final_observations: For each episode, the code of the observation it stopped at, or -1 if unknown.
        observation_space: The space given, else `Discrete` or `Labels`; `Discrete(1)` with no observations.
        action_space: The space given, else `Discrete` or `Labels`.
        has_episodes: Whether ids or endings were given. If not, each row is an episode.
        has_observations: Whether observations were logged.
        observations_declared: Whether `observation_space` was given, and so lists every value in order.
        actions_declared: The same for `action_space`.

    Example:
        >>> log = Log(["a", "b", "a"], rewards=[0, 1, 1], propensities=[0.5] * 3, episode_ids=[7, 9, 7])
        >>> log.offsets, log.actions
        (array([0, 2, 3]), array([0, 0, 1]))
    """

    def __init__(
        self,
        actions: ArrayLike | Categories,
        rewards: ArrayLike,
        propensities: ArrayLike,
        observations: ArrayLike | Categories | None = None,
        episode_ids: ArrayLike | None = None,
        *,
        steps: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        next_observations: ArrayLike | Categories | None = None,
        features: ArrayLike | None = None,
        offered: ArrayLike | None = None,
        target_probabilities: ArrayLike | None = None,
        final_observations: Indices | None = None,
        observation_space: spaces.Space[Any] | None = None,
        action_space: spaces.Space[Any] | None = None,
        match_case: bool | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.origin = origin or Origin()
        self.rewards = numbers(rewards, "rewards", self.origin)
        if not len(self):
            raise ValueError("The log has no rows.")
        self._match_case = match_case
        self._order: Indices | None = None
        self._offsets: Indices | None = None
        self._truncated: Flags | None = None
        self._part_of: tuple[Log, Indices] | None = None
        self._group(episode_ids, steps, {"terminated": terminated, "truncated": truncated})
        self.has_episodes = self._offsets is not None

        self.rewards = self._ordered(self.rewards, "rewards")
        self.propensities = self._probabilities(propensities, "propensities")
        self.features = None
        if features is not None:
            self.features = self._ordered(feature_rows(features, self.origin), "features")
        self.target_probabilities = None
        if target_probabilities is not None:
            self.target_probabilities = self._probabilities(target_probabilities, "target_probabilities")
        self.observations_declared = observation_space is not None
        self.actions_declared = action_space is not None
        chosen = self._categorised(actions, "actions")
        self._actions = self._in_space(
            chosen, action_space, partial(self.refuse, "actions"), self.propensities
        )
        self.offered = None
        if offered is not None:
            self.offered = self._ordered(checked_offers(offered, action_space), "offered")
            if not (was_offered := self.offered[np.arange(len(self)), self.actions]).all():
                self.refuse("actions", int(was_offered.argmin()), "this action is not among those offered")
        self.has_observations = observations is not None
        self._final_observations: Indices | None = None
        if observations is not None:
            seen = self._categorised(observations, "observations")
            self._observations = self._in_space(seen, observation_space, partial(self.refuse, "observations"))
        if next_observations is not None:
            if observations is None or not self.has_episodes:
                raise ValueError("Next observations need observations, and episode ids or endings.")
            self._follow(seen, next_observations, terminated, observation_space)
        if final_observations is not None:
            self._final_observations = self._finals(final_observations)

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        seen = f", observations in {self.observation_space}" if self.has_observations else ""
        return f"Log({len(self):,} rows, {self.n_episodes:,} episodes{seen}, actions in {self.action_space})"

    @property
    def n_episodes(self) -> int:
        return len(self) if self._offsets is None else len(self._offsets) - 1

    @property
    def is_one_step(self) -> bool:
        """Whether every episode is a single decision."""
        return self.n_episodes == len(self)

    @cached_property
    def offsets(self) -> Indices:
        return np.arange(len(self) + 1) if self._offsets is None else self._offsets

    @cached_property
    def truncated(self) -> Flags:
        return np.zeros(self.n_episodes, dtype=np.bool_) if self._truncated is None else self._truncated

    @property
    def final_observations(self) -> Indices:
        known = self._final_observations
        return np.full(self.n_episodes, UNKNOWN) if known is None else known

    @property
    def actions(self) -> Indices:
        return self._actions.codes

    @property
    def action_space(self) -> spaces.Space[Any]:
        return self._actions.space

    @property
    def observations(self) -> Indices:
        return self._observations.codes

    @property
    def observation_space(self) -> spaces.Space[Any]:
        return self._observations.space

    @property
    def input_rows(self) -> Indices:
        """Each row's position in the arrays or the table that the whole log was made from."""
        return np.arange(len(self)) if self._order is None else self._order

    @property
    def whole(self) -> "Log":
        """The log that this one was split from, through any number of splits, or else itself."""
        return self if self._part_of is None else self._part_of[0]

    @property
    def episodes_in_whole(self) -> Indices:
        """Each episode's position among those of `whole`."""
        return np.arange(self.n_episodes) if self._part_of is None else self._part_of[1]

    def split(self, share: float = 0.5, seed: int | None = 0) -> tuple[Self, Self]:
        """Deal the episodes at random into two logs, such as one to learn from and one to evaluate on.

        Both keep this log's spaces and columns, and the order of its episodes.

        Args:
            share: The share of the episodes that goes to the first log.
            seed: Decides which ones do. None gives another split each time.
        """
        if not (isinstance(share, Real) and 0 < float(share) < 1):
            raise ValueError(f"share must be a number between 0 and 1, not {share!r}.")
        n_first = round(share * self.n_episodes)
        if not 0 < n_first < self.n_episodes:
            raise ValueError(f"A share of {share} of {self.n_episodes:,} episodes leaves one log empty.")
        is_first = np.zeros(self.n_episodes, dtype=np.bool_)
        is_first[np.random.default_rng(seed).choice(self.n_episodes, n_first, replace=False)] = True
        return self._part(is_first), self._part(~is_first)

    def without_observations(self) -> Self:
        """The same log, for a policy that does not look at them."""
        log = copy.copy(self)
        log.has_observations = log.observations_declared = False
        log._observations = Categories(np.zeros(len(self), dtype=np.int64), spaces.Discrete(1))
        log._final_observations = None
        return log

    def recoded(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> Self:
        """The same log with its codes translated into other spaces, such as an agent's.

        Raises:
            ValueError: If a logged value lies outside its new space. The message names its row.
        """
        refuse = self.refuse
        log = copy.copy(self)
        log._actions = self._actions.recoded(action_space, partial(refuse, "actions"))
        if self.offered is not None:
            log.offered = renumbered(self.offered, self.action_space, action_space)
        if not self.has_observations:
            log._observations = Categories(self.observations, observation_space)
            if log._observations.indexer.size > 1:
                raise ValueError(
                    f"The log has no observations, and the policy needs {observation_space}. Name their "
                    "columns with observation= (--observation)."
                )
            return log
        log._observations = self._observations.recoded(observation_space, partial(refuse, "observations"))
        if self._final_observations is not None and (known := self._final_observations != UNKNOWN).any():
            last_rows = self.offsets[1:][known] - 1
            finals = Categories(self._final_observations[known], self.observation_space).recoded(
                observation_space,
                lambda index, problem: refuse("observations", last_rows[index], f"after it, {problem}"),
            )
            log._final_observations = self._final_observations.copy()
            log._final_observations[known] = finals.codes
        return log

    def refuse(self, field: str, row: int, problem: str) -> NoReturn:
        """Raise a ValueError about a row of this log, naming it by its place in the input."""
        self.origin.refuse(field, int(row if self._order is None else self._order[row]), problem)

    @cached_property
    def _observations(self) -> Categories:
        return Categories(np.zeros(len(self), dtype=np.int64), spaces.Discrete(1))

    def _part(self, is_kept: Flags) -> Self:
        lengths = np.diff(self.offsets)
        episodes, rows = np.flatnonzero(is_kept), np.flatnonzero(np.repeat(is_kept, lengths))
        log = copy.copy(self)
        log._part_of = self.whole, self.episodes_in_whole[episodes]
        log._order = self.input_rows[rows]
        log._offsets = log.offsets = np.concatenate(([0], np.cumsum(lengths[episodes])))
        log._truncated = log.truncated = self.truncated[episodes]
        log._final_observations = self.final_observations[episodes]
        log._actions = Categories(self.actions[rows], self.action_space)
        log._observations = Categories(self.observations[rows], self.observation_space)
        for name in ("rewards", "propensities", "features", "offered", "target_probabilities"):
            if (values := getattr(self, name)) is not None:
                setattr(log, name, values[rows])
        return log

    def _group(self, episode_ids: Any, steps: Any, endings: dict[str, Any]) -> None:
        endings = {
            field: self._sized(flags(values, field, self.origin), field)
            for field, values in endings.items()
            if values is not None
        }
        if episode_ids is not None:
            times = None if steps is None else self._times(steps)
            self._order, self._offsets = group_by_id(self._ids(episode_ids), times, self.origin)
        elif steps is not None:
            raise ValueError("Steps order the rows of each episode, so they need episode ids too.")
        elif endings:
            self._offsets = offsets_after(np.any(list(endings.values()), axis=0)[:-1])
        if endings:
            last_rows = self.offsets[1:] - 1 if self._order is None else self._order[self.offsets[1:] - 1]
            ends = {
                field: flags_at_ends(rows, field, last_rows, self.origin) for field, rows in endings.items()
            }
            self._truncated = ~ends["terminated"] if "terminated" in ends else ends["truncated"]

    def _ids(self, values: Any) -> Indices:
        ids = self._sized(as_array(values, "episode_ids"), "episode_ids")
        if ids.ndim == 1 and ids.dtype.kind in "iu":
            return ids
        if ids.ndim == 2 and ids.size:
            return row_codes([self._ids(column).astype(np.int64, copy=False) for column in ids.T])
        refuse = partial(self.origin.refuse, "episode_ids")
        return checked_spelling(categorise(ids, "episode_ids", refuse), self._match_case, refuse).codes

    def _times(self, values: Any) -> NDArray[Any]:
        times = self._sized(as_array(values, "steps"), "steps")
        if times.ndim != 1 or times.dtype.kind not in "iumM":
            return numbers(times, "steps", self.origin)
        if (missing := np.isnan(times)).any():
            self.origin.refuse("steps", int(missing.argmax()), "the value is missing")
        return times.astype(np.int64, copy=False)  # floats would merge nanoseconds

    def _probabilities(self, values: ArrayLike, field: str) -> Floats:
        if isinstance(values, Real):
            return constant_column(values, field, len(self))
        return self._ordered(numbers(values, field, self.origin), field)

    def _categorised(self, values: Any, field: str) -> Categories:
        """The values as codes, in the log's order."""
        if not (isinstance(values, Categories) or hasattr(values, "factorize")):
            values = as_array(values, field)
        column = categorise(self._sized(values, field), field, partial(self.origin.refuse, field))
        return Categories(self._ordered(column.codes, field), column.space)

    def _in_space(
        self,
        column: Categories,
        space: spaces.Space[Any] | None,
        refuse: Refuse,
        chances: Floats | None = None,
    ) -> Categories:
        if space is None or self._match_case is not None:
            column = checked_spelling(column, self._match_case, refuse, chances)
        return column if space is None else column.recoded(space, refuse)

    def _follow(
        self, seen: Categories, values: Any, terminated: Any, space: spaces.Space[Any] | None
    ) -> None:
        """Take the final observations from the next ones. The others must agree with the rows after them."""
        field, n_rows = "next_observations", len(self)
        is_end = (
            np.zeros(n_rows, np.bool_) if terminated is None else flags(terminated, "terminated", self.origin)
        )
        if is_end.all():
            return
        if not isinstance(values, Categories):
            others = np.where(is_end, is_end.argmin(), np.arange(n_rows))
            values = self._sized(as_array(values, field), field)[others]
        both = self._in_space(
            chained(seen, self._categorised(values, field)),
            space,
            lambda row, problem: self.refuse(
                "observations" if row < n_rows else field, row % n_rows, problem
            ),
        )
        self._observations, following = Categories(both.codes[:n_rows], both.space), both.codes[n_rows:]
        last_rows = self.offsets[1:] - 1
        differs = following[:-1] != self.observations[1:]
        differs[last_rows[:-1]] = False
        if differs.any():
            problem = (
                "the episode's next row has another observation, so rows are missing, mixed or out of order"
            )
            self.refuse(field, int(differs.argmax()), problem)
        self._final_observations = np.where(
            self._ordered(is_end, field)[last_rows], UNKNOWN, following[last_rows]
        )

    def _finals(self, values: Indices) -> Indices:
        codes, size = np.asarray(values), self._observations.indexer.size
        is_codes = codes.shape == (self.n_episodes,) and codes.dtype.kind in "iu"
        if not (is_codes and UNKNOWN <= codes.min() <= codes.max() < size):
            raise ValueError(f"final_observations must hold a code from -1 to {size - 1} for each episode.")
        return codes.astype(np.int64, copy=False)

    def _ordered(self, values: NDArray[Any], field: str) -> NDArray[Any]:
        self._sized(values, field)
        return values if self._order is None else values[self._order]

    def _sized(self, values: Column, field: str) -> Column:
        if len(values) != len(self):
            raise ValueError(f"There are {len(values):,} rows of {field} but {len(self):,} of rewards.")
        return values
