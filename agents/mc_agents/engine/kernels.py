"""Compile an algorithm's rules into something that Python can call."""

from collections.abc import Callable
from typing import Any

from gym_mc.jit import Kernel
from mc_agents.rules.base import Learner

KernelMaker = Callable[..., Callable[..., Any]]

_machine_code: dict[tuple[Any, ...], Callable[..., Any]] = {}


def machine_code(
    make: KernelMaker, variant: tuple[Any, ...], learner: Learner, *examples: Any, nogil: bool = False
) -> Callable[..., Any]:
    """`make(*variant)` compiled for `(learner, *examples)`, found again at the cost of one look-up.

    The variant and the learner's types must between them fix the types of the examples.
    """
    Q, V, settings, _, _, _, _, actions, memory, episode = learner
    key = make, variant, nogil, Q.dtype, V.dtype, settings.dtype, type(actions), type(memory), type(episode)
    code = _machine_code.get(key)
    if code is None:
        code = _machine_code[key] = Kernel(make(*variant), nogil=nogil).typed_for(learner, *examples)
    return code
