"""Compile an algorithm's rules into something that Python can call, and the questions all agents answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import Kernel
from gym_mc.spaces import Indices
from mc_agents.rules.actions import leader, tried_value
from mc_agents.rules.base import Learner, Rules, opened

KernelMaker = Callable[..., Callable[..., Any]]

_machine_code: dict[tuple[Any, ...], Callable[..., Any]] = {}


def machine_code(
    make: KernelMaker, variant: tuple[Any, ...], learner: Learner, *examples: Any, nogil: bool = False
) -> Callable[..., Any]:
    """`make(*variant)` compiled for `(learner, *examples)`, found again at the cost of one look-up."""
    key = (make, variant, learner.Q.dtype, learner.V.dtype, learner.settings.dtype, type(learner.actions))
    code = _machine_code.get(key)
    if code is None:
        code = _machine_code[key] = Kernel(make(*variant), nogil=nogil).typed_for(learner, *examples)
    return code


def sampled_actions(rules: Rules) -> Callable[..., None]:
    sample = rules.policy.sample

    def sample_each(learner: Learner, states: Indices, actions: Indices) -> None:
        agent = opened(learner)
        for row in range(len(states)):
            actions[row] = sample(agent, states[row])

    return sample_each


def greedy_actions(rules: Rules) -> Callable[..., None]:
    def choose_each(learner: Learner, states: Indices, actions: Indices) -> None:
        for row in range(len(states)):
            actions[row] = leader(tried_value, learner, states[row])[0]

    return choose_each


def policy_rows(rules: Rules) -> Callable[..., None]:
    probabilities = rules.policy.probabilities
    assert probabilities is not None

    def fill_each(learner: Learner, states: Indices, rows: NDArray[np.float64]) -> None:
        agent = opened(learner)
        for row in range(len(states)):
            probabilities(agent, states[row], rows[row])

    return fill_each
