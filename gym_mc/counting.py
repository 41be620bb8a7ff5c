"""What counting cards is worth: the player's edge at each true count."""

from typing import Any, NamedTuple

import numpy as np

from gym_mc.checks import whole_number
from gym_mc.envs.casino import BlackjackCasinoEnv
from gym_mc.jit import Kernel
from gym_mc.policies import policy_table
from gym_mc.progress import progress
from gym_mc.random import Rng, new_rng, uniform
from gym_mc.recognition import Env, recognise
from gym_mc.spaces import Floats, Indices, table_indexers
from gym_mc.worlds.base import ANY_START
from gym_mc.worlds.dealing import MAX_COUNT, Casino, betting_count, observe
from gym_mc.worlds.shoe import SHOE

_ROUNDS_PER_CHUNK = 2**21
_reset, _step = SHOE.reset, SHOE.step


class Edges(NamedTuple):
    """An entry for each true count at which at least two rounds were dealt.

    Attributes:
        counts: The true count before the deal, when the bet is placed.
        rounds: The number of rounds dealt at it.
        edges: Their mean return.
        standard_errors: The standard error of that mean.
    """

    counts: Indices
    rounds: Indices
    edges: Floats
    standard_errors: Floats


def edge_by_count(
    env: Env, policy: Any, rounds: float, seed: int | None = None, progress_bar: bool = False
) -> Edges:
    """Play a fixed policy in compiled code, and sort its returns by the count before each deal.

    Args:
        env: `BlackjackCasino-v0` with a `count`.
        policy: Anything that `policy_table` takes. An agent or solution for the same rules without a count
            will do, and plays alike at every count.
        rounds: How many to play.
        seed: Shuffles the shoe, and fixes the result.
        progress_bar: Whether to show one.
    """
    rounds, game = whole_number("rounds", rounds, low=2), env.unwrapped
    if not isinstance(game, BlackjackCasinoEnv) or game.count is None:
        raise ValueError('edge_by_count needs BlackjackCasino-v0 with a shoe and count="hi-lo".')
    world = recognise(env, through_recorders=True).world()
    observations, actions = table_indexers(game.observation_space, game.action_space)
    decisions = asked = world.decision_observations
    thresholds = np.ones((observations.size, actions.size))
    if getattr(policy, "observation_space", observations.space).shape != observations.space.shape:
        seen = observations.elements(decisions)[:, :-1]
        observations, _ = table_indexers(policy.observation_space, game.action_space)
        asked = observations.indices(seen)
    assert world.legal is not None
    chances = policy_table(policy, observations, actions, asked, world.legal[decisions], keep_illegal=True)
    thresholds[decisions] = chances.cumsum(axis=1)

    game.reset(seed=seed)
    rng, sums = new_rng(game.np_random, "counting"), np.zeros((3, 2 * MAX_COUNT + 1))
    with progress("Playing", rounds, progress_bar) as advance_to:
        for done in range(0, rounds, _ROUNDS_PER_CHUNK):
            advance_to(done)
            _play(world.data, thresholds, rng, min(rounds - done, _ROUNDS_PER_CHUNK), sums)
    reached = np.flatnonzero(sums[0] > 1)
    n, total, squares = sums[:, reached]
    variances = np.maximum(squares - total**2 / n, 0) / (n - 1)
    return Edges(reached - MAX_COUNT, n.astype(np.int64), total / n, np.sqrt(variances / n))


@Kernel
def _play(casino: Casino, thresholds: Floats, rng: Rng, rounds: int, sums: Floats) -> None:
    """At each count, add 1, the return and its square to `sums` for every round."""
    for _ in range(rounds):
        state, total, ended = _reset(casino, ANY_START, rng), 0.0, False
        column = MAX_COUNT + betting_count(casino)
        while not ended:
            row, draw, action = thresholds[observe(casino, state)], uniform(rng), 0
            for lower in range(len(row) - 1):
                action += row[lower] <= draw
            state, reward, ended = _step(casino, state, action, rng)
            total += reward
        sums[0, column] += 1
        sums[1, column] += total
        sums[2, column] += total**2
