"""Refuse a table whose unused columns show that its rows form other episodes than those read.

Merged or broken episodes give a wrong value that no test of the weights can catch.
"""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

import numpy as np

from gym_mc.spaces import Flags, Indices
from mc_agents.logs.categories import Categories, distinct
from mc_agents.logs.cells import Cells
from mc_agents.logs.log import Log
from mc_agents.logs.tables import simplified

_ID = "(ids?|idx|index|no|num|number|key|uuid)"
# Simplified names of the columns that a log of episodes may have.
EPISODE = re.compile(rf"(episodes?|ep|trajectory|traj|rollout){_ID}?")
# An ending of either kind, so a time-out if a column of those says so.
DONE = re.compile(r"(is|episode)?dones?|islast|episodeend")
_TERMINATED = re.compile(rf"{DONE.pattern}|(is|episode)?(terminals?|terminations?)|isterminated")
_TRUNCATED = re.compile(r"(is|infos?)?(timelimit)?(timeouts?|timedout|truncated|truncations?)")
_STEP = re.compile(rf"(time|episode)?step{_ID}?")
_FIRST = re.compile(r"isfirst|episodestarts?")
# Whoever plays episodes, perhaps several in a row and perhaps while others do.
_PLAYER = re.compile(rf"(session|visit|visitor|user|customer|env|worker|actor|game|run){_ID}?")
# Beyond those with telling names, how many unused columns are tried as ids.
_MAX_TRIED = 30


def refuse_ungrouped(unused: list[str], has_endings: bool) -> None:
    """For a table read without ids: refuse it if a column's name speaks of episodes."""
    ids, ends = _named(unused, EPISODE), _named(unused, _TERMINATED)
    steps = [] if has_endings else _named(unused, _STEP, _FIRST)
    if signs := ids + ([] if has_endings else ends) + steps:
        found = {"episode": ids + _named(unused, _PLAYER), "terminated": ends}
        found["truncated"] = _named(unused, _TRUNCATED)
        advice = _arguments({role: names[0] for role, names in found.items() if names})
        if not (found["episode"] or ends):
            advice = "the column of their ids as episode= (--episode)"
        raise ValueError(
            f"The column {signs[0]!r} suggests that the rows form episodes. Pass {advice}, or "
            'episode="" (--episode "") if they really are independent.'
        )


def suspects(unused: list[str], open_roles: Iterable[str]) -> dict[str, str]:
    """The unused columns that could play one of these roles, which the user has said nothing about."""
    found: dict[str, str] = {}
    if "episode" in open_roles:
        names = _named(unused, _PLAYER, _STEP, _FIRST) + unused[:_MAX_TRIED]
        found = dict.fromkeys(names, "episode")
    for role, pattern in (("terminated", _TERMINATED), ("truncated", _TRUNCATED)):
        found |= dict.fromkeys(_named(unused, pattern) if role in open_roles else (), role)
    return found


def refuse_merged(log: Log, cells: Cells, roles: dict[str, str]) -> None:
    """Refuse the log if one of the suspect columns shows an end that the log lacks."""
    goes_on, last_rows = np.ones(len(log), dtype=np.bool_), log.offsets[1:] - 1
    goes_on[last_rows] = False
    for name, role in roles.items():
        ends = None
        with suppress(ValueError):  # the column holds something else after all
            ends = _ends(name, role, cells, log.input_rows, goes_on)
        if ends is None:
            continue
        if (early := ends & goes_on[: len(ends)]).any():
            _refuse(log, name, role, int(early.argmax()), "the next row is from another episode")
        if role == "truncated" and (missed := ends[last_rows] & ~log.truncated).any():
            _refuse(log, name, role, int(last_rows[missed.argmax()]), "the episode was cut short")


def _ends(name: str, role: str, cells: Cells, rows: Indices, goes_on: Flags) -> Flags | None:
    """The rows after which this column shows that an episode cannot go on, if it shows any."""
    if role != "episode":
        flags = cells.numbers(name)[rows]
        return flags > 0 if np.isin(flags, (0, 1)).all() else None
    if _named([name], _FIRST):
        return cells.numbers(name)[1:] > 0
    if _named([name], _STEP):
        return np.diff(cells.numbers(name)) < 0
    ids = cells.ids(name)
    ids = distinct(ids.codes if isinstance(ids, Categories) else ids.astype(np.int64))[1]
    changes: Flags = ids[1:] != ids[:-1]
    return changes if _named([name], _PLAYER) or _explains_endings(ids, changes, goes_on) else None


def _explains_endings(ids: Indices, changes: Flags, goes_on: Flags) -> bool:
    """Whether these are ids of interleaved episodes: each comes back until its ending, and never after."""
    last_rows = np.zeros(ids.max() + 1, dtype=np.int64)
    np.maximum.at(last_rows, ids, np.arange(len(ids)))
    comes_back = np.arange(len(ids)) < last_rows[ids]
    is_interleaved = changes.sum() >= len(last_rows)
    ends_follow_steps = (np.bincount(ids)[ids[:-1][~goes_on[:-1]]] > 1).any()
    return bool(
        is_interleaved
        and ends_follow_steps
        and not comes_back[~goes_on].any()
        and comes_back[goes_on].mean() > 0.5
    )


def _refuse(log: Log, name: str, role: str, row: int, finding: str) -> NoReturn:
    advice = _arguments({role: name})
    if role == "episode" and _named([name], _STEP, _FIRST):
        advice = "the column of ids as episode= (--episode) or of time-outs as truncated= (--truncated)"
    log.refuse(
        name,
        row,
        f'this column suggests that {finding}. Pass {advice}, or {role}="" (--{role} "") to leave it unused',
    )


def _named(names: list[str], *patterns: re.Pattern[str]) -> list[str]:
    return [name for each in patterns for name in names if each.fullmatch(simplified(name))]


def _arguments(columns: dict[str, str]) -> str:
    in_python = ", ".join(f"{role}={name!r}" for role, name in columns.items())
    return f"{in_python} ({' '.join(f'--{role} {shlex.quote(name)}' for role, name in columns.items())})"
