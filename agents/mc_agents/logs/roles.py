"""Find the columns behind each of `read_log`'s arguments, and make the `Log` of them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from gym_mc.spaces import Flags, Indices
from mc_agents.logs import signs
from mc_agents.logs.categories import Categories, joined, row_codes
from mc_agents.logs.cells import Cells
from mc_agents.logs.columns import Origin, flags
from mc_agents.logs.episodes import ids_between_endings
from mc_agents.logs.files import FileReader
from mc_agents.logs.log import Log
from mc_agents.logs.sources import in_memory, read_table
from mc_agents.logs.spelling import checked_spelling
from mc_agents.logs.tables import Table, Wanted, simplified

# The argument of `Log` for each of `read_log`.
_FIELDS = {
    "action": "actions",
    "reward": "rewards",
    "propensity": "propensities",
    "observation": "observations",
    "next_observation": "next_observations",
    "episode": "episode_ids",
    "step": "steps",
    "terminated": "terminated",
    "truncated": "truncated",
    "features": "features",
    "target": "target_probabilities",
}
_REQUIRED = ("action", "reward", "propensity")
_BY_DEFAULT = ("observation", "next_observation", "episode", "step", "terminated", "truncated")
_NUMBERS = ("reward", "propensity", "terminated", "truncated", "target")

Columns = dict[str, list[str]]


def log_from(
    source: Any, named: dict[str, Any], encoding: str, sheet: str | None, options: dict[str, Any]
) -> Log:
    """Read a log, given what the user named for each role, and the other arguments of `Log`."""
    source = in_memory(source)
    wanted = Wanted([*_BY_DEFAULT, *(name for names in named.values() for name in _listed(names))])
    reader = FileReader(wanted, (named["action"], named["reward"]), encoding, sheet)
    table = read_table(source, reader)
    if not table.n_rows:
        raise ValueError("The log has no rows.")
    constant = _constant(named["propensity"], table)
    columns = _columns(table, named if constant is None else named | {"propensity": []})
    used = {name for names in columns.values() for name in names}
    unused = [name for name in table.names if name not in used]
    has_endings = "terminated" in columns or "truncated" in columns
    if named["episode"] is None and "episode" not in columns:
        signs.refuse_ungrouped(unused, has_endings)

    notes = [f"Skipped {what}: {count:,}" for what, count in sorted(table.skipped.items())[::-1] if count]
    if named["target"] is None and "target" in map(simplified, unused):
        notes.append("The column 'target' is not used. To evaluate it, name it as the target.")
    shown = {_FIELDS[role]: ", ".join(names) for role, names in columns.items()}
    origin = Origin(shown, tuple(notes), table.files)
    values = _values(table, columns, origin, options["match_case"])
    values.setdefault("propensities", constant)
    log = Log(**values, **options, origin=origin)

    open_roles = [role for role in ("episode", "terminated", "truncated") if named[role] is None]
    open_roles = [role for role in open_roles if role not in columns]
    if not log.is_one_step and (suspects := signs.suspects(unused, open_roles)):
        others = read_table(source, replace(reader, wanted=Wanted(suspects)))
        roles = {name: role for name, role in suspects.items() if name in others.columns}
        signs.refuse_merged(log, Cells(others), roles)
    return log


def _listed(names: Any) -> list[Any]:
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(names)
    return [] if names is None else [names]


def _constant(propensity: Any, table: Table) -> float | None:
    """The propensity of every row, if a number stands in place of a column's name."""
    if isinstance(propensity, float) or str(propensity) not in table.columns:
        with suppress(ValueError, ZeroDivisionError):
            return float(Fraction(str(propensity)))
    return None


