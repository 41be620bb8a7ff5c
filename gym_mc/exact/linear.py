"""Solve the Bellman equation of a Markov chain, whatever the shape of its graph."""

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import minimum_spanning_tree, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, SuperLU, lgmres, splu

from gym_mc.spaces import Floats, Indices

# Past this expected length of an episode, rounding error swamps its value.
MAX_EXPECTED_STEPS = 1e12
# The error left in a state's equation, as a share of the size of its terms.
RESIDUAL = 1e-14
# Values that differ by less than this share of the gains and losses that they add up are tied.
TIE = 1e-12
# Numbers below this have lost digits to underflow.
TINY = 1e-290

_MAX_BANDWIDTH = 1000
_HUB_DEGREE = 200
_MAX_RESTARTS = 300


def expected_sums(transitions: csr_array, rewards: Floats, guess: Floats | None = None) -> Floats:
    """The x for which x = rewards + transitions @ x, by columns: NaN where the chain all but never ends.

    LU factors stay sparse on chains and grids, where iteration is slow. On well-mixed graphs they fill in,
    but there iteration is quick. Either way, a huge value does not blur states that never lead to it.
    """
    n_states = len(rewards)
    system = eye_array(n_states, format="csr") - transitions
    if n_states > _MAX_BANDWIDTH and neighbourly_order(system)[1] > _MAX_BANDWIDTH:
        return _iterated(system, rewards, np.zeros_like(rewards) if guess is None else guess)
    try:
        sums = _factors(system).solve(np.column_stack([rewards, np.ones(n_states)]))
    except RuntimeError:  # singular, to within rounding
        return np.full_like(rewards, np.nan)
    steps = sums[:, -1:]
    return np.where((steps > 0.5) & (steps < MAX_EXPECTED_STEPS), sums[:, :-1], np.nan)


def _factors(system: csr_array) -> SuperLU:
    # Pivots on the diagonal only ever put the equation of a later state into that of an earlier one.
    return splu(system.tocsc(), diag_pivot_thresh=0)


def neighbourly_order(graph: csr_array) -> tuple[Indices, int]:
    """An order of the nodes that keeps neighbours close, and the furthest apart that it leaves two.

    A few hubs, such as a start that every fall returns to, cost LU little and are left out of account.
    """
    links = (abs(graph) + abs(graph.T)).tocsr()
    is_hub = np.diff(links.indptr) > _HUB_DEGREE
    hubs, others = np.flatnonzero(is_hub), np.flatnonzero(~is_hub)
    if not len(others):
        return hubs, len(hubs)
    links = links[others][:, others]
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    place = np.argsort(order)
    rows, columns = links.nonzero()
    return np.concatenate([others[order], hubs]), len(hubs) + abs(place[rows] - place[columns]).max(initial=0)


def _iterated(system: csr_array, rewards: Floats, guess: Floats) -> Floats:
    # A spanning tree of the likeliest transitions factors without fill-in. As a preconditioner it takes
    # care of any long corridors, along which plain iteration would move one state at a time.
    costs = -abs(system)
    costs.indices, costs.indptr = costs.indices.astype(np.int32), costs.indptr.astype(np.int32)
    tree = minimum_spanning_tree(costs) != 0
    kept = tree + tree.T + eye_array(len(rewards), dtype=bool)
    preconditioner = LinearOperator(system.shape, _factors(system.multiply(kept)).solve)
    sizes, allowance = abs(system), RESIDUAL * np.sqrt(1 + np.diff(system.indptr) / 16)

    def solved(reward: Floats, values: Floats) -> Floats:
        directions: list[object] = []
        for _ in range(_MAX_RESTARTS):
            residual = reward - system @ values
            allowed = allowance * (abs(reward) + sizes @ abs(values)) + TINY
            if np.all(abs(residual) <= allowed):
                return values
            # The rounding error of large values would hide what is left to do for small ones.
            residual[abs(residual) <= allowed / 8] = 0
            scale = abs(residual).max()
            step, _ = lgmres(
                system, residual / scale, rtol=1e-13, maxiter=1, M=preconditioner, outer_v=directions
            )
            values = values + scale * step
        raise ValueError("The values did not converge: the episodes are too long. Use a smaller gamma.")

    return np.column_stack([solved(*columns) for columns in zip(rewards.T, guess.T, strict=True)])
