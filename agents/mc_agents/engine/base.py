"""What the drivers have in common."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gym_mc import KArmedBanditEnv
from gym_mc.recognition import RecognisedEnv
from gym_mc.spaces import Indices
from mc_agents.engine.attributes import env_attribute
from mc_agents.engine.lanes import LANE, Lanes
from mc_agents.rules.base import NO_ACTION, STEP

if TYPE_CHECKING:
    from mc_agents.agent import Agent
    from mc_agents.engine.training import Request

NO_LIMIT = 2**61
DEFAULT_MAX_EPISODE_STEPS = 100_000
LONGEST_KEPT_EPISODE = 10_000_000

# Where nothing lists the states, this share of exploring starts are ordinary resets, which find new ones.
_ORDINARY_START_SHARE = 0.1


class Counts(NamedTuple):
    timesteps: int
    episodes: int


class Driver(ABC):
    """Feeds one environment's experience to one agent, a stretch at a time.

    Attributes:
        budget: The counts at which this call of `learn` ends.
        stretch: The most timesteps to ask of one `advance`.
        callback: An SB3 callback to call on every step.
    """

    budget: Counts
    stretch: int
    callback: Any = None

    def __init__(self, agent: "Agent", request: "Request", n_lanes: int, max_length: int) -> None:
        self.agent, self.tables = agent, agent._state
        self.stopped = False
        self.keeps_steps = agent.rules.after_episode is not None
        if self.tables.masked and not request.use_action_mask:
            agent._tabulate_policies(self.tables.lift_masks(), afresh=True)
        self.tables.masked = bool(request.use_action_mask)
        self.learner = self.tables.learner()
        self.needs_meeting = self.tables.masked or bool(agent.policies)

        lanes = np.zeros(n_lanes, LANE)
        self.actions = lanes["action"]
        self.actions[:] = NO_ACTION
        max_length = min(max_length, LONGEST_KEPT_EPISODE if self.keeps_steps else NO_LIMIT)
        self.run = Lanes(lanes, np.empty((n_lanes, 0), STEP), agent.tally, max_length)
        self._timesteps, self._episodes = agent.tally["timesteps"], agent.tally["episodes"]

    @abstractmethod
    def advance(self, stop: Counts) -> None:
        """Go on until either count reaches `stop`, or sooner."""

    @abstractmethod
    def bookmark(self) -> dict[str, Any]:
        """What a later driver needs to carry on from here, as plain data."""

    def counts(self) -> Counts:
        return Counts(self._timesteps.item(), self._episodes.item())

    def finished(self, now: Counts) -> bool:
        if self.stopped or now.episodes >= self.budget.episodes:
            return True
        return now.timesteps >= self.budget.timesteps and not (self.keeps_steps and self.actions.max() >= 0)

    def reserve(self, more_steps: int) -> None:
        """Make room for every lane's episode to grow, since compiled code does not check."""
        lanes, steps, _, max_length = self.run
        if not self.keeps_steps or steps.shape[1] >= max_length:
            return
        length = int(lanes["length"].max())
        if length + more_steps > steps.shape[1]:
            grown = np.empty((len(lanes), min(2 * (length + more_steps), max_length)), STEP)
            grown[:, :length] = steps[:, :length]
            self.run = self.run._replace(steps=grown)

    def meet(self, states: Indices, masks: Any) -> None:
        """Get the agent ready to act in these states."""
        if self.tables.masked:
            if masks is None:
                raise ValueError('use_action_mask=True, but the environment gives no info["action_mask"].')
            self.agent._tabulate_policies(self.tables.restrict(states, masks), afresh=True)
            if self.agent.policies and (self.tables.Q["blocked"][states] == (np.asarray(masks) != 0)).any():
                raise ValueError(
                    "An agent that is given a policy needs one action mask for each observation."
                )
        self.agent._tabulate_policies(states)

    def survey(self, known: RecognisedEnv) -> None:
        """Tell the agent which observations it may have to act on, once for each model."""
        model = None if isinstance(known.env, KArmedBanditEnv) else known.model
        if model is None:
            self.agent._set_decision_states(np.zeros(1, np.int64))
        elif self.tables.surveyed is not model.decision_states:
            self.agent._check_rewards(model.reward)
            self.agent._set_decision_states(np.unique(model.observation[model.decision_states]))
            self.tables.surveyed = model.decision_states

    def survey_listed(self) -> float:
        """Take the states to start in from the environment's `start_states`, if it lists them.

        Returns the share of starts that must be ordinary resets.
        """
        self.tables.surveyed = None
        listed = env_attribute(self.agent.env, "start_states")
        with suppress(ValueError):  # a wrapper has changed the observations
            if listed is not None:
                self.agent._set_decision_states(self.tables.observations.indices(list(listed)))
                return 0.0
        return _ORDINARY_START_SHARE

    def env_seed(self) -> int | None:
        """A seed for the environment that follows from the agent's, and moves on as it learns."""
        return None if self.agent.seed is None else int(self.tables.rng[0]) >> 33

    def call_back(self, **step: Any) -> None:
        self.callback.update_locals(step)
        self.stopped = not self.callback.on_step()


def stepped_max_length(request: "Request", env: Any, time_limit: int | None) -> int:
    """Where to cut an episode of an environment that applies its own limits."""
    horizon = env.horizon if isinstance(env, KArmedBanditEnv) else 0
    return request.max_episode_steps or max(time_limit or 0, horizon, DEFAULT_MAX_EPISODE_STEPS)


def start_refused(wanted: Any, outcome: Any) -> ValueError:
    return ValueError(
        "Exploring starts need an environment that can start in a chosen state, but "
        f'reset(options={{"state": {wanted!r}}}) gave {outcome!r}. '
        "Gymnasium's toy_text tasks can if given singly and unwrapped. MCUCB needs no chosen starts."
    )
