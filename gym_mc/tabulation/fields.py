"""Find out which attributes are state, by putting values in their place that report being read.

Each attribute starts as ignored, and holds an `Unread`. That can be added to, appended to and put in `info`,
so a total or a history stays ignored. Any use that could change an outcome makes the attribute state. An
integer holds a `Counter`, which also allows comparisons, and keeps only as much as they can tell apart.
"""

import math
import operator
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from gym_mc.tabulation.chance import Script
from gym_mc.tabulation.errors import Restart

IGNORED, EXACT, SUMMARISED = "ignored", "exact", "summarised"
_MAX_REVISIONS = 8


class Clock:
    """The guess that a step counter only truncates episodes, and the context that counters are read in.

    Attributes:
        limit: The step at which episodes are truncated, if any.
        tested_limit: The same, if it was found by playing that long and not from a counter.
        is_late: Whether comparisons should answer as they would on that step.
        was_asked: Whether the current run has branched on such a comparison.
        in_step: Whether a `step` is running, as against a `reset`.
        is_paused: Whether it is the tabulator that compares, and not the environment.
    """

    def __init__(self, script: Script, outer_limit: int | None) -> None:
        self.script = script
        self.limit = self.outer_limit = outer_limit
        self.tested_limit: int | None = None
        self.guess: tuple[Field, int] | None = None
        self.is_late = self.was_asked = self.in_step = self.is_paused = False

    def restart(self) -> NoReturn:
        self.script.interrupt(Restart())

    def forget(self, field: "Field") -> None:
        """Withdraw the guess, if it rests on this field."""
        if self.guess and self.guess[0] is field:
            self.guess, self.limit = None, self.outer_limit

    def reject(self) -> NoReturn:
        """The counter does more than truncate, so its value is state."""
        assert self.guess
        field, threshold = self.guess
        field.count_up_to(threshold + 1)


class Field:
    """An attribute, or an attribute or key within one, and how much of it is state.

    Attributes:
        mode: `IGNORED`, `EXACT`, or `SUMMARISED` where tests must show how much of it matters.
        is_named: Whether the user listed it as state, or None if the user listed nothing.
        may_be_summarised: False once it is known to matter in full.
        counts_steps: Whether it has always begun an episode the same, and changed by 1 at each step.
        cap: While it is ignored, the counts from here on differ only modulo `period`.
        is_history: Whether it grows at every step, or with no draw, so that a player may choose its items.
        tail: While it is summarised, how many of its last items are kept because they have been read.
    """

    def __init__(self, name: str, clock: Clock, listed: frozenset[str] | None) -> None:
        self.name, self.clock, self._listed = name, clock, listed
        self.is_named = None if listed is None else any(f"{name}.".startswith(f"{n}.") for n in listed)
        self.mode = EXACT if self.is_named else IGNORED
        self.may_be_summarised = not self.is_named
        self.children: dict[str, Field] = {}
        self.cap: int | None = None
        self.period, self.tail, self.is_history = 1, 0, False
        # Counts are multiplied by the sign, so that they rise. It is 0 until the first change.
        self._sign = 0
        self._is_monotone = self.counts_steps = True
        self._is_relied_on = False
        self._first: int | None = None
        self._revisions = 0

    def child(self, name: str) -> "Field":
        if name not in self.children:
            self.children[name] = Field(f"{self.name}.{name}", self.clock, self._listed)
        return self.children[name]

    def keep(self, only_converted: bool = False) -> None:
        """Make it state. A value that was only converted, as by `int` or `len`, may yet not matter."""
        self.clock.forget(self)
        holds_named = any(name.startswith(f"{self.name}.") for name in self._listed or ())
        self.mode = SUMMARISED if self.is_named is False and not holds_named else EXACT
        self.may_be_summarised &= only_converted

    def count_up_to(self, cap: int | None, period: int = 1) -> NoReturn:
        self.clock.forget(self)
        self.cap, self.period, self._revisions = cap, math.lcm(self.period, period), self._revisions + 1
        if self._revisions > _MAX_REVISIONS or self.is_named is False or not self._is_monotone:
            self.keep()
        self.clock.restart()

    def reduced(self, count: Any) -> int:
        """The least count that no comparison so far can tell from this one, an integer or a `Counter`."""
        if type(count) is Counter:
            change, count = count.offset, count.base + count.offset
            if change and change * self._sign <= 0:
                self._turn(1 if change > 0 else -1)
            counts_steps = self.clock.in_step and abs(change) == 1
        else:
            count = int(count)
            if self._first is None and not (self.clock.in_step or self.clock.is_paused):
                self._first = count
            counts_steps = not self.clock.in_step and count == self._first
        if not counts_steps and self.counts_steps and not self.clock.is_paused:
            self.counts_steps = False
            if self._is_relied_on:
                self.clock.forget(self)
                self.clock.restart()
        if self.cap is None:
            return int(count % self.period)
        sign = self._sign or 1
        return int(
            count if sign * count < self.cap else sign * (self.cap + (sign * count - self.cap) % self.period)
        )

    def _turn(self, sign: int) -> None:
        was_compared = self.cap is not None or self._is_relied_on
        if self._sign:
            self._is_monotone = False
        had, self._sign = self._sign or 1, self._sign or sign
        if was_compared and had != sign:
            self.count_up_to(None)

    def compare(self, counter: "Counter", compare: Callable[[Any, Any], bool], other: Any) -> Any:
        """The result of a comparison, which must be the same for all the counts that `counter` stands for."""
        now = compare(counter.scale * counter.base + counter.offset, other)
        if not math.isfinite(other):
            return now
        if not self._sign and counter.offset * counter.scale < 0:
            self._turn(-1)
        sign, clock = self._sign or 1, self.clock
        crossing = math.floor((other - counter.offset) * counter.scale * sign)

        def at(count: int) -> bool:
            return compare(counter.scale * sign * count + counter.offset, other)

        early = at(crossing - 1)
        threshold = crossing if at(crossing) != early else crossing + 1
        steady_from = crossing if at(crossing) == at(crossing + 1) else crossing + 1
        if self.cap is not None and steady_from <= self.cap:
            return now
        if self.counts_steps and self._first is not None and clock.in_step and threshold > sign * self._first:
            self._is_relied_on = True
            step = threshold - sign * self._first + 1
            if clock.limit is not None and step > clock.limit:
                return early
            if step == clock.limit and clock.guess:
                return Deadline(clock, early)
            clock.limit, clock.guess = step, (self, threshold)
            clock.restart()
        return self.count_up_to(max(steady_from, threshold))


