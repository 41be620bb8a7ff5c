"""Make environments repeat that take their random numbers from elsewhere than `reset`'s seed."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

Made = TypeVar("Made")


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed `random` and `np.random`, and put them back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(random.getrandbits(32))  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def made_alike(make: Callable[[], Made]) -> Made:
    """Call a constructor so that what it draws, such as a random map, is the same every time."""
    # FrozenLake takes no seed for its map. An unseeded NumPy generator gets one from this function.
    source = vars(np.random.bit_generator)
    original, source["randbits"] = source["randbits"], random.getrandbits
    try:
        with seeded_globals(0):
            return make()
    finally:
        source["randbits"] = original
