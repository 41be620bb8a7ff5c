"""The queue of prioritised sweeping (Sutton & Barto, section 8.4).

It holds states, as Moore and Atkeson's (1993) does, ranked by how far their values have moved. The pairs that
lead to the first of them are updated next. The queue is a binary heap in which each state knows its place.
"""

from gym_mc.jit import inline
from mc_agents.planning.model import random_tried_pair
from mc_agents.rules.base import Learner
from mc_agents.rules.memory import Array

QUEUE_MEMORY = {
    "heap": Array("states", dtype=[("state", "i8"), ("priority", "f8")], indexes={"state": "states"}),
    "places": Array("states", dtype="i8", indexes="states"),
    # `outcome` is how far the sweep has got along the list of those that reach the state last taken.
    "queue": Array(dtype=[("size", "i8"), ("outcome", "i8")]),
}


@inline
def raise_priority(agent: Learner, state: int, change: float) -> None:
    heap, queue, place = agent.memory.heap, agent.memory.queue[0], agent.memory.places[state]
    if place < queue.size and heap[place].state == state:
        change += heap[place].priority
    else:
        place = queue.size
        queue.size += 1
    while place > 0 and heap[(place - 1) // 2].priority < change:
        parent = (place - 1) // 2
        _put(agent, place, heap[parent].state, heap[parent].priority)
        place = parent
    _put(agent, place, state, change)


@inline
def next_pair(agent: Learner) -> tuple[int, int]:
    """The next pair that leads to a state whose value has moved, or a random one if none is waiting."""
    queue = agent.memory.queue[0]
    while not queue.outcome and queue.size:
        queue.outcome = agent.memory.first_into[_pop(agent)]
    if not queue.outcome:
        return random_tried_pair(agent)
    outcome = agent.memory.outcomes[queue.outcome]
    queue.outcome = outcome.same_next_state
    return outcome.state, outcome.action


@inline
def _pop(agent: Learner) -> int:
    heap, queue = agent.memory.heap, agent.memory.queue[0]
    queue.size -= 1
    first, last, priority, place = heap[0].state, heap[queue.size].state, heap[queue.size].priority, 0
    while 2 * place + 1 < queue.size:
        child = 2 * place + 1
        child += heap[child + 1].priority > heap[child].priority and child + 1 < queue.size
        if heap[child].priority <= priority:
            break
        _put(agent, place, heap[child].state, heap[child].priority)
        place = child
    _put(agent, place, last, priority)
    return int(first)


@inline
def _put(agent: Learner, place: int, state: int, priority: float) -> None:
    entry = agent.memory.heap[place]
    entry.state, entry.priority, agent.memory.places[state] = state, priority, place
