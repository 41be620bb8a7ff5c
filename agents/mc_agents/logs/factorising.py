"""Number the distinct values of a long array in one pass, where `np.unique` would sort it all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import Kernel
from gym_mc.spaces import Indices

# Below this many values, a sort is quicker than loading compiled code.
_MIN_HASHED = 200_000
_SLOT_BITS = 18
_ODD = 0x1E3779B97F4A7C15


def factorised(array: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """What `np.unique(array, return_inverse=True)` gives, for numbers, times or text of fixed width."""
    if len(array) >= _MIN_HASHED and array.dtype.kind in "iufmMU" and array.itemsize % 4 == 0:
        words = np.ascontiguousarray(array).view(np.uint32).reshape(len(array), -1)
        slots, codes = np.full(1 << _SLOT_BITS, -1), np.empty(len(array), dtype=np.int64)
        first_rows = np.empty(len(slots) // 2, dtype=np.int64)
        if count := _number_rows(words, slots, first_rows, codes):
            used, positions = np.unique(array[first_rows[:count]], return_inverse=True)
            return used, positions.take(codes)
    return np.unique(array, return_inverse=True)


@Kernel
def _number_rows(words: NDArray[np.uint32], slots: Indices, first_rows: Indices, codes: Indices) -> int:
    """Number rows by first appearance, with a hash table. Returns how many differ, or 0 if too many do."""
    count = 0
    for row in range(len(words)):
        mixed = 0
        for place in range(words.shape[1]):
            mixed = (mixed + np.int64(words[row, place])) * _ODD  # type: ignore[assignment]
        slot = (mixed >> (64 - _SLOT_BITS)) & (len(slots) - 1)
        while slots[slot] >= 0:
            first, difference = first_rows[slots[slot]], 0
            for place in range(words.shape[1]):
                difference |= np.int64(words[row, place] ^ words[first, place])  # type: ignore[assignment]
            if not difference:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            if count == len(first_rows):
                return 0
            slots[slot], first_rows[count] = count, row
            count += 1
        codes[row] = slots[slot]
    return count
