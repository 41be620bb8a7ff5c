"""Solve the Bellman equation of a Markov chain, whatever the shape of its graph."""

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import minimum_spanning_tree, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, lgmres, splu

from gym_mc.spaces import Floats, Indices

# Past this expected length of an episode, rounding error swamps its value.
MAX_EXPECTED_STEPS = 1e12
# The error left in an equation, as a share of the values.
RESIDUAL = 1e-14

_MAX_BANDWIDTH = 1000
_HUB_DEGREE = 200
_MAX_RESTARTS = 300


def expected_sums(transitions: csr_array, reward: Floats, guess: Floats | None = None) -> Floats:
    """The x for which x = reward + transitions @ x. It is NaN where the chain all but never ends.

    LU factors stay sparse on chains and grids, where iteration is slow. On well-mixed graphs they fill in,
    but there iteration is quick.
    """
    system = eye_array(len(reward), format="csr") - transitions
    if len(reward) > _MAX_BANDWIDTH and neighbourly_order(system)[1] > _MAX_BANDWIDTH:
        return _iterated(system, reward, guess)
    try:
        factors = splu(system.tocsc())
    except RuntimeError:  # singular, to within rounding
        return np.full(len(reward), np.nan)
    steps = factors.solve(np.ones(len(reward)))
    return np.where((steps > 0.5) & (steps < MAX_EXPECTED_STEPS), factors.solve(reward), np.nan)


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


def _iterated(system: csr_array, reward: Floats, guess: Floats | None) -> Floats:
    # A spanning tree of the likeliest transitions factors without fill-in. As a preconditioner it takes
    # care of any long corridors, along which plain iteration would move one state at a time.
    costs = -abs(system)
    costs.indices, costs.indptr = costs.indices.astype(np.int32), costs.indptr.astype(np.int32)
    tree = minimum_spanning_tree(costs) != 0
    kept = tree + tree.T + eye_array(len(reward), dtype=bool)
    preconditioner = LinearOperator(system.shape, splu(system.multiply(kept).tocsc()).solve)
    values = np.zeros(len(reward)) if guess is None else guess
    directions: list[object] = []
    for _ in range(_MAX_RESTARTS):
        goal = RESIDUAL * (np.linalg.norm(values) + np.linalg.norm(reward))
        if np.linalg.norm(reward - system @ values) <= goal:
            return values
        values, _ = lgmres(
            system, reward, values, rtol=0, atol=goal / 2, maxiter=1, M=preconditioner, outer_v=directions
        )
    raise ValueError("The values did not converge: the episodes are too long. Use a smaller gamma.")
