"""Sutton & Barto's figures, and a few more, as examples of the public API.

Each is a function of a seed and of sizes, and uses as many cores as `joblib.parallel_config` allows.
"""

from collections.abc import Callable

from matplotlib.figure import Figure

from mc_agents.figures import (
    bandits,
    blackjack,
    gambler,
    gridworlds,
    importance_sampling,
    maximization_bias,
    methods,
    racetrack,
    random_walk,
)

FIGURES: dict[str, Callable[..., Figure]] = {
    "2.2": bandits.figure_2_2,
    "2.3": bandits.figure_2_3,
    "2.4": bandits.figure_2_4,
    "2.5": bandits.figure_2_5,
    "2.6": bandits.figure_2_6,
    "4.3": gambler.figure_4_3,
    "5.1": blackjack.figure_5_1,
    "5.2": blackjack.figure_5_2,
    "5.3": importance_sampling.figure_5_3,
    "5.4": importance_sampling.figure_5_4,
    "racetrack": racetrack.trajectories,
    "example-6.2": random_walk.example_6_2,
    "example-6.5": gridworlds.example_6_5,
    "example-6.6": gridworlds.example_6_6,
    "6.5": maximization_bias.figure_6_5,
    "7.2": random_walk.figure_7_2,
    "8.2": gridworlds.figure_8_2,
    "on-policy": blackjack.on_policy,
    "off-policy": blackjack.off_policy,
    "ucb1-regret": bandits.ucb1_regret,
    "mc-td-dp": methods.mc_td_dp,
}
