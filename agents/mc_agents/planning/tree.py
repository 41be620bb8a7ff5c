"""What a search has found out so far, and how a value is backed up through it.

All paths to one state share a node, so what is learnt on one serves the others. States that look alike have
values of their own, but share one row of `choices`: the search cannot act on what a player would not see.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.spaces import Flags

# The node of a finished episode, whose value stays 0.
END: Any = np.uint64(0)  # unsigned, like every node, which spares compiled code a check at each index
# A simulation stops once it has met this many outcomes for the first time, which bounds the tree's size.
MOST_NEW_OUTCOMES = 16

# An action's uncertainty is 1/√n, plus this share of the uncertainty where it leads. Without that, a search
# would seldom get to the far end of a maze.
_UNCERTAINTY_PASSED_BACK = 0.9
# The uncertainty of a node that has an untried action.
UNTRIED = 2.0

_NODE = [
    *((name, "f8") for name in ("value", "uncertainty", "exploration")),
    ("observation", "u8"),
    ("last_simulation", "i8"),
]
_EDGE = [("count", "f8"), ("reward_sum", "f8"), ("value_sum", "f8"), ("first_outcome", "u4")]
_OUTCOME = [("count", "f8"), ("node", "u4"), ("next_outcome", "u4")]
_CHOICE = [
    ("count", "f8"),
    ("value_sum", "f8"),
    ("value", "f8"),
    ("uncertainty_ahead", "f8"),
    ("uncertainty", "f8"),
]
_TOTALS = [
    *((name, "i8") for name in ("simulations", "nodes", "outcomes")),
    *((name, "f8") for name in ("lowest", "highest", "earlier_range", "gamma")),
    ("has_loops", "?"),
]


class Tree(NamedTuple):
    """The arrays of one search.

    Attributes:
        nodes: For each state, its value, √ln N, and the last simulation to reach it, or 0 if none has.
        edges: For each node and action, sums over its tries, and the head of its list of outcomes.
        outcomes: The lists' entries, from 1: a node that was reached, and how often.
        choices: For each observation and action, the count, the mean value and its uncertainty.
        path: The nodes of the current simulation, each once.
        totals: One record. `lowest` and `highest` are the extremes of the values met lately.
    """

    nodes: NDArray[Any]
    edges: NDArray[Any]
    outcomes: NDArray[Any]
    choices: NDArray[Any]
    path: NDArray[np.uint64]
    totals: NDArray[Any]


def new_tree(n_states: int, n_observations: int, n_actions: int, simulations: int) -> Tree:
    def zeros(fields: list[tuple[str, str]], *shape: int) -> NDArray[Any]:
        return np.zeros(shape, np.dtype(fields, align=True))  # the part never reached takes no memory

    n_outcomes = min(MOST_NEW_OUTCOMES * simulations, n_states * n_actions * (n_states + 1))
    return Tree(
        zeros(_NODE, n_states + 1),
        zeros(_EDGE, n_states + 1, n_actions),
        np.empty(n_outcomes + 1, _OUTCOME),
        zeros(_CHOICE, n_observations, n_actions),
        np.empty(n_states + 1, np.uint64),
        zeros(_TOTALS, 1),
    )


@inline
def value_range(tree: Tree) -> float:
    """How widely values have ranged lately. The first ones, from rollouts, may be far out."""
    totals = tree.totals[0]
    if totals.simulations & (totals.simulations - 1) == 0:  # a power of two
        totals.earlier_range = totals.highest - totals.lowest
        totals.lowest, totals.highest = math.inf, -math.inf
    return float(max(totals.earlier_range, totals.highest - totals.lowest))


@inline
def note_outcome(tree: Tree, node: int, action: int, reward: float, reached: int) -> None:
    edge, totals, choice = tree.edges[node, action], tree.totals[0], _choice(tree, node, action)
    place = edge.first_outcome
    while place and tree.outcomes[place].node != reached:
        place = tree.outcomes[place].next_outcome
    if not place:
        totals.outcomes += 1
        place = np.uint32(totals.outcomes)
        new = tree.outcomes[place]
        new.count, new.node, new.next_outcome = 0.0, reached, edge.first_outcome
        edge.first_outcome = place
    tree.outcomes[place].count += 1
    edge.reward_sum += reward
    edge.count += 1
    # Counted at once, so that a simulation that comes round again tries something else.
    target = reward + totals.gamma * tree.nodes[reached].value
    choice.count += 1
    choice.uncertainty = 1 / math.sqrt(choice.count) + choice.uncertainty_ahead
    edge.value_sum += target
    choice.value_sum += target
    choice.value = choice.value_sum / choice.count
    totals.lowest, totals.highest = min(totals.lowest, target), max(totals.highest, target)


@inline
def back_up(tree: Tree, node: int, legal: Flags, c: float) -> None:
    """Q(s, a) ← the mean of R + γ·V(S') over each action's tries, and V(s) ← Q(s, the best action)."""
    here, top, top_score, value, visits = tree.nodes[node], -math.inf, -math.inf, 0.0, 0.0
    totals, bonus, has_untried = tree.totals[0], c * here.exploration, False
    for action in range(tree.edges.shape[1]):
        edge, choice = tree.edges[node, action], _choice(tree, node, action)
        if choice.count:
            place, later, ahead = edge.first_outcome, 0.0, 0.0
            while place:
                outcome = tree.outcomes[place]
                later += outcome.count * tree.nodes[outcome.node].value
                ahead += outcome.count * tree.nodes[outcome.node].uncertainty
                place = outcome.next_outcome
            value_sum = edge.reward_sum + totals.gamma * later
            choice.value_sum = choice.value_sum - edge.value_sum + value_sum
            edge.value_sum, choice.value = value_sum, choice.value_sum / choice.count
            ahead *= _UNCERTAINTY_PASSED_BACK / max(edge.count, 1.0)
            choice.uncertainty += ahead - choice.uncertainty_ahead
            choice.uncertainty_ahead = ahead
            visits, top_score = (
                visits + choice.count,
                max(top_score, choice.value + bonus * choice.uncertainty),
            )
            totals.lowest = min(totals.lowest, choice.value)
            if choice.value > top:
                top = choice.value
                value = value_sum / edge.count if edge.count else top
        else:
            has_untried |= legal[here.observation, action]
    here.uncertainty = UNTRIED if has_untried or not bonus else (top_score - top) / bonus
    here.value, here.exploration = value, math.sqrt(math.log(visits + 1))


@inline
def _choice(tree: Tree, node: int, action: int) -> Any:
    return tree.choices[tree.nodes[node].observation, action]
