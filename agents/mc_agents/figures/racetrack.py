"""Monte Carlo control on the two racetracks: Sutton & Barto, Exercise 5.12."""

import gymnasium as gym
from matplotlib.figure import Figure

from gym_mc import exact
from mc_agents import plots
from mc_agents.catalogue import OnPolicyMC

# The columns of the start line from which a car is drawn.
_START_COLUMNS = {"left": (3, 5, 8), "right": (0, 6, 12, 18)}
_LONGEST_RACE = 200


def trajectories(seed: int = 0, timesteps: int = 50_000_000) -> Figure:
    """Trajectories on the racetracks, by on-policy Monte Carlo."""
    figure = plots.new_figure(11, 6.6, f"Exercise 5.12: on-policy Monte Carlo, {timesteps:,} steps")
    axes = figure.subplots(1, 2, width_ratios=(17 / 32, 32 / 30))
    for ax, (track, columns) in zip(axes, _START_COLUMNS.items(), strict=True):
        # A plain average would never forget the first races, which crash hundreds of times.
        agent = OnPolicyMC(
            textbook=True,
            epsilon=lambda remaining: 0.2 * remaining,
            step_size=lambda remaining: 0.1 * remaining,
            seed=seed,
        )
        env = gym.make("Racetrack-v0", track=track, max_episode_steps=_LONGEST_RACE)
        agent.learn(env.unwrapped, timesteps)
        # The exercise asks for trajectories with the noise turned off.
        calm = gym.make("Racetrack-v0", track=track, slip=0)
        start_row = len(calm.get_wrapper_attr("grid")) - 1
        plots.trajectories(calm, agent, starts=[(start_row, column, 0, 0) for column in columns], ax=ax)
        learnt, best = -exact.evaluate(env, agent).mean_return, -exact.solve(env).mean_return
        ax.set(
            title=f"With noise, a race takes {learnt:.2f} steps\nThe optimum is {best:.2f}",
            xticks=[],
            yticks=[],
        )
    return figure
