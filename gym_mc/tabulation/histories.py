"""Find how far back the items of a history can change a step.

Random tests miss a long streak or a code, though a player can bring it about at will. So the older items are
replaced by values that cannot be branched on, and the step must still work.
"""

from collections import deque
from copy import copy
from functools import partial
from random import Random
from typing import Any, NoReturn

from gym_mc.tabulation.errors import StepFailed
from gym_mc.tabulation.fields import Field
from gym_mc.tabulation.replay import Replayer, Snapshot
from gym_mc.tabulation.snapshots import Same, Thawer


class Hidden:
    """A value that can be worked with and put in `info`, and raises an error if anything depends on it."""

    def _derived(self, *_: Any) -> Any:
        return self

    def __bool__(self) -> NoReturn:
        raise TypeError("The value is hidden.")

    def __format__(self, specification: str) -> str:
        return "?"

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _derived
    __pow__ = __neg__ = __abs__ = __round__ = __getitem__ = copy = _derived
    __lt__ = __le__ = __eq__ = __ne__ = __gt__ = __ge__ = _derived
    __iter__ = None


class _HiddenText(Hidden):
    def __init__(self, length: int) -> None:
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __add__(self, other: Any) -> Any:
        return _HiddenText(self._length + len(other))


def _hidden(item: Any) -> Any:
    return tuple(map(_hidden, item)) if type(item) is tuple else Hidden()


def _showing_last(count: int, history: Any) -> Any:
    if count >= len(history):
        return copy(history)
    if type(history) is str:
        return _HiddenText(len(history))
    items, cut = list(history), len(history) - count
    items[:cut] = [_hidden(items[cut - 1])] * cut
    return deque(items, history.maxlen) if type(history) is deque else type(history)(items)


def tail_read(replayer: Replayer, snapshot: Snapshot, action: int, field: Field, rng: Random) -> int:
    """How many of a summarised field's last items one run of a step needs: `field.tail` or more."""
    values = dict(snapshot[1])
    history = Thawer().thaw(values.get(field))
    if type(history) not in (list, tuple, deque, str) or len(history) <= field.tail:
        return field.tail
    seed = rng.random()

    def works(count: int) -> bool:
        values[field] = Thawer.same, Same(_showing_last(count, history))
        run = partial(replayer.try_step, (snapshot[0], tuple(values.items())), action)
        try:
            replayer.script.sample(run, Random(seed), evenly=True)
        except StepFailed:
            return False
        return True

    if works(field.tail) or not works(len(history)):  # an illegal action may fail in any case
        return field.tail
    replayer.script.note_cast()
    return next(filter(works, range(field.tail + 1, len(history) + 1)))
