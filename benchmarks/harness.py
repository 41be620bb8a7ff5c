"""What all benchmarks share: a result row and a timer."""

from dataclasses import dataclass

from fused_numba import rate

__all__ = ["Row", "rate"]


@dataclass
class Row:
    """One measurement, beside its peer's from the same run."""

    name: str
    ours: float
    unit: str
    peer_name: str = ""
    peer: float | None = None
    goal: str = ""