class Deadline:
    """The result of a comparison that changes on an episode's last step."""

    __slots__ = ("clock", "early")

    def __init__(self, clock: Clock, early: bool) -> None:
        self.clock, self.early = clock, early

    def __bool__(self) -> bool:
        self.clock.was_asked = True
        return self.early != self.clock.is_late

    def __getattr__(self, name: str) -> Any:
        return getattr(bool(self), name)


def _as_bool(name: str) -> Callable[..., Any]:
    def method(self: Deadline, *others: Any) -> Any:
        operands = [bool(each) if type(each) is Deadline else each for each in (self, *others)]
        if name.startswith("r"):
            return getattr(operator, f"__{name[1:]}__")(*reversed(operands))
        return {"int": int, "float": float}.get(name, getattr(operator, f"__{name}__", None))(*operands)  # type: ignore[misc]

    return method


for _name in "and rand or ror xor rxor add radd sub rsub mul rmul eq ne neg int float index".split():  # noqa: SIM905
    setattr(Deadline, f"__{_name}__", _as_bool(_name))

_UPDATES = frozenset(("append", "appendleft", "extend", "insert", "add", "update", "clear", "fill"))
_ARITHMETIC = frozenset(
    (np.add, np.subtract, np.multiply, np.true_divide, np.maximum, np.minimum, np.absolute)
)
_REFLECTED = {np.less: "gt", np.less_equal: "ge", np.greater: "lt", np.greater_equal: "le", np.equal: "eq"}


