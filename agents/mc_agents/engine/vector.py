"""Learn by stepping a vector environment, with one compiled call for all its members."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.spaces import Flags, Indices
from gym_mc.worlds.base import ANY_START
from mc_agents.engine.base import NO_LIMIT, Counts, Driver, start_refused, stepped_max_length
from mc_agents.engine.kernels import machine_code
from mc_agents.engine.lanes import Lanes, lane_functions
from mc_agents.engine.members import GymnasiumMembers, Members, Outcome, SB3Members
from mc_agents.rules.base import NO_ACTION, Learner, Rules, opened

if TYPE_CHECKING:
    from mc_agents.agent import Agent
    from mc_agents.engine.training import Request

_STEPS_PER_STRETCH = 32


@inline
def _apply_mask(agent: Learner, state: int, blocked: Flags) -> None:
    """Members that see the same observation may have different masks."""
    for action in range(len(blocked)):
        agent.Q[state, action].blocked = blocked[action]


def _start_choices(rules: Rules) -> Callable[..., None]:
    choose_start = lane_functions(rules).choose_start

    def choose_all(
        learner: Learner, members: Indices, states: Indices, actions: Indices, share: float
    ) -> None:
        agent = opened(learner)
        for row in range(len(members)):
            states[row], actions[members[row]] = choose_start(agent, share)

    return choose_all


def _episode_starts(rules: Rules) -> Callable[..., None]:
    begin, sample = lane_functions(rules).begin, rules.policy.sample

    def begin_all(
        learner: Learner, run: Lanes, states: Indices, blocked: Flags, ready: Flags, room: int, out: Indices
    ) -> None:
        """Begin up to `room` episodes, with any first action that `out` holds. Leave all actions there."""
        agent = opened(learner)
        for member in range(len(states)):
            if run.lanes[member].action != NO_ACTION or not ready[member]:
                out[member] = max(run.lanes[member].action, 0)
                continue
            _apply_mask(agent, states[member], blocked[member])
            if room > 0:
                out[member] = begin(agent, run, member, states[member], out[member])
                room -= 1
            else:  # nothing more is learnt from this member, but it must step with the rest
                out[member] = sample(agent, states[member])

    return begin_all


def _steps(rules: Rules) -> Callable[..., int]:
    advance = lane_functions(rules).advance

    def step_all(learner: Learner, run: Lanes, outcome: Any, timesteps: int, overlong: Indices) -> int:
        """Returns how many episodes we cut ourselves, and lists their members in `overlong`."""
        states, blocked, rewards, terminated, truncated = outcome
        agent, count = opened(learner), 0
        for member in range(len(states)):
            if run.lanes[member].action != NO_ACTION and run.tally[0].timesteps < timesteps:
                state, ended, cut = states[member], terminated[member], truncated[member]
                if not ended:
                    _apply_mask(agent, state, blocked[member])
                action = advance(agent, run, member, rewards[member], state, ended, cut)
                overlong[count] = member
                count += (action == NO_ACTION) and not (ended or cut)
        return count

    return step_all


class VectorDriver(Driver):
    """Every episode that is begun is finished, or returns would lean toward the short ones."""

    def __init__(self, agent: "Agent", request: "Request") -> None:
        env, n = agent.env, agent.env.num_envs
        limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
        super().__init__(agent, request, n, stepped_max_length(request, None, limit))
        self.stretch = _STEPS_PER_STRETCH * n
        kind = GymnasiumMembers if isinstance(env, VectorEnv) else SB3Members
        self._members: Members = kind(env, self.tables.observations, self.tables.masked)
        self._first_action = int(self.tables.actions.element(0))
        self._env_id = id(env)

        variant, learner, ints, flags = (agent.rules,), self.learner, np.zeros(n, np.int64), np.zeros(n, bool)
        self._unmasked = none = np.zeros((n, 0), bool)
        self._begin = machine_code(_episode_starts, variant, learner, self.run, ints, none, flags, 0, ints)
        outcome = ints, none, np.zeros(n), flags, flags
        self._step = machine_code(_steps, variant, learner, self.run, outcome, 0, ints)
        if agent.rules.start:
            self._choose_starts = machine_code(_start_choices, variant, learner, ints, ints, ints, 0.0)
            self._ordinary_share = self.survey_listed()
        self._members.reset(None if agent.bookmark.get("env") == self._env_id else self.env_seed())

    def advance(self, stop: Counts) -> None:
        self.reserve(_STEPS_PER_STRETCH)
        now = self.counts()
        for _ in range(_STEPS_PER_STRETCH):
            actions = self._actions(now) + self._first_action
            learning = self.actions != NO_ACTION
            outcome = self._members.step(actions)
            self._learn(outcome, learning)
            if self.callback:
                self.call_back(
                    actions=actions,
                    new_obs=outcome.observations,
                    rewards=outcome.rewards,
                    dones=learning & (self.actions == NO_ACTION),
                    infos=self._members.info_list(outcome),
                )
            now = self.counts()
            if self.stopped or now.timesteps >= stop.timesteps or now.episodes >= stop.episodes:
                return

    def bookmark(self) -> dict[str, Any]:
        return {"driver": "vector", "env": self._env_id}

    def _actions(self, now: Counts) -> Indices:
        """Begin the episodes that the budget has room for, and give every member's next action."""
        members = self._members
        in_progress = np.count_nonzero(self.actions != NO_ACTION)
        room = self.budget.episodes - now.episodes - in_progress
        if self.keeps_steps:
            room = min(room, self.budget.timesteps - now.timesteps - in_progress)
        actions = np.full(len(self.actions), NO_ACTION)
        if self.agent.rules.start and room > 0:
            self._start_where_chosen(
                np.flatnonzero(members.ready & (self.actions == NO_ACTION))[:room], actions
            )
        blocked = self._meet_some(members.states, members.masks, members.ready)
        self._begin(self.learner, self.run, members.states, blocked, members.ready, room, actions)
        return actions

    def _start_where_chosen(self, idle: Indices, actions: Indices) -> None:
        states = np.empty_like(idle)
        self._choose_starts(self.learner, idle, states, actions, self._ordinary_share)
        idle, states = idle[states != ANY_START], states[states != ANY_START]
        if idle.size:
            self._members.restart(idle, states)
            reached, element = self._members.states[idle], self.tables.observations.element
            for wrong in np.flatnonzero(reached != states):
                raise start_refused(element(int(states[wrong])), element(int(reached[wrong])))

    def _learn(self, outcome: Outcome, learning: Flags) -> None:
        rewards = self._per_member(outcome.rewards, np.float64)
        terminated = self._per_member(outcome.terminated, np.bool_)
        self.agent._check_rewards(np.where(learning, rewards, 0.0))
        blocked = self._meet_some(outcome.states, outcome.masks, learning & ~terminated)
        checked = outcome.states, blocked, rewards, terminated, self._per_member(outcome.truncated, np.bool_)
        last_step = NO_LIMIT if self.keeps_steps else self.budget.timesteps
        overlong = np.empty(len(learning), np.int64)
        if count := self._step(self.learner, self.run, checked, last_step, overlong):
            self._members.restart(overlong[:count])

    def _per_member(self, values: Any, dtype: type) -> NDArray[Any]:
        return np.ascontiguousarray(values, dtype).reshape(len(self.actions))

    def _meet_some(self, states: Indices, masks: Any, chosen: Flags) -> Flags:
        """Get ready to act in the chosen members' states. Returns which actions each member must avoid."""
        if self.needs_meeting:
            self.meet(states[chosen], None if masks is None else masks[chosen])
        return np.ascontiguousarray(masks == 0) if self.tables.masked else self._unmasked
