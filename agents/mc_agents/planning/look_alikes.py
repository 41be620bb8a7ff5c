"""Where a search should start, when an observation may stand for several states."""

import numpy as np

from gym_mc.model import Model
from gym_mc.spaces import Floats, Indices

_LONGEST_WALK = 1000
_DRAWS = 2**14


def has_look_alikes(model: Model) -> bool:
    return bool(np.bincount(model.observation[model.decision_states]).max() > 1)


def expected_visits(model: Model, time_limit: int) -> Floats:
    """How often an episode of random legal actions is in each state."""
    legal = np.ones((model.n_states, model.n_actions)) if model.legal is None else model.legal
    policy = (legal / legal.sum(axis=1, keepdims=True)).ravel()
    flow, source = policy[model.pair] * model.probability * ~model.terminated, model.pair // model.n_actions
    visits, now = np.zeros(model.n_states), model.initial
    for _ in range(min(time_limit, _LONGEST_WALK)):
        visits += now
        now = np.asarray(np.bincount(model.next_state, now[source] * flow, model.n_states), np.float64)
        if now.sum() < 1e-12 and visits[now > 0].all():
            break
    # Those that the walk does not reach are equally likely among themselves.
    visits[model.decision_states] += 1e-300
    return visits


def likely_states(model: Model, visits: Floats, observation: int) -> Indices:
    """The states that look like this, each repeated in proportion to its visits."""
    states = np.flatnonzero((model.observation == observation) & (visits > 0))
    bounds = np.cumsum(visits[states]) / visits[states].sum()
    return np.asarray(states[bounds.searchsorted((np.arange(_DRAWS) + 0.5) / _DRAWS)])
