"""Many independent runs of a bandit agent, as in Sutton & Barto's 10-armed testbed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_mc import KArmedBanditEnv
from gym_mc.checks import whole_number
from gym_mc.envs.bandit import draw_means
from gym_mc.spaces import Floats
from gym_mc.worlds.bandit import BanditSampler, bandit_world, best_mean, pull
from mc_agents.bandits.base import BanditAgent
from mc_agents.engine.compiled import ACTIONS_PER_CHUNK
from mc_agents.engine.kernels import machine_code
from mc_agents.rules.base import Learner, Rules, n_actions, opened
from mc_agents.schedules import schedule_stage

MAX_STEPS = 20_000_000

# Runs that take turns give the processor independent work to overlap. This many arms fit its nearest cache.
_ARMS_IN_TURN = 256
_ARMS_WEIGHED_PER_TASK = 2_500_000
_MOST_ARMS_PER_TASK = 2**16


@dataclass(frozen=True, repr=False)
class TestbedResult:
    """For each step, means over the runs and their standard errors.

    Attributes:
        agent: The agent and its settings, as text.
        runs: The number of runs.
        reward: The reward at that step.
        regret: The best arm's mean less the pulled arm's, summed over the steps so far.
        optimal_action: The share of runs that pulled a best arm.
    """

    __test__ = False  # pytest would collect it wherever it is imported

    agent: str
    runs: int
    reward: Floats
    regret: Floats
    optimal_action: Floats
    reward_error: Floats
    regret_error: Floats
    optimal_action_error: Floats

    @property
    def steps(self) -> Any:
        """1, 2, ... up to the number of steps."""
        return np.arange(1, len(self.reward) + 1)

    def __repr__(self) -> str:
        return (
            f"{self.agent} at step {len(self.reward):,}, over {self.runs:,} runs: "
            f"reward {self.reward[-1]:.3f} ± {self.reward_error[-1]:.3f}, "
            f"regret {self.regret[-1]:.1f} ± {self.regret_error[-1]:.1f}, "
            f"optimal action {self.optimal_action[-1]:.1%} ± {self.optimal_action_error[-1]:.1%}"
        )


def testbed(
    agent: BanditAgent,
    runs: int = 2000,
    steps: int = 1000,
    seed: int | None = None,
    n_jobs: int = 1,
    shift: float = 0.0,
    **bandit: Any,
) -> TestbedResult:
    """Run untrained copies of a bandit agent, each on fresh arms unless `means` is given.

    Args:
        agent: The agent to copy. It is left as it is.
        runs: How many runs.
        steps: How many pulls in each.
        seed: Fixes the result for any `n_jobs`, and gives every agent the same arms. By default the agent's.
        n_jobs: How many threads; -1 for one on each core.
        shift: Added to every arm's mean.
        **bandit: Arguments of `KArmedBandit-v0`: `k`, `means`, `rewards`, `sigma`, `drift`.
    """
    if not isinstance(agent, BanditAgent):
        raise TypeError(f"The testbed takes a bandit agent, such as UCB1(), not {agent!r}.")
    for name in bandit.keys() - {"k", "means", "rewards", "sigma", "drift"}:
        raise TypeError(f"The testbed's arms take k, means, rewards, sigma and drift, not {name}.")
    runs, steps = whole_number("runs", runs, low=1), whole_number("steps", steps, low=1, high=MAX_STEPS)
    if agent.n_arms is not None:
        bandit.setdefault("k", agent.n_arms)
    env = KArmedBanditEnv(**bandit)
    if not np.isfinite(shift) or (shift and env.rewards == "bernoulli"):
        raise ValueError(f"shift must be finite, and 0 for Bernoulli arms, not {shift}.")
    parameters: dict[str, Any] = agent.parameters() | {"n_arms": None}
    if parameters.get("rewards", ...) is None:
        parameters["rewards"] = env.rewards
    entropy = np.random.SeedSequence(agent.seed if seed is None else whole_number("seed", seed)).entropy
    # Each task has a seed of its own, so their size must not depend on the number of threads.
    task_size = max(_ARMS_WEIGHED_PER_TASK // (steps * env.k), min(runs // 8, 8))
    task_size = max(min(task_size, _MOST_ARMS_PER_TASK // env.k), 1)
    cancelled = Event()

    def task(first_run: int) -> Floats:
        rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(first_run,)))
        shape = min(task_size, runs - first_run), env.k
        fresh_arms = bandit.get("means") is None
        means = draw_means(rng, env.rewards, shape) if fresh_arms else np.tile(env.means, (shape[0], 1))
        copy = type(agent)(**parameters)
        copy.seed = int(rng.integers(2**63))
        return _run_together(copy, env.world().data, means + shift, steps, cancelled)

    from joblib import effective_n_jobs

    sums = np.zeros((steps, 5))
    with ThreadPoolExecutor(effective_n_jobs(n_jobs)) as threads:
        try:
            for task_sums in threads.map(task, range(0, runs, task_size)):
                sums += task_sums
        finally:
            cancelled.set()
    means, mean_squares = (sums[:, :3] / runs).T.copy(), (sums[:, [3, 4, 2]] / runs).T
    errors = np.sqrt(np.maximum(mean_squares - means**2, 0) / (runs - 1)) if runs > 1 else means + np.inf
    return TestbedResult(repr(agent), runs, *means, *errors)


testbed.__test__ = False  # type: ignore[attr-defined]


def _run_together(
    agent: BanditAgent, arms: BanditSampler, means: Floats, steps: int, cancelled: Event
) -> Floats:
    """Each run is one observation of a single agent, which keeps a row of estimates for each."""
    agent._bind(spaces.Discrete(means.shape[0]), spaces.Discrete(means.shape[1]))
    agent._check_rewards(np.array(bandit_world(arms._replace(means=means)).reward_range))
    sums, schedules, done = np.zeros((steps, 5)), agent._algorithm().move_schedules, 0
    arguments = agent._state.learner(unrolled=True), arms, means, means.max(axis=1), np.zeros(len(means))
    play = machine_code(_testbed_loop, (agent.rules,), *arguments, sums, nogil=True)
    while done < steps and not cancelled.is_set():
        stop = steps
        if schedules:
            progress_remaining, stop = schedule_stage(done, steps)
            schedules(progress_remaining)
        stop = min(stop, done + max(ACTIONS_PER_CHUNK // means.size, 1))
        play(*arguments, sums[done:stop])
        done = stop
    return sums


def _testbed_loop(rules: Rules) -> Callable[..., None]:
    sample, after_step = rules.policy.sample, rules.after_step
    assert after_step is not None

    def play(
        learner: Learner, arms: BanditSampler, means: Floats, best: Floats, regret: Floats, sums: Floats
    ) -> None:
        agent = opened(learner)
        if agent.masked:
            return  # never, but now the compiler knows it
        in_turn = max(_ARMS_IN_TURN // n_actions(agent), 1)
        for first in range(0, len(means), in_turn):
            for step in range(len(sums)):
                rewards = regrets = optimal = reward_squares = regret_squares = 0.0
                for run in range(max(first, 0), min(first + in_turn, len(means))):
                    arm = sample(agent, run)
                    gap = (best_mean(means[run]) if arms.drift > 0 else best[run]) - means[run, arm]
                    reward = pull(arms, means[run], arm, agent.rng)
                    after_step(agent, run, arm, reward, run, True)
                    regret[run] += gap
                    rewards, reward_squares = rewards + reward, reward_squares + reward**2
                    regrets, regret_squares = regrets + regret[run], regret_squares + regret[run] ** 2
                    optimal += gap == 0
                for column, total in enumerate((rewards, regrets, optimal, reward_squares, regret_squares)):
                    sums[step, column] += total

    return play
