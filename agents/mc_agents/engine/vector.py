"""Learn by stepping a vector environment, with one compiled call for all its copies."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.spaces import Flags, Indices
from gym_mc.worlds.base import ANY_START
from mc_agents.engine.algorithm import Algorithm
from mc_agents.engine.attributes import gives_masks
from mc_agents.engine.base import Driver, own_cut, start_refused
from mc_agents.engine.cursors import Run, stepper
from mc_agents.engine.kernels import machine_code
from mc_agents.engine.request import NO_LIMIT, Counts, Request
from mc_agents.engine.vector_envs import Copies, GymnasiumCopies, Outcome, SB3Copies
from mc_agents.rules.base import NO_ACTION, Learner, Rules, opened
from mc_agents.state import AgentState, ResumePoint

_CALLS_PER_CHUNK = 32


@inline
def _apply_mask(agent: Learner, observation: int, legal: Flags) -> None:
    """Copies that see the same observation may have different masks."""
    for action in range(len(legal)):
        agent.Q[observation, action].blocked = not legal[action]


def _start_choices(rules: Rules, has_features: bool) -> Callable[..., None]:
    choose_start = stepper(rules, has_features).choose_start

    def choose_all(
        learner: Learner, copies: Indices, starts: Indices, actions: Indices, share: float
    ) -> None:
        for row, env_index in enumerate(copies):
            starts[row], actions[env_index] = choose_start(opened(learner, env_index), share)

    return choose_all


def _episode_starts(rules: Rules, has_features: bool) -> Callable[..., None]:
    begin, idle = stepper(rules, has_features).begin, stepper(rules, has_features).idle

    def begin_all(
        learner: Learner, run: Run, seen: Indices, legal: Flags, ready: Flags, room: int, out: Indices
    ) -> None:
        """Begin up to `room` episodes, with any first action that `out` holds. Leave all actions there."""
        for env_index in range(len(seen)):
            if run.cursors[env_index].action != NO_ACTION or not ready[env_index]:
                out[env_index] = max(run.cursors[env_index].action, 0)
                continue
            agent = opened(learner, env_index)
            _apply_mask(agent, seen[env_index], legal[env_index])
            if room > 0:
                out[env_index] = begin(agent, run, env_index, seen[env_index], out[env_index])
                room -= 1
            else:
                out[env_index] = idle(agent, run, env_index, seen[env_index])

    return begin_all


def _steps(rules: Rules, has_features: bool) -> Callable[..., int]:
    advance = stepper(rules, has_features).advance

    def step_all(learner: Learner, run: Run, outcome: Any, timesteps: int, overlong: Indices) -> int:
        """Returns how many episodes we cut ourselves, and lists their copies in `overlong`."""
        seen, legal, rewards, terminated, truncated = outcome
        count = 0
        for env_index in range(len(seen)):
            if run.cursors[env_index].action != NO_ACTION and run.counters[0].timesteps < timesteps:
                agent, ended, cut = opened(learner, env_index), terminated[env_index], truncated[env_index]
                if not ended:
                    _apply_mask(agent, seen[env_index], legal[env_index])
                action = advance(agent, run, env_index, rewards[env_index], seen[env_index], ended, cut)
                overlong[count] = env_index
                count += (action == NO_ACTION) and not (ended or cut)
        return count

    return step_all


class VectorDriver(Driver):
    """Every episode that is begun is finished, or returns would lean toward the short ones.

    So where copies can only be reset all together, a reset waits until none has an episode in progress.
    """

    name = "vector"

    def __init__(self, state: AgentState, algorithm: Algorithm, env: Any, request: Request) -> None:
        n, limit = env.num_envs, getattr(getattr(env, "spec", None), "max_episode_steps", None)
        masked = gives_masks(env) if request.use_action_mask is None else request.use_action_mask
        super().__init__(state, algorithm, env, n, own_cut(request, None, limit), masked)
        self.chunk = _CALLS_PER_CHUNK * n
        self._copies: Copies = (GymnasiumCopies if isinstance(env, VectorEnv) else SB3Copies)(env, state)
        self._reset_is_due = False

        variant, learner, ints, flags = self.variant, self.learner, np.zeros(n, np.int64), np.zeros(n, bool)
        self._unmasked = none = np.zeros((n, 0), bool)
        self._begin = machine_code(_episode_starts, variant, learner, self.run, ints, none, flags, 0, ints)
        outcome = ints, none, np.zeros(n), flags, flags
        self._step = machine_code(_steps, variant, learner, self.run, outcome, 0, ints)
        if algorithm.rules.start:
            self._choose_starts = machine_code(_start_choices, variant, learner, ints, ints, ints, 0.0)
            self._ordinary_share = self.prepare_listed_starts()
        # Seeding the same environment again would undo what carries over, such as a bandit's drift.
        self._copies.reset(
            None if state.resume_point and state.resume_point.env is env else state.next_env_seed()
        )

    def advance(self, stop: Counts) -> None:
        self.reserve(_CALLS_PER_CHUNK)
        now = self.counts()
        for _ in range(_CALLS_PER_CHUNK):
            actions = self.state.actions.elements(self._actions(now))
            learning = self.actions != NO_ACTION
            outcome = self._copies.step(actions)
            self._learn(outcome, learning)
            if self.callback:
                self.call_back(
                    actions=actions,
                    new_obs=outcome.observations,
                    rewards=outcome.rewards,
                    dones=learning & (self.actions == NO_ACTION),
                    infos=self._copies.info_list(outcome),
                )
            now = self.counts()
            if self.stopped or now.timesteps >= stop.timesteps or now.episodes >= stop.episodes:
                return

    def resume_point(self) -> ResumePoint:
        return ResumePoint(self.name, env=self.env)

    def _actions(self, now: Counts) -> Indices:
        """Begin the episodes that the budget has room for, and give every copy's next action."""
        copies, chooses_starts = self._copies, self.algorithm.rules.start is not None
        in_progress = int(np.count_nonzero(self.actions != NO_ACTION))
        room = self.budget.episodes - now.episodes - in_progress
        if self.finishes_episodes:
            room = min(room, self.budget.timesteps - now.timesteps - in_progress)
        if not copies.restarts_singly and (self._reset_is_due or chooses_starts):
            if in_progress:
                room = 0
            else:
                copies.restart(np.arange(len(self.actions)))
                self._reset_is_due = False
        actions = np.full(len(self.actions), NO_ACTION)
        if chooses_starts and room > 0:
            self._start_where_chosen(
                np.flatnonzero(copies.ready & (self.actions == NO_ACTION))[:room], actions
            )
        seen, legal = self._show(copies.current, copies.legal, copies.ready)
        self._begin(self.learner, self.run, seen, legal, copies.ready, room, actions)
        return actions

    def _start_where_chosen(self, idle: Indices, actions: Indices) -> None:
        starts = np.empty_like(idle)
        self._choose_starts(self.learner, idle, starts, actions, self._ordinary_share)
        idle, starts = idle[starts != ANY_START], starts[starts != ANY_START]
        if idle.size:
            self._copies.restart(idle, starts)
            reached, element = self._copies.current[idle], self.state.observations.element
            if (reached != starts).any():
                wrong = (reached != starts).argmax()
                raise start_refused(element(int(starts[wrong])), element(int(reached[wrong])))

    def _learn(self, outcome: Outcome, learning: Flags) -> None:
        rewards, terminated = (
            self._per_copy(outcome.rewards, np.float64),
            self._per_copy(outcome.terminated, np.bool_),
        )
        self.algorithm.rewards.check(np.where(learning, rewards, 0.0))
        seen, legal = self._show(outcome.reached, outcome.legal, learning & ~terminated)
        checked = seen, legal, rewards, terminated, self._per_copy(outcome.truncated, np.bool_)
        last_step = NO_LIMIT if self.finishes_episodes else self.budget.timesteps
        overlong = np.empty(len(learning), np.int64)
        if count := self._step(self.learner, self.run, checked, last_step, overlong):
            if self._copies.restarts_singly:
                self._copies.restart(overlong[:count])
            else:
                self._reset_is_due = True

    def _per_copy(self, values: Any, dtype: type) -> NDArray[Any]:
        return np.ascontiguousarray(values, dtype).reshape(len(self.actions))

    def _show(self, current: NDArray[Any], legal: Any, acting: Flags) -> tuple[Indices, Flags]:
        """Get the agent ready for the copies that will act. Returns every copy's observation and mask."""
        if self.state.has_features:
            self.run.features[:], current = current, np.zeros(len(current), np.int64)
        if legal is not None:
            self.obey_masks(current[acting], legal[acting])
            return current, np.ascontiguousarray(legal)
        if self.algorithm.tabulate_policies:
            self.tabulate_policies(current[acting])
        return current, self._unmasked
