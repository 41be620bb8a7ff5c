"""Read a log from files or a data frame."""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces

from mc_agents.logs.extras import import_extra
from mc_agents.logs.log import Log

Names = str | Sequence[str] | None


def read_log(
    source: Any,
    *,
    action: str = "action",
    reward: str = "reward",
    propensity: str | float = "propensity",
    observation: Names = None,
    next_observation: Names = None,
    episode: Names = None,
    step: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    features: Names = None,
    target: str | None = None,
    observation_space: spaces.Space[Any] | None = None,
    action_space: spaces.Space[Any] | None = None,
    match_case: bool | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Log:
    """Read a table with a row for each decision. Needs the `logs` extra.

    Column names match whatever their case, spaces and punctuation, and "decision.arm" names a nested one.
    From `observation` to `truncated`, the default is the column named like the argument, if there is one;
    pass `""` to leave that column unused.

    Args:
        source: A CSV, JSON Lines, Parquet or Excel file; a folder, a pattern or a list of such files; a
            pandas, Polars or Arrow table; a dict of columns; or a list of dicts.
        action: The column of actions.
        reward: The column of rewards.
        propensity: The column with the logging policy's probability of the action, or one number for all.
        observation: The column of observations, or several whose values make a tuple.
        next_observation: The same for what was seen after the action.
        episode: The column of episode ids, or several that make one together. `""` says that there are
            none, whatever the columns suggest.
        step: The column of numbers or times that orders each episode's rows.
        terminated: The column that is true where an episode reached its end.
        truncated: The column that is true where an episode was cut short.
        features: Columns of numbers, or of lists of numbers, that describe the context.
        target: The column with the target policy's probability of the action.
        observation_space: The space of the observations. By default, the values found.
        action_space: The space of the actions. By default, the values found.
        match_case: Whether labels such as "Red" and "red" are different. By default such a pair is refused.
        encoding: That of a CSV or JSON file.
        sheet: The sheet of a workbook. By default, the one that has the columns.

    Raises:
        ValueError: If a column is missing or a value is bad. Data rows count from 1, without the header and
            empty rows.
    """
    import_extra("pyarrow")
    from mc_agents.logs.roles import log_from

    named = {
        "action": action,
        "reward": reward,
        "propensity": propensity,
        "observation": observation,
        "next_observation": next_observation,
        "episode": episode,
        "step": step,
        "terminated": terminated,
        "truncated": truncated,
        "features": features,
        "target": target,
    }
    options = {"observation_space": observation_space, "action_space": action_space, "match_case": match_case}
    return log_from(source, named, encoding, sheet, options)
