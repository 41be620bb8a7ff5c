"""Learn from a known environment's sampler, without leaving compiled code."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gym_mc.recognition import RecognisedEnv
from gym_mc.worlds.base import ANY_START, Dynamics
from mc_agents.engine.base import NO_LIMIT, Counts, Driver, stepped_max_length
from mc_agents.engine.kernels import machine_code
from mc_agents.engine.lanes import Lanes, lane_functions
from mc_agents.rules.base import NO_ACTION, Learner, Rules, n_actions, opened

if TYPE_CHECKING:
    from mc_agents.agent import Agent
    from mc_agents.engine.training import Request

# Python sees Ctrl-C only between stretches. The slowest rule looks at this many actions in 0.2 s.
ACTIONS_PER_STRETCH = 2**22


def _sampling_loop(rules: Rules, dynamics: Dynamics) -> Callable[..., None]:
    choose_start, begin, advance = lane_functions(rules)
    first_state, transition, observe = dynamics[:3]

    def play(learner: Learner, run: Lanes, sampler: Any, timesteps: int, episodes: int) -> None:
        agent = opened(learner)
        if agent.masked or agent.Q.shape[1] != n_actions(agent):
            return  # never, but now the compiler knows it
        lane, tally = run.lanes[0], run.tally[0]
        state, action = lane.hidden_state, lane.action
        # Each first state is drawn an episode early, so that the processor never has to wait for it.
        starts_rng = agent.rng[1:]
        before_draw = starts_rng[0]
        upcoming = first_state(sampler, ANY_START, starts_rng)
        while tally.timesteps < timesteps and tally.episodes < episodes:
            if action == NO_ACTION:
                start, action = choose_start(agent, 0.0)
                if start == ANY_START:
                    state, before_draw = upcoming, starts_rng[0]
                    upcoming = first_state(sampler, ANY_START, starts_rng)
                else:
                    state = first_state(sampler, start, agent.rng)
                action = begin(agent, run, 0, observe(sampler, state), action)
            state, reward, terminated = transition(sampler, state, action, agent.rng)
            action = advance(agent, run, 0, reward, observe(sampler, state), terminated, False)
        lane.hidden_state, starts_rng[0] = state, before_draw

    return play


class CompiledDriver(Driver):
    def __init__(self, agent: "Agent", request: "Request", known: RecognisedEnv) -> None:
        cut = stepped_max_length(request, known.env, known.time_limit)
        super().__init__(agent, request, 1, min(cut, known.time_limit or NO_LIMIT))
        self.stretch = max(ACTIONS_PER_STRETCH // self.tables.actions.size, 1)
        self.survey(known)
        world = known.world()
        if world.has_memory and not agent.bookmark:
            known.env.reset(seed=self.env_seed())
        agent._check_rewards(np.array(world.reward_range))
        self._sampler, self._world = world.data, world
        self._resume(known)
        self.learner, variant = self.tables.unrolled_learner(), (agent.rules, world.dynamics)
        self._play = machine_code(_sampling_loop, variant, self.learner, self.run, self._sampler, 0, 0)

    def advance(self, stop: Counts) -> None:
        self.reserve(stop.timesteps - self._timesteps.item())
        self._play(self.learner, self.run, self._sampler, *stop)

    def bookmark(self) -> dict[str, Any]:
        return {"driver": "compiled", "lane": self.run.lanes.item()}

    def _resume(self, known: RecognisedEnv) -> None:
        """Take up the episode in which an agent that stops exactly was stopped, if it can go on here."""
        if self.agent.bookmark.get("driver") != "compiled" or self.keeps_steps:
            return
        lane = self.run.lanes[0]
        self.run.lanes[0] = tuple(self.agent.bookmark["lane"])
        fits = self._world.can_resume(lane["hidden_state"], lane["state"], lane["length"])
        if not fits or lane["length"] >= self.run.max_length:
            lane["action"] = NO_ACTION
