"""Monte Carlo prediction and control in Blackjack: Sutton & Barto, sections 5.1 to 5.7."""

from typing import Any

from matplotlib.figure import Figure

from gym_mc import exact
from mc_agents import plots
from mc_agents.catalogue import Agent, MCExploringStarts, MCPrediction, OffPolicyMC, OnPolicyMC

BLACKJACK = "BlackjackInfinite-v0"


def stick_on_20(observation: Any) -> int:
    """The policy of Example 5.1."""
    return int(observation[0] < 20)


def figure_5_1(seed: int = 0, episodes: tuple[int, int] = (10_000, 500_000)) -> Figure:
    """Monte Carlo prediction in Blackjack, beside the exact values."""
    figure = plots.new_figure(12, 7.5, "Figure 5.1: the value of sticking only on 20 or 21")
    *columns, last_column = figure.subplots(2, 3, subplot_kw={"projection": "3d"}).T

    def draw(source: Agent | exact.Solution, column: Any, heading: str) -> None:
        plots.value_surfaces(source, ax=column)
        for ax in column:
            ax.title.set_text(f"{ax.get_title()}, {heading}")

    agent = MCPrediction(stick_on_20, seed=seed)
    for column, count in zip(columns, agent.learn_in_stages(BLACKJACK, episodes, "episodes"), strict=True):
        draw(agent, column, f"after {count:,} episodes")
    draw(exact.evaluate(BLACKJACK, stick_on_20), last_column, "exact")
    return figure


def figure_5_2(seed: int = 0, episodes: int = 200_000_000) -> Figure:
    """The optimal values and policy, by Monte Carlo with exploring starts."""
    agent = MCExploringStarts(textbook=True, seed=seed)
    return _values_and_strategy(agent, episodes, "Figure 5.2: Monte Carlo with exploring starts")


def on_policy(seed: int = 0, episodes: int = 100_000_000) -> Figure:
    """The optimal values and policy, by on-policy control."""
    # The values are those of the policy followed, so they are optimal only if exploration dies out.
    agent = OnPolicyMC(textbook=True, epsilon=lambda remaining: 0.2 * remaining**2, seed=seed)
    return _values_and_strategy(agent, episodes, "On-policy Monte Carlo, ε falling from 0.2 to 0")


def off_policy(seed: int = 0, episodes: int = 100_000_000) -> Figure:
    """The optimal values and policy, by off-policy control."""
    agent = OffPolicyMC(textbook=True, seed=seed)
    return _values_and_strategy(agent, episodes, "Off-policy Monte Carlo from random play")


def _values_and_strategy(agent: Agent, episodes: int, title: str) -> Figure:
    agent.learn(BLACKJACK, total_episodes=episodes)
    optimal, learnt = exact.solve(BLACKJACK), exact.evaluate(BLACKJACK, agent)
    ours, best = (f"{each.mean_return:.5f}".replace("-", "−") for each in (learnt, optimal))
    verdict = f"The greedy policy's mean return is {ours}; the optimum is {best}"
    figure = plots.new_figure(13, 4.4, f"{title}, {episodes:,} episodes\n{verdict}")
    grid = figure.add_gridspec(1, 3, width_ratios=(1, 1, 1.4), wspace=0.08)
    plots.value_surfaces(agent, ax=[figure.add_subplot(grid[column], projection="3d") for column in (0, 1)])
    return plots.strategy_chart(agent, optimal, ax=figure.add_subplot(grid[2]))
