"""Learn by calling `reset` and `step` on any Gymnasium environment."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from gym_mc import KArmedBanditEnv
from gym_mc.recognition import RecognisedEnv, UnknownEnvironment, recognise, time_limit
from gym_mc.worlds.base import ANY_START
from mc_agents.engine.base import Counts, Driver, start_refused, stepped_max_length
from mc_agents.engine.kernels import machine_code
from mc_agents.engine.lanes import Lanes, lane_functions
from mc_agents.rules.base import NO_ACTION, Learner, Rules, opened

if TYPE_CHECKING:
    from mc_agents.agent import Agent
    from mc_agents.engine.training import Request

_MOST_REMEMBERED = 2**20


def _start_choice(rules: Rules) -> Callable[..., tuple[int, int]]:
    choose_start = lane_functions(rules).choose_start

    def choose_one(learner: Learner, ordinary_share: float) -> tuple[int, int]:
        return choose_start(opened(learner), ordinary_share)

    return choose_one


def _episode_start(rules: Rules) -> Callable[..., int]:
    begin = lane_functions(rules).begin

    def begin_one(learner: Learner, run: Lanes, state: int, action: int) -> int:
        return begin(opened(learner), run, 0, state, action)

    return begin_one


def _single_step(rules: Rules) -> Callable[..., int]:
    advance = lane_functions(rules).advance

    def step_one(learner: Learner, run: Lanes, reward: float, state: int, ended: bool, cut: bool) -> int:
        return advance(opened(learner), run, 0, reward, state, ended, cut)

    return step_one


class SteppingDriver(Driver):
    stretch = 1024

    def __init__(self, agent: "Agent", request: "Request") -> None:
        self._env = agent.env
        super().__init__(
            agent, request, 1, stepped_max_length(request, self._env.unwrapped, time_limit(self._env))
        )
        variant, learner = (agent.rules,), self.learner
        self._begin = machine_code(_episode_start, variant, learner, self.run, 0, 0)
        self._step = machine_code(_single_step, variant, learner, self.run, 0.0, 0, False, False)
        self._met: dict[Any, int] = {}
        self._by_bytes = bool(self._env.observation_space.shape)
        self._seed: int | None = None
        self._intact = False
        self._resume(request)

        self._known: RecognisedEnv | None = None
        if agent.rules.start:
            self._choose_start = machine_code(_start_choice, variant, learner, 0.0)
            with suppress(UnknownEnvironment):
                self._known = recognise(self._env, through_recorders=True)
            if self._known:
                self.survey(self._known)
            self._ordinary_share = 0.0 if self._known else self.survey_listed()

    def advance(self, stop: Counts) -> None:
        now = self.counts()
        steps_left, episodes_left = stop.timesteps - now.timesteps, stop.episodes - now.episodes
        self.reserve(steps_left)
        # Every look-up and call saved here shows against an environment as quick as ours.
        env_reset, env_step, met, by_bytes = self._env.reset, self._env.step, self._met, self._by_bytes
        learner, run, begin, step, callback = self.learner, self.run, self._begin, self._step, self.callback
        first_action, chooses_starts = int(self._env.action_space.start), self.agent.rules.start is not None
        low, high = self.agent._reward_range
        action, chosen_action = self.actions.item(), NO_ACTION

        self._intact = False
        while steps_left and episodes_left:
            if action != NO_ACTION:
                taken = action + first_action
                observation, reward, terminated, truncated, info = env_step(taken)
            elif chooses_starts or self._seed is not None:
                (observation, info, chosen_action), terminated = self._special_reset(), False
            else:
                (observation, info), terminated = env_reset(), False
            try:
                state = met[observation.tobytes() if by_bytes else observation]
            except (KeyError, TypeError, AttributeError):
                state = self._meet(observation, info, terminated)
            if action == NO_ACTION:
                action = begin(learner, run, state, chosen_action)
                continue

            reward = float(reward)
            if not low <= reward <= high:
                raise self.agent._reward_error(reward)
            action = step(learner, run, reward, state, terminated, truncated)
            steps_left -= 1
            if action == NO_ACTION:
                episodes_left -= 1
            if callback:
                self._report(taken, state, reward, terminated, action == NO_ACTION, info)
                if self.stopped:
                    break
        self._intact = True

    def bookmark(self) -> dict[str, Any]:
        if self._seed is not None:  # nothing was stepped
            return {}
        lane = {"lane": self.run.lanes.item()} if self._intact else {}
        return {"driver": "stepping", "random_state": _random_state(self._env), **lane}

    def _resume(self, request: "Request") -> None:
        bookmark = self.agent.bookmark
        left_at, now_at = bookmark.get("random_state"), _random_state(self._env)
        if left_at is not None and left_at == now_at:
            # As in SB3, only a run that keeps its counters goes on with the episode in progress.
            if "lane" in bookmark and not (request.reset_num_timesteps or self.keeps_steps):
                self.run.lanes[0] = tuple(bookmark["lane"])
        elif left_at is not None and now_at is not None and self.agent.seed is not None:
            self._env.unwrapped.np_random.bit_generator.state = left_at
        elif bookmark and self.agent.seed is not None and isinstance(self._env.unwrapped, KArmedBanditEnv):
            # A seeded reset would undo the drift so far.
            self._env.unwrapped.np_random = np.random.default_rng(self.env_seed())
        else:
            self._seed = self.env_seed()

    def _special_reset(self) -> tuple[Any, dict[str, Any], int]:
        """The seeded first reset, or one to a chosen state. It also gives any first action."""
        seed, self._seed = self._seed, None
        state, action = ANY_START, NO_ACTION
        if seed is None:
            state, action = self._choose_start(self.learner, self._ordinary_share)
        if state == ANY_START:
            observation, info = self._env.reset(seed=seed)
            return observation, info, action
        wanted = self.tables.observations.element(state)
        if self._known:
            return *self._known.reset_to(self._env, wanted), action
        try:
            observation, info = self._env.reset(options={"state": wanted})
        except (ValueError, TypeError) as error:
            raise start_refused(wanted, error) from error
        if self.tables.observations.index(observation) != state:
            raise start_refused(wanted, observation)
        return observation, info, action

    def _meet(self, observation: Any, info: dict[str, Any], terminated: bool) -> int:
        """Number an observation, and remember it if there will be no more to do when it next comes."""
        state = self.tables.observations.index(observation)
        if self.needs_meeting and not terminated:
            mask = info.get("action_mask")
            self.meet(np.array([state]), None if mask is None else [mask])
        settled = not (self.tables.masked or (self.needs_meeting and terminated))
        if settled and len(self._met) < _MOST_REMEMBERED:
            with suppress(TypeError, AttributeError):  # it cannot be a key
                self._met[observation.tobytes() if self._by_bytes else observation] = state
        return state

    def _report(
        self, action: int, state: int, reward: float, terminated: bool, done: bool, info: Any
    ) -> None:
        """Show the callback this step as a `VecEnv` of one would."""
        observations = self.tables.observations
        info = {**info, "TimeLimit.truncated": done and not terminated}
        if done:
            info["terminal_observation"] = observations.element(state)
            info.setdefault("episode", self.agent.recent_episodes(1)[0])
        self.call_back(
            actions=np.array([action]),
            new_obs=observations.elements(np.array([state])),
            rewards=np.array([reward]),
            dones=np.array([done]),
            infos=[info],
        )


def _random_state(env: Any) -> dict[str, Any] | None:
    """The state of the generator that Gymnasium gives an environment, if it still uses that kind."""
    generator = getattr(env.unwrapped.np_random, "bit_generator", None)
    return dict(generator.state) if isinstance(generator, np.random.PCG64) else None