def _columns(table: Table, named: dict[str, Any]) -> Columns:
    """The columns in each role that has any."""
    columns: Columns = {}
    for role, names in named.items():
        if names is None and role in _BY_DEFAULT:
            columns[role] = table.find(role, nested=role.endswith("observation"))
        else:
            given = [name for name in _listed(names) if name != "" or role in _REQUIRED]
            columns[role] = [column for name in given for column in table.require(name, role)]
        if len(columns[role]) > 1 and role in (*_NUMBERS, "step"):
            raise ValueError(f"The {role} must be one column, not all of {columns[role]}.")
    # These are of use only beside others, so they are not taken unasked without them.
    if named["step"] is None and not columns["episode"]:
        del columns["step"]
    has_episodes = any(columns[role] for role in ("episode", "terminated", "truncated"))
    if named["next_observation"] is None and not (
        has_episodes and columns["observation"] == table.find("observation") != []
    ):
        del columns["next_observation"]
    return {role: names for role, names in columns.items() if names}


def _values(table: Table, columns: Columns, origin: Origin, match_case: bool | None) -> dict[str, Any]:
    """The arguments of `Log` that come from columns."""
    numeric = [name for role in (*_NUMBERS, "features", "step") for name in columns.get(role, ())]
    cells = Cells(table, numeric)
    values: dict[str, Any] = {role: cells.numbers(columns[role][0]) for role in _NUMBERS if role in columns}
    endings: dict[str, Flags] = {
        role: flags(values[role], role, origin) for role in ("terminated", "truncated") if role in values
    }
    if len(endings) == 2 and signs.DONE.fullmatch(simplified(columns["terminated"][0])):
        endings["terminated"] = endings["terminated"] & ~endings["truncated"]
    values |= endings
    for role in ("action", "observation"):
        if role in columns:
            values[role] = joined([cells.labels(name) for name in columns[role]])
    _refuse_totals(values["action"], origin)
    # Nothing follows the end of an episode, and logs write that in many ways.
    is_end = endings.get("terminated", np.zeros(table.n_rows, dtype=np.bool_))
    if "next_observation" in columns and not is_end.all():
        parts = [cells.ignoring(name, is_end).labels(name) for name in columns["next_observation"]]
        values["next_observation"] = joined(parts)
    if "features" in columns:
        values["features"] = np.hstack([cells.features(name) for name in columns["features"]])
    if "step" in columns:
        values["step"] = cells.times(columns["step"][0])
    if "episode" in columns:
        ids = row_codes([_ids(cells, name, origin, match_case) for name in columns["episode"]])
        if "step" not in columns:
            _refuse_restarting_ids(ids, table, origin)
        if endings and not any(signs.EPISODE.fullmatch(simplified(name)) for name in columns["episode"]):
            ids = ids_between_endings(ids, values.get("step"), np.any(list(endings.values()), axis=0), origin)
        values["episode"] = ids
    return {_FIELDS[role]: each for role, each in values.items()}


def _ids(cells: Cells, name: str, origin: Origin, match_case: bool | None) -> Indices:
    ids = cells.ids(name)
    if isinstance(ids, Categories):
        return checked_spelling(ids, match_case, partial(origin.refuse, name)).codes
    return ids.astype(np.int64, copy=False)


def _refuse_totals(actions: Categories, origin: Origin) -> None:
    last = actions.codes[-1]
    is_total = simplified(actions.indexer.element(last)) in ("total", "totals", "grandtotal")
    if is_total and np.count_nonzero(actions.codes == last) == 1:
        origin.refuse("actions", len(actions) - 1, "this seems to be a row of totals. Delete it")


def _refuse_restarting_ids(ids: Indices, table: Table, origin: Origin) -> None:
    """An episode may go on in the next file, but files that start with one id each count from it."""
    starts = np.cumsum([n_rows for _, n_rows in table.files if n_rows], dtype=np.int64)[:-1]
    if len(again := starts[ids[starts] == ids[0]]):
        problem = (
            "this file starts with the same id as the first. If each file numbers its own episodes, add "
            "'file' to the columns in episode= (--episode file). If not, order the rows with step= (--step)"
        )
        origin.refuse("episode_ids", int(again[0]), problem)
