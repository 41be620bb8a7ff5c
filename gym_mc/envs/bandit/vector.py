"""Many copies of one bandit at once."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from gym_mc.checks import whole_number
from gym_mc.envs.bandit.env import KArmedBanditEnv
from gym_mc.envs.vector import MAX_ENVS, CompiledVectorEnv, kernels_for
from gym_mc.jit import inline
from gym_mc.random import Rng
from gym_mc.spaces import MAX_TABLE_CELLS, Flags, Indices
from gym_mc.worlds.bandit import BanditSampler, best_mean, pull


class _Arms(NamedTuple):
    """`means` has a row for each copy if they drift. Otherwise it has one, whose largest is `best`."""

    sampler: BanditSampler
    means: NDArray[np.float64]
    best: float
    regret: NDArray[np.float64]


@inline
def _first_state(arms: _Arms, observation: int, rng: Rng) -> int:
    return 0


@inline
def _observe(arms: _Arms, pulls: int) -> int:
    return 0


@inline
def _transition(arms: _Arms, copy: int, pulls: int, arm: int, rng: Rng) -> tuple[int, float, bool]:
    drifts = arms.sampler.drift > 0
    means = arms.means[copy if drifts else 0]
    arms.regret[copy] = (best_mean(means) if drifts else arms.best) - means[arm]
    return pulls + 1, pull(arms.sampler, means, arm, rng), pulls + 1 >= arms.sampler.horizon


class BanditVectorEnv(CompiledVectorEnv):
    """What `gymnasium.make_vec("KArmedBandit-v0")` makes. `settings` go to `KArmedBanditEnv`.

    The copies start with the same arms, and each drifts on its own.
    """

    _kernels = kernels_for(_first_state, _observe, _transition)

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        single = KArmedBanditEnv(**settings)
        most = min(MAX_ENVS, MAX_TABLE_CELLS // single.k) if single.drift else MAX_ENVS
        whole_number("num_envs", num_envs, 1, most)
        means = np.tile(single.means, (num_envs if single.drift else 1, 1))
        arms = _Arms(single.world().data, means, float(means.max()), np.zeros(num_envs))
        super().__init__(single, arms, np.array([0]), num_envs, max_episode_steps, autoreset_mode)
        self.k, self.rewards = single.k, single.rewards

    @property
    def means(self) -> NDArray[np.float64]:
        """A read-only view of each copy's current means, of shape `(num_envs, k)`."""
        return np.broadcast_to(self._world.means, (self.num_envs, self.k))

    def _batch(self, seen: Indices) -> Any:
        return seen.copy()

    def _begin(self, mask: Flags, *, seeded: bool) -> dict[str, Any]:
        if seeded and self._world.sampler.drift:
            self._world.means[mask] = self._world.sampler.means
        return {"regret": np.zeros(self.num_envs), "_regret": mask}

    def _step_infos(self, restarted: Flags | None) -> tuple[dict[str, Any], dict[str, Any]]:
        regret, everyone = self._world.regret.copy(), np.ones(self.num_envs, dtype=bool)
        self._world.regret.fill(0.0)  # a copy that spends its next step on a reset reports none
        if restarted is None:
            return {"regret": regret, "_regret": everyone}, {}
        final = {"regret": regret * restarted, "_regret": restarted.copy()}
        return {"regret": regret * ~restarted, "_regret": everyone}, final
