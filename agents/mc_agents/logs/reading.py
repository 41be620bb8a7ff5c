"""Read a log from a file or a data frame."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gymnasium import spaces

from mc_agents.logs.categories import joined
from mc_agents.logs.cells import Cells
from mc_agents.logs.columns import Origin
from mc_agents.logs.log import Log
from mc_agents.logs.tables import Table, open_table, simplified

# The arguments of `Log` that hold numbers.
_NUMERIC = ("rewards", "propensities", "target_probabilities", "terminated", "truncated")
# More than this above a header is not a title, but rows with another number of fields.
_MAX_TITLE_LINES = 10
# Simplified names of columns that only a log of episodes would have.
_EPISODE_ID = re.compile(r"(episodes?|ep|trajectory|traj|rollout)(ids?|idx|index|no|num|number)?")
_ENDING = re.compile(r"(is|episode)?(dones?|terminals?|terminations?)|isterminated|islast|episodeend")
_STEP = re.compile(r"(time|episode)?step(id|idx|index|no|num|number)?|isfirst|episodestarts?")


def read_log(
    source: Any,
    *,
    action: str = "action",
    reward: str = "reward",
    propensity: str = "propensity",
    observation: str | Sequence[str] | None = None,
    episode: str | None = None,
    step: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    target: str | None = None,
    observation_space: spaces.Space[Any] | None = None,
    action_space: spaces.Space[Any] | None = None,
) -> Log:
    """Read a table with a row for each decision. Needs the `logs` extra.

    Column names match whatever their case, spaces and punctuation. From `observation` to `truncated`, the
    default is the column named like the argument, if there is one; pass `""` to leave that column unused.

    Args:
        source: A CSV, Parquet or JSON Lines file, or a pandas, Polars or Arrow table. A named index counts
            as a column.
        action: The column of actions.
        reward: The column of rewards.
        propensity: The column with the logging policy's probability of the action.
        observation: The column of observations, or several whose values make a tuple.
        episode: The column of episode ids, or `""` to say that there are none, whatever the columns suggest.
        step: The column of numbers or times that orders each episode's rows.
        terminated: The column that is true where an episode reached its end.
        truncated: The column that is true where an episode was cut short.
        target: The column with the target policy's probability of the action.
        observation_space: The space of the observations. By default, the values found.
        action_space: The space of the actions. By default, the values found.

    Raises:
        ValueError: If a column is missing or a value is bad. Data rows count from 1, without the header and
            empty rows.
    """
    with open_table(source) as table:
        if table.title_lines > _MAX_TITLE_LINES:
            raise ValueError(f"The first {table.title_lines:,} lines have fewer fields than the later ones.")
        actions = table.require(action, "actions")
        found = {
            "rewards": table.require(reward, "rewards"),
            "propensities": table.require(propensity, "propensities"),
            "target_probabilities": table.require(target, "target") if target else None,
            "episode_ids": _optional(table, episode, "episode"),
            "terminated": _optional(table, terminated, "terminated"),
            "truncated": _optional(table, truncated, "truncated"),
        }
        if step or found["episode_ids"]:
            found["steps"] = _optional(table, step, "step")
        columns = {field: column for field, column in found.items() if column is not None}
        is_several = isinstance(observation, Iterable) and not isinstance(observation, str)
        names: Any = observation if is_several else [observation]
        seen = [column for name in names if (column := _optional(table, name, "observation")) is not None]
        unused = [column for column in table.types if column not in (actions, *seen, *columns.values())]
        if episode is None and "episode_ids" not in columns:
            _refuse_signs_of_episodes(unused, columns)

        numeric = [column for field, column in columns.items() if field in _NUMERIC]
        cells = Cells(table, [actions, *seen, *columns.values()], numeric)
        if not cells.n_rows:
            raise ValueError("The log has a header but no rows.")
        readers = {"episode_ids": cells.ids, "steps": cells.times}
        values: dict[str, Any] = {
            field: readers.get(field, cells.numbers)(column) for field, column in columns.items()
        }
        values["actions"] = cells.labels(actions)
        values["observations"] = joined([cells.labels(column) for column in seen]) if seen else None
    skipped = {"lines above the header": table.title_lines, "empty rows": cells.n_empty}
    notes = [f"Skipped {what}: {count:,}" for what, count in skipped.items() if count]
    if target is None and "target" in map(simplified, unused):
        notes.append("The column 'target' is not used. To evaluate it, name it as the target.")
    origin = Origin(columns | {"actions": actions, "observations": ", ".join(seen)}, tuple(notes))
    return Log(**values, observation_space=observation_space, action_space=action_space, origin=origin)


def _refuse_signs_of_episodes(unused: list[str], columns: Mapping[str, str]) -> None:
    """Taking each step for an episode would give a wrong value that no test of the weights can catch."""
    signs = [(_EPISODE_ID, "episode={0!r} (--episode {0})")]
    if "terminated" not in columns:
        signs.append((_ENDING, "terminated={0!r} (--terminated {0})"))
        if "truncated" not in columns:
            signs.append((_STEP, "the column of their ids as episode= (--episode)"))
    for pattern, argument in signs:
        for column in unused:
            if pattern.fullmatch(simplified(column)):
                raise ValueError(
                    f"The column {column!r} suggests that the rows form episodes. Pass "
                    f'{argument.format(column)}, or episode="" (--episode "") if they really are independent.'
                )


def _optional(table: Table, name: str | None, role: str) -> str | None:
    if name is None:
        return table.find(role)
    return table.require(name, role) if name != "" else None
