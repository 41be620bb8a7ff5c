"""All that is particular to files of format 1."""

from typing import Any

_FIELDS = {
    "sum_squared_weights": "concentration",
    "sum_weighted_errors": "tilt",
    "sum_squared_errors": "spread",
}


def stored_name(header: dict[str, Any], name: str) -> str:
    table, _, field = name.partition(".")
    return f"{table}.{_FIELDS[field]}" if header["version"] == 1 and field in _FIELDS else name
