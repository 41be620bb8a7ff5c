"""The best policy that takes one action in all the states that share a view.

Finding it is NP-hard (Littman, 1994), so this is a search by branch and bound. A player who can tell states
apart earns an upper bound. Where that player treats look-alikes differently, try each action for all of them.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from gym_mc.exact.chains import chain_values, visits
from gym_mc.exact.control import optimal_policy
from gym_mc.exact.linear import TIE
from gym_mc.exact.process import Process
from gym_mc.exact.solution import NeverEnds
from gym_mc.exact.views import Views
from gym_mc.spaces import Floats, Indices

# The search stops when it has valued this many states in all, which takes a few seconds.
_MAX_WORK = 100_000
_MIN_POLICIES, _MAX_POLICIES = 8, 1000
# Stands for an endless loss, and stays finite when it is multiplied by a number of visits.
_RUIN = 1e250


def best_on_views(
    process: Process, views: Views, gamma: float, actions: Indices, values: Floats
) -> tuple[Indices, Floats]:
    """An action for each view and the value of each state, given the optimum of a player who sees states."""
    search = _Search(process, views, gamma)
    branches = search.branches(process, actions, values)
    while branches and search.policies_left > 0:
        bound, view, action, parent = branches.pop()
        if search.is_beaten_by(bound):
            search.policies_left -= 1
            forbidden = (views.of_state == view)[:, None] & (np.arange(process.n_actions) != action)
            narrowed = replace(parent, legal=parent.legal & ~forbidden)
            with suppress(NeverEnds):  # no policy in this branch has a return
                branches += search.branches(narrowed, *optimal_policy(narrowed, gamma))
    if search.best is None:
        raise NeverEnds(
            "States that look alike need different actions, and every choice tried of one action for each "
            "observation never ends some episodes. Use gamma < 1, or evaluate a random policy."
        )
    return search.best


class _Search:
    """Keeps the best policy on views so far."""

    def __init__(self, process: Process, views: Views, gamma: float) -> None:
        self._process, self._views, self._gamma = process, views, gamma
        self.best: tuple[Indices, Floats] | None = None
        self._best_return = -np.inf
        self.policies_left = min(max(_MAX_WORK // process.n_states, _MIN_POLICIES), _MAX_POLICIES)

    def is_beaten_by(self, mean_return: float) -> bool:
        return mean_return - TIE * abs(mean_return) > self._best_return

    def branches(
        self, process: Process, actions: Indices, values: Floats
    ) -> list[tuple[float, int, int, Process]]:
        """Try the policies on views near this optimum. Returns the ways to narrow it, best last."""
        bound, of_state = process.from_start(values), self._views.of_state
        if not self.is_beaten_by(bound):
            return []
        weights = visits(process.taking(actions), self._gamma)
        losses = self._losses(process, weights, values)
        votes = self._views.totals(weights[:, None] * (actions[:, None] == np.arange(process.n_actions)))
        # Among actions that lose equally little, the optimum's own is sure to make progress.
        ranking = np.lexsort([-votes, losses])
        self._climb(ranking[:, 0])
        dissent = np.bincount(of_state, weights * (actions != votes.argmax(axis=1)[of_state]))
        if not dissent.any():
            self._climb(votes.argmax(axis=1))
            return []
        view = int(np.lexsort([dissent, np.where(dissent > 0, losses.min(axis=1), -1)])[-1])
        return [
            (bound, view, action, process) for action in ranking[view, ::-1] if losses[view, action] < np.inf
        ]

    def _losses(self, process: Process, weights: Floats, values: Floats) -> Floats:
        """To first order, what the mean return would lose by each action in each view."""
        worth = process.backup(np.nan_to_num(values, nan=-_RUIN, neginf=-_RUIN), self._gamma)
        worth = np.where(process.legal, worth, -np.inf)
        best = worth.max(axis=1, keepdims=True)
        return self._views.totals(
            weights[:, None] * np.where(best - worth > TIE * abs(best), best - worth, 0)
        )

    def _climb(self, chosen: Indices) -> None:
        """Keep this policy if it is the best so far, and then improve it for as long as that works."""
        process, steps = self._process, [chosen]
        while steps and self.policies_left > 0:
            chosen = steps.pop()
            self.policies_left -= 1
            chain = process.taking(chosen[self._views.of_state])
            values = chain_values(chain, self._gamma)
            if self.is_beaten_by(mean_return := process.from_start(values)):
                self.best, self._best_return = (chosen, values), mean_return
                losses = self._losses(process, visits(chain, self._gamma), values)
                gains = losses[np.arange(len(chosen)), chosen] - losses.min(axis=1)
                # Changes may spoil each other. If all fail together, try the better half, and so on.
                ranked = np.sort(gains[gains > 0])[::-1]
                cuts = [ranked[(len(ranked) >> shift) - 1] for shift in range(len(ranked).bit_length())]
                steps = [np.where(gains >= cut, losses.argmin(axis=1), chosen) for cut in reversed(cuts)]
