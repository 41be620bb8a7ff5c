"""Logs in which each decision was among only some of the actions, such as the items in stock."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc.spaces import Flags, Indices, indexer_for
from mc_agents.logs.categories import labels_of


def checked_offers(offered: Any, action_space: spaces.Space[Any] | None) -> Flags:
    """The matrix as booleans, with a column for each action of the space."""
    if action_space is None:
        raise ValueError("offered has a column for each action, so it needs action_space= to say which.")
    array, n_actions = np.asarray(offered), indexer_for(action_space).size
    if array.shape[1:] != (n_actions,) or not (array.dtype == np.bool_ or np.isin(array, (0, 1)).all()):
        raise ValueError(f"offered must have {n_actions} values of true or false for each row.")
    return array.astype(np.bool_, copy=False)


def renumbered(offered: Flags, old: spaces.Space[Any], new: spaces.Space[Any]) -> Flags:
    """The same offers with a column for each action of another space. Those new to it were never offered."""
    if old == new:
        return offered
    columns = {label: column for column, label in enumerate(labels_of(old))}
    taken: Indices = np.array([columns.get(label, -1) for label in labels_of(new)])
    return np.asarray(offered[:, taken] & (taken >= 0))
