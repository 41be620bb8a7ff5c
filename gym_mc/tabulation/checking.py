"""Check a model against episodes of the environment itself, played with real generators."""

import math
from random import Random
from typing import Any

import numpy as np

from gym_mc.model import Model
from gym_mc.spaces import Flags, indexer_for
from gym_mc.tabulation.errors import CannotTabulate
from gym_mc.tabulation.observations import Observations
from gym_mc.tabulation.reduction import successors

_LONGEST_EPISODE = 1_000
# A correct model fails a test of frequencies with probability at most 2 * exp(-_STRICTNESS).
_STRICTNESS = 21


class _Surprise:
    """Sums how far two scores of each outcome are from their means: its probability, and its rank."""

    def __init__(self) -> None:
        self._errors, self._variances = [0.0, 0.0], [0.0, 0.0]

    def add(self, probabilities: list[float], outcome: int) -> None:
        if len(probabilities) == 1:
            return
        ranks = [index / len(probabilities) for index in range(len(probabilities))]
        for test, scores in enumerate((probabilities, ranks)):
            mean = sum(map(float.__mul__, probabilities, scores))
            self._errors[test] += scores[outcome] - mean
            self._variances[test] += sum(
                p * (s - mean) ** 2 for p, s in zip(probabilities, scores, strict=True)
            )

    def is_too_great(self) -> bool:
        """By Freedman's inequality."""
        bounds = (math.sqrt(2 * _STRICTNESS * variance) + 2 * _STRICTNESS / 3 for variance in self._variances)
        return any(abs(error) > bound for error, bound in zip(self._errors, bounds, strict=True))


def check(
    env: Any,
    observations: Observations,
    model: Model,
    truncates: Flags,
    limits: tuple[int | None, int | None],
    steps: int,
) -> None:
    """Play random actions, and refuse if the model gives what happens no chance, or the wrong chances.

    Args:
        env: The environment.
        observations: The numbers that the model gives observations.
        model: The model.
        truncates: For each state, whether entering it truncates the episode.
        limits: The model's time limit, and that of the wrappers which `env` is without.
        steps: How many steps to play.
    """
    rng, actions, surprise = Random(0), indexer_for(env.action_space), _Surprise()
    looks, (limit, outer_limit) = model.observation * 2 + truncates, limits
    starts: dict[Any, dict[int, float]] = {}
    for state in np.flatnonzero(model.initial).tolist():
        starts.setdefault((looks.item(state), 0.0, False), {})[state] = model.initial.item(state)

    def belief_after(
        possible: dict[Any, dict[int, float]], shown: Any, event: str
    ) -> list[tuple[int, float]]:
        if shown not in possible:
            what = event.format(observations.values[shown[0] // 2])
            raise mismatch(f"In a real episode, {what}, which the model says cannot happen.")
        probabilities = [sum(weights.values()) for weights in possible.values()]
        surprise.add(probabilities, outcome := list(possible).index(shown))
        return [(state, weight / probabilities[outcome]) for state, weight in possible[shown].items()]

    while steps > 0:
        belief = belief_after(starts, (2 * observations.number(env.reset()[0]), 0.0, False), "reset gave {}")
        steps -= 1
        for step in range(1, min(limit or _LONGEST_EPISODE, steps) + 1):
            steps -= 1
            # Without masks in `looks` a belief may hold states that allow different actions.
            legal = (
                range(model.n_actions)
                if model.legal is None
                else np.flatnonzero(model.legal[[state for state, _ in belief]].all(axis=0)).tolist()
            )
            if not legal:
                break
            action = rng.choice(legal)
            observation, reward, terminated, truncated, _ = env.step(actions.element(action))
            is_cut, ends = bool(truncated and not terminated), bool(terminated or truncated)
            possible = successors(model, looks, belief, action)
            shown = 2 * observations.number(observation) + is_cut, float(reward), ends
            if step == limit and not terminated:
                if not truncated and limit != outer_limit:
                    raise mismatch(f"A real episode went on after step {limit}, where the model ends it.")
                if shown not in possible:
                    shown = shown[0] - is_cut, shown[1], False
            event = f"step {step} with action {action} gave {{}}, {reward=}, {terminated=}, {truncated=}"
            belief = belief_after(possible, shown, event)
            if ends:
                break
    if surprise.is_too_great():
        raise mismatch("Real episodes have their outcomes at other rates than the model says.")


def mismatch(finding: str) -> CannotTabulate:
    return CannotTabulate(
        f"{finding} The environment has state outside its attributes, or takes chance from somewhere other "
        "than the generators of NumPy and random."
    )
