"""Modified policy iteration for large discounted models: a greedy sweep, then a few of the policy's own.

How fast that converges depends on the graph, so there are three ways, each tried if the one before is slow:

1. A well-mixed graph forgets where it was within a few steps, and any order of sweeping will do.
2. On a map, news of a reward travels from state to state. Sweeps outwards from it carry it far in one go.
3. Where both crawl, policy iteration solves each policy's equations outright.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
from scipy.sparse import csr_array

from gym_mc.exact.backups import (
    Policy,
    Table,
    break_ties,
    expect,
    follow,
    follow_mixed,
    improve,
    make_room,
    renumber,
    weigh_changes,
)
from gym_mc.exact.control import optimal_policy
from gym_mc.exact.extrapolation import Extrapolation
from gym_mc.exact.linear import TIE
from gym_mc.exact.process import Decisions
from gym_mc.graph import breadth_first
from gym_mc.model import Model
from gym_mc.spaces import Floats, Indices

# The error left in a value, as a share of the values that it is made of.
ACCURACY = 1e-10
# With a higher gamma, rounding hides the last changes that this accuracy needs.
_MAX_GAMMA = 0.9999
_MAX_MIXED_SWEEPS = 250
_MAX_ROUNDS = 500
_SWEEPS_PER_ROUND = 8
# With this many outcomes, a second thread saves more than it costs.
_THREADED_FROM = 500_000


def discounted_optimum(decisions: Decisions, gamma: float) -> tuple[Indices, Floats]:
    """The best action in each state, and its value."""
    if gamma > _MAX_GAMMA:
        return optimal_policy(decisions.process, gamma)
    is_large = len(decisions.model.next_state) >= _THREADED_FROM
    with ThreadPoolExecutor(1) if is_large else nullcontext() as helper:
        if helper:
            helper.submit(lambda: decisions.views)
        actions, values, is_solved = _iterate(decisions, gamma, helper)
    actions, values = actions[decisions.states], values[decisions.states]
    return (actions, values) if is_solved else optimal_policy(decisions.process, gamma, actions)


def _iterate(
    decisions: Decisions, gamma: float, helper: ThreadPoolExecutor | None
) -> tuple[Indices, Floats, bool]:
    """An action and a value for every state of the model, and whether they converged."""
    model = decisions.model
    table, best_rewards = _table_of(model, gamma)
    tolerance, can_end = ACCURACY * (1 - gamma), table.probability is not model.probability
    # Far from any special reward, this is the value already.
    typical = np.partition(best_rewards, model.n_states // 2)[model.n_states // 2] / (1 - gamma)
    values, is_solved = np.full(model.n_states, typical), False
    if _is_scattered(table):
        policy = _no_policy(table)
        is_solved, has_ties = _sweep_mixed(table, policy, tolerance, can_end, values, helper)
        if is_solved and not has_ties:
            return policy.action, values, True
        if not is_solved:
            values.fill(typical)

    order, rank = _outwards(table, decisions.states, best_rewards, typical, can_end)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    ordered = Table._make([*map(np.empty_like, table[:4]), *table[4:]])
    renumber(table, order, place, ordered)
    policy, values = _no_policy(ordered), values[order]
    is_solved = _sweep_ordered(ordered, policy, tolerance, values)
    # Far from any reward, discounting makes all actions tie. Head for the best rewards there.
    break_ties(ordered, values, rank, policy.action)
    return policy.action[place], values[place], is_solved


def _table_of(model: Model, gamma: float) -> tuple[Table, Floats]:
    """The table, which shares the model's arrays where it can, and each state's best reward."""
    going_on = model.probability * ~model.terminated if model.terminated.any() else model.probability
    reward = np.zeros(len(model.offsets) - 1) if model.legal is None else np.where(model.legal, 0, -np.inf)
    table = Table(model.offsets, model.next_state, going_on, reward.ravel(), int(model.n_actions), gamma)
    best_rewards = np.empty(model.n_states)
    expect(table, model.probability, model.reward, best_rewards)
    return table, best_rewards


def _no_policy(table: Table) -> Policy:
    n_states = len(table.reward) // table.n_actions
    firsts = np.empty(n_states, np.uint32)
    size = make_room(table, firsts)
    entries = np.empty(size, np.uint32), np.empty(size)
    return Policy(np.full(n_states, -1, np.int64), firsts, firsts.copy(), *entries, np.empty(n_states))


def _is_scattered(table: Table) -> bool:
    """Whether many of a sample of the outcomes lead to a state with a far-off number, as few do on a map."""
    sample = np.arange(0, len(table.next_state), len(table.next_state) // 256 | 1)
    rows = table.offsets.searchsorted(sample, side="right") - 1
    is_far = abs(table.next_state[sample] * table.n_actions - rows) > len(table.reward) / 8
    return bool(np.count_nonzero(is_far) > len(sample) / 4)


def _sweep_mixed(
    table: Table,
    policy: Policy,
    tolerance: float,
    can_end: bool,
    values: Floats,
    helper: ThreadPoolExecutor | None,
) -> tuple[bool, bool]:
    """Whether `values` converged, and whether any state has a tie."""
    n_states, sweeps_left, drift, unweighed = len(values), _MAX_MIXED_SWEEPS, 0.0, 0.0
    before, pull, safe_until = values.copy(), np.zeros(n_states), np.zeros(n_states)

    def improve_from(first: int, end: int) -> tuple[int, int, int]:
        low, high, changes, ties = improve(
            table, policy, first, end, tolerance, before, values, drift, safe_until
        )
        return low < high, changes, ties

    while sweeps_left > 0:
        if helper and drift:  # at first it is busy
            half = helper.submit(improve_from, n_states // 2, n_states)
            moved, changes, ties = np.add(improve_from(0, n_states // 2), half.result()).tolist()
        else:
            moved, changes, ties = improve_from(0, n_states)
        if not moved:
            return True, ties > 0
        if (unweighed := unweighed + changes / n_states) > 0.25:
            weigh_changes(policy, pull)
            unweighed = 0.0
        # There is no use in valuing a policy more finely than the next greedy sweep will change it.
        share, enough = min(0.1, 3 * changes / n_states), tolerance * abs(values).sum() / n_states / 4
        sweeps_left -= 5 + follow_mixed(policy, pull, share, enough, min(sweeps_left, 50), values)
        before -= values
        lowest, highest = before.min(), before.max()
        drift += max(highest, 0) - min(lowest, 0) if can_end else highest - lowest
        before[:] = values
    return False, False


def _outwards(
    table: Table, reachable: Indices, best_rewards: Floats, typical: float, can_end: bool
) -> tuple[Indices, Floats]:
    """The states from the best reachable rewards outwards, and in that order their ranks by distance."""
    n_states, promise = len(best_rewards), best_rewards
    if can_end:  # an end is welcome where most steps cost
        going_on = np.add.reduceat(table.probability, table.offsets[:-1])
        promise = (table.reward + table.gamma * typical * going_on).reshape(n_states, -1).max(axis=1)
    most = promise[reachable].max()
    goals = reachable[promise[reachable] >= most - TIE * abs(most)]
    is_link = table.probability > 0
    if table.reward.min() == -np.inf:
        is_link &= np.repeat(table.reward > -np.inf, np.diff(table.offsets))
    links = is_link, table.next_state, table.offsets[:: table.n_actions]
    arrivals = csr_array(links, shape=(n_states, n_states)).tocsc()
    near = breadth_first(goals, arrivals.indptr, arrivals.indices, ~arrivals.data)
    # States that lead to no goal depend on none of the others, so they go first.
    cut_off = np.flatnonzero(np.bincount(near, minlength=n_states) == 0)
    rank = np.concatenate([np.full(len(cut_off), float(n_states)), np.arange(len(near))])
    return np.concatenate([cut_off, near]), rank


def _sweep_ordered(table: Table, policy: Policy, tolerance: float, values: Floats) -> bool:
    """Sweep only around the states that still move. Returns whether `values` converged."""
    n_states = len(values)
    first, end, margin, unused = 0, n_states, n_states // 32, np.zeros(n_states)
    extrapolation = Extrapolation()
    for _ in range(_MAX_ROUNDS):
        before = values.copy()
        low, high, *_ = improve(table, policy, first, end, tolerance, values, values, np.inf, unused)
        if low < high:
            low, high = max(0, low - margin), min(n_states, high + margin)
            follow(policy, max(first, low), min(end, high), _SWEEPS_PER_ROUND, values)
            first, end = low, high
            if extrapolation.apply(before, values):
                first, end = 0, n_states
        elif end - first < n_states:
            first, end = 0, n_states
        else:
            return True
    return False
