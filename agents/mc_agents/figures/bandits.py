"""The 10-armed testbed of Sutton & Barto's chapter 2, and UCB1's regret."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from matplotlib.figure import Figure

from mc_agents import plots
from mc_agents.catalogue import UCB1, EpsilonGreedy, GradientBandit
from mc_agents.experiments import TestbedResult, lai_robbins_rate, testbed, ucb1_bound

BERNOULLI_ARMS = (0.9, 0.8, 0.7, 0.6, 0.5)


def figure_2_2(seed: int = 0, runs: int = 2000) -> Figure:
    """Greedy and ε-greedy action choice."""
    agents = {
        "ε = 0.1": EpsilonGreedy(epsilon=0.1, initial_value=0),
        "ε = 0.01": EpsilonGreedy(epsilon=0.01, initial_value=0),
        "ε = 0 (greedy)": EpsilonGreedy(epsilon=0, initial_value=0),
    }
    results = _run(agents, seed, runs)
    figure = plots.new_figure(7, 6.5, "Figure 2.2: greedy and ε-greedy action choice")
    top, bottom = figure.subplots(2)
    plots.bandit_curves(results, "reward", ax=top)
    return plots.bandit_curves(results, "optimal_action", ax=bottom)


def figure_2_3(seed: int = 0, runs: int = 2000) -> Figure:
    """Optimistic initial values."""
    agents = {
        "Optimistic, greedy: Q₁ = 5, ε = 0": EpsilonGreedy(epsilon=0, initial_value=5, step_size=0.1),
        "Realistic, ε-greedy: Q₁ = 0, ε = 0.1": EpsilonGreedy(epsilon=0.1, step_size=0.1, initial_value=0),
    }
    ax = plots.new_figure(title="Figure 2.3: optimistic initial values, α = 0.1").add_subplot()
    return plots.bandit_curves(_run(agents, seed, runs), "optimal_action", ax=ax)


def figure_2_4(seed: int = 0, runs: int = 2000) -> Figure:
    """Upper confidence bounds."""
    agents = {"UCB, c = 2": UCB1(c=2), "ε-greedy, ε = 0.1": EpsilonGreedy(epsilon=0.1, initial_value=0)}
    ax = plots.new_figure(title="Figure 2.4: upper confidence bounds").add_subplot()
    return plots.bandit_curves(_run(agents, seed, runs), "reward", ax=ax)


def figure_2_5(seed: int = 0, runs: int = 2000) -> Figure:
    """The gradient bandit, with and without a baseline."""
    agents = {
        f"α = {step_size}, {words} baseline": GradientBandit(step_size=step_size, baseline=baseline)
        for baseline, words in ((True, "with"), (False, "without"))
        for step_size in (0.1, 0.4)
    }
    ax = plots.new_figure(title="Figure 2.5: the gradient bandit, with arms' means near +4").add_subplot()
    return plots.bandit_curves(_run(agents, seed, runs, shift=4), "optimal_action", ax=ax)


def figure_2_6(seed: int = 0, runs: int = 2000) -> Figure:
    """A parameter study of four bandit algorithms."""
    # Each study has the powers of two to try, and the agent for one of them.
    studies: dict[str, tuple[range, Callable[[float], Any]]] = {
        "ε-greedy: ε": (range(-7, -1), lambda x: EpsilonGreedy(epsilon=x, initial_value=0)),
        "Gradient bandit: α": (range(-5, 3), lambda x: GradientBandit(step_size=x)),
        "UCB: c": (range(-4, 3), lambda x: UCB1(c=x)),
        "Optimistic greedy, α = 0.1: Q₀": (
            range(-2, 3),
            lambda x: EpsilonGreedy(epsilon=0, initial_value=x, step_size=0.1),
        ),
    }
    figure = plots.new_figure(title="Figure 2.6: a parameter study")
    ax = figure.add_subplot()
    for label, (powers, make_agent) in studies.items():
        results = _run({2.0**power: make_agent(2.0**power) for power in powers}, seed, runs)
        plots.curve(list(results), [result.reward.mean() for result in results.values()], label=label, ax=ax)
    ax.set_xscale("log", base=2)
    ticks = np.exp2(np.arange(-7, 3))
    ax.set_xticks(ticks, [str(Fraction(tick)) for tick in ticks])
    ax.set(ylim=(0.9, 1.65), xlabel="ε, α, c or Q₀", ylabel="Average reward over the first 1,000 steps")
    return figure


def ucb1_regret(seed: int = 0, runs: int = 200, steps: int = 1_000_000) -> Figure:
    """UCB1's regret beside its bound."""
    results = _run(
        {"UCB1": UCB1(c=2**0.5)}, seed, runs, steps=steps, means=BERNOULLI_ARMS, rewards="bernoulli"
    )
    ax = plots.new_figure(title=f"UCB1 on Bernoulli arms with means {BERNOULLI_ARMS}").add_subplot()
    figure = plots.regret_curves(results, ax=ax)
    pulls = np.geomspace(1, steps)
    for label, theory in (
        ("Auer et al.'s upper bound", ucb1_bound),
        ("Lai & Robbins' rate", lai_robbins_rate),
    ):
        plots.curve(pulls, theory(BERNOULLI_ARMS, pulls), label=label, reference=True, ax=ax)
    return figure


def _run(agents: Mapping[Any, Any], seed: int, runs: int, **options: Any) -> dict[Any, TestbedResult]:
    """Every agent faces the same arms, on as many cores as joblib is configured for."""
    return {
        label: testbed(agent, runs, seed=seed, n_jobs=effective_n_jobs(None), **options)
        for label, agent in agents.items()
    }
