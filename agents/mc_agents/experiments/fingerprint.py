"""A hash of settings that is the same in every process, and changes when a user's function does."""

import sys
from functools import cache, cached_property
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

from gym_mc.digest import named_by

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_OWN_PACKAGES = {"gym_mc", "mc_agents"}
# Where each keeps the function that it decorates.
_DECORATORS: dict[type, str] = {
    staticmethod: "__func__",
    classmethod: "__func__",
    property: "fget",
    cached_property: "func",
    type(cache(len)): "__wrapped__",
}


def fingerprint(value: Any) -> str:
    """Hash anything that could be sent to a worker. Nothing is ever unpickled."""
    try:
        return str(_Hasher("sha256").hash(value))
    except (PicklingError, TypeError) as error:
        raise TypeError(
            f"These settings cannot be told from others, so runs cannot be kept: {error}"
        ) from None


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """Pickle knows code by name alone, which would make every lambda the same."""

    def reducer_override(self, value: Any) -> Any:
        if value is not tuple and isinstance(value, FunctionType | CodeType | ModuleType | type):
            # Given as state, a description may lead back to the value that it describes.
            return tuple, (), _description(value)
        if isinstance(value, frozenset):  # its order differs between processes, and joblib sorts only sets
            return tuple, (), [sorted(map(fingerprint, value))]
        if value is sys.stdout or value is sys.stderr:
            return tuple, ()
        for kind, attribute in _DECORATORS.items():
            if isinstance(value, kind):
                return tuple, (), [getattr(value, attribute)]
        return NotImplemented


def _description(value: Any) -> list[Any]:
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    module = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
    version = _library_version(module)
    parts = [module, getattr(value, "__qualname__", ""), version]
    if isinstance(value, FunctionType):
        # A library's own function may have been made around the user's values, as SB3's schedules are.
        named = named_by(value) if version is None or value.__closure__ else ()
        parts += [value.__code__, value.__kwdefaults__, list(named)]
    elif version is None and isinstance(value, type):
        members = vars(value).items()
        parts.append(getattr(value, "__bases__", ()))
        parts.append({name: member for name, member in members if _is_authored(name, member)})
    return parts


def _library_version(module: str) -> str | None:
    """The version that stands for an installed module's code, or None for code that a user may edit."""
    name = module.partition(".")[0]
    package = sys.modules.get(name)
    folders = Path(getattr(package, "__file__", None) or "").parts
    if name in sys.stdlib_module_names or name in _OWN_PACKAGES or _LIBRARY_FOLDERS.intersection(folders):
        return str(getattr(package, "__version__", ""))
    return None


def _is_authored(name: str, member: Any) -> bool:
    """Whether a member of a class is more than Python's own bookkeeping."""
    return isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
