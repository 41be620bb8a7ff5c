"""Turn any attribute into a value that can be hashed, and that value into a fresh copy.

A frozen value is an immutable one as it is, or else a tuple that begins with the `Thawer` method that
rebuilds it. Objects that several attributes share are shared again in the copy.
"""

import collections
import io
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache
from itertools import chain
from types import BuiltinMethodType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from gym_mc.model import Model
from gym_mc.spaces import Indexer
from gym_mc.tabulation.errors import CannotTabulate
from gym_mc.tabulation.fields import EXACT, IGNORED, UNREAD, Counter, Deadline, Field, Unread
from gym_mc.tabulation.generators import GENERATORS
from gym_mc.tabulation.uniform import Uniform

_INTEGERS = frozenset((int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])))
# These can be tested with `is`, which no stand-in would notice, so they are always kept.
SINGLETONS = frozenset((type(None), bool, np.bool_))
_SCALARS = {float, complex, str, bytes, range, Fraction, Decimal, np.float16, np.float32, np.float64, np.str_}
ATOMS = SINGLETONS | _INTEGERS | _SCALARS
_MUTABLE = frozenset((list, dict, set, deque, defaultdict, OrderedDict, collections.Counter, np.ndarray))
_IGNORABLE = _MUTABLE | _SCALARS | {tuple, frozenset, Uniform}
_UNCHANGING = (type, FunctionType, ModuleType, Enum, np.dtype, np.ufunc, Model, Indexer, EnvSpec)
# The packages whose objects are handles on windows, loggers and the like.
_HANDLES = (
    "matplotlib",
    "pygame",
    "pyglet",
    "tkinter",
    "turtle",
    "PIL",
    "logging",
    "threading",
    "rich",
    "tqdm",
)
_MAX_KEYS_AS_FIELDS = 32
_SMALL_ARRAY = 4096


class Same:
    """An object that is shared and not copied. It is equal only to itself."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is Same and other.value is self.value


def is_composite(frozen: Any) -> bool:
    return type(frozen) is tuple and len(frozen) > 0 and type(frozen[0]) is FunctionType


class Thawer:
    """Rebuilds frozen values.

    Attributes:
        made: The mutable objects built so far, in order, for later references to them.
        summarised: The frozen values of the summarised fields, in order.
    """

    def __init__(self) -> None:
        self.made: list[Any] = []
        self.summarised: Iterator[tuple[Field, Any]] = iter(())

    def thaw(self, frozen: Any) -> Any:
        if type(frozen) is tuple and frozen and type(frozen[0]) is FunctionType:
            return frozen[0](self, *frozen[1:])
        return frozen

    def maker(self, kind: Any) -> Any:
        """What to call in place of a collection's class."""
        return kind

    def same(self, same: Same) -> Any:
        return same.value

    def earlier(self, number: int) -> Any:
        return self.made[number]

    def unread(self, field: Field, holds_numbers: bool) -> Any:
        return Unread((field,), holds_numbers)

    def counter(self, field: Field, count: int) -> Any:
        return Counter((field,), count)

    def summary(self, field: Field) -> Any:
        made, self.made = self.made, []
        value, self.made = self.thaw(next(self.summarised)[1]), made
        return value

    def immutable(self, kind: type, items: tuple[Any, ...]) -> Any:
        return kind.__mro__[-2].__new__(kind, [self.thaw(item) for item in items])

    def flat(self, kind: Any, items: Any) -> Any:
        self.made.append(made := self.maker(kind)(items))
        return made

    def sequence(self, kind: Any, items: tuple[Any, ...]) -> Any:
        made = self.flat(kind, ())
        (list.extend if kind is list else set.update)(made, [self.thaw(item) for item in items])
        return made

    def mapping(self, keys: tuple[Any, ...], values: tuple[Any, ...]) -> Any:
        made = self.flat(dict, ())
        dict.update(made, zip([self.thaw(key) for key in keys], [self.thaw(v) for v in values], strict=True))
        return made

    def record(self, names: tuple[str, ...], values: tuple[Any, ...], kind: type) -> Any:
        made: Any = object.__new__(kind)
        self.made.append(made)
        vars(made).update(zip(names, [self.thaw(value) for value in values], strict=True))
        return made

    def array(self, data: bytes, dtype: Any, shape: tuple[int, ...], writeable: bool) -> Any:
        made: Any = np.ndarray(shape, dtype, data)
        self.made.append(made := made.copy() if writeable else made)
        return made

    def array_view(self, base: Any, *layout: Any) -> Any:
        shape, dtype, offset, strides = layout
        return np.ndarray(shape, dtype, self.thaw(base), offset, strides)

    def read_only_array(self, same: Same) -> Any:
        self.made.append(view := same.value.view())
        view.flags.writeable = False
        return view

    def reduced(self, make: Same, arguments: Any, state: Any, items: Any, pairs: Any) -> Any:
        """An object from the parts that `pickle` would take it apart into."""
        self.made.append(None)
        number = len(self.made) - 1
        self.made[number] = made = self.maker(make.value)(*self.thaw(arguments))
        if (state := self.thaw(state)) is not None:
            if hasattr(made, "__setstate__"):
                made.__setstate__(state)
            else:
                for attributes in state if isinstance(state, tuple) else (state,):
                    for name, value in (attributes or {}).items():
                        object.__setattr__(made, name, value)
        for item in self.thaw(items):
            made.append(item)
        for key, value in self.thaw(pairs):
            made[key] = value
        return made


