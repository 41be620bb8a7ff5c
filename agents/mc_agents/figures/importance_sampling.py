"""Ordinary and weighted importance sampling: Sutton & Barto, Examples 5.4 and 5.5."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from gym_mc import FiniteMDPEnv, exact, tabulate
from mc_agents import plots
from mc_agents.catalogue import OffPolicyMCPrediction
from mc_agents.figures.blackjack import BLACKJACK, stick_on_20
from mc_agents.figures.runs import repeat

SOFT_13_AGAINST_2 = (13, 2, 1)
# Left loops, or with probability 0.1 ends and pays 1. Right ends and pays nothing.
ONE_STATE = [[[(0.9, 0, 0.0, False), (0.1, 0, 1.0, True)], [(1.0, 0, 0.0, True)]]]
ALWAYS_LEFT = (1.0, 0.0)


class StartFromSoft13(gym.Wrapper[Any, Any, Any, Any]):
    """Deals Example 5.4's hand in every episode."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, options={"state": SOFT_13_AGAINST_2})


def figure_5_3(seed: int = 0, runs: int = 100, episodes: int = 10_000) -> Figure:
    """The errors of ordinary and weighted importance sampling."""
    # A wrapper would have to be stepped in Python, and its table is played in compiled code.
    env, counts = tabulate(StartFromSoft13(gym.make(BLACKJACK))), _log_spaced(episodes, per_decade=20)
    truth = exact.evaluate(BLACKJACK, stick_on_20).state_value(SOFT_13_AGAINST_2)
    figure = plots.new_figure(title="Figure 5.3: off-policy estimates of one Blackjack state")
    ax = figure.add_subplot()
    for label, weighted in (("Ordinary importance sampling", False), ("Weighted importance sampling", True)):
        make_agent = partial(OffPolicyMCPrediction, stick_on_20, weighted=weighted)
        squared_errors = (_estimates(make_agent, env, SOFT_13_AGAINST_2, counts, seed, runs) - truth) ** 2
        plots.curve(counts, squared_errors.mean(axis=0), label=label, ax=ax)
    ax.set(xscale="log", ylim=(-0.1, 5), xlabel="Episodes", ylabel=f"Mean squared error over {runs:,} runs")
    return figure


def figure_5_4(seed: int = 0, runs: int = 10, episodes: int = 100_000_000) -> Figure:
    """Ordinary importance sampling with infinite variance."""
    env, counts = FiniteMDPEnv(ONE_STATE, [1.0]), _log_spaced(episodes, per_decade=100)
    make_agent = partial(OffPolicyMCPrediction, ALWAYS_LEFT, weighted=False, first_visit=True)
    figure = plots.new_figure(title=f"Figure 5.4: {runs} runs of ordinary importance sampling")
    ax = figure.add_subplot()
    for estimates in _estimates(make_agent, env, 0, counts, seed, runs):
        plots.curve(counts, estimates, ax=ax)
        ax.lines[-1].set(linestyle="-", linewidth=0.9)
    plots.curve(
        counts, exact.evaluate(env, ALWAYS_LEFT).mean_return, label="True value", reference=True, ax=ax
    )
    ax.set(xscale="log", ylim=(0, 3), xlabel="Episodes", ylabel="Estimate of the value (cut off at 3)")
    return figure


def _log_spaced(last: int, per_decade: int) -> list[int]:
    points = np.geomspace(1, last, round(per_decade * np.log10(last)) + 1)
    return sorted({round(point) for point in points})


def _estimates(
    make_agent: Callable[..., OffPolicyMCPrediction],
    env: gym.Env[Any, Any],
    state: Any,
    counts: list[int],
    seed: int,
    runs: int,
) -> NDArray[np.float64]:
    """A row for each run, with its estimate of the state's value after each count of episodes."""

    def run(run_seed: int) -> list[float]:
        agent = make_agent(seed=run_seed)
        return [agent.state_value(state) for _ in agent.learn_in_stages(env, counts, "episodes")]

    return repeat(run, seed, runs)