class Unread:
    """A value that has been left out of the state, or one worked out from such values."""

    __slots__ = ("fields", "holds_numbers")

    def __init__(self, fields: tuple[Field, ...], holds_numbers: bool = False) -> None:
        self.fields, self.holds_numbers = fields, holds_numbers

    def needed(self, *_: Any, only_converted: bool = False) -> NoReturn:
        for field in self.fields:
            field.keep(only_converted)
        self.fields[0].clock.restart()

    def _converted(self, *_: Any, **__: Any) -> NoReturn:
        self.needed(only_converted=True)

    def _cast(self) -> NoReturn:
        self.fields[0].clock.script.note_cast()
        self._converted()

    def _derived(self, other: Any = None) -> "Unread":
        if type(other) in UNREAD and other.fields != self.fields:
            return Unread(tuple({*self.fields, *other.fields}), self.holds_numbers)
        return self if type(self) is Unread else Unread(self.fields)

    def __eq__(self, other: object) -> Any:
        return not self.fields[0].clock.is_paused and self._converted()

    def __getitem__(self, key: Any) -> "Unread":
        # An item of any other collection might be None, and `is` cannot be noticed.
        return self._derived(key) if self.holds_numbers else self._converted()

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name in _UPDATES:
            return _do_nothing
        return self._derived if name in ("copy", "__deepcopy__") else self._converted()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            other = inputs[-1] if inputs[0] is self else inputs[0]
            if ufunc in _ARITHMETIC:
                return self._derived(other)
            if ufunc in _REFLECTED and inputs[1] is self and not np.ndim(other):
                return getattr(self, f"__{_REFLECTED[ufunc]}__")(np.asarray(other).item())
        return self._converted()

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _derived
    __floordiv__ = __rfloordiv__ = __mod__ = __pow__ = __rpow__ = __neg__ = __abs__ = __round__ = _derived
    __copy__ = _derived
    __int__ = __float__ = _cast
    __len__ = __iter__ = __reversed__ = __contains__ = __bool__ = _converted
    __array_function__ = _converted
    __format__ = __str__ = _converted
    __class__ = property(_converted)
    __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __index__ = __delitem__ = __rmod__ = __invert__ = needed
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __divmod__ = __rdivmod__ = needed
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __matmul__ = __rmatmul__ = __pos__ = needed


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


def _counter_comparison(compare: Callable[[Any, Any], bool]) -> Callable[["Counter", Any], Any]:
    def method(self: "Counter", other: Any) -> Any:
        field = self.fields[0]
        if field.clock.is_paused:
            return False
        if type(other) in UNREAD:  # the one that has not just changed is the likelier to be a mere bound
            (other if self.offset else self).needed()
        if not isinstance(other, int | Real):
            self.needed()
        return field.compare(self, compare, other)

    return method


class Counter(Unread):
    """`scale * base + offset`, where `base` stands for the integer that a field held before this run."""

    __slots__ = ("base", "offset", "scale")

    def __init__(self, fields: tuple[Field, ...], base: int, offset: int = 0, scale: int = 1) -> None:
        self.fields, self.base, self.offset, self.scale, self.holds_numbers = (
            fields,
            base,
            offset,
            scale,
            False,
        )

    def __add__(self, other: Any) -> Unread:  # type: ignore[override]
        if type(other) is int:
            return Counter(self.fields, self.base, self.offset + other, self.scale)
        return self._derived(other)

    __radd__ = __add__  # type: ignore[assignment]

    def __sub__(self, other: Any) -> Unread:  # type: ignore[override]
        return self + -other if type(other) is int else self._derived(other)

    def __rsub__(self, other: Any) -> Any:  # type: ignore[override]
        return Counter(self.fields, self.base, -self.offset, -self.scale) + other

    def __mod__(self, other: Any) -> Any:  # type: ignore[override]
        field = self.fields[0]
        if type(other) in UNREAD or not isinstance(other, Integral) or int(other) < 1:
            return self._derived(other)
        if field.period % int(other):
            field.count_up_to(field.cap, int(other))
        return (self.scale * self.base + self.offset) % int(other)

    def __format__(self, specification: str = "") -> str:  # type: ignore[override]
        # A step's number is shown in logs. Any other text might be used as a key.
        return "?" if self.fields[0].counts_steps and self.fields[0].clock.in_step else self._converted()

    __str__ = __format__  # type: ignore[assignment]

    def __bool__(self) -> bool:  # type: ignore[override]
        return bool(self != 0)

    __lt__, __le__, __eq__, __ne__, __gt__, __ge__ = map(  # type: ignore[assignment]
        _counter_comparison, (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
    )
    __hash__ = Unread.needed


UNREAD: tuple[Any, ...] = (Unread, Counter)
