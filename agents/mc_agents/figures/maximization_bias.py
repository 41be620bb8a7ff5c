"""Maximization bias: Sutton & Barto, Example 6.7."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.special import ndtri

from gym_mc import FiniteMDPEnv
from mc_agents import plots
from mc_agents.catalogue import DoubleQLearning, QLearning
from mc_agents.figures.runs import episode_lengths

A, B = 0, 1
LEFT, RIGHT = 0, 1
_EPSILON = 0.1


def figure_6_5(seed: int = 0, runs: int = 10_000, episodes: int = 300) -> Figure:
    """Maximization bias: Q-learning and Double Q-learning."""
    env, counts = _two_states(), range(1, episodes + 1)
    figure = plots.new_figure(title=f"Figure 6.5: maximization bias, over {runs:,} runs")
    ax = figure.add_subplot()
    for label, kind in (("Q-learning", QLearning), ("Double Q-learning", DoubleQLearning)):
        make_agent = partial(kind, textbook=True, gamma=1.0, epsilon=_EPSILON, step_size=0.1)
        went_left = episode_lengths(make_agent, env, episodes, seed, runs) == 2
        plots.curve(counts, went_left.mean(axis=0), label=label, ax=ax)
    plots.curve(counts, _EPSILON / 2, label="Optimal, for ε = 0.1", reference=True, ax=ax)
    ax.set(ylim=(0, 1), xlabel="Episodes", ylabel="Left actions from A")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _two_states(actions_in_b: int = 10, rewards: int = 100) -> FiniteMDPEnv:
    """Right from A ends the episode. Left leads to B, where every action ends it with a reward near -0.1."""
    # A table needs finitely many rewards, so quantiles stand for the book's normal distribution.
    quantiles = ndtri((np.arange(rewards) + 0.5) / rewards)
    gamble = [(1 / rewards, B, reward, True) for reward in quantiles / quantiles.std() - 0.1]
    P = {
        A: {LEFT: [(1.0, B, 0.0, False)], RIGHT: [(1.0, A, 0.0, True)]},
        B: dict.fromkeys(range(actions_in_b), gamble),
    }
    return FiniteMDPEnv(P, {A: 1.0})
