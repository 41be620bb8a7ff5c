"""Gymnasium's and Stable-Baselines3's vector environments behind one small interface."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from numpy.typing import NDArray

from gym_mc.envs.vector import CompiledVectorEnv
from gym_mc.masks import legal_actions
from gym_mc.spaces import Flags, Indices
from mc_agents.engine.attributes import has_attribute
from mc_agents.engine.base import no_mask
from mc_agents.features import FeatureRows
from mc_agents.state import AgentState


class Outcome(NamedTuple):
    """One step of all copies. `reached` and `legal` are where it led, before any reset."""

    reached: NDArray[Any]
    legal: Any
    rewards: NDArray[np.float64]
    terminated: Flags
    truncated: Flags
    observations: Any
    infos: Any


class Copies(ABC):
    """The copies in a vector environment.

    Attributes:
        current: What each sees now: an observation's index, or a row of features.
        legal: The actions that each allows, if the agent obeys masks.
        ready: Which of them will heed their next action, and not spend the step on a reset.
        restarts_singly: Whether one can be reset while the others go on.
    """

    current: NDArray[Any]
    legal: Any = None
    restarts_singly: bool

    def __init__(self, env: Any, state: AgentState) -> None:
        self.env, self._state, self._observations = env, state, state.observations
        self.ready = np.ones(env.num_envs, bool)
        self._asks_for_masks = (
            state.masked and hasattr(env.unwrapped, "get_attr") and has_attribute(env, "action_masks")
        )

    @abstractmethod
    def reset(self, seed: int | None) -> None: ...

    @abstractmethod
    def step(self, actions: Any) -> Outcome: ...

    @abstractmethod
    def restart(self, copies: Indices, starts: Indices | None = None) -> None:
        """Start these copies again, in these observations if any are given.

        Unless `restarts_singly`, all the others start again too.
        """

    def info_list(self, outcome: Outcome) -> list[dict[str, Any]]:
        """A step's infos as SB3's callbacks expect them."""
        return list(outcome.infos)

    @abstractmethod
    def _masks(self, infos: Any) -> Any:
        """Every copy's mask as the environment gives it, or None."""

    def _encode(self, observations: Any) -> NDArray[Any]:
        numbering = self._observations
        return np.asarray(
            numbering.rows(observations)
            if isinstance(numbering, FeatureRows)
            else numbering.indices(observations)
        )

    def _see(self, observations: Any, infos: Any, chosen: Any = slice(None)) -> None:
        """Take in what all copies see, and the masks of the chosen ones."""
        self.current = self._encode(observations)
        if self.current.shape[:1] != self.ready.shape:
            raise ValueError(
                f"Expected {len(self.ready)} observations, one for each copy, not {observations}."
            )
        if self._state.masked:
            if (masks := self._masks(infos)) is None:
                raise no_mask()
            legal = legal_actions(self._state.actions, masks)
            self.legal = legal.copy() if self.legal is None else self.legal.copy()
            self.legal[chosen] = legal[chosen]

    def _before_reset(self, cut: Indices, observations: list[Any], masks: Any) -> tuple[NDArray[Any], Any]:
        """`current` and `legal`, but with where the copies that were cut and at once reset had stopped."""
        reached, legal = self.current.copy(), None
        reached[cut] = self._encode(observations)
        if self.legal is not None:
            legal = self.legal.copy()
            if masks is None:  # `action_masks()` already speaks of the next episode
                legal[cut] = ~self._state.Q["blocked"][0 if self._state.has_features else reached[cut]]
            else:
                legal[cut] = legal_actions(self._state.actions, masks)
        return reached, legal


