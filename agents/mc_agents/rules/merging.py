"""Merge tables of averages that began as copies of one, as if one table had been given all their returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TOTALS = ("count", "visits", "sum_ratios", "sum_squared_ratios")
_MAXIMA = ("largest_error", "exponent", "startable")


def merge_averages(tables: Sequence[NDArray[Any]], origin: NDArray[Any]) -> None:
    """Leave the result in the first table. Each holds what `origin` did, so that must count only once."""
    fields, first = origin.dtype.names or (), tables[0].reshape(-1)
    changed = np.zeros(origin.shape, bool)
    for table in tables[1:]:
        for name in {"count", "visits"}.intersection(fields):
            changed |= table[name] != origin[name]
    where = np.flatnonzero(changed)
    cells = np.stack([table.reshape(-1)[where] for table in (*tables, origin)])
    sign = np.append(np.ones(len(tables)), 1 - len(tables))[:, None]

    merged, weights = cells[0].copy(), _weights(cells)
    total = (sign * weights).sum(axis=0)
    share = weights / np.where(total > 0, total, 1)
    merged["value"] += (sign * share * (cells["value"] - merged["value"])).sum(axis=0)
    # Measure every table's errors from the merged value, and scale its weights to their share.
    shift, scale = cells["value"] - merged["value"], sign * share**2
    squared_weights, weighted_errors = cells["sum_squared_weights"], cells["sum_weighted_errors"]
    moved_errors = weighted_errors + shift * squared_weights
    squared_errors = cells["sum_squared_errors"] + shift * (weighted_errors + moved_errors)
    merged["sum_squared_weights"] = (scale * squared_weights).sum(axis=0)
    merged["sum_squared_errors"] = (scale * squared_errors).sum(axis=0)
    # With equal weights it is exactly 0, which `average_in` looks for.
    equal = (weights == cells["count"]).all(axis=0) & ~weighted_errors.any(axis=0)
    merged["sum_weighted_errors"] = np.where(equal, 0.0, (scale * moved_errors).sum(axis=0))
    for name in set(_TOTALS).intersection(fields):
        merged[name] = (sign * cells[name]).sum(axis=0)
    for name in set(_MAXIMA).intersection(fields):
        merged[name] = cells[name].max(axis=0)
    if "weight" in fields:
        merged["weight"] = np.where(cells["weight"].any(axis=0), total, 0.0)
    first[where] = merged


def _weights(cells: NDArray[Any]) -> NDArray[np.float64]:
    """How much each estimate has averaged: its importance weights if it has any, or else its visits."""
    fields = cells.dtype.names or ()
    plain = np.where(cells["count"] > 0, cells["visits"], 0) if "visits" in fields else cells["count"]
    if "weight" not in fields:
        return np.asarray(plain)
    cells["exponent"] = np.where(cells["weight"] > 0, cells["exponent"], cells["exponent"].min(axis=0))
    weights = np.ldexp(cells["weight"], cells["exponent"] - cells["exponent"].max(axis=0))
    return np.where(cells["weight"].any(axis=0), weights, plain)
