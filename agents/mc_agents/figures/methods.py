"""Three families of methods on the same problems."""

from matplotlib.figure import Figure

from mc_agents import plots
from mc_agents.catalogue import SARSA, MCExploringStarts, OnPolicyMC, QLearning
from mc_agents.experiments import compare
from mc_agents.figures.blackjack import BLACKJACK
from mc_agents.figures.runs import run_seeds


def mc_td_dp(seed: int = 0, runs: int = 20, timesteps: int = 1_000_000) -> Figure:
    """Monte Carlo beside temporal differences and dynamic programming."""
    agents = {
        "Monte Carlo, exploring starts": MCExploringStarts(textbook=True),
        "Monte Carlo, ε = 0.1": OnPolicyMC(textbook=True, epsilon=0.1),
        "TD: Q-learning, ε = 0.1": QLearning(textbook=True, epsilon=0.1),
        "TD: SARSA, ε = 0.1": SARSA(textbook=True, epsilon=0.1),
    }
    seeds = run_seeds(seed, runs)
    title = f"The greedy policy's exact return: means of {runs} runs, in 95% bands"
    figure = plots.new_figure(12, 4.6, title)
    for env_id, ax in zip((BLACKJACK, "FrozenLake-v1"), figure.subplots(1, 2), strict=True):
        comparison = compare(env_id, agents, timesteps, seeds)
        plots.learning_curves(comparison, ax=ax)
    return figure
