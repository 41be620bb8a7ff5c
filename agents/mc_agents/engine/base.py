"""What the drivers have in common."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from gym_mc.checks import DEFAULT_MAX_EPISODE_STEPS
from gym_mc.envs.base import WorldEnv
from gym_mc.spaces import Flags, Indices
from gym_mc.worlds.base import World
from mc_agents.engine.algorithm import Algorithm
from mc_agents.engine.attributes import env_attribute
from mc_agents.engine.cursors import CURSOR, Run, new_run
from mc_agents.engine.request import NO_LIMIT, Callback, Counts, Request
from mc_agents.rules.base import NO_ACTION, STEP
from mc_agents.state import AgentState, ResumePoint

LONGEST_KEPT_EPISODE = 10_000_000

# Where nothing lists the observations, this share of exploring starts are ordinary, and find new ones.
_ORDINARY_START_SHARE = 0.1


class Driver(ABC):
    """Feeds one environment's experience to one agent, a chunk at a time.

    Attributes:
        budget: The counts at which this call of `learn` ends.
        chunk: The most timesteps to ask of one `advance`.
        callback: What the driver itself must call on every step.
        steps_per_call: How many timesteps make one call of a periodic callback.
    """

    name: ClassVar[str]
    budget: Counts
    chunk: int
    callback: Callback | None = None
    steps_per_call = 1

    def __init__(
        self, state: AgentState, algorithm: Algorithm, env: Any, n_envs: int, max_length: int, masked: bool
    ) -> None:
        self.state, self.algorithm, self.env = state, algorithm, env
        self.variant: tuple[Any, ...] = algorithm.rules, state.has_features
        self.stopped = False
        self.keeps_steps = algorithm.rules.after_episode is not None
        self.finishes_episodes = algorithm.rules.finishes()
        if state.masked and not masked:
            self.tabulate_policies(state.lift_masks(), afresh=True)
        state.masked = masked
        self.learner = state.learner(n_envs=n_envs, unrolled=self.name == "compiled")
        self.run = new_run(
            state, n_envs, min(max_length, LONGEST_KEPT_EPISODE if self.keeps_steps else NO_LIMIT)
        )
        self.actions = self.run.cursors["action"]
        self._timesteps, self._episodes = state.counters["timesteps"], state.counters["episodes"]

    @abstractmethod
    def advance(self, stop: Counts) -> None:
        """Go on until either count reaches `stop`, or sooner."""

    def resume_point(self) -> ResumePoint | None:
        """What a later driver needs to carry on from here."""
        if self.actions[0] == NO_ACTION:
            return ResumePoint(self.name, env=self.env)
        cursor = dict(zip(CURSOR.names or (), self.run.cursors.item(), strict=True))
        arrays = {f"memory.{name}": array[0].copy() for name, array in self._episode_memory().items()}
        if self.keeps_steps:
            arrays["steps"] = self.run.steps[0, : cursor["length"]].copy()
        return ResumePoint(self.name, cursor, arrays, env=self.env)

    def take_up(self, point: ResumePoint) -> None:
        """Go on with the episode in which the last driver stopped, if all of it is there."""
        cursor, steps = point.cursor, point.arrays.get("steps", np.empty(0, STEP))
        if cursor is None or cursor["length"] >= self.run.max_length:
            return
        if self.keeps_steps:
            if len(steps) != cursor["length"]:
                return
            self.reserve(len(steps))
            self.run.steps[0, : len(steps)] = steps
        for name in cursor.keys() & set(CURSOR.names or ()):
            self.run.cursors[name] = cursor[name]
        for name, array in self._episode_memory().items():
            array[0] = point.arrays.get(f"memory.{name}", 0)

    def counts(self) -> Counts:
        return Counts(self._timesteps.item(), self._episodes.item())

    def finished(self, now: Counts) -> bool:
        if self.stopped or now.episodes >= self.budget.episodes:
            return True
        if now.timesteps < self.budget.timesteps:
            return False
        return not (self.finishes_episodes and np.count_nonzero(self.actions != NO_ACTION))

    def reserve(self, more_steps: int) -> None:
        """Make room for every episode to grow, since compiled code does not check."""
        cursors, steps, _, max_length, _ = self.run
        if not self.keeps_steps or steps.shape[1] >= max_length:
            return
        length = cursors["length"].item(cursors["length"].argmax())
        if length + more_steps > steps.shape[1]:
            grown = np.empty((len(cursors), min(2 * (length + more_steps), max_length)), STEP)
            if length:
                grown[:, :length] = steps[:, :length]
            self.run = Run(cursors, grown, *self.run[2:])

    def tabulate_policies(self, observations: Indices, afresh: bool = False) -> None:
        if self.algorithm.tabulate_policies:
            self.algorithm.tabulate_policies(observations, afresh)

    def obey_masks(self, observations: Indices, legal: Flags) -> None:
        """Get the agent ready to act on these observations, under these masks."""
        self.tabulate_policies(self.state.restrict(observations, legal), afresh=True)
        if self.algorithm.tabulate_policies:
            if (self.state.Q["blocked"][observations] == legal).any():
                raise ValueError(
                    "An agent that is given a policy needs one action mask for each observation."
                )
            self.tabulate_policies(observations)

    def prepare_for(self, world: World) -> None:
        """Tell the agent which observations it may have to act on and what they allow, once a world."""
        if self.state.prepared_for is world:
            return
        low, high, _ = self.algorithm.rewards
        if not low <= world.reward_range[0] <= world.reward_range[1] <= high:
            span = "from {:g} to {:g}".format(*world.reward_range)
            raise self.algorithm.rewards.error(f"an environment whose rewards can range {span}")
        observations = world.decision_observations
        if self.state.masked and world.legal is not None:
            self.obey_masks(observations, world.legal[observations])
        self.algorithm.set_decision_states(observations)
        self.state.prepared_for = world

    def prepare_listed_starts(self) -> float:
        """Take the observations to start in from the environment's `start_states`, if it lists them.

        Returns the share of starts that must be ordinary resets.
        """
        self.state.prepared_for = None
        listed = env_attribute(self.env, "start_states")
        with suppress(ValueError):  # a wrapper has changed the observations
            if listed is not None:
                self.algorithm.set_decision_states(self.state.observations.indices(list(listed)))
                return 0.0
        return _ORDINARY_START_SHARE

    def call_back(self, **step: Any) -> None:
        assert self.callback is not None
        self.stopped = not self.callback.call(**step)

    def _episode_memory(self) -> dict[str, Any]:
        return self.learner.episode._asdict() if self.learner.episode else {}


def own_cut(request: Request, env: Any, time_limit: int | None) -> int:
    """Where to cut an episode of an environment that applies its own limits."""
    horizon = getattr(env, "horizon", 0) if isinstance(env, WorldEnv) else 0
    return request.max_episode_steps or max(time_limit or 0, horizon, DEFAULT_MAX_EPISODE_STEPS)


def no_mask() -> ValueError:
    return ValueError(
        'use_action_mask=True, but the environment gives no info["action_mask"] or action_masks().'
    )


def start_refused(wanted: Any, outcome: Any) -> ValueError:
    return ValueError(
        "Exploring starts need an environment that can start in a chosen state, but "
        f'reset(options={{"state": {wanted!r}}}) gave {outcome!r}. '
        "gym_mc.tabulate(env) makes one that can, and MCUCB needs no chosen starts."
    )
