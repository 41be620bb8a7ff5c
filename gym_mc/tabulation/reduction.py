"""Make a model smaller without changing the distribution of its episodes."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.envs.finite_mdp.completion import gathered
from gym_mc.model import Model, outcome_arrays
from gym_mc.spaces import Flags, Indices

# The probability of each hidden state, given all that an agent has seen.
Belief = tuple[tuple[int, float], ...]

# Probabilities are compared in these parts of 1. Few factors of 2, since each wastes a bit of the hash.
_UNITS = 2**4 * 3**8 * 5**6 * 7**2 * 11 * 13


def appearances(model: Model, truncates: Flags) -> Indices:
    """A number for each state, equal where nothing that `step` returns could tell two states apart."""
    looks = model.observation * 2 + truncates
    if model.legal is not None:
        masks = np.unique(np.packbits(model.legal, axis=1), axis=0, return_inverse=True)[1].ravel()
        looks = looks * (masks.max() + 1) + masks
    return np.unique(looks, return_inverse=True)[1]


def equivalent_states(model: Model, truncates: Flags) -> Indices:
    """A number for each state, equal where two look alike and have the same future (bisimulation)."""
    group = appearances(model, truncates)
    # Whole numbers add up to the same in any order, as floats do not.
    weight = np.maximum(np.round(model.probability * _UNITS), 1).astype(np.uint64)
    action = (model.pair % model.n_actions).astype(np.uint64)
    label = _mixed(_mixed((model.reward + 0.0).view(np.uint64)) + action * np.uint64(2) + model.terminated)
    while (n_groups := group.max() + 1) < model.n_states:
        names = _mixed(group.astype(np.uint64) + np.uint64(1))
        future = np.add.reduceat(
            weight * _mixed(label + names[model.next_state]), model.offsets[: -1 : model.n_actions]
        )
        group = np.unique(future + names, return_inverse=True)[1]
        if group.max() + 1 == n_groups:
            break
    return group


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64, as a hash."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def merged(model: Model, truncates: Flags, group: Indices) -> tuple[Model, Flags]:
    """The model with one state for each group, in the order of their first members."""
    first = np.unique(group, return_index=True)[1]
    if len(first) == model.n_states:
        return model, truncates
    kept = np.sort(first)
    place = kept.searchsorted(first)[group]
    rows = kept[:, None] * model.n_actions + np.arange(model.n_actions)
    columns = model.offsets, model.probability, place[model.next_state], model.reward, model.terminated
    outcomes = gathered(rows, columns, np.zeros(len(kept), bool))
    legal = None if model.legal is None else model.legal[kept]
    initial: Any = np.bincount(place, model.initial)
    return Model(model.n_actions, model.observation[kept], initial, *outcomes, legal=legal), truncates[kept]  # type: ignore[misc]


def averaged(model: Model, truncates: Flags) -> tuple[Model, Flags]:
    """The model whose states are beliefs, if it is no larger.

    A card that is dealt face down is then drawn when it is turned over. An exact answer cannot peek at it,
    and a chosen start does not fix it.
    """
    looks = appearances(model, truncates)
    if not _hides_a_draw(model, looks):
        return model, truncates
    number: dict[Belief, int] = {}
    beliefs: list[Belief] = []

    def state_of(weights: dict[int, float]) -> tuple[float, int]:
        total = sum(weights.values())
        belief = tuple(sorted((state, weight / total) for state, weight in weights.items()))
        key = tuple((state, float(f"{share:.11e}")) for state, share in belief)
        if number.setdefault(key, len(beliefs)) == len(beliefs):
            beliefs.append(belief)
        return total, number[key]

    starts: dict[int, dict[int, float]] = defaultdict(dict)
    for state in np.flatnonzero(model.initial).tolist():
        starts[looks[state]][state] = model.initial.item(state)
    first = list(map(state_of, starts.values()))
    pairs, work = [], 0
    for belief in beliefs:
        for action in range(model.n_actions):
            seen = successors(model, looks, belief, action)
            pairs.append([(*state_of(weights), *shown[1:]) for shown, weights in seen.items()])
            work += sum(map(len, seen.values()))
        if len(beliefs) > model.n_states or work > 4 * len(model.reward) + 100_000:
            return model, truncates
    initial: Any = np.bincount([state for _, state in first], [share for share, _ in first], len(beliefs))
    member = [belief[0][0] for belief in beliefs]
    legal = None if model.legal is None else model.legal[member]
    smaller = Model(model.n_actions, model.observation[member], initial, *outcome_arrays(pairs), legal=legal)
    return merged(smaller, truncates[member], equivalent_states(smaller, truncates[member]))


def successors(model: Model, looks: Indices, belief: Any, action: int) -> dict[Any, dict[int, float]]:
    """For each `(appearance, reward, terminated)` that can follow, the probability of each state with it."""
    seen: dict[Any, dict[int, float]] = {}
    for state, share in belief:
        pair = state * model.n_actions + action
        rows = slice(model.offsets.item(pair), model.offsets.item(pair + 1))
        following = model.next_state[rows]
        shown = zip(
            looks[following].tolist(),
            model.reward[rows].tolist(),
            model.terminated[rows].tolist(),
            strict=True,
        )
        for key, to, probability in zip(
            shown, following.tolist(), model.probability[rows].tolist(), strict=True
        ):
            weights = seen.setdefault(key, {})
            weights[to] = weights.get(to, 0.0) + share * probability
    return seen


def _hides_a_draw(model: Model, looks: Indices) -> bool:
    """Whether a reset or a step can lead to either of two states that look alike."""
    starts, goes_on = np.flatnonzero(model.initial), ~model.terminated
    if looks.max() + 1 == model.n_states:
        return False
    row = np.concatenate([np.zeros(len(starts), np.int64), model.pair[goes_on] + 1]) * model.n_states
    states = np.concatenate([starts, model.next_state[goes_on]])
    return len(np.unique(row + states)) > len(np.unique(row + looks[states]))


def with_time_limit(model: Model, truncates: Flags, limit: int | None) -> tuple[Model, Flags, int | None]:
    """Turn truncation into a time limit, if it comes to all episodes at the same step."""
    cuts, sources = truncates[model.next_state], model.pair // model.n_actions
    reached, steps, seen = model.initial > 0, 1, np.zeros(model.n_states, bool)
    while truncates.any() and (reached & ~seen).any():
        taken = reached[sources]
        goes_on = taken & ~model.terminated
        if steps == limit or (cuts & taken).any():
            if goes_on.any() and steps != limit:
                break
            # The truncating states are final, so that nothing follows even without the limit.
            terminated = model.terminated & (~cuts | truncates[sources])
            return replace(model, terminated=terminated), np.zeros_like(truncates), steps
        seen |= reached
        reached, steps = np.bincount(model.next_state[goes_on], minlength=model.n_states) > 0, steps + 1
    return model, truncates, limit
