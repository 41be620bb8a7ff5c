"""Casino Blackjack: how fast it is learnt and played, and how close that comes to the published figures."""

import time
from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np
from fused_numba import blackjack_control
from harness import Row, rate, rates

from gym_mc import BlackjackCasinoEnv, exact
from gym_mc.counting import edge_by_count
from gym_mc.envs.casino.rules import DOUBLE, HIT, STAND
from mc_agents import MCExploringStarts, OffPolicyMC, OnPolicyMC
from mc_agents.experiments import score

ID = "BlackjackCasino-v0"
ROUNDS = 2_000_000
# The hand, the dealer's card, the play that replaces a hit, and the published true count from which it does.
INDEX_PLAYS = (
    ((10, 6), 10, STAND, 0),
    ((10, 5), 10, STAND, 4),
    ((10, 2), 3, STAND, 2),
    ((10, 2), 2, STAND, 4),
    ((6, 5), 1, DOUBLE, 1),
    ((5, 4), 2, DOUBLE, 1),
)


def measure() -> Iterator[Row]:
    """Speed."""
    fused = partial(blackjack_control, np.random.default_rng(0), ROUNDS, False)
    basic = exact.solve(ID)
    for name, decks, goal in (("infinite deck", None, "1.56x"), ("two decks", 2, "1.05x")):
        env = gym.make(ID, decks=decks)
        agent = OnPolicyMC(seed=0).learn(env, total_episodes=ROUNDS)
        ours, peer = rates([partial(agent.learn, env, total_episodes=ROUNDS), fused], ROUNDS)
        yield Row(f"OnPolicyMC, {name}", ours, "rounds/s", "fused Numba", peer, goal)
    shoe = gym.make(ID, decks=2)
    played = rate(partial(score, shoe, basic, 10 * ROUNDS), 10 * ROUNDS, 1)
    yield Row("score, two decks", played, "rounds/s", "fused Numba", peer)

    ours, peer = rates([partial(_step, gym.make(name)) for name in (ID, "Blackjack-v1")], 10_000, 3)
    yield Row("step, infinite deck", ours, "steps/s", "Blackjack-v1", peer)
    start = time.perf_counter()
    exact.solve(gym.make(ID, surrender=True))
    yield Row("exact.solve, new rules", time.perf_counter() - start, "s")


def accuracy() -> Iterator[Row]:
    """The long runs, which take about three minutes."""
    env = gym.make(ID)
    basic = exact.solve(env)
    agent = MCExploringStarts(starts="adaptive", seed=0)
    for rounds in agent.learn_in_stages(env, [50_000_000, 200_000_000], "episodes"):
        gap = 100 * (basic.mean_return - exact.evaluate(env, agent).mean_return)
        yield Row(f"adaptive starts, {rounds:,} rounds", gap, "points below optimal", goal="0.01 at 200M")

    result = score(gym.make(ID, decks=6, penetration=0), basic, 1_000_000_000)
    unit = f"% ± {196 * result.standard_error:.3f}"
    yield Row("basic strategy, six decks off the top", 100 * result.mean_return, unit, goal="-0.4029 ± 0.015")

    shoe = BlackjackCasinoEnv(decks=6, count="hi-lo")
    counter = OffPolicyMC(epsilon=0.4, seed=0).learn(shoe, total_episodes=500_000_000)
    counts = np.arange(-5, 9)
    for cards, dealer_card, play, published in INDEX_PLAYS:
        values = counter.action_values([shoe.observation_of(cards, dealer_card, count) for count in counts])
        # The index that the fewest counts disagree with.
        index = counts[np.cumsum([0, *np.sign(values[:-1, play] - values[:-1, HIT])]).argmin()]
        yield Row(f"learnt index, {sum(cards)} against {dealer_card}", index, "", goal=f"{published} ± 2")
    for count, _, edge, error in zip(*edge_by_count(shoe, counter, 100_000_000, seed=0), strict=True):
        if count in (-2, 0, 1, 2, 4):
            yield Row(f"learnt edge at a true count of {count}", 100 * edge, f"% ± {196 * error:.2f}")


def _step(env: gym.Env) -> None:
    observation, _ = env.reset(seed=0)
    for _ in range(10_000):
        observation, _, terminated, _, _ = env.step(int(observation[0] < 17))
        if terminated:
            observation, _ = env.reset()
