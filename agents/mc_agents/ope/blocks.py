"""Arithmetic on long columns. Taking a block at a time keeps what is half done in the processor's cache."""

from collections.abc import Callable

import numpy as np

from gym_mc.spaces import Floats

_BLOCK = 2**15

# A column that is never whole in memory: it works out the entries that a slice asks for.
Column = Callable[[slice], Floats]


def blocks(length: int) -> list[slice]:
    return [slice(start, min(start + _BLOCK, length)) for start in range(0, length, _BLOCK)]


def dot(left: Floats, right: Floats) -> float:
    # Unlike BLAS, this starts no threads, and so rounds alike on any number of cores.
    return float(np.einsum("i,i->", left, right))
