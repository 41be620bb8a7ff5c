"""Batch Q-learning: Sutton & Barto, section 6.3.

One pass over a log carries each reward back only a step or so. Pass after pass, with a small step size,
the values settle on those of the task that the log itself describes. This file goes straight to them.
"""

from typing import Any, Self

import numpy as np

from gym_mc.checks import whole_number
from gym_mc.spaces import Floats, Indices
from mc_agents.bases.offline import OfflineAgent
from mc_agents.engine.replay import Episodes, replay
from mc_agents.logs.categories import distinct
from mc_agents.logs.log import Log

# With no discount at all, going round a loop that earns nothing would tie with making progress.
_MOST_DISCOUNT = 1 - 1e-9
_TOLERANCE = 1e-12
_FEWEST_SWEEPS, _MOST_SWEEPS, _SWEEP_BUDGET = 200, 10_000, 10**9


class BatchQLearning(OfflineAgent):
    """`learn_from` for the agents that move Q toward a reward plus the value of the next state."""

    gamma: Any

    def learn_from(self, log: Log, passes: int | None = None) -> Self:
        """Learn from logged episodes. If the log is refused, nothing is learnt.

        Args:
            log: An agent that has no environment takes its spaces from it, and later logs may add to them.
            passes: How many times to go through it with the usual update. By default the values are those
                on which endless passes would settle, counting what was learnt before as so many more samples.
        """
        repeats = 1 if passes is None else whole_number("passes", passes, low=1)
        state = self._state_for(log)
        episodes = self._episodes(self._recoded(log))
        pairs, of_rows = distinct(episodes.observations * state.actions.size + episodes.actions)
        cells = np.divmod(pairs, state.actions.size)
        before = state.Q[cells]
        # Even when the values are replaced, one pass keeps the counts and whatever else the rules learn.
        for _ in range(repeats):
            replay(state, self.rules, episodes)
        if passes is None:
            self._store_values(cells, self._settled(episodes, cells, of_rows, before))
        return self._note_learning(log)

    def _settled(
        self, episodes: Episodes, cells: tuple[Indices, Indices], of_rows: Indices, before: Any
    ) -> Floats:
        """Value iteration on the log's own frequencies, for each logged pair."""
        Q, last_rows = self._state.Q, episodes.offsets[1:] - 1
        reached = np.roll(episodes.observations, -1)
        reached[last_rows] = np.where(episodes.terminated, len(Q), episodes.last_observations)
        moves, of_moves = distinct(of_rows * (len(Q) + 1) + reached)
        move_pair, move_state = np.divmod(moves, len(Q) + 1)
        counts = np.bincount(of_rows) + before["count"]
        rewards = (np.bincount(of_rows, episodes.rewards) + before["count"] * before["value"]) / counts
        discounted_chances = min(self.gamma, _MOST_DISCOUNT) * np.bincount(of_moves) / counts[move_pair]

        # An action that was never tried must not lend its starting value to the state.
        states, of_pairs = distinct(cells[0])
        known = np.where(Q["count"] > 0, Q["value"], -np.inf)
        values = np.append(known.max(axis=1), 0.0)  # the last is for an episode's end
        untried, table = np.flatnonzero(np.isinf(values)), known[states]
        action_values = rewards
        for _ in range(np.clip(_SWEEP_BUDGET // (len(moves) + table.size), _FEWEST_SWEEPS, _MOST_SWEEPS)):
            table[of_pairs, cells[1]] = action_values
            values[states] = self._next_values(states, table)
            values[untried] = values[states].min()
            previous = action_values
            action_values = rewards + np.bincount(move_pair, discounted_chances * values[move_state])
            if abs(action_values - previous).max() <= _TOLERANCE * abs(action_values).max():
                break
        return np.asarray(action_values)

    def _next_values(self, states: Indices, table: Floats) -> Floats:
        """What these states are worth to the update, from their action values. Untried actions are -inf."""
        return np.asarray(table.max(axis=1))

    def _store_values(self, cells: tuple[Indices, Indices], values: Floats) -> None:
        self._state.Q["value"][cells] = values
