"""Reachability in directed graphs."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from gym_mc.spaces import Flags, Indices

# With fewer states, a model is dealt with in less time than it takes to load compiled code.
COMPILED_FROM = 900


def search(is_root: Flags, sources: Indices, targets: Indices) -> Indices:
    """For each node, its place in a breadth-first search from all the roots, or -1 if it is never reached.

    `sources` and `targets` give the two ends of each edge.
    """
    n_nodes, roots = len(is_root), np.flatnonzero(is_root)
    # One extra node leads to every root.
    edges = np.concatenate([sources, np.full(len(roots), n_nodes)]), np.concatenate([targets, roots])
    graph = csr_array((np.ones(len(edges[0])), edges), shape=(n_nodes + 1, n_nodes + 1))
    order = breadth_first_order(graph, n_nodes, return_predecessors=False)[1:]
    place = np.full(n_nodes, -1)
    place[order] = np.arange(len(order))
    return place


def breadth_first(roots: Indices, offsets: Indices, targets: Indices, is_cut: Flags) -> Indices:
    """The nodes that the roots lead to, nearest first.

    Node `i` has the edges from `offsets[i]` to `offsets[i + 1]`, but for those that are cut.
    """
    n_nodes = len(offsets) - 1
    queue, is_seen = np.empty(n_nodes + 1, np.int64), np.zeros(n_nodes, bool)
    queue[: len(roots)], is_seen[roots] = roots, True
    spread = _spread if n_nodes < COMPILED_FROM and len(targets) < 50_000 else _compiled_spread()
    offsets, targets = np.ascontiguousarray(offsets, np.int64), np.ascontiguousarray(targets, np.int64)
    is_cut, head, end = np.ascontiguousarray(is_cut, bool), 0, len(roots)
    while head < end < n_nodes:
        queue[head:end].sort()  # edges are read much faster in the order of memory
        head, end = spread(offsets, targets, is_cut, queue, head, end, is_seen)
    return queue[:end]


def _spread(
    offsets: Indices, targets: Indices, is_cut: Flags, queue: Indices, head: int, end: int, is_seen: Flags
) -> tuple[int, int]:
    """Visit the nodes in `queue[head:end]`, and go on until there are none to visit or very many."""
    given = end
    while head < end < len(is_seen) and (head < given or end - head < 4096):
        node = queue[head]
        for edge in range(offsets[node], offsets[node + 1]):
            # Without a branch here, the processor can fetch the edges of many nodes at once.
            queue[end] = target = targets[edge]
            is_new = not (is_cut[edge] | is_seen[target])
            is_seen[target] |= is_new
            end += is_new
        head += 1
    return head, end


@cache
def _compiled_spread() -> Callable[..., Any]:
    from gym_mc.jit import Kernel  # loads Numba

    indices, flags = np.zeros(1, np.int64), np.zeros(1, bool)
    return Kernel(_spread, nogil=True).typed_for(indices, indices, flags, indices, 0, 0, flags)
