"""Temporal-difference control and planning in gridworlds: Sutton & Barto, Examples 6.5, 6.6 and 8.1."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gym_mc import exact
from gym_mc.recognition import Env
from mc_agents import plots
from mc_agents.catalogue import SARSA, DynaQ, QLearning
from mc_agents.experiments import compare
from mc_agents.figures.runs import episode_lengths, run_seeds

_CHAPTER_6: dict[str, Any] = {"textbook": True, "gamma": 1.0, "epsilon": 0.1, "step_size": 0.5}


def example_6_5(seed: int = 0, timesteps: int = 8000) -> Figure:
    """SARSA in the windy gridworld."""
    env = gym.make("GridWorld-v0", layout="windy")
    recorder = RecordEpisodeStatistics(env, buffer_length=timesteps)
    agent = SARSA(**_CHAPTER_6, seed=seed).learn(recorder, timesteps)
    figure = plots.new_figure(11, 6, "Example 6.5: SARSA in the windy gridworld, ε = 0.1, α = 0.5")
    axes = figure.subplot_mosaic([["curve", "learnt"], ["curve", "optimal"]], width_ratios=(2, 1))
    ends = np.cumsum([0, *recorder.length_queue])
    plots.curve(ends, range(len(ends)), ax=axes["curve"])
    axes["curve"].set(xlabel="Time steps", ylabel="Episodes")
    _draw_path(env, agent, "SARSA's greedy path", axes["learnt"])
    _draw_path(env, exact.solve(env), "The shortest path", axes["optimal"])
    wind = env.get_wrapper_attr("wind")
    axes["optimal"].set(xticks=range(len(wind)), xticklabels=wind, xlabel="Upward wind")
    return figure


def example_6_6(seed: int = 0, runs: int = 50, episodes: int = 500) -> Figure:
    """SARSA and Q-learning on the cliff."""
    env = gym.make("GridWorld-v0", layout="cliff")
    agents = {"SARSA": SARSA(**_CHAPTER_6, seed=seed), "Q-learning": QLearning(**_CHAPTER_6, seed=seed)}
    comparison = compare(
        env,
        agents,
        episodes=episodes,
        seeds=run_seeds(seed, runs),
        points=max(episodes // 10, 1),
        eval_max_steps=20,
    )
    figure = plots.new_figure(12, 4.6, "Example 6.6: cliff walking, ε = 0.1, α = 0.5")
    axes = figure.subplot_mosaic([["earned", label] for label in agents])
    plots.learning_curves(comparison, axes["earned"], "earned")
    axes["earned"].set(title=f"Means of {runs} runs and of 10 episodes, in 95% bands", ylim=(-100, 0))
    for label, agent in agents.items():
        agent.learn(env, total_episodes=episodes)
        _draw_path(env, agent, f"{label}'s greedy path in one run", axes[label])
    return figure


def figure_8_2(seed: int = 0, runs: int = 30, episodes: int = 50) -> Figure:
    """Dyna-Q in a maze, with more and less planning."""
    env = gym.make("GridWorld-v0", layout="maze")
    dyna_q = partial(DynaQ, textbook=True, prioritized=False, gamma=0.95, epsilon=0.1, step_size=0.1)
    figure = plots.new_figure(title=f"Figure 8.2: Dyna-Q in a maze, over {runs} runs")
    ax = figure.add_subplot()
    # The first episode is a random walk however much the agent plans, so the book leaves it out.
    counts = range(2, episodes + 1)
    for n in (0, 5, 50):
        lengths = episode_lengths(partial(dyna_q, planning_steps=n), env, episodes, seed, runs)
        plots.curve(counts, lengths.mean(axis=0)[1:], label=f"{n} planning steps", ax=ax)
    ax.set(ylim=(0, None), xlabel="Episodes", ylabel="Steps per episode")
    return figure


def _draw_path(env: Env, policy: Any, name: str, ax: Axes) -> None:
    """With a step size as large as the book's, a greedy policy sometimes has a loop."""
    plots.trajectories(env, policy, episodes=1, ax=ax)
    try:
        length = f"{-exact.evaluate(env, policy).mean_return:.0f} steps"
    except exact.NeverEnds:
        length = "it never arrives"
    ax.set(title=f"{name}: {length}", xticks=[], yticks=[])