class Freezer:
    """Freezes values. Call `begin` before each group of values that may share objects.

    Args:
        shared: By id, the objects that stay as they are.
        stand_in: What to put in place of a random generator.

    Attributes:
        summarised: The summarised fields met since `begin`, with their frozen values.
        shares_arrays: Whether arrays become read-only views, and are not copied.
    """

    def __init__(self, shared: dict[int, Any], stand_in: Callable[[Any, Field | None], Any]) -> None:
        self.shared, self._stand_in = shared, stand_in
        self.shares_arrays = False
        self.begin()

    def begin(self) -> None:
        self.summarised: list[tuple[Field, Any]] = []
        # With each number goes the object, so that its id is not used again.
        self._numbers: dict[int, tuple[int, Any]] = {}
        self._left_out: dict[int, Field] = {}

    def field(self, value: Any, field: Field) -> Any:
        """As much of a value as its field keeps."""
        kind = type(value)
        if field.mode is EXACT:
            return value if kind in ATOMS else self.whole(value, field)
        if field.mode is IGNORED:
            if kind in _INTEGERS or (kind is Counter and value.fields[0] is field and value.scale == 1):
                return Thawer.counter, field, field.reduced(value)
            if kind in UNREAD:
                return Thawer.unread, field, value.holds_numbers
        if kind not in _IGNORABLE and kind not in _INTEGERS:
            return self.whole(value, field)
        if id(value) in self.shared:
            return self.whole(value, field)
        if kind in _MUTABLE:
            if (
                id(value) in self._numbers
                or id(value) in self._left_out
                or (kind is np.ndarray and value.base is not None and id(value.base) in self._numbers)
            ):
                self._keep_shared(value, field)
            self._left_out[id(value)] = field
        if field.mode is IGNORED:
            return Thawer.unread, field, _holds_numbers(value)
        self.summarised.append((field, Freezer(self.shared, self._stand_in).whole(value)))
        return Thawer.summary, field

    def whole(self, value: Any, field: Field | None = None) -> Any:
        """All of a value, except what the fields within `field` leave out."""
        kind = type(value)
        if kind in ATOMS or (kind in (tuple, frozenset) and ATOMS.issuperset(map(type, value))):
            return value
        if kind is frozenset or (issubclass(kind, tuple) and not hasattr(value, "__dict__")):
            items = self._items(value, field)
            is_plain = kind in (tuple, frozenset) and not any(map(is_composite, items))
            return value if is_plain else (Thawer.immutable, kind, items)
        key = id(value)
        if key in self.shared:
            return Thawer.same, Same(value)
        if key in self._numbers:
            return Thawer.earlier, self._numbers[key][0]
        if key in self._left_out:
            self._keep_shared(value, field)
        if kind is np.ndarray and not value.dtype.hasobject:
            return self._array(value)
        if kind is list or kind is set:
            self._number(value)
            kinds = set(map(type, value))
            if kinds == {tuple}:
                kinds = set(map(type, chain.from_iterable(value)))
            if kinds <= ATOMS:
                return Thawer.flat, kind, tuple(value) if kind is list else frozenset(value)
            items = self._items(value, field)
            if any(map(is_composite, items)):
                return Thawer.sequence, kind, items
            return Thawer.flat, kind, items if kind is list else frozenset(items)
        if kind is dict:
            self._number(value)
            return Thawer.mapping, self._items(value, None), self._values(value, field)
        return self._object(value, kind, field)

    def _object(self, value: Any, kind: Any, field: Field | None) -> Any:
        if kind in UNREAD:
            value.needed(only_converted=True)
        if kind is Deadline:
            return bool(value)
        if kind is Uniform:
            raise CannotTabulate(f"{name_of(field)} holds a uniform random number, which is continuous.")
        if _is_record_class(kind):
            self._number(value)
            return Thawer.record, tuple(vars(value)), self._values(vars(value), field, True), kind
        if isinstance(value, GENERATORS):
            return Thawer.same, Same(self._stand_in(value, field))
        if kind in (MethodType, BuiltinMethodType) and isinstance(value.__self__, GENERATORS):
            return Thawer.same, Same(getattr(self._stand_in(value.__self__, field), value.__name__))
        if kind is MethodType and id(value.__self__) in self.shared:
            return Thawer.same, Same(value)
        if kind is GeneratorType:
            raise CannotTabulate(f"{name_of(field)} holds a Python generator, whose place cannot be copied.")
        if isinstance(value, io.IOBase) or kind.__module__ == "_csv":
            return Thawer.same, Same(SINK)
        try:
            parts = None if _is_handle(kind) else value.__reduce_ex__(4)
        except TypeError:  # a handle on something outside Python
            parts = None
        if not isinstance(parts, tuple):
            return Thawer.same, Same(value)
        make, arguments, state, items, pairs = (*parts, None, None, None)[:5]
        self._number(value)
        frozen = self.whole(arguments), self._state(state, field)
        return (
            Thawer.reduced,
            Same(make),
            *frozen,
            *(self.whole(tuple(each or ())) for each in (items, pairs)),
        )

    def _state(self, state: Any, field: Field | None) -> Any:
        """The state of an object with slots has a field for each. Any other is passed to its own code."""
        has_slots = type(state) is tuple and len(state) == 2 and state[0] is None and type(state[1]) is dict
        return self.whole(state, field if has_slots else None)

    def _number(self, value: Any) -> None:
        self._numbers[id(value)] = len(self._numbers), value

    def _items(self, values: Any, field: Field | None) -> tuple[Any, ...]:
        return tuple([item if type(item) in ATOMS else self.whole(item, field) for item in values])

    def _values(self, entries: dict[Any, Any], field: Field | None, always: bool = False) -> tuple[Any, ...]:
        if field is None or not (always or _has_fields(entries)):
            return self._items(entries.values(), field)
        return tuple([self.field(value, field.child(name)) for name, value in entries.items()])

    def _array(self, value: Any) -> Any:
        if self.shares_arrays:
            self._number(value)
            return Thawer.read_only_array, Same(value)
        base, writeable = value.base, value.flags.writeable
        if type(base) is np.ndarray and writeable and base.flags.c_contiguous and base.size <= _SMALL_ARRAY:
            offset = value.ctypes.data - base.ctypes.data
            return Thawer.array_view, self.whole(base), value.shape, value.dtype, offset, value.strides
        self._number(value)
        return Thawer.array, value.tobytes(), value.dtype, value.shape, writeable

    def _keep_shared(self, value: Any, field: Field | None) -> None:
        """Keep an object that has two names, since a change made by one can be read by the other."""
        fields = [each for each in (field, self._left_out.get(id(value))) if each is not None]
        for each in fields:
            each.mode, each.may_be_summarised = EXACT, False
            each.clock.forget(each)
        fields[0].clock.restart()


