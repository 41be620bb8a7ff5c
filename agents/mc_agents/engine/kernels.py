"""Compile an algorithm's rules into something that Python can call."""

from collections.abc import Callable
from typing import Any

from gym_mc.jit import Kernel, Packed
from mc_agents.rules.base import Learner

KernelMaker = Callable[..., Callable[..., Any]]

_machine_code: dict[tuple[Any, ...], Callable[..., Any]] = {}


def machine_code(
    make: KernelMaker,
    variant: tuple[Any, ...],
    learner: Learner | Packed,
    *examples: Any,
    nogil: bool = False,
) -> Callable[..., Any]:
    """`make(*variant)` compiled for `(learner, *examples)`, found again at the cost of one look-up.

    The learner may be the first of some `Packed` arguments. The variant and the learner's types must between
    them fix the types of the rest.
    """
    Q, V, settings, _, _, _, _, actions, memory, episode = (
        learner.values[0] if isinstance(learner, Packed) else learner
    )
    key = (
        make,
        variant,
        nogil,
        Q.dtype,
        V.dtype,
        settings.dtype,
        len(actions) if type(actions) is tuple else 0,
        type(memory),
        type(episode),
    )
    code = _machine_code.get(key)
    if code is None:
        code = _machine_code[key] = Kernel(make(*variant), nogil=nogil).typed_for(learner, *examples)
    return code
