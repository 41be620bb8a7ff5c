"""What all benchmarks share: a result row and a timer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fused_numba import rate

__all__ = ["Row", "rate", "rates"]


@dataclass
class Row:
    """One measurement, beside its peer's from the same run."""

    name: str
    ours: float
    unit: str
    peer_name: str = ""
    peer: float | None = None
    goal: str = ""


def rates(works: Sequence[Callable[[], object]], units: int, rounds: int = 7) -> list[float]:
    """Each one's best rate. They take turns, so that a slow spell on the machine touches them all."""
    return [
        max(turns)
        for turns in zip(*([rate(work, units, 1) for work in works] for _ in range(rounds)), strict=True)
    ]
