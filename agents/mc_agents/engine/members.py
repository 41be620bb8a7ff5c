"""Gymnasium's and Stable-Baselines3's vector environments behind one small interface."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from numpy.typing import NDArray

from gym_mc.spaces import Flags, Indexer, Indices


class Outcome(NamedTuple):
    """One step of all members. `states` and `masks` are where it led, before any reset."""

    states: Indices
    masks: Any
    rewards: NDArray[np.float64]
    terminated: Flags
    truncated: Flags
    observations: Any
    infos: Any


class Members(ABC):
    """The members of a vector environment.

    Attributes:
        states: Where each stands now.
        masks: Their action masks, if asked for and given.
        ready: Which of them will heed their next action, and not spend the step on a reset.
    """

    states: Indices
    masks: Any = None

    def __init__(self, env: Any, observations: Indexer, masked: bool) -> None:
        self.env, self._observations, self._masked = env, observations, masked
        self.ready = np.ones(env.num_envs, bool)

    @abstractmethod
    def reset(self, seed: int | None) -> None: ...

    @abstractmethod
    def step(self, actions: Indices) -> Outcome: ...

    @abstractmethod
    def restart(self, members: Indices, states: Indices | None = None) -> None:
        """Ask these members to start again, in these states if any are given."""

    def info_list(self, outcome: Outcome) -> list[dict[str, Any]]:
        """A step's infos as SB3's callbacks expect them."""
        return list(outcome.infos)

    def _number(self, observations: Any) -> Indices:
        states = self._observations.indices(observations)
        if states.shape != self.ready.shape:
            raise ValueError(
                f"Expected {len(self.ready)} observations, one for each member, not {observations}."
            )
        return np.array(states)

    def _masks_in(self, infos: Any) -> Any:
        """The masks in a list of infos, as one array."""
        given = self._masked and all("action_mask" in info for info in infos)
        return np.array([info["action_mask"] for info in infos]) if given else None


class GymnasiumMembers(Members):
    def __init__(self, env: VectorEnv[Any, Any, Any], observations: Indexer, masked: bool) -> None:
        super().__init__(env.env if isinstance(env, DictInfoToList) else env, observations, masked)
        # Where copies of an environment share their metadata, only the attribute is reliable.
        declared = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(declared or AutoresetMode.NEXT_STEP)

    def reset(self, seed: int | None) -> None:
        observations, info = self.env.reset(seed=seed)
        self.states, self.masks = self._number(observations), self._mask_of(info)

    def step(self, actions: Indices) -> Outcome:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self.states, self.masks = self._number(observations), self._mask_of(info)
        states, masks = self.states, self.masks
        done = np.logical_or(terminated, truncated)
        if self._mode == AutoresetMode.NEXT_STEP:
            self.ready = ~done
        elif self._mode == AutoresetMode.DISABLED:
            if done.any():
                self._reset_some(done)
        elif (cut := np.flatnonzero(done & np.logical_not(terminated))).size:
            # No update looks at where a terminated episode ended.
            states = states.copy()
            states[cut] = self._observations.indices(list(info["final_obs"][cut]))
            if masks is not None:
                masks = np.where(done[:, None], info["final_info"]["action_mask"], masks)
        return Outcome(states, masks, rewards, terminated, truncated, observations, info)

    def restart(self, members: Indices, states: Indices | None = None) -> None:
        chosen = np.zeros(len(self.ready), bool)
        chosen[members] = True
        if states is None:
            return self._reset_some(chosen)
        wanted = self.states.copy()
        wanted[members] = states
        if not isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            return self._reset_some(chosen, state=self._observations.elements(wanted))
        # These hand the same options to every member.
        for state in np.unique(states).tolist():
            self._reset_some(chosen & (wanted == state), state=self._observations.element(state))
        return None

    def info_list(self, outcome: Outcome) -> list[dict[str, Any]]:
        infos = [_member_info(outcome.infos, member) for member in range(len(self.ready))]
        for info, state, ended, cut in zip(
            infos, outcome.states.tolist(), outcome.terminated, outcome.truncated, strict=True
        ):
            info["TimeLimit.truncated"] = bool(cut and not ended)
            if ended or cut:
                info["terminal_observation"] = info.get("final_obs", self._observations.element(state))
        return infos

    def _reset_some(self, chosen: Flags, **options: Any) -> None:
        observations, info = self.env.reset(options={"reset_mask": chosen, **options})
        self.states = np.where(chosen, self._number(observations), self.states)
        if self.masks is not None:
            self.masks = np.where(chosen[:, None], info["action_mask"], self.masks)

    def _mask_of(self, info: dict[str, Any]) -> Any:
        return np.array(info["action_mask"]) if self._masked and "action_mask" in info else None


def _member_info(info: dict[str, Any], member: int) -> dict[str, Any]:
    return {
        key: _member_info(values, member) if isinstance(values, dict) else values[member]
        for key, values in info.items()
        if not key.startswith("_") and (f"_{key}" not in info or info[f"_{key}"][member])
    }


class SB3Members(Members):
    def reset(self, seed: int | None) -> None:
        if seed is not None:
            self.env.seed(seed)
        self.states = self._number(self.env.reset())
        self.masks = self._masks_in(self.env.unwrapped.reset_infos)

    def step(self, actions: Indices) -> Outcome:
        observations, rewards, done, infos = self.env.step(actions)
        self.states = self._number(observations)
        states, truncated = self.states.copy(), np.zeros(len(done), bool)
        masks = self.masks = self._masks_in(infos)
        for member in np.flatnonzero(done).tolist():
            if infos[member].get("TimeLimit.truncated"):
                truncated[member] = True
                states[member] = self._observations.index(infos[member]["terminal_observation"])
        if masks is not None:
            self.masks = np.where(done[:, None], self._masks_in(self.env.unwrapped.reset_infos), masks)
        return Outcome(states, masks, rewards, done & ~truncated, truncated, observations, infos)

    def restart(self, members: Indices, states: Indices | None = None) -> None:
        for row, member in enumerate(members.tolist()):
            options = None if states is None else {"state": self._observations.element(int(states[row]))}
            [(observation, info)] = self.env.env_method("reset", options=options, indices=[member])
            self.states[member] = self._observations.index(observation)
            if self.masks is not None:
                self.masks[member] = info["action_mask"]
