"""n-step returns (Sutton & Barto, section 7.1), at a cost for each step that does not grow with n.

The window is a ring of an episode's last n steps. Each time it fills, one backward pass gives each step its
rewards up to the end of that lap. Its return is then those, the rewards of the next lap, and a last value.
"""

from collections.abc import Callable

from gym_mc.jit import inline
from mc_agents.rules.base import Learner
from mc_agents.rules.memory import PAIR_INDEXES, Array

# `G` is a sum of discounted rewards, and `discount` is the weight of whatever comes after them.
_SUM = [("G", "f8"), ("discount", "f8")]
# For the `memory` of an agent that has the settings `n` and `gamma`.
N_STEP_MEMORY = {
    "window": Array(
        "n",
        dtype=[("state", "u4"), ("action", "u4"), *_SUM],
        per_episode=True,
        cleared=False,
        indexes=PAIR_INDEXES,
    ),
    "lap": Array(
        dtype=[("length", "u4"), ("follows_another", "?"), *_SUM], per_episode=True, indexes={"length": "n"}
    ),
}

Learn = Callable[[Learner, int, int, float], None]


@inline
def learn_n_step(
    learn: Learn, agent: Learner, state: int, action: int, reward: float, next_value: float, is_last: bool
) -> None:
    """Note a step, and call `learn(agent, state, action, G)` for each step whose return it completes.

    `next_value` is the estimate for where the step led, or 0 if the episode terminated. `is_last` completes
    every return and empties the window.
    """
    window, lap = agent.episode.window, agent.episode.lap[0]
    if lap.length == 0:
        lap.G, lap.discount = 0.0, 1.0
    step = window[lap.length]
    step.state, step.action, step.G = state, action, reward
    lap.G, lap.discount = lap.G + lap.discount * reward, lap.discount * agent.settings.gamma
    lap.length += 1
    if is_last:
        if lap.follows_another:
            _learn_steps(learn, agent, lap.length, len(window), lap.G + lap.discount * next_value)
        _learn_steps(learn, agent, 0, _close_lap(agent), next_value)
        lap.follows_another = False
    elif lap.length == len(window):
        _close_lap(agent)
        _learn_steps(learn, agent, 0, 1, next_value)
        lap.follows_another = True
    elif lap.follows_another:
        _learn_steps(learn, agent, lap.length, lap.length + 1, lap.G + lap.discount * next_value)


@inline
def _close_lap(agent: Learner) -> int:
    """Add to each of the lap's rewards those that follow it. Returns the lap's length."""
    lap, G, discount = agent.episode.lap[0], 0.0, 1.0
    length, lap.length = int(lap.length), 0
    for t in range(length - 1, -1, -1):
        step = agent.episode.window[t]
        G, discount = step.G + agent.settings.gamma * G, agent.settings.gamma * discount
        step.G, step.discount = G, discount
    return length


@inline
def _learn_steps(learn: Learn, agent: Learner, first: int, end: int, return_after_lap: float) -> None:
    for t in range(first, end):
        step = agent.episode.window[t]
        learn(agent, step.state, step.action, step.G + step.discount * return_after_lap)
