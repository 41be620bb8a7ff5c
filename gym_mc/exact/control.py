"""Policy iteration that is also right without discounting.

Undiscounted, a policy that goes round in circles can tie with one that reaches the goal. So iteration starts
from a policy that ends, and changes an action only for a strictly better one. If that ever closes a loop,
the loop earns something on each round, and the optimal value is unbounded.

Rounding error in a value is a small share of its stakes: the expected sum of the sizes of the rewards that
it adds up. Each comparison allows for the stakes of its own two sides, and for no others.
"""

from functools import cached_property

import numpy as np

from gym_mc.exact.chains import Loops
from gym_mc.exact.ending import ending_policy, heading_for, self_contained, surely_ending
from gym_mc.exact.linear import MAX_EXPECTED_STEPS, TIE, TINY, expected_sums, neighbourly_order
from gym_mc.exact.process import STOP, Process
from gym_mc.exact.solution import NeverEnds
from gym_mc.exact.views import Views
from gym_mc.graph import COMPILED_FROM
from gym_mc.spaces import Flags, Floats, Indices

# Steps towards a time limit, and those steps times the number of transitions: some seconds of either.
MAX_BACKUPS = 1_000_000
MAX_BACKUP_WORK = 10_000_000_000
_MAX_GREEDY_STEPS = 30


def optimal_policy(process: Process, gamma: float, guess: Indices | None = None) -> tuple[Indices, Floats]:
    """The best action in each state, and its value: minus infinity where every policy may lose for ever.

    With gamma < 1, `guess` is a policy to start from.
    """
    legal, nowhere = process.legal, np.zeros(process.n_states, dtype=bool)
    if gamma < 1:
        actions = _hopeful_policy(process, gamma) if guess is None else guess
        actions, worth = _Iteration(process, gamma, legal, nowhere).run(actions)
        return actions, worth[:, 0]

    # Circling for ever without reward is worth 0, and may be best. It takes part as an action, STOP.
    goes_on = legal & ~process.can_end
    idle = stays = self_contained(process, goes_on & (process.reward == 0))
    can_stop, has_fair_loops = np.asarray(idle.any(axis=1)), False
    if (process.reward[goes_on] > 0).any():
        # Let the player stop anywhere. That raises if a loop gains, and leaves fair loops' actions tied.
        circling = _Iteration(process, gamma, goes_on, ~nowhere)
        _, worth = circling.run(np.full(process.n_states, STOP))
        stays = self_contained(process, circling.tied(worth))
        has_fair_loops = bool(process.reward[stays].any())
    safe = surely_ending(process, np.asarray(stays.any(axis=1)))
    doomed = ~safe.any(axis=1)
    if process.initial[doomed].any():
        raise NeverEnds("Every policy never ends some episodes, so none has a finite return. Use gamma < 1.")
    iteration = _Iteration(process, gamma, safe, can_stop)
    actions, worth = iteration.run(ending_policy(process, safe, stays))
    if has_fair_loops:
        actions, worth = iteration.try_fair_loops(actions, worth)
    stopping = np.where(doomed, legal.argmax(axis=1), idle.argmax(axis=1))
    return np.where(actions == STOP, stopping, actions), np.where(doomed, -np.inf, worth[:, 0])


