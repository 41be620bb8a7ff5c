"""Value iteration on the gambler's problem: Sutton & Barto, Example 4.3."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from gym_mc import exact
from gym_mc.spaces import Floats
from mc_agents import plots

# Stakes whose values are closer than this differ only by rounding.
_TIE = 1e-9


def figure_4_3(seed: int = 0, sweeps: tuple[int, ...] = (1, 2, 3, 32), p_heads: float = 0.4) -> Figure:
    """The gambler's problem, by value iteration."""
    env = gym.make("Gambler-v0", p_heads=p_heads)
    optimal, capitals, V = exact.solve(env), np.arange(1, 100), np.zeros(101)
    figure = plots.new_figure(7, 6.5, f"Figure 4.3: the gambler's problem, with heads at {p_heads:.0%}")
    top, bottom = figure.subplots(2)
    for sweep in range(1, max(sweeps) + 1):
        _sweep(env.unwrapped, V)
        if sweep in sweeps:
            plots.curve(capitals, V[capitals], label=f"Sweep {sweep}", ax=top)
    plots.curve(capitals, optimal.state_value(capitals), label="Final values", reference=True, ax=top)
    top.set(xlabel="Capital", ylabel="Value estimate")

    Q = optimal.action_values(capitals)
    is_optimal = Q.max(axis=1, keepdims=True) - Q < _TIE
    rows, stakes = np.nonzero(is_optimal)
    bottom.plot(capitals[rows], stakes, ".", color="grey", markersize=3, label="Every optimal stake")
    plots.curve(capitals, is_optimal.argmax(axis=1), label="The smallest, as in the book", ax=bottom)
    bottom.lines[-1].set_drawstyle("steps-mid")
    bottom.set(xlabel="Capital", ylabel="Stake")
    return figure


def _sweep(gambler: Any, V: Floats) -> None:
    """V(s) ← max over a of Σ p·(r + V(s')), in place. The two ends keep their value of 0."""
    for capital in range(1, len(V) - 1):
        V[capital] = max(
            sum(p * (reward + V[after]) for p, after, reward, _ in gambler.outcomes(capital, stake))
            for stake in gambler.legal_actions(capital)
        )
