"""How code gets compiled: small `inline` functions, joined into a `Kernel` that Python calls.

Compiled code allocates nothing and checks no index. Callers pass in the outputs and check the inputs.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's reference counting, handing arrays from function to function costs nothing.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_OWN_PACKAGES = ("gym_mc.", "mc_agents.")


def inline(function: Function) -> Function:
    """Let compiled code call this function."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def _prefetch(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])

    return numba.void(numba.intp), generate


# prefetch(address) asks for memory that will be read soon. Any address is safe.
prefetch = intrinsic(_prefetch)


class Kernel:
    """A function that is compiled on first use and cached on disk. Use it as a decorator.

    Args:
        function: What to compile.
        nogil: Let other threads run meanwhile, which adds a little to each call.
    """

    def __init__(self, function: Callable[..., Any], *, nogil: bool = False) -> None:
        self._function = cast(FunctionType, function)
        self._nogil = nogil
        self._compiled: dict[tuple[Any, ...], tuple[Any, Callable[..., Any]]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.typed_for(*arguments)(*arguments)

    def typed_for(self, *examples: Any) -> Callable[..., Any]:
        """The machine code for arguments like these, to call without the cost of finding their types.

        It trusts every call to pass the same dtypes, dimensions and memory layouts.
        """
        signature = tuple(map(numba.typeof, examples))
        if signature not in self._compiled:
            self._compiled.setdefault(signature, self._compile(signature))
        return self._compiled[signature][1]

    def _compile(self, signature: tuple[Any, ...]) -> tuple[Any, Callable[..., Any]]:
        source = self._function
        function = FunctionType(source.__code__, source.__globals__, closure=source.__closure__)
        parts = _ingredients(source)
        # Numba misses edits to callees, and two processes saving variants of one function can swap their
        # files. A name of its own for each variant of each version of the source rules out both.
        digest = hashlib.sha256(repr([*map(_identity, parts), *map(str, signature)]).encode()).hexdigest()
        function.__qualname__ = f"{source.__name__}_{digest[:20]}"
        dispatcher = numba.njit(nogil=self._nogil, **_OPTIONS)(function)
        if all(part.__module__.startswith(_OWN_PACKAGES) for part in parts if inspect.isfunction(part)):
            with suppress(RuntimeError):  # there is no folder to write to
                dispatcher.enable_caching()
        with suppress(OSError):  # the disk is full; the second call finds the code in memory
            dispatcher.compile(signature)
        return dispatcher, dispatcher.compile(signature)


def _ingredients(function: FunctionType) -> list[Any]:
    """The function, and every function and constant that it names, however deep."""
    parts: list[Any] = [function]
    for part in parts:  # the list grows as it is read
        if isinstance(part, FunctionType):
            named = inspect.getclosurevars(part)
            for _, value in sorted({**named.globals, **named.nonlocals}.items()):
                value = getattr(value, "py_func", value)
                if isinstance(value, int | float | None) or (
                    inspect.isfunction(value) and value not in parts
                ):
                    parts.append(value)
    return parts


def _identity(part: Any) -> str:
    if inspect.isfunction(part) and part.__module__.startswith(_OWN_PACKAGES):
        return f"{part.__qualname__} {_file_digest(part.__code__.co_filename)}"
    return repr(part)


@cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
