"""Reachability in a directed graph given as two arrays, each edge's source and target."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from gym_mc.spaces import Indices


def search(is_root: NDArray[np.bool_], sources: Indices, targets: Indices) -> Indices:
    """For each node, its place in a breadth-first search from all the roots, or -1 if it is never reached."""
    n_nodes, roots = len(is_root), np.flatnonzero(is_root)
    # One extra node leads to every root.
    edges = np.concatenate([sources, np.full(len(roots), n_nodes)]), np.concatenate([targets, roots])
    graph = csr_array((np.ones(len(edges[0])), edges), shape=(n_nodes + 1, n_nodes + 1))
    order = breadth_first_order(graph, n_nodes, return_predecessors=False)[1:]
    place = np.full(n_nodes, -1)
    place[order] = np.arange(len(order))
    return place
