"""How code gets compiled: small `inline` functions, joined into a `Kernel` that Python calls.

Compiled code allocates nothing and checks no index. Callers pass in the outputs and check the inputs.
All that leans on Numba's private parts is in this file.
"""

import gc
import linecache
import operator
import re
import traceback
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.ir import Loc
from numba.core.types import containers
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    register_jitable,
    register_model,
    typeof_impl,
    unbox,
)

from gym_mc.digest import digest, ingredients

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's reference counting, handing arrays from function to function costs nothing.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_OWN_PACKAGES = ("gym_mc.", "mc_agents.")
_ALLOCATION = "Only accept returning of array passed into the function as argument"

_registered: set[Any] = set()


class CompileError(TypeError):
    """A function cannot be compiled. The message says which, where and why."""


class _PartLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The code of a function that only compiled code calls.

    The kernel that it joins is optimised and turned into machine code as a whole. Doing that for each part
    too would take about half of the time spent compiling.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PartCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "part"), *rest)
        # Numba finds a compiled function by this object, which nobody calls. It must be a built-in, and new.
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=lambda *_: [].append)


def inline(function: Function) -> Function:
    """Let compiled code call this function."""
    return _register(function, forceinline=True)


def outline(function: Function) -> Function:
    """Like `inline`, for a long or rarely called function that would crowd a hot loop."""
    return _register(function)


def is_compilable(function: Any) -> bool:
    """Whether compiled code can call it."""
    return function in _registered or not isinstance(function, FunctionType)


def _register(function: Function, **options: Any) -> Function:
    _registered.add(function)
    # A user's function may print, which needs all that Numba normally builds.
    if function.__module__.startswith(_OWN_PACKAGES):
        options["pipeline_class"] = _PartCompiler
    return cast(Function, register_jitable(**options, **_OPTIONS)(function))


def _prefetch(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])

    return types.void(types.intp), generate


def _high_product(context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, factors: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in factors))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


class _Bundle(containers.NamedTuple):  # type: ignore[misc]
    """A named tuple that passes between functions as one value, where Numba would pass dozens."""


@register_model(_Bundle)
class _BundleModel(models.TupleModel):  # type: ignore[misc]
    get_argument_type = get_return_type = models.TupleModel.get_value_type
    as_argument = from_argument = as_return = from_return = lambda self, builder, value: value


def _bundle(context: Any, kind: Any, members: Any) -> Any:
    result = _Bundle(tuple(members), kind.instance_class)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_tuple(builder, result, cgutils.unpack_tuple(builder, arguments[1]))

    return result(kind, members), generate


def _rows_of(context: Any, arrays: Any, index: Any) -> Any:
    rows = [array.copy(ndim=array.ndim - 1) for array in arrays]
    result = containers.BaseTuple.from_types(rows, getattr(arrays, "instance_class", None))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = (
            context.get_function(operator.getitem, row(array, types.intp))(builder, (value, arguments[1]))
            for row, array, value in zip(
                rows, arrays, cgutils.unpack_tuple(builder, arguments[0]), strict=True
            )
        )
        return context.make_tuple(builder, result, list(values))

    return result(arrays, types.intp), generate


