"""The variables outside an environment that its code uses: globals, class attributes and closures."""

import builtins
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from operator import getitem, setitem
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from gym_mc.tabulation.errors import CannotTabulate
from gym_mc.tabulation.fields import Counter, Unread
from gym_mc.tabulation.generators import GENERATORS, stand_in_for
from gym_mc.tabulation.histories import Hidden
from gym_mc.tabulation.snapshots import ATOMS, Freezer, Thawer, is_record
from gym_mc.tabulation.uniform import Uniform

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "gymnasium", "gym_mc", "numba", "torch", "pandas", "scipy"}
_MAX_ITEMS = 32
_SEED = np.random.seed
_SEEDERS = (np.random.default_rng, seeding.np_random, np.random.RandomState, random.Random)


@dataclass(eq=False)
class Variable:
    name: str
    get: Callable[[], Any]
    set: Callable[[Any], None]
    # How many items it has, if they are variables of their own.
    n_items: int = 0

    @contextmanager
    def holding(self, value: Any) -> Iterator[None]:
        original = self.get()
        self.set(value)
        try:
            yield
        finally:
            self.set(original)


def _attribute(name: str, owner: Any, attribute: str) -> Variable:
    return Variable(name, partial(getattr, owner, attribute), partial(setattr, owner, attribute))


def _item(name: str, owner: Any, key: Any) -> Variable:
    return Variable(name, partial(getitem, owner, key), partial(setitem, owner, key))


