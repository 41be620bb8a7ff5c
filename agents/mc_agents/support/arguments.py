"""Check keyword arguments against the class that they are meant for."""

import inspect
from collections.abc import Mapping
from typing import Any


def check_arguments(kind: type, options: Mapping[str, Any]) -> None:
    """Refuse a name that the class does not take, listing those that it does, and check the switches."""
    parameters = inspect.signature(kind).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if not takes_any and (unknown := options.keys() - parameters.keys()):
        known = sorted(each for each in parameters if each not in ("env", "seed") and each[0] != "_")
        raise TypeError(f"{kind.__name__} has no option {min(unknown)!r}. Choose from {', '.join(known)}.")
    check_switches(kind, options)


def check_switches(kind: type, options: Mapping[str, Any]) -> None:
    """Refuse text for an argument that is true or false, since any text would count as true."""
    for name, parameter in inspect.signature(kind).parameters.items():
        if isinstance(parameter.default, bool) and isinstance(options.get(name), str):
            raise ValueError(f"{name} must be true or false, not {options[name]!r}.")
