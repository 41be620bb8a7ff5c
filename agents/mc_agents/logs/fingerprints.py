"""Recognise the rows that an agent learnt from, when they come back in a log to evaluate it on.

One row says little, since a million others may show the same action and reward. So a part of a split log is
known by its place in the whole, and the rows of another log by runs long enough not to recur by chance.
"""

import zlib
from collections.abc import Iterator, MutableMapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.spaces import Flags, indexer_for
from mc_agents.logs.categories import distinct, plain
from mc_agents.logs.log import Log

Hashes = NDArray[np.uint64]
Memory = MutableMapping[str, NDArray[Any]]

# For each whole log: which of its rows were learnt from, and a sample of the runs that start at those.
_ROWS, _RUNS = "learnt_rows_", "learnt_runs_"
_SAMPLE = 4096
_MOST_REPEATS = 0.001
_LEAST_OVERLAP = 0.01
_ODD = np.uint64(0x9E3779B97F4A7C13)


def remember(memory: Memory, log: Log) -> None:
    """Add a log's rows to those that `is_remembered` knows."""
    hashes, rows = _row_hashes(log.whole), _rows_in_whole(log)
    name = _name(hashes)
    if _ROWS + name in memory:
        rows |= np.unpackbits(memory[_ROWS + name], count=len(rows)).astype(np.bool_)
    limit = np.uint64(min(2**64 * _SAMPLE // len(hashes), 2**64 - 1))
    length, runs = _telling_runs(hashes, limit)
    header = np.array([hashes[rows].sum(), length, limit], np.uint64)
    memory[_ROWS + name], memory[_RUNS + name] = (
        np.packbits(rows),
        np.append(header, _sample(runs, rows, limit)),
    )


def is_remembered(memory: Memory, log: Log) -> bool:
    """Whether a log shares rows with those remembered."""
    names = [key.removeprefix(_ROWS) for key in memory if key.startswith(_ROWS)]
    if not names:
        return False
    hashes, rows = _row_hashes(log.whole), _rows_in_whole(log)
    own_name = _name(hashes)
    if own_name in names and (memory[_ROWS + own_name] & np.packbits(rows)).any():
        return True
    others = [memory[_RUNS + name] for name in names if name != own_name]
    if hashes[rows].sum() in [record[0] for record in others]:  # the same rows in another order
        return True
    for length, runs in _runs(hashes, max((int(record[1]) for record in others), default=0)):
        for record in (record for record in others if record[1] == length):
            known = np.isin(_sample(runs, rows, record[2]), record[3:])
            if known.sum() > 2 + _LEAST_OVERLAP * len(known):
                return True
    return False


def _row_hashes(log: Log) -> Hashes:
    """They depend on the actions' names and not their codes, and survive being stored as float32."""
    codes, positions = distinct(log.actions)
    labels = indexer_for(log.action_space).elements(codes).tolist()
    hashes = np.array([zlib.crc32(repr(plain(label)).encode()) for label in labels], np.uint64)[positions]
    for column in (log.rewards, log.propensities):
        hashes *= _ODD
        with np.errstate(over="ignore"):
            hashes += column.astype(np.float32).view(np.uint32)
    hashes ^= hashes >> np.uint64(32)
    hashes *= _ODD
    return hashes ^ (hashes >> np.uint64(32))


def _name(hashes: Hashes) -> str:
    return f"{len(hashes)}_{zlib.crc32(hashes.data):08x}"


def _rows_in_whole(log: Log) -> Flags:
    whole = log.whole
    if whole is log:
        return np.ones(len(log), np.bool_)
    episodes = np.zeros(whole.n_episodes, np.bool_)
    episodes[log.episodes_in_whole] = True
    return episodes if whole.is_one_step else np.repeat(episodes, np.diff(whole.offsets))


def _runs(hashes: Hashes, longest: int) -> Iterator[tuple[int, Hashes]]:
    """For lengths of 1, 2, 4, ... rows, the hash of the run that starts at each row."""
    length = 1
    while length <= longest and len(hashes):
        yield length, hashes
        hashes = hashes[:-length] * np.uint64(pow(int(_ODD), 2 * length - 1, 2**64)) + hashes[length:]
        length *= 2


def _sample(runs: Hashes, rows: Flags, limit: np.uint64) -> Hashes:
    """Any two logs that hold a run agree on whether to sample it."""
    return runs[(runs <= limit) & rows[: len(runs)]]


def _telling_runs(hashes: Hashes, limit: np.uint64) -> tuple[int, Hashes]:
    """The shortest runs that hardly ever repeat, or none if the log is too regular."""
    has_few_repeats = False
    for length, runs in _runs(hashes, min(len(hashes) // 2, _SAMPLE)):
        if has_few_repeats:
            return length, runs
        sample = runs[runs <= limit]
        if min(len(runs), _SAMPLE) / 4 <= len(sample) <= 2 * _SAMPLE:
            has_few_repeats = len(np.unique(sample)) >= (1 - _MOST_REPEATS) * len(sample)
        # A small log may lack repeats by luck, so it goes on to twice the length.
        if has_few_repeats and len(sample) >= _SAMPLE / 2:
            return length, runs
    return 0, hashes[:0]