def _zero(context: Any, arrays: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        members = zip(
            getattr(arrays, "fields", ()), arrays, cgutils.unpack_tuple(builder, arguments[0]), strict=True
        )
        for name, kind, value in members:
            if name in arrays.instance_class.kept:
                continue
            view = context.make_array(kind)(context, builder, value)
            size = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
            # A size known when compiling becomes plain stores, where any other is a call.
            with builder.if_else(builder.icmp_signed("==", view.nitems, size.type(1)), likely=True) as (
                one,
                many,
            ):
                with one:
                    cgutils.memset(builder, view.data, size, 0)
                with many:
                    cgutils.memset(builder, view.data, builder.mul(view.nitems, size), 0)

    return types.void(arrays), generate


class Packed(int):
    """Arguments that many calls share, laid out once, since converting each array costs more than a step.

    A kernel takes this as one argument, and `unpack` gives it the tuple. The arrays stay shared with Python.
    """

    values: tuple[Any, ...]
    _words: Any

    def __new__(cls, *values: Any) -> "Packed":
        words = array("q", _words_of(values))
        packed = super().__new__(cls, words.buffer_info()[0])
        packed.values, packed._words = values, words
        return packed

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, self.values  # an address means nothing in a copy


def _words_of(value: Any) -> list[int]:
    if isinstance(value, tuple):
        return [word for member in value for word in _words_of(member)]
    if isinstance(value, np.ndarray):
        return [value.ctypes.data, *value.shape, *value.strides]
    return [operator.index(value)]


class _PackedType(types.Opaque):
    def __init__(self, contents: Any) -> None:
        super().__init__(f"Packed{_spelt_out(contents)}")
        self.contents = contents

    @property
    def key(self) -> Any:
        return self.contents


register_model(_PackedType)(models.OpaqueModel)
typeof_impl.register(Packed)(lambda packed, _: _PackedType(numba.typeof(packed.values)))
unbox(_PackedType)(lambda _, packed, c: NativeValue(c.pyapi.long_as_voidptr(packed)))


def _unpack(context: Any, packed: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.bitcast(arguments[0], ir.IntType(64).as_pointer())
        words = (builder.load(cgutils.gep(builder, first, index)) for index in count())

        def load(kind: Any) -> Any:
            if isinstance(kind, containers.BaseTuple):
                return context.make_tuple(builder, kind, [load(member) for member in kind])
            if not isinstance(kind, types.Array):
                return context.cast(builder, next(words), types.int64, kind)
            view = context.make_array(kind)(context, builder)
            data = builder.inttoptr(next(words), view.data.type)
            shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
            size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
            context.populate_array(view, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
            return view._getvalue()

        return load(packed.contents)

    return packed.contents(packed), generate


# unpack(packed) is the tuple of a `Packed`'s arrays, integers and tuples of them.
unpack = intrinsic(_unpack)
# prefetch(address) asks for memory that will be read soon. Any address is safe.
prefetch = intrinsic(_prefetch)
# high_product(a, b) is a * b // 2**64, for unsigned integers.
high_product = intrinsic(_high_product)
# rows_of(arrays, i) is a named tuple like `arrays`, with row i of each.
rows_of = intrinsic(_rows_of)
# bundle(Kind, members) is Kind(*members). It may hold records, and functions that take it compile sooner.
bundle = intrinsic(_bundle)
# zero(arrays) fills the contiguous arrays of a named tuple with zeros, but those its class calls `kept`.
zero = intrinsic(_zero)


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
            with _compiling():
                self._compiled.setdefault(signature, self._compile(signature))
        return self._compiled[signature][1]

    def _compile(self, signature: tuple[Any, ...]) -> tuple[Any, Callable[..., Any]]:
        source = self._function
        function = FunctionType(source.__code__, source.__globals__, closure=source.__closure__)
        parts = ingredients(source)
        name = digest(
            [*parts, repr((_spelt_out(signature), _OPTIONS, self._nogil, numba.config.BOUNDSCHECK))]
        )
        # Numba misses edits to callees, and two processes saving variants of one function can swap their
        # files. A name of its own for each variant of each version of the code rules out both.
        function.__qualname__ = f"{source.__name__}_{name}"
        dispatcher = numba.njit(nogil=self._nogil, **_OPTIONS)(function)
        if name is not None:
            with suppress(RuntimeError):  # there is no folder to write to
                dispatcher._cache = _DiskCache(function)
        try:
            return dispatcher, dispatcher.compile(signature)
        except (NumbaError, KeyError) as error:
            if explanation := _explain(_report(error), parts):
                raise CompileError(explanation) from None
            raise


def _spelt_out(kinds: Any) -> list[Any]:
    """Types as text, with the names of tuples' fields, which Numba's own text leaves out."""
    return [
        (
            getattr(kind, "fields", ()),
            getattr(getattr(kind, "instance_class", None), "kept", ()),
            _spelt_out(kind),
        )
        if isinstance(kind, containers.BaseTuple)
        else str(kind)
        for kind in kinds
    ]


class _DiskCache(FunctionCache):  # type: ignore[misc]
    """A cache whose failures cost only the time to compile again."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return codegen.magic_tuple()  # the processor; the function's name says all else

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be flushed
            super().save_overload(signature, code)


@contextmanager
def _compiling() -> Iterator[None]:
    """Set NUMBA_DISABLE_JIT aside, since records and intrinsics mean nothing to the interpreter.

    The garbage collector waits too: it would spend an eighth of the time going over the compiler's objects.
    """
    with global_compiler_lock:
        jit_disabled, collecting = numba.config.DISABLE_JIT, gc.isenabled()
        numba.config.DISABLE_JIT = False
        gc.disable()
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = jit_disabled
            if collecting:
                gc.enable()


def _report(error: Exception) -> str:
    """Numba's account of a failure. It gives none of a missing field, but its frames know the line."""
    if isinstance(error, NumbaError):
        return str(error)
    owners = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
    places = [owner.loc for owner in reversed(owners) if isinstance(getattr(owner, "loc", None), Loc)]
    lines = (f'File "{place.filename}", line {place.line}' for place in places)
    return "\n".join([f"There is no field or setting named {error}.", *lines])


def _explain(report: str, parts: list[Any]) -> str | None:
    """The line of a user's function that Numba's report comes down to, and the reason that it gives."""
    functions = [
        part
        for part in parts
        if isinstance(part, FunctionType) and not part.__module__.startswith(_OWN_PACKAGES)
    ]
    report = re.sub(r"\x1b\[\d+m", "", report)
    # The report nests, with the innermost call first.
    for place in re.finditer(r'(?:File "|at )([^"\n]+?)(?:", line | \()(\d+)', report):
        for function in functions:
            code, line = function.__code__, int(place[2])
            if Path(code.co_filename).name == Path(place[1]).name and line in (
                n for *_, n in code.co_lines()
            ):
                reason = re.split(r"Failed in nopython mode pipeline.*\n", report[: place.start()])[-1]
                reason = " ".join(re.split(r"There are \d+ candidate|During: |File \"", reason)[0].split())
                reason = reason.replace(
                    _ALLOCATION, "Compiled code cannot make arrays: declare them in `memory`"
                )
                reason = re.sub(r"Learner\(.*\)|Record\(.*?\)", "...", reason)[:300]
                text = linecache.getline(code.co_filename, line).strip()
                return (
                    f"{function.__name__} cannot be compiled, at line {line} of {code.co_filename}:\n"
                    f"    {text}\n{reason}"
                )
    return None
