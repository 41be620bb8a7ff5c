"""Temporal-difference prediction on random walks: Sutton & Barto, Examples 6.2 and 7.1."""

from collections.abc import Callable, Sequence
from functools import partial

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from gym_mc import exact
from gym_mc.recognition import Env
from gym_mc.spaces import Floats
from mc_agents import plots
from mc_agents.catalogue import Agent, MCPrediction, TDPrediction
from mc_agents.figures.runs import repeat

WALK = (1.0,)  # the only policy
# They are closest near 0, where the curves for large n turn.
_STEP_SIZES = tuple((np.arange(1, 21) / 20) ** 2)


def example_6_2(seed: int = 0, runs: int = 100, episodes: int = 100) -> Figure:
    """TD(0) and constant-α Monte Carlo on a random walk."""
    env, places = gym.make("RandomWalk-v0"), np.arange(1, 6)
    td = partial(TDPrediction, WALK, initial_value=0.5)
    monte_carlo = partial(MCPrediction, WALK, initial_value=0.5, first_visit=False)
    figure = plots.new_figure(12, 4.6, "Example 6.2: a random walk")
    left, right = figure.subplots(1, 2)

    agent = td(step_size=0.1, seed=seed)
    for count in agent.learn_in_stages(env, (0, 1, 10, 100), "episodes"):
        plots.curve(places, agent.state_value(places), label=f"After {count}", marker="o", ax=left)
    truth = exact.evaluate(env, WALK).state_value(places)
    plots.curve(places, truth, label="True values", reference=True, ax=left)
    left.set_xticks(places, "ABCDE")
    left.set(title="Episodes of TD(0), α = 0.1", xlabel="State", ylabel="Estimated value", ylim=(0, 1))

    methods: dict[str, Callable[..., Agent]] = {
        **{f"TD, α = {alpha}": partial(td, step_size=alpha) for alpha in (0.05, 0.1, 0.15)},
        **{f"MC, α = {alpha}": partial(monte_carlo, step_size=alpha) for alpha in (0.01, 0.02, 0.03, 0.04)},
    }
    counts = range(episodes + 1)
    for label, errors in zip(methods, _errors([*methods.values()], env, counts, seed, runs), strict=True):
        plots.curve(counts, errors, label=label, ax=right)
    right.set(
        title=f"Means of {runs} runs", xlabel="Episodes", ylabel="RMS error over states", ylim=(0, 0.25)
    )
    return figure


def figure_7_2(seed: int = 0, runs: int = 100, step_sizes: Sequence[float] = _STEP_SIZES) -> Figure:
    """n-step TD on a random walk of 19 states."""
    env = gym.make("RandomWalk-v0", n_states=19, left_reward=-1)
    figure = plots.new_figure(title="Figure 7.2: n-step TD on a random walk of 19 states")
    ax = figure.add_subplot()
    for n in (2**power for power in range(10)):
        methods = [partial(TDPrediction, WALK, n=n, step_size=alpha) for alpha in step_sizes]
        errors = _errors(methods, env, range(1, 11), seed, runs)
        plots.curve(step_sizes, errors.mean(axis=1), label=f"n = {n}", ax=ax)
    ax.set(xlim=(0, 1), ylim=(0.25, 0.55), xlabel="α", ylabel="RMS error in the first 10 episodes")
    return figure


def _errors(
    methods: Sequence[Callable[..., Agent]], env: Env, counts: Sequence[int], seed: int, runs: int
) -> Floats:
    """For each method and count of episodes, the root mean square error over states, averaged over runs."""
    solution = exact.evaluate(env, WALK)
    places = np.array(solution.observations)
    truth = solution.state_value(places)

    def run(run_seed: int) -> list[list[Floats]]:
        agents = [make_agent(seed=run_seed) for make_agent in methods]  # one seed gives all the same walks
        return [
            [each.state_value(places) for _ in each.learn_in_stages(env, counts, "episodes")]
            for each in agents
        ]

    return np.asarray(np.sqrt(np.mean((repeat(run, seed, runs) - truth) ** 2, axis=-1)).mean(axis=0))
