"""Import the packages that only reading a log needs."""

from importlib import import_module
from types import ModuleType


def import_extra(name: str) -> ModuleType:
    """Import a package of the `logs` extra."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(f"Reading this log needs {name}: install gym-mc's logs extra.") from error