class _Sink:
    """Takes the place of an open file, so that nothing is written to it."""

    __slots__ = ()

    def write(self, *_: Any) -> None:
        pass

    flush = close = writelines = writerow = writerows = write


SINK = _Sink()


def _holds_numbers(value: Any) -> bool:
    if type(value) is defaultdict:
        return value.default_factory in (int, float)
    return type(value) is collections.Counter or (type(value) is np.ndarray and not value.dtype.hasobject)


def name_of(field: Field | None) -> str:
    return "An attribute" if field is None else f"The attribute {field.name}"


def _has_fields(keys: Any) -> bool:
    return len(keys) <= _MAX_KEYS_AS_FIELDS and all(type(key) is str for key in keys)


@cache
def _is_handle(kind: type) -> bool:
    if hasattr(kind, "__del__"):  # it holds a resource, which a dying copy would release
        return True
    return kind is _Sink or issubclass(kind, _UNCHANGING) or kind.__module__.partition(".")[0] in _HANDLES


def is_record(value: Any) -> bool:
    """Whether an object is nothing but its `__dict__`."""
    kind: Any = type(value)
    return _is_record_class(kind)


@cache
def _is_record_class(kind: type) -> bool:
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    if has_slots or _is_handle(kind) or issubclass(kind, io.IOBase):
        return False
    try:
        return hasattr(object.__new__(kind), "__dict__")
    except TypeError:  # part of it is not written in Python
        return False


def kept_values(frozen: Any, field: Field) -> Iterator[tuple[Field, Any]]:
    """The innermost fields of a frozen value, each with its part."""
    method = frozen[0] if is_composite(frozen) else None
    if method is Thawer.record or (method is Thawer.mapping and frozen[1] and _has_fields(frozen[1])):
        for name, value in zip(frozen[1], frozen[2], strict=True):
            yield from kept_values(value, field.child(name))
    else:
        yield field, frozen


def items_of(frozen: Any) -> Any:
    """The frozen items of a frozen collection, or None if it is no collection."""
    if not is_composite(frozen):
        return frozen if isinstance(frozen, tuple | frozenset | str) else None
    if frozen[0] in (Thawer.flat, Thawer.sequence, Thawer.immutable, Thawer.mapping):
        return frozen[2]
    if frozen[0] is Thawer.reduced:
        return items_of(frozen[4]) or items_of(frozen[5])
    return None
