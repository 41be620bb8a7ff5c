"""What the native vector environments share: one compiled loop over the copies, and autoreset."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from gym_mc.checks import NO_EPISODE, checked_action, chosen_start, whole_number
from gym_mc.envs.base import WorldEnv
from gym_mc.jit import Kernel, inline
from gym_mc.random import Rng, new_rng
from gym_mc.spaces import Flags, Indices, extent, indexer_for
from gym_mc.worlds.base import ANY_START, Dynamics

MAX_ENVS = 10_000_000
_NO_FINAL = -1


class Kernels(NamedTuple):
    """The compiled `reset` and `step` of one kind of environment."""

    reset: Kernel
    step: Kernel


def kernels_for(
    first_state: Callable[[Any, int, Rng], int],
    observe: Callable[[Any, int], int],
    transition: Callable[[Any, int, int, int, Rng], tuple[int, float, bool]],
) -> Kernels:
    """Loops over the functions of a world, but `transition` is also told which copy it steps."""

    def reset(world: Any, rng: Rng, mask: Flags, starts: Indices, states: Indices, seen: Indices) -> None:
        for copy in range(len(states)):
            if mask[copy]:
                states[copy] = first_state(world, starts[copy], rng)
                seen[copy] = observe(world, states[copy])

    def step(
        world: Any,
        rng: Rng,
        n_actions: int,
        time_limit: int,
        same_step: bool,
        states: Indices,
        elapsed: Indices,
        ended: Flags,
        seen: Indices,
        final: Indices,
        actions: Indices,
        rewards: NDArray[np.float64],
        terminations: Flags,
        truncations: Flags,
    ) -> bool:
        """Returns False, having changed nothing, if an action is out of range."""
        valid = True
        for copy in range(len(states)):
            valid &= (actions[copy] >= 0) & (actions[copy] < n_actions)
        if not valid:
            return False
        for copy in range(len(states)):
            if ended[copy]:
                state, steps = first_state(world, ANY_START, rng), 0
                reward, terminated = 0.0, False
            else:
                state, reward, terminated = transition(world, copy, states[copy], actions[copy], rng)
                steps = elapsed[copy] + 1
            truncated = steps >= time_limit
            done = terminated | truncated
            if same_step:
                final[copy] = observe(world, state) if done else _NO_FINAL
                if done:
                    state, steps, done = first_state(world, ANY_START, rng), 0, False
            states[copy], elapsed[copy], ended[copy], seen[copy] = state, steps, done, observe(world, state)
            rewards[copy], terminations[copy], truncations[copy] = reward, terminated, truncated
        return True

    return Kernels(Kernel(reset), Kernel(step))


class CompiledVectorEnv(VectorEnv[Any, Any, Any], ABC):
    """Copies of an environment that step together in compiled code and share one random stream.

    Args:
        single: One copy, which has checked the settings.
        world: What the kernels sample from.
        start_observations: The numbers of the observations that an episode may be started in.
        num_envs: The number of copies.
        max_episode_steps: Truncate episodes after so many steps.
        autoreset_mode: When a copy whose episode has ended starts the next.
    """

    _kernels: Kernels
    _compiled_step: Callable[..., bool] | None = None

    def __init__(
        self,
        single: gym.Env[Any, Any],
        world: Any,
        start_observations: Indices,
        num_envs: int,
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str,
    ) -> None:
        if single.render_mode is not None:
            raise ValueError('The native vector environment cannot render: pass vectorization_mode="sync".')
        self.num_envs = num_envs = whole_number("num_envs", num_envs, 1, MAX_ENVS)
        unlimited = max_episode_steps in (None, -1)  # as in gymnasium.make
        self.time_limit = None if unlimited else whole_number("max_episode_steps", max_episode_steps, 1)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"render_modes": [], "autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = (
            single.observation_space,
            single.action_space,
        )
        self.observation_space = batch_space(single.observation_space, num_envs)
        self.action_space = batch_space(single.action_space, num_envs)

        self.single, self._world = single, world
        self._actions = indexer_for(single.action_space)
        self._counts_from_zero = extent(single.action_space) == (0, self._actions.size)
        self._indexer = indexer_for(single.observation_space)
        self._can_start = np.isin(np.arange(self._indexer.size), start_observations)
        self._states, self._elapsed, self._seen, self._final = np.zeros((4, num_envs), np.int64)
        self._ended = np.zeros(num_envs, dtype=bool)
        self._rng: Rng | None = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset every copy, or those in `options["reset_mask"]`.

        `options["state"]` is an observation for them to start in, or a batch with one for every copy.
        A list of seeds, one for each copy, seeds the stream that they share.
        """
        start = chosen_start(options, ("state", "reset_mask"))
        mask = self._checked_mask(options.get("reset_mask") if options else None)
        starts = np.full(self.num_envs, ANY_START) if start is None else self._checked_starts(start, mask)
        seed = self._one_seed(seed)
        super().reset(seed=seed)
        if seed is not None or self._rng is None or mask.all():
            self._rng = new_rng(self.np_random, "vector environment")
        self._kernels.reset(self._world, self._rng, mask, starts, self._states, self._seen)
        self._elapsed *= ~mask
        self._ended &= ~mask
        return self._batch(self._seen), self._begin(mask, seeded=seed is not None)

    def step(self, actions: Any) -> tuple[Any, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        """Step every copy."""
        mode, count = self.autoreset_mode, self.num_envs
        if self._rng is None or (mode is AutoresetMode.DISABLED and self._ended.any()):
            raise ResetNeeded(NO_EPISODE)
        actions = np.asarray(actions) if self._counts_from_zero else self._actions.indices(actions)
        if actions.shape != (count,) or actions.dtype.kind not in "iub":
            raise ValueError(
                f"Actions must be {count} integers, not {actions.dtype} of shape {actions.shape}."
            )
        same_step = mode is AutoresetMode.SAME_STEP
        rewards, terminations, truncations = np.empty(count), np.empty(count, bool), np.empty(count, bool)
        arguments = (
            *(self._world, self._rng, self._actions.size, self.time_limit or 2**62, same_step),
            *(self._states, self._elapsed, self._ended, self._seen, self._final),
            *(np.ascontiguousarray(actions, np.int64), rewards, terminations, truncations),
        )
        if self._compiled_step is None:
            self._compiled_step = self._kernels.step.typed_for(*arguments)
        if not self._compiled_step(*arguments):
            for extreme in (actions.min(), actions.max()):
                checked_action(extreme.item(), self._actions.size)
        done = terminations | truncations if same_step else None
        info, final_info = self._step_infos(done)
        if done is not None and done.any():
            info["final_obs"], info["_final_obs"] = self._final_observations.take(self._final), done
            info["final_info"], info["_final_info"] = final_info, done.copy()
        return self._batch(self._seen), rewards, terminations, truncations, info

    def __getstate__(self) -> dict[str, Any]:
        rebuilt_on_use = ("_compiled_step", "_final_observations")
        return {name: value for name, value in vars(self).items() if name not in rebuilt_on_use}

    @abstractmethod
    def _batch(self, seen: Indices) -> Any:
        """The observations with these numbers, in new arrays."""

    def _begin(self, mask: Flags, *, seeded: bool) -> dict[str, Any]:
        """Finish resetting these copies, and return the info."""
        return {}

    def _step_infos(self, restarted: Flags | None) -> tuple[dict[str, Any], dict[str, Any]]:
        """The info of the last step, and the final info of the copies that restarted within it."""
        return {}, {}

    @cached_property
    def _final_observations(self) -> NDArray[np.object_]:
        """Every observation as its own object, as in `SyncVectorEnv`, and last None."""
        each = [self._indexer.element(index) for index in range(self._indexer.size)]
        for observation in each:
            if isinstance(observation, np.ndarray):
                observation.flags.writeable = False  # it is handed out many times
        return np.fromiter([*each, None], dtype=object)

    def _one_seed(self, seed: Any) -> Any:
        if not np.ndim(seed):
            return seed
        if len(seed) != self.num_envs:
            raise ValueError(
                f"A list of seeds needs one for each of {self.num_envs} copies, not {len(seed)}."
            )
        given = [whole_number("seed", each, high=1e100) for each in seed if each is not None]
        return int(np.random.SeedSequence(given).generate_state(1, np.uint64)[0]) if given else None

    def _checked_mask(self, mask: Any) -> Flags:
        mask = np.ones(self.num_envs, dtype=bool) if mask is None else np.array(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {mask.dtype} {mask.shape}.")
        if self._rng is None and not mask.all():
            raise ResetNeeded("The first reset must include every copy.")
        return np.asarray(mask)

    def _checked_starts(self, start: Any, mask: Flags) -> Indices:
        indices = self._indexer.indices(start)
        if indices.shape not in ((), mask.shape):
            raise ValueError(f"state must be one observation or {self.num_envs}, not {len(indices)}.")
        starts = np.full(self.num_envs, indices)
        refused = mask & ~self._can_start[starts]
        if refused.any():
            observation = self._indexer.element(int(starts[refused.argmax()]))
            self.single.reset(options={"state": observation})  # raises, with the reason
            raise ValueError(f"Cannot start at {observation}.")
        return starts


@cache
def _kernels_of(dynamics: Dynamics) -> Kernels:
    step = dynamics.step

    @inline
    def step_copy(data: Any, copy: int, state: int, action: int, rng: Rng) -> tuple[int, float, bool]:
        return step(data, state, action, rng)

    return kernels_for(dynamics.reset, dynamics.observe, step_copy)


class TableVectorEnv(CompiledVectorEnv):
    """Copies of any environment that has a model. If it has masks, they are in `info["action_mask"]`."""

    def __init__(
        self,
        single: WorldEnv,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        world = single.world()
        starts = world.decision_observations
        super().__init__(single, world.data, starts, num_envs, max_episode_steps, autoreset_mode)
        self._dynamics, self._legal = world.dynamics, world.legal
        self._every_observation = self._indexer.elements(np.arange(single.model.observation.max() + 1))

    @property
    def _kernels(self) -> Kernels:  # type: ignore[override]
        return _kernels_of(self._dynamics)

    @property
    def start_states(self) -> list[Any]:
        """The observations in which an episode can call for an action, which exploring starts cover."""
        return [self._indexer.element(index) for index in np.flatnonzero(self._can_start).tolist()]

    def _batch(self, seen: Indices) -> Any:
        return _take(self._every_observation, seen)

    def _begin(self, mask: Flags, *, seeded: bool) -> dict[str, Any]:
        if self._dynamics.legal:  # states that look alike allow different actions
            return _mask_info(self._world.legal, self._states, mask)
        return _mask_info(self._legal, self._seen, mask)

    def _step_infos(self, restarted: Flags | None) -> tuple[dict[str, Any], dict[str, Any]]:
        if self._legal is None:
            return {}, {}
        final = {} if restarted is None else _mask_info(self._legal, self._final, restarted)
        return self._begin(np.ones(self.num_envs, bool), seeded=False), final


def _mask_info(legal: Flags | None, rows: Indices, given: Flags) -> dict[str, Any]:
    if legal is None:
        return {}
    return {"action_mask": legal.take(rows, axis=0).view(np.int8), "_action_mask": given.copy()}


def _take(batch: Any, rows: Indices) -> Any:
    if isinstance(batch, np.ndarray):
        return batch.take(rows, axis=0)
    if isinstance(batch, dict):
        return {key: _take(part, rows) for key, part in batch.items()}
    return tuple([_take(part, rows) for part in batch])
