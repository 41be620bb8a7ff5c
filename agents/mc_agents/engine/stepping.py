"""Learn by calling `reset` and `step` on any Gymnasium environment."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from gym_mc.envs.base import WorldEnv
from gym_mc.jit import Packed, unpack
from gym_mc.masks import legal_actions
from gym_mc.recognition import RecognisedEnv, UnknownEnvironment, recognise, time_limit
from gym_mc.spaces import extent
from gym_mc.worlds.base import ANY_START
from mc_agents.engine.algorithm import Algorithm
from mc_agents.engine.attributes import env_attribute, gives_masks
from mc_agents.engine.base import Driver, no_mask, own_cut, start_refused
from mc_agents.engine.cursors import stepper
from mc_agents.engine.kernels import machine_code
from mc_agents.engine.request import Counts, Request
from mc_agents.features import FeatureRows
from mc_agents.rules.base import NO_ACTION, Learner, Rules, opened
from mc_agents.state import AgentState, ResumePoint

_MOST_REMEMBERED = 2**20


def _start_choice(rules: Rules, has_features: bool) -> Callable[..., tuple[int, int]]:
    choose_start = stepper(rules, has_features).choose_start

    def choose_one(learner: Learner, ordinary_share: float) -> tuple[int, int]:
        return choose_start(opened(learner), ordinary_share)

    return choose_one


def _episode_start(rules: Rules, has_features: bool) -> Callable[..., int]:
    begin = stepper(rules, has_features).begin

    def begin_one(packed: Packed, observation: int, action: int) -> int:
        learner, run = unpack(packed)
        return begin(opened(learner), run, 0, observation, action)

    return begin_one


def _single_step(rules: Rules, has_features: bool) -> Callable[..., int]:
    advance = stepper(rules, has_features).advance

    def step_one(packed: Packed, reward: float, observation: int, ended: bool, cut: bool) -> int:
        learner, run = unpack(packed)
        return advance(opened(learner), run, 0, reward, observation, ended, cut)

    return step_one


class SteppingDriver(Driver):
    name = "stepping"
    chunk = 1024

    def __init__(self, state: AgentState, algorithm: Algorithm, env: Any, request: Request) -> None:
        has_masks = gives_masks(env)
        self._action_masks = (
            env_attribute(env, "action_masks") if has_masks or isinstance(env.unwrapped, WorldEnv) else None
        )
        masked = has_masks if request.use_action_mask is None else request.use_action_mask
        super().__init__(state, algorithm, env, 1, own_cut(request, env.unwrapped, time_limit(env)), masked)
        self._packed = Packed(self.learner, self.run)
        self._begin = machine_code(_episode_start, self.variant, self._packed, 0, 0)
        self._step = machine_code(_single_step, self.variant, self._packed, 0.0, 0, False, False)
        self._indices: dict[Any, int] = {}
        self._masks: dict[int, bytes] = {}
        self._by_bytes = bool(env.observation_space.shape)
        # Most actions are their own numbers.
        self._action_of = (
            None if extent(env.action_space) == (0, state.actions.size) else state.actions.element
        )
        self._seed: int | None = None
        self._between_steps = False
        self._resume(request)

        self._recognised: RecognisedEnv | None = None
        if algorithm.rules.start:
            self._choose_start = machine_code(_start_choice, self.variant, self.learner, 0.0)
            with suppress(UnknownEnvironment):
                self._recognised = recognise(env, through_recorders=True, use_action_mask=masked)
            if self._recognised:
                self.prepare_for(self._recognised.world())
            self._ordinary_share = 0.0 if self._recognised else self.prepare_listed_starts()

    def advance(self, stop: Counts) -> None:
        now = self.counts()
        steps_left, episodes_left = stop.timesteps - now.timesteps, stop.episodes - now.episodes
        self.reserve(steps_left)
        if self._packed.values[1] is not self.run:
            self._packed = Packed(self.learner, self.run)
        # Every look-up and call saved here shows against an environment as quick as ours.
        env_reset, env_step, indices, by_bytes = self.env.reset, self.env.step, self._indices, self._by_bytes
        packed, begin, step, callback = self._packed, self._begin, self._step, self.callback
        action_of, chooses_starts = self._action_of, self.algorithm.rules.start is not None
        low, high, _ = self.algorithm.rewards
        action, chosen_action, masked = self.actions.item(), NO_ACTION, self.state.masked

        self._between_steps = False
        while steps_left and episodes_left:
            if action != NO_ACTION:
                taken = action_of(action) if action_of else action
                observation, reward, terminated, truncated, info = env_step(taken)
            elif chooses_starts or self._seed is not None:
                (observation, info, chosen_action), terminated = self._special_reset(), False
            else:
                (observation, info), terminated = env_reset(), False
            try:
                index = indices[observation.tobytes() if by_bytes else observation]
            except (KeyError, TypeError, AttributeError):
                index = self._on_new_observation(observation, terminated)
            if masked and not terminated:
                self._on_mask(index, info)
            if action == NO_ACTION:
                action = begin(packed, index, chosen_action)
                continue

            if type(reward) is not float:
                reward = _as_float(reward)
            if not low <= reward <= high:
                raise self.algorithm.rewards.error(reward)
            action = step(packed, reward, index, terminated, truncated)
            steps_left -= 1
            if action == NO_ACTION:
                episodes_left -= 1
            if callback:
                self._report(taken, observation, reward, terminated, action == NO_ACTION, info)
                if self.stopped:
                    break
        self._between_steps = True

    def resume_point(self) -> ResumePoint | None:
        if self._seed is not None:  # nothing was stepped
            return None
        point = super().resume_point() if self._between_steps else ResumePoint(self.name, env=self.env)
        assert point is not None
        point.random_state = _random_state(self.env)
        return point

    def _resume(self, request: Request) -> None:
        point, core = self.state.resume_point, self.env.unwrapped
        left_at, now_at = point and point.random_state, _random_state(self.env)
        if point and left_at and left_at == now_at:
            # As in SB3, only a run that keeps its counters goes on with the episode in progress.
            if not request.reset_num_timesteps:
                self.take_up(point)
        elif left_at and now_at and self.state.seeds_env:
            core.np_random.bit_generator.state = left_at
        elif point and self.state.seeds_env and isinstance(core, WorldEnv):
            # A seeded reset would undo what carries over between episodes, such as a bandit's drift.
            core.np_random = np.random.default_rng(self.state.next_env_seed())
        else:
            self._seed = self.state.next_env_seed()

    def _special_reset(self) -> tuple[Any, dict[str, Any], int]:
        """The seeded first reset, or one to a chosen observation. It also gives any first action."""
        seed, self._seed = self._seed, None
        start, action = ANY_START, NO_ACTION
        if seed is None:
            start, action = self._choose_start(self.learner, self._ordinary_share)
        if start == ANY_START:
            observation, info = self.env.reset(seed=seed)
            return observation, info, action
        wanted = self.state.observations.element(start)
        if self._recognised:
            return *self._recognised.reset_to(self.env, wanted), action
        try:
            observation, info = self.env.reset(options={"state": wanted})
        except (ValueError, TypeError) as error:
            raise start_refused(wanted, error) from error
        if self.state.observations.index(observation) != start:
            raise start_refused(wanted, observation)
        return observation, info, action

    def _on_new_observation(self, observation: Any, terminated: bool) -> int:
        """Number an observation, and remember it if there will be no more to do when it next comes."""
        numbering = self.state.observations
        if isinstance(numbering, FeatureRows):
            self.run.features[0] = numbering.rows(observation)
            return 0
        index = numbering.index(observation)
        if not (terminated or self.state.masked):
            self.tabulate_policies(np.array([index]))
        if not (terminated and self.algorithm.tabulate_policies) and len(self._indices) < _MOST_REMEMBERED:
            with suppress(TypeError, AttributeError):  # it cannot be a key
                self._indices[observation.tobytes() if self._by_bytes else observation] = index
        return index

    def _on_mask(self, index: int, info: dict[str, Any]) -> None:
        mask = self._action_masks() if self._action_masks else info.get("action_mask")
        if mask is None:
            raise no_mask()
        contents = (np.concatenate(mask, axis=None) if type(mask) is tuple else np.asarray(mask)).tobytes()
        if self._masks.get(index) != contents:
            self.obey_masks(np.array([index]), legal_actions(self.state.actions, [mask]))
            self._masks[index] = contents

    def _report(
        self, action: Any, observation: Any, reward: float, terminated: bool, done: bool, info: Any
    ) -> None:
        """Show the callback this step as a `VecEnv` of one would."""
        info = {**info, "TimeLimit.truncated": done and not terminated}
        if done:
            info["terminal_observation"] = observation
            (total_reward,), (length,), _ = self.state.latest_episodes(1)
            info.setdefault("episode", {"r": float(total_reward), "l": int(length)})
        numbering = self.state.observations
        if self.state.has_features:
            batch = np.array([observation])
        else:
            batch = numbering.elements(np.array([numbering.index(observation)]))
        self.call_back(
            actions=np.array([action]),
            new_obs=batch,
            rewards=np.array([reward]),
            dones=np.array([done]),
            infos=[info],
        )


def _as_float(reward: Any) -> float:
    try:
        return float(reward.item() if type(reward) is np.ndarray else reward)
    except (TypeError, ValueError):
        raise ValueError(f"A reward must be one number, not {reward!r}.") from None


def _random_state(env: Any) -> dict[str, Any] | None:
    """The state of the generator that Gymnasium gives an environment, if it still uses that kind."""
    generator = getattr(env.unwrapped.np_random, "bit_generator", None)
    return dict(generator.state) if isinstance(generator, np.random.PCG64) else None
