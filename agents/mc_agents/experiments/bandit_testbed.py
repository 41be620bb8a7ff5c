"""Many independent runs of a bandit agent, as in Sutton & Barto's 10-armed testbed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np

from gym_mc import ContextualBanditEnv, KArmedBanditEnv
from gym_mc.checks import whole_number
from gym_mc.envs.bandit import draw_means
from gym_mc.envs.contextual_bandit import draw_weights
from gym_mc.random import new_rng
from gym_mc.spaces import Floats
from mc_agents.bandits.base import BanditAgent
from mc_agents.bandits.linear import LinearAgent
from mc_agents.experiments.testbed_runs import run_in_context, run_together

MAX_STEPS = 20_000_000

_ARGUMENTS = "k", "means", "rewards", "sigma", "drift"
_CONTEXTUAL_ARGUMENTS = "k", "n_features", "weights", "sigma", "features", "labels"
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
    """Run untrained copies of a bandit agent, each on fresh arms unless they are given.

    Args:
        agent: The agent to copy. It is left as it is.
        runs: How many runs.
        steps: How many pulls in each.
        seed: Fixes the result for any `n_jobs`, and gives every agent the same arms. By default the agent's.
        n_jobs: How many threads; -1 for one on each core.
        shift: Added to every arm's mean.
        **bandit: Arguments of `KArmedBandit-v0`: `k`, `means`, `rewards`, `sigma`, `drift`. For a linear
            agent, those of `ContextualBandit-v0` but for `arm_seed`.
    """
    if not isinstance(agent, BanditAgent):
        raise TypeError(f"The testbed takes a bandit agent, such as UCB1(), not {agent!r}.")
    runs, steps = whole_number("runs", runs, low=1), whole_number("steps", steps, low=1, high=MAX_STEPS)
    is_contextual = isinstance(agent, LinearAgent)
    known = _CONTEXTUAL_ARGUMENTS if is_contextual else _ARGUMENTS
    if unknown := bandit.keys() - set(known):
        raise TypeError(
            f"For {type(agent).__name__} the testbed takes {', '.join(known)}, not {min(unknown)}."
        )
    parameters = agent.parameters()
    if arms := parameters["n_arms"] or len(parameters["arms"] or ()):
        bandit.setdefault("k", arms)
    if n_features := parameters.get("n_features"):
        bandit.setdefault("n_features", n_features)
    parameters |= dict.fromkeys(parameters.keys() & {"n_arms", "arms", "n_features"})
    env: Any = (ContextualBanditEnv if is_contextual else KArmedBanditEnv)(**bandit)
    if not np.isfinite(shift) or (shift and (is_contextual or env.rewards == "bernoulli")):
        raise ValueError(f"shift must be finite, and 0 for Bernoulli or contextual arms, not {shift}.")
    if parameters.get("rewards", ...) is None:
        parameters["rewards"] = env.rewards
    entropy = np.random.SeedSequence(agent.seed if seed is None else whole_number("seed", seed)).entropy
    is_fresh = all(bandit.get(name) is None for name in ("means", "weights", "features"))
    # Each task has a seed of its own, so their size must not depend on the number of threads.
    k, cancelled = int(env.action_space.n), Event()
    task_size = max(_ARMS_WEIGHED_PER_TASK // (steps * k), min(runs // 8, 8))
    task_size = 1 if is_contextual else max(min(task_size, _MOST_ARMS_PER_TASK // k), 1)

    def task(first_run: int) -> Floats:
        rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(first_run,)))
        copy, data = type(agent)(**parameters), env.world().data
        if is_contextual:
            data = data._replace(weights=draw_weights(rng, *data.weights.shape)) if is_fresh else data
            copy.seed = int(rng.integers(2**63))
            return run_in_context(copy, env, data, new_rng(rng), steps, cancelled)
        shape = min(task_size, runs - first_run), k
        means = draw_means(rng, env.rewards, shape) if is_fresh else np.tile(env.means, (shape[0], 1))
        copy.seed = int(rng.integers(2**63))
        return run_together(copy, data, means + shift, steps, cancelled)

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
