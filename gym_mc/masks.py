"""Action masks, in the forms that Gymnasium and sb3-contrib give them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc.spaces import Flags, Indexer


def legal_actions(actions: Indexer, masks: Any) -> Flags:
    """For each of a batch of masks, whether it allows each numbered action.

    A mask has an entry for each action. For `MultiDiscrete` actions it may instead have one for each value
    of each component, in one row or in a tuple of rows.
    """
    space = actions.space
    if isinstance(space, spaces.MultiDiscrete):
        masks = [np.concatenate(mask) if isinstance(mask, tuple) else mask for mask in masks]
    legal: Any = np.asarray(masks) != 0
    if isinstance(space, spaces.MultiDiscrete) and legal.shape[1:] == (space.nvec.sum(),):
        sizes = space.nvec.ravel()
        digits = np.array(np.unravel_index(np.arange(actions.size), sizes))
        legal = legal[:, digits + (np.cumsum(sizes) - sizes)[:, None]].all(axis=1)
    if legal.shape[1:] != (actions.size,):
        raise ValueError(f"An action mask needs {actions.size} entries, not shape {legal.shape[1:]}.")
    return np.asarray(legal)


def legal_rows(actions: Indexer, action_masks: Any) -> Flags:
    """`legal_actions` of what `predict` takes: a batch of masks, or one mask, which gives one row."""
    is_one = type(action_masks) is tuple or np.ndim(action_masks) < 2
    return legal_actions(actions, [action_masks] if is_one else action_masks)