class GymnasiumCopies(Copies):
    def __init__(self, env: VectorEnv[Any, Any, Any], state: AgentState) -> None:
        super().__init__(env.env if isinstance(env, DictInfoToList) else env, state)
        vector: Any = env.unwrapped
        # Where copies of an environment share their metadata, only the attribute is reliable.
        declared = getattr(vector, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(declared or AutoresetMode.NEXT_STEP)
        self._shares_options = isinstance(vector, SyncVectorEnv | AsyncVectorEnv)
        honours_reset_mask = self._shares_options or isinstance(vector, CompiledVectorEnv)
        self.restarts_singly = honours_reset_mask or self._mode == AutoresetMode.DISABLED
        # Such a worker that was due to reset itself still does so after `reset`.
        self._resets_twice = (
            isinstance(vector, AsyncVectorEnv)
            and not vector.shared_memory
            and self._mode == AutoresetMode.NEXT_STEP
        )

    def reset(self, seed: int | None) -> None:
        self._see(*self.env.reset(seed=seed))
        if self._resets_twice:  # one step, and `ready` tells which are due
            first_legal = (
                np.zeros(len(self.ready), np.int64) if self.legal is None else self.legal.argmax(axis=1)
            )
            self.step(self._state.actions.elements(first_legal))
            self._see(*self.env.reset(seed=seed))

    def step(self, actions: Any) -> Outcome:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._see(observations, info)
        reached, legal, done = self.current, self.legal, np.logical_or(terminated, truncated)
        if self._mode == AutoresetMode.NEXT_STEP:
            self.ready = ~done
        elif self._mode == AutoresetMode.DISABLED:
            if done.any():
                self._reset_some(done)
        elif (cut := np.flatnonzero(done & np.logical_not(terminated))).size:
            # No update looks at where a terminated episode ended.
            masks = info.get("final_info", {}).get("action_mask")
            reached, legal = self._before_reset(
                cut, list(info["final_obs"][cut]), masks if masks is None else masks[cut]
            )
        return Outcome(reached, legal, rewards, terminated, truncated, observations, info)

    def restart(self, copies: Indices, starts: Indices | None = None) -> None:
        chosen = np.zeros(len(self.ready), bool)
        chosen[copies] = True
        if starts is None:
            return self._reset_some(chosen)
        wanted = self.current.copy()
        wanted[copies] = starts
        if not self._shares_options:
            return self._reset_some(chosen, state=self._observations.elements(wanted))
        for start in np.unique(starts).tolist():
            self._reset_some(chosen & (wanted == start), state=self._observations.element(start))
        return None

    def info_list(self, outcome: Outcome) -> list[dict[str, Any]]:
        infos = [_copy_info(outcome.infos, env_index) for env_index in range(len(self.ready))]
        for info, reached, ended, cut in zip(
            infos, outcome.reached, outcome.terminated, outcome.truncated, strict=True
        ):
            info["TimeLimit.truncated"] = bool(cut and not ended)
            if ended or cut:
                last = reached if self._state.has_features else self._observations.element(int(reached))
                info["terminal_observation"] = info.get("final_obs", last)
        return infos

    def _reset_some(self, chosen: Flags, **options: Any) -> None:
        if not self.restarts_singly:
            self._see(*self.env.reset(options=options or None))
            self.ready = np.ones_like(chosen)
            return
        before = self.current
        observations, info = self.env.reset(options=_PartialReset(chosen, options))
        self._see(observations, info, chosen)
        if self._shares_options:
            self.current[~chosen] = before[~chosen]  # a worker may answer with a stale observation
        elif (self.current[~chosen] != before[~chosen]).any():
            raise ValueError(f"{self.env} does not reset itself, and ignores the reset_mask option.")

    def _masks(self, infos: Any) -> Any:
        vector: Any = self.env.unwrapped
        return vector.call("action_masks") if self._asks_for_masks else infos.get("action_mask")


class _PartialReset(dict[str, Any]):
    """Options that still show their `reset_mask` to wrappers after the vector has popped it.

    Gymnasium's `RecordEpisodeStatistics` looks only then, and would forget every episode in progress.
    """

    def __init__(self, mask: Flags, options: dict[str, Any]) -> None:
        super().__init__(options, reset_mask=mask)
        self._mask = mask

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)

    def __contains__(self, key: object) -> bool:
        return key == "reset_mask" or super().__contains__(key)

    def pop(self, key: str, *default: Any) -> Any:
        return super().pop(key, *((self._mask,) if key == "reset_mask" else default))


def _copy_info(info: dict[str, Any], env_index: int) -> dict[str, Any]:
    return {
        key: _copy_info(values, env_index) if isinstance(values, dict) else values[env_index]
        for key, values in info.items()
        if not key.startswith("_") and (f"_{key}" not in info or info[f"_{key}"][env_index])
    }


class SB3Copies(Copies):
    def __init__(self, env: Any, state: AgentState) -> None:
        super().__init__(env, state)
        # `env_method` goes round every `VecEnv` wrapper.
        self.restarts_singly = env.unwrapped is env

    def reset(self, seed: int | None) -> None:
        if seed is not None:
            self.env.seed(seed)
        self._see(self.env.reset(), self.env.unwrapped.reset_infos)

    def step(self, actions: Any) -> Outcome:
        observations, rewards, done, infos = self.env.step(actions)
        latest = infos
        if self._state.masked:
            latest = np.where(done, self.env.unwrapped.reset_infos, infos)
        self._see(observations, latest)
        reached, legal, truncated = self.current, self.legal, np.zeros(len(done), bool)
        if cut := [each for each in np.flatnonzero(done).tolist() if infos[each].get("TimeLimit.truncated")]:
            truncated[cut], last = True, [infos[each] for each in cut]
            stops = [info["terminal_observation"] for info in last]
            reached, legal = self._before_reset(np.array(cut), stops, _masks_in(last))
        return Outcome(reached, legal, rewards, done & ~truncated, truncated, observations, infos)

    def restart(self, copies: Indices, starts: Indices | None = None) -> None:
        options: list[dict[str, Any]] = [{} for _ in self.ready]
        for env_index, start in zip(copies, () if starts is None else starts.tolist(), strict=False):
            options[env_index]["state"] = self._observations.element(start)
        if not self.restarts_singly:
            self.env.set_options(options)
            return self.reset(None)
        for env_index in copies.tolist():
            [(observation, info)] = self.env.env_method(
                "reset", options=options[env_index] or None, indices=[env_index]
            )
            self.current[env_index] = self._encode(observation)
            if self.legal is not None:
                masks = (
                    self.env.env_method("action_masks", indices=[env_index])
                    if self._asks_for_masks
                    else _masks_in([info])
                )
                self.legal[env_index] = legal_actions(self._state.actions, masks)[0]
        return None

    def _masks(self, infos: Any) -> Any:
        return self.env.env_method("action_masks") if self._asks_for_masks else _masks_in(infos)


def _masks_in(infos: Any) -> Any:
    return [info["action_mask"] for info in infos] if all("action_mask" in info for info in infos) else None