def best_within(process: Process, steps: int, gamma: float, views: Views | None = None) -> tuple[float, bool]:
    """The highest mean return in so many steps, and whether a player who sees `views` surely earns it."""
    most = min(MAX_BACKUPS, MAX_BACKUP_WORK // (process.transitions.nnz + process.reward.size))
    reward = np.where(process.legal, process.reward, -np.inf)
    values, is_earned = np.zeros(process.n_states), True
    for step in range(steps):
        previous, backed_up = values, reward + gamma * process.ahead(values)
        values = backed_up.max(axis=1) if process.n_actions > 1 else backed_up.ravel()
        if is_earned and views is not None and views.hide_states:
            is_worse = backed_up < (values - TIE * abs(values))[:, None]
            is_earned = bool((views.totals(is_worse) == 0).any(axis=1).all())
        if step % 16 == 15 and np.all(abs(values - previous) <= 1e-15 * abs(values) + TINY):
            break
        if step == most:
            raise ValueError(
                f"The time limit of {steps:,} steps is too long: the return still changes after {most:,}."
            )
    return process.from_start(values), is_earned


def _hopeful_policy(process: Process, gamma: float) -> Indices:
    """Head for the best rewards. Far from them, discounting makes all actions tie, and this policy stands."""
    floor = min(process.reward[process.legal].min(), 0.0) / (1 - gamma)
    promise = np.where(process.legal, process.backup(np.full(process.n_states, floor), gamma), -np.inf)
    actions = heading_for(process, promise >= promise.max() - TIE * abs(promise.max()), process.legal)
    return np.where(actions == STOP, promise.argmax(axis=1), actions)


class _Iteration:
    """Policy iteration among `allowed` pairs. A policy's worth has two columns: its values and its stakes."""

    def __init__(self, process: Process, gamma: float, allowed: Flags, can_stop: Flags) -> None:
        self._process, self._gamma, self._allowed, self._can_stop = process, gamma, allowed, can_stop
        self._reward = np.where(allowed, process.reward, -np.inf)
        self._states = np.arange(process.n_states)

    def run(self, actions: Indices) -> tuple[Indices, Floats]:
        """Improve a policy until it is the best."""
        worth = self._worth(actions)
        while True:
            better, hoped = self._improved(actions, worth)
            while self._gamma == 1 and len(fruitless := self._new_loops(actions, better)):
                better[fruitless] = actions[fruitless]  # rounding error broke a tie
            if np.array_equal(better, actions):
                return actions, worth
            new = self._worth(better, hoped)
            if ((new[:, 0] - worth[:, 0]) / (new[:, 1] + worth[:, 1] + TINY)).sum() <= 0:
                return actions, worth  # only rounding error is left to chase
            actions, worth = better, new

    def tied(self, worth: Floats) -> Flags:
        """The allowed pairs that are as good as the policy."""
        values, stakes = self._backups(worth)
        return self._allowed & (values + TIE * stakes + TINY >= worth[:, :1] - TIE * worth[:, 1:])

    def try_fair_loops(self, actions: Indices, worth: Floats) -> tuple[Indices, Floats]:
        """Stay in a fair loop where that beats leaving it.

        No single change shows the gain, since each step of the loop ties with leaving. So break ties as a
        gamma just below 1 would, by putting off losses (Veinott, 1966).
        """
        tried = set()
        while actions.tobytes() not in tried:
            tried.add(actions.tobytes())
            later = Loops(self._process.taking(actions)).sums(-worth[:, :1]).ravel()
            relief, size = self._process.ahead(later), self._process.ahead(abs(later) + worth[:, 1])
            held = np.where(actions == STOP, 0.0, (relief + TIE * size)[self._states, actions])
            relief = np.where(self.tied(worth), relief - TIE * size, -np.inf)
            actions, worth = self.run(np.where(relief.max(axis=1) > held, relief.argmax(axis=1), actions))
        return actions, worth

    def _worth(self, actions: Indices, guess: Floats | None = None) -> Floats:
        chain = self._process.taking(actions)
        rewards = chain.reward
        if rewards.min() < 0 < rewards.max():  # or else the stakes are the sizes of the values
            rewards = np.hstack([rewards, abs(rewards)])
        guess = None if guess is None else guess[:, : rewards.shape[1]]
        beyond = np.zeros(len(actions))
        if self._gamma < 1:
            sums = expected_sums(self._gamma * chain.transitions, rewards, guess)
        else:
            loops = Loops(chain)
            # The stakes of a fair loop would add up for ever, so the size of the value stands in for them.
            rewards[loops.states, 1:] = 0.0
            sums = loops.sums(rewards, guess)
            if chain.reward[loops.states].any():
                beyond += abs(sums[:, 0]) + abs(chain.reward[:, 0])
        worth = np.column_stack([sums[:, 0], abs(sums[:, -1]) + beyond])
        if np.isnan(worth).any():
            raise NeverEnds(
                f"Episodes can last over {MAX_EXPECTED_STEPS:g} steps, too long to value. Use a lower gamma."
            )
        return worth

    def _backups(self, worth: Floats) -> tuple[Floats, Floats]:
        """Each pair's value and stakes."""
        process, (values, stakes) = self._process, self._gamma * worth.T
        return self._reward + process.ahead(values), abs(process.reward) + process.ahead(stakes)

    def _improved(self, actions: Indices, worth: Floats) -> tuple[Indices, Floats]:
        """A better policy if there is one, and an estimate of its worth."""
        if self._process.n_states >= COMPILED_FROM:
            from gym_mc.exact.sweeps import improve  # loads Numba

            better, hoped = actions.copy(), worth.T.copy()
            improve(*self._sweep_arguments, better, *hoped)
            return better, hoped.T
        values, stakes = np.zeros((2, len(actions), self._process.n_actions + 1))
        values[:, STOP] = np.where(self._can_stop | (actions == STOP), 0.0, -np.inf)
        for _ in range(_MAX_GREEDY_STEPS):
            values[:, :STOP], stakes[:, :STOP] = self._backups(worth)
            least, most = values - TIE * stakes, values + TIE * stakes
            best = least.argmax(axis=1)
            gains = least[self._states, best] > most[self._states, actions] + TINY
            if not gains.any():
                break
            actions = np.where(gains, np.where(best == self._process.n_actions, STOP, best), actions)
            worth = np.column_stack([values[self._states, actions], stakes[self._states, actions]])
        return actions, worth

    @cached_property
    def _sweep_arguments(self) -> tuple[Indices, Indices, Floats, Floats, Flags, Indices]:
        order, _ = neighbourly_order(self._process.following(np.ones(self._reward.shape)).transitions)
        matrix = self._process.transitions
        table = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), self._gamma * matrix.data
        return *table, self._reward, self._can_stop, order.astype(np.int64)

    def _new_loops(self, actions: Indices, better: Indices) -> Indices:
        """The changed states in the loops of the better policy. Raises NeverEnds if a loop gains."""
        changed = better != actions
        if not changed.any():
            return np.flatnonzero(changed)
        loops = Loops(self._process.taking(better))
        if not np.all(loops.gain <= 0):
            raise NeverEnds(
                "The optimal value is unbounded: a policy that never ends gains for ever. Use gamma < 1."
            )
        return loops.states.compress(changed[loops.states])
