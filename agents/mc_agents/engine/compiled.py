"""Learn from a recognised environment's world, without leaving compiled code."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from gym_mc.jit import inline
from gym_mc.recognition import RecognisedEnv
from gym_mc.worlds.base import ANY_START, Dynamics
from mc_agents.engine.algorithm import Algorithm
from mc_agents.engine.base import Driver, own_cut
from mc_agents.engine.cursors import Run, stepper
from mc_agents.engine.kernels import machine_code
from mc_agents.engine.recorders import feed
from mc_agents.engine.request import NO_LIMIT, Counts, Request
from mc_agents.rules.base import NO_ACTION, Learner, Rules, n_actions, opened
from mc_agents.state import TAPE_LENGTH, AgentState

# Python sees Ctrl-C only between chunks. The slowest rule looks at this many actions in 0.2 s.
ACTIONS_PER_CHUNK = 2**22


def _looking(dynamics: Dynamics, has_features: bool) -> Callable[..., int]:
    """`look(agent, run, data, world_state)` gives the observation, and shows its mask and features."""
    observe, legal, features = dynamics.observe, dynamics.legal, dynamics.features if has_features else None

    @inline
    def look(agent: Learner, run: Run, data: Any, world_state: int) -> int:
        observation = observe(data, world_state)
        if legal is not None:
            for action in range(n_actions(agent)):
                agent.Q[observation, action].blocked = not legal(data, world_state, action)
        if features is not None:
            features(data, world_state, run.features[0])
        return observation

    return look


def playing_loop(rules: Rules, has_features: bool, dynamics: Dynamics, masked: bool) -> Callable[..., None]:
    choose_start, begin, advance, *_ = stepper(rules, has_features)
    reset, step, look = dynamics.reset, dynamics.step, _looking(dynamics, has_features)
    draws_ahead = dynamics.reset_is_pure

    def play(learner: Learner, run: Run, data: Any, timesteps: int, episodes: int) -> None:
        agent = opened(learner)
        if agent.masked != masked or agent.Q.shape[1] != n_actions(agent):
            return  # Unreachable. It lets the compiler drop mask checks and fix the width of a row.
        cursor, counters = run.cursors[0], run.counters[0]
        world_state, action = cursor.world_state, cursor.action
        # Each start is drawn an episode early, so that the processor never has to wait for it.
        starts_rng = agent.rng[1:]
        before_draw = starts_rng[0]
        upcoming = reset(data, ANY_START, starts_rng) if draws_ahead else 0
        while counters.timesteps < timesteps and counters.episodes < episodes:
            if action == NO_ACTION:
                start, action = choose_start(agent, 0.0)
                if draws_ahead and start == ANY_START:
                    world_state, before_draw = upcoming, starts_rng[0]
                    upcoming = reset(data, ANY_START, starts_rng)
                else:
                    world_state = reset(data, start, agent.rng)
                action = begin(agent, run, 0, look(agent, run, data, world_state), action)
            world_state, reward, terminated = step(data, world_state, action, agent.rng)
            action = advance(agent, run, 0, reward, look(agent, run, data, world_state), terminated, False)
        cursor.world_state, starts_rng[0] = world_state, before_draw

    return play


class CompiledDriver(Driver):
    """Plays one stream of episodes, however many identical copies a vector has."""

    name = "compiled"

    def __init__(
        self, state: AgentState, algorithm: Algorithm, env: Any, request: Request, copies: list[RecognisedEnv]
    ) -> None:
        single, self._time_limit = copies[0].env, copies[0].time_limit or NO_LIMIT
        self.world = world = copies[0].world()
        max_length = min(own_cut(request, single, copies[0].time_limit), self._time_limit)
        super().__init__(state, algorithm, env, 1, max_length, masked=world.legal is not None)
        if world.dynamics.legal and algorithm.tabulate_policies:
            raise ValueError("An agent that is given a policy needs one action mask for each observation.")
        self.chunk, self.steps_per_call = max(ACTIONS_PER_CHUNK // state.actions.size, 1), len(copies)
        self._recorders = (
            [copy.recorders for copy in copies] if any(copy.recorders for copy in copies) else []
        )
        self.prepare_for(world)
        if not isinstance(env, gym.Env):
            env.reset()  # as stepping would leave it
        self._resume(single)
        self.variant = *self.variant, world.dynamics, state.masked
        self._play = machine_code(
            playing_loop, self.variant, self.learner, self.run, world.data, 0, 0, nogil=request.n_jobs > 1
        )

    def advance(self, stop: Counts) -> None:
        before = self.counts()
        self.reserve(stop.timesteps - before.timesteps)
        if not self._recorders:
            self._play(self.learner, self.run, self.world.data, *stop)
            return
        started, tape_full = time.perf_counter(), before.episodes + TAPE_LENGTH
        self._play(self.learner, self.run, self.world.data, stop.timesteps, min(stop.episodes, tape_full))
        self._drain_tape(before, time.perf_counter() - started)

    def _drain_tape(self, before: Counts, seconds: float) -> None:
        """Deal the chunk's episodes and steps round the copies' recorders."""
        now, n_envs = self.counts(), len(self._recorders)
        returns, lengths, terminated = self.state.latest_episodes(now.episodes - before.episodes)
        # A wrapper would not hear of an episode that the agent cut short itself.
        heard = (terminated > 0) | (lengths >= self._time_limit)
        for env_index, recorders in enumerate(self._recorders):
            dealt = slice((env_index - before.episodes) % n_envs, None, n_envs)
            steps = len(
                range(before.timesteps + (env_index - before.timesteps) % n_envs, now.timesteps, n_envs)
            )
            for recorder in recorders:
                feed(recorder, returns[dealt][heard[dealt]], lengths[dealt][heard[dealt]], steps, seconds)

    def _resume(self, single: Any) -> None:
        point = self.state.resume_point
        if point is None:
            if self.world.has_memory:
                single.reset(seed=self.state.next_env_seed())
        elif (
            point.driver == self.name
            and (cursor := point.cursor)
            and self.world.can_resume(cursor["world_state"], cursor["observation"], cursor["length"])
        ):
            self.take_up(point)
