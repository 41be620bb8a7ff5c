"""Sutton & Barto's figures, and a few more, as examples of the public API.

Each is a function of a seed and of sizes, and uses as many cores as `joblib.parallel_config` allows.
"""

from collections.abc import Callable

from matplotlib.figure import Figure

from mc_agents.figures import bandits, blackjack, importance_sampling, methods

FIGURES: dict[str, Callable[..., Figure]] = {
    "2.2": bandits.figure_2_2,
    "2.3": bandits.figure_2_3,
    "2.4": bandits.figure_2_4,
    "2.5": bandits.figure_2_5,
    "2.6": bandits.figure_2_6,
    "5.1": blackjack.figure_5_1,
    "5.2": blackjack.figure_5_2,
    "5.3": importance_sampling.figure_5_3,
    "5.4": importance_sampling.figure_5_4,
    "on-policy": blackjack.on_policy,
    "off-policy": blackjack.off_policy,
    "ucb1-regret": bandits.ucb1_regret,
    "mc-td-dp": methods.mc_td_dp,
}