class Outside:
    """All such variables that can be reached from an environment's layers."""

    def __init__(self, layers: list[Any]) -> None:
        self._shared = {id(layer): layer for layer in layers}
        self._seen: dict[Any, Any] = {}
        self._variables: list[Variable] = []
        # The namespaces whose code may test `type(x) is int`, which needs the real `int`.
        self._compare_types: set[int] = set()
        self._namespaces: dict[int, dict[str, Any]] = {}
        for layer in layers:
            self._search(layer)
        self._before = {variable: self._frozen(variable) for variable in self._variables}
        self._values = {variable: variable.get() for variable in self._variables}

    @contextmanager
    def drawing_from(self, generators: list[Any]) -> Iterator[None]:
        """Within this, the global generators and those that the code makes without a seed are these."""
        modules = (random, np.random, np.random.mtrand, seeding)
        named = [_item(name, vars(module), name) for module in modules for name in vars(module)]
        swaps = [
            (variable, variable.get(), replacement)
            for variable in (*self._variables, *named)
            if (replacement := _replacement(variable.get(), generators)) is not None
        ]
        load = builtins.__import__

        def swap(to_stand_ins: bool) -> None:
            for variable, original, replacement in swaps:
                variable.set(replacement if to_stand_ins else original)
            builtins.__import__ = load_with_originals if to_stand_ins else load

        def load_with_originals(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            """A module that is imported during play must neither draw from the stand-ins nor keep them."""
            if name in sys.modules and vars(sys.modules[name]).keys() >= set(fromlist or ()):
                return load(name, globals, locals, fromlist, level)
            swap(False)
            try:
                return load(name, globals, locals, fromlist, level)
            finally:
                swap(True)

        swap(True)
        try:
            yield
        finally:
            self._take_back(generators)
            swap(False)

    @contextmanager
    def sparing_stand_ins(self) -> Iterator[None]:
        """Within this, `int` and `float` in the environment's modules return a stand-in as it is."""
        added = [
            (namespace, impostor)
            for key, namespace in self._namespaces.items()
            for impostor in (_Int, _Float)
            if impostor.original.__name__ not in namespace and key not in self._compare_types
        ]
        for namespace, impostor in added:
            namespace[impostor.original.__name__] = impostor
        try:
            yield
        finally:
            for namespace, impostor in added:
                del namespace[impostor.original.__name__]

    def _take_back(self, generators: list[Any]) -> None:
        """Empty the variables in which the code has kept a generator that it made on first use."""
        for variable, value in self._values.items():
            if value is None and any(variable.get() is each for each in generators):
                variable.set(None)

    def changed(self) -> list[Variable]:
        """Those that play has changed. For a short list or dict with no new items, the items."""
        return [
            each
            for each in self._variables
            if self._frozen(each) != self._before[each]
            and not (each.get() is self._values[each] and each.n_items and len(each.get()) == each.n_items)
        ]

    def may_be_cache(self, variable: Variable) -> bool:
        """Whether it began as a cache does: as None, or as a dict."""
        return self._values[variable] is None or isinstance(self._values[variable], dict)

    def restore(self, variable: Variable) -> None:
        original, before = self._values[variable], Thawer().thaw(self._before[variable])
        if isinstance(original, list | np.ndarray):
            original[:] = before
        elif isinstance(original, dict | set):
            original.clear()
            original.update(before)
        variable.set(original)

    def _frozen(self, variable: Variable) -> Any:
        with suppress(CannotTabulate, LookupError, AttributeError):
            value = variable.get()
            # The attributes of an object are variables of their own, and generators are meant to change.
            if not (is_record(value) or callable(value) or isinstance(value, GENERATORS)):
                return Freezer(self._shared, lambda *_: None).whole(value)
        return None

    def _add(self, key: Any, variable: Variable, names: Iterable[str] = ()) -> None:
        try:
            value = variable.get()
        except ValueError:  # a cell that is not yet filled
            return
        if key not in self._seen:
            self._seen[key] = value
            is_short = type(value) in (list, dict) and 0 < len(value) <= _MAX_ITEMS
            if is_short:
                variable.n_items = len(value)
                for index in value if type(value) is dict else range(len(value)):
                    self._add((id(value), index), _item(f"{variable.name}[{index!r}]", value, index))
            self._variables.append(variable)
        if isinstance(value, ModuleType):
            if not _is_library(value.__name__) or value.__name__.startswith("scipy"):
                for name in vars(value).keys() & names:
                    if (id(vars(value)), name) not in self._seen:
                        member = _item(f"{value.__name__}.{name}", vars(value), name)
                        self._add((id(vars(value)), name), member, names)
        elif id(value) not in self._shared:
            self._search(value, variable.name)

    def _search(self, value: Any, name: str | None = None) -> None:
        """Look for code within a value. With a name, it is itself outside the environment."""
        if type(value) in ATOMS or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, FunctionType):
            self._search_function(value)
        elif isinstance(value, type):
            if not _is_library(value.__module__):
                for member in [each for each in vars(value) if not each.startswith("_abc_")]:
                    if isinstance(
                        code := vars(value)[member], FunctionType | staticmethod | classmethod | property
                    ):
                        self._search(getattr(code, "fget", None) or getattr(code, "__func__", code))
                    elif not member.startswith("__") and not hasattr(code, "__get__"):
                        self._add(
                            (id(value), member), _attribute(f"{value.__name__}.{member}", value, member)
                        )
                self._search(value.__bases__)
        elif isinstance(value, MethodType | partial):
            self._search(getattr(value, "func", None) or value.__func__)  # type: ignore[union-attr]
        elif isinstance(value, list | tuple | dict):
            for item in list(value.values() if isinstance(value, dict) else value)[:_MAX_ITEMS]:
                self._search(item, name)
        elif is_record(value):
            self._search(type(value))
            for member, item in list(vars(value).items()):
                is_ours = not _is_library(type(value).__module__)
                if name is not None and (
                    is_ours or isinstance(item, GENERATORS) or member in ("_np_random", "spaces")
                ):
                    self._add((id(value), member), _item(f"{name}.{member}", vars(value), member))
                elif name is None:
                    self._search(item)

    def _search_function(self, function: FunctionType) -> None:
        namespace = function.__globals__
        if _is_library(namespace.get("__name__", "")):
            return
        self._namespaces[id(namespace)] = namespace
        names = set(_names_in(function.__code__))
        if "type" in names and names & {"int", "float"}:
            self._compare_types.add(id(namespace))
        for name in namespace.keys() & names:
            self._add((id(namespace), name), _item(name, namespace, name), names)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._add((id(cell), name), _attribute(name, cell, "cell_contents"), names)
        if function.__defaults__:
            defaults = _attribute(f"a default argument of {function.__qualname__}", function, "__defaults__")
            self._add((id(function), "__defaults__"), defaults)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _replacement(value: Any, generators: list[Any]) -> Any:
    """What should stand in for a generator, for a method of one, or for a function that makes one."""
    if isinstance(value, GENERATORS):
        return stand_in_for(value, generators)
    if isinstance(value, MethodType | BuiltinMethodType) or type(value).__name__ == "method":
        if isinstance(value.__self__, GENERATORS):
            return getattr(stand_in_for(value.__self__, generators), value.__name__)
    elif type(value) is tuple and any(isinstance(item, GENERATORS) for item in value):
        return tuple(_replacement(item, generators) or item for item in value)
    elif value is _SEED:
        return generators[1].seed
    elif any(value is seeder for seeder in _SEEDERS):
        unseeded = [generators[0], (generators[0], 0), *generators[1:]][_SEEDERS.index(value)]
        members = {"original": value, "make": lambda seed=None: unseeded if seed is None else value(seed)}
        return _Impostor(value.__name__, (), members)
    return None


class _Impostor(type):
    """Stands in for a function or a class, also in `isinstance` and as a dtype."""

    original: Any
    make: Callable[..., Any]

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls.make(*arguments, **keywords)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.original)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.original, name)


class _Float(metaclass=_Impostor):
    original, dtype = float, np.dtype(float)

    @staticmethod
    def make(value: Any = 0.0) -> Any:
        return value if type(value) in (Uniform, Counter, Unread, Hidden) else float(value)


class _Int(metaclass=_Impostor):
    original, dtype = int, np.dtype(int)

    @staticmethod
    def make(value: Any = 0, *base: int) -> Any:
        return value if type(value) in (Counter, Unread, Hidden) else int(value, *base)
