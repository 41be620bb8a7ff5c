"""Name a function by what it does, so that code compiled from it can be found again and is never stale.

The name comes from the functions as they are in memory. Their files may have been edited since.
"""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

# What these packages' functions do is fixed by their versions.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_CHANGED = object()

_first_seen: WeakKeyDictionary[FunctionType, list[Any]] = WeakKeyDictionary()


def ingredients(function: FunctionType) -> list[Any]:
    """The function, and every function and constant that it names, however deep."""
    parts: list[Any] = [function]
    opened: set[Any] = set()
    for part in parts:  # the list grows as it is read
        if type(part) is tuple or hasattr(type(part), "_fields"):
            parts.extend(map(_unwrapped, part))
        elif isinstance(part, FunctionType) and not _in_library(part) and part not in opened:
            opened.add(part)
            named = [_unwrapped(value) for value in named_by(part)]
            # Numba keeps the constants that it first saw, so after a change nobody can say which are in use.
            state = [
                id(value) if isinstance(value, FunctionType | tuple) else _text(value) for value in named
            ]
            parts.extend(named if _first_seen.setdefault(part, state) == state else [*named, _CHANGED])
    return parts


def digest(parts: list[Any]) -> str | None:
    """A name for these ingredients, or None if one is of a kind that cannot be told from its variants."""
    texts = [_text(part) for part in parts]
    return None if None in texts else hashlib.sha256(repr(texts).encode()).hexdigest()[:24]


def _unwrapped(value: Any) -> Any:
    """The Python function behind one of Numba's dispatchers or intrinsics."""
    return getattr(value, "__wrapped__", value) if _in_library(type(value)) else value


def _in_library(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(module).partition(".")[0] in _LIBRARIES


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def named_by(function: FunctionType) -> Iterator[Any]:
    """The globals, closure variables and defaults that a function reads."""
    names = [name for code in _codes(function.__code__) for name in code.co_names]
    instructions = (each for code in _codes(function.__code__) for each in dis.get_instructions(code))
    read = dict.fromkeys(each.argval for each in instructions if each.opname == "LOAD_GLOBAL")
    values = [function.__globals__[name] for name in read if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            values.append(cell.cell_contents)
    modules = set()
    for value in values:  # the list grows with what is read from modules, as in `constants.RATE`
        if isinstance(value, ModuleType) and not _in_library(value) and value not in modules:
            modules.add(value)
            values.extend(vars(value)[name] for name in names if name in vars(value))
        yield value
    yield function.__defaults__


def _text(part: Any) -> str | None:
    if isinstance(part, np.ndarray):
        return f"{part.dtype} {part.shape} {hashlib.sha256(part.tobytes()).hexdigest()}"
    if isinstance(part, int | float | complex | str | np.generic | np.dtype | None):
        return repr(part)
    if isinstance(part, ModuleType | np.ufunc):
        return part.__name__
    if isinstance(part, tuple):
        return f"{len(part)} {getattr(part, '_fields', '')}"
    if not (inspect.isroutine(part) or isinstance(part, type) or (callable(part) and _in_library(part))):
        return None
    name = f"{part.__module__} {getattr(part, '__qualname__', None)}"
    if _in_library(part):
        return name if hasattr(part, "__qualname__") else None
    if isinstance(part, FunctionType):
        return f"{name} {[_instructions(code) for code in _codes(part.__code__)]}"
    if part.__module__ == "gym_mc.jit":  # a type that an intrinsic makes
        return name
    return f"{name} {part._fields} {part._field_defaults}" if hasattr(part, "_fields") else None


def _instructions(code: CodeType) -> tuple[Any, ...]:
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    return code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, code.co_argcount, constants
