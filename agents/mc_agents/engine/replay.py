"""Learn from steps that someone else has taken, with no environment."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gym_mc.jit import inline
from gym_mc.spaces import Flags, Floats, Indices
from mc_agents.engine.cursors import Run, new_run, stepper
from mc_agents.engine.kernels import machine_code
from mc_agents.rules.base import Learner, Rules, opened
from mc_agents.state import AgentState

# Python sees Ctrl-C only between chunks.
_ROWS_PER_CHUNK = 2**20
_NO_CUT = 2**62


class Episodes(NamedTuple):
    """Whole episodes, in the agent's numbering. The caller has checked that every index is in range.

    Attributes:
        observations: One for each step, like `actions`, `rewards` and `propensities`.
        offsets: Where each episode begins, and last the number of steps.
        last_observations: Where each episode stopped. It is read only if that was truncated.
        terminated: Whether each episode ended by itself.
        features: A row for each step, if the agent reads features.
    """

    observations: Indices
    actions: Indices
    rewards: Floats
    propensities: Floats
    offsets: Indices
    last_observations: Indices
    terminated: Flags
    features: Floats | None = None


_DTYPES = ("i8", "i8", "f8", "f8", "i8", "i8", "?", "f8")


def replay(state: AgentState, rules: Rules, episodes: Episodes) -> None:
    """Update from each episode in turn."""
    columns: Any = zip(episodes, _DTYPES, strict=True)
    episodes = Episodes._make(
        each if each is None else np.require(each, kind, ["C", "W"]) for each, kind in columns
    )
    offsets = episodes.offsets
    longest = int(np.diff(offsets).max(initial=0)) if rules.after_episode else 0
    arguments = state.learner(), new_run(state, 1, _NO_CUT, longest), episodes
    play = machine_code(_replay_loop, (rules, state.has_features), *arguments, 0, 0)
    cuts = offsets.searchsorted([*range(0, offsets[-1], _ROWS_PER_CHUNK), offsets[-1]])
    for first, end in pairwise(cuts.tolist()):
        play(*arguments, first, end)


def _replay_loop(rules: Rules, has_features: bool) -> Callable[..., None]:
    replay_step = stepper(rules, has_features).replay

    def replay_all(learner: Learner, run: Run, episodes: Episodes, first: int, end: int) -> None:
        agent = opened(learner)
        observations, actions, rewards, propensities, offsets, last_observations, terminated, features = (
            episodes
        )
        for episode in range(first, end):
            for row in range(offsets[episode], offsets[episode + 1]):
                is_last = row + 1 == offsets[episode + 1]
                ended = is_last and terminated[episode]
                reached = observations[row + 1] if not is_last else 0 if ended else last_observations[episode]
                _load_features(run.features, features, row)
                step = observations[row], actions[row], propensities[row], rewards[row]
                replay_step(agent, run, 0, *step, reached, ended, is_last)

    return replay_all


@inline
def _load_features(latest: Any, features: Any, row: int) -> None:
    if features is not None:
        for feature in range(features.shape[1]):
            latest[0, feature] = features[row, feature]
