"""Learn from a known environment's sampler, without leaving compiled code."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gym_mc import KArmedBanditEnv
from gym_mc.known import Known
from gym_mc.sampler import ANY_START, DYNAMICS, BanditSampler, TableSampler, bandit_sampler, table_sampler
from mc_agents.drivers.base import NO_LIMIT, Counts, Driver, stepped_max_length
from mc_agents.drivers.lanes import Lanes, lane_functions
from mc_agents.kernels import machine_code
from mc_agents.rules.base import NO_ACTION, Learner, Rules, n_actions, opened

if TYPE_CHECKING:
    from mc_agents.agent import Agent
    from mc_agents.training import Request

# Python sees Ctrl-C only between stretches. The slowest rule looks at this many actions in 0.2 s.
ACTIONS_PER_STRETCH = 2**22


def _sampling_loop(rules: Rules, sampler_type: Any) -> Callable[..., None]:
    choose_start, begin, advance = lane_functions(rules)
    first_state, observe, transition = DYNAMICS[sampler_type]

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
    def __init__(self, agent: "Agent", request: "Request", known: Known) -> None:
        cut = stepped_max_length(request, known.env, known.time_limit)
        super().__init__(agent, request, 1, min(cut, known.time_limit or NO_LIMIT))
        self.stretch = max(ACTIONS_PER_STRETCH // self.tables.actions.size, 1)
        self.survey(known)
        self._sampler: TableSampler | BanditSampler
        if isinstance(known.env, KArmedBanditEnv):
            self._sampler = self._bandit_sampler(known.env)
        else:
            self._sampler = table_sampler(known.model)
        self._resume(known)
        self.learner, variant = self.tables.unrolled_learner(), (agent.rules, type(self._sampler))
        self._play = machine_code(_sampling_loop, variant, self.learner, self.run, self._sampler, 0, 0)

    def advance(self, stop: Counts) -> None:
        self.reserve(stop.timesteps - self._timesteps.item())
        self._play(self.learner, self.run, self._sampler, *stop)

    def bookmark(self) -> dict[str, Any]:
        return {"driver": "compiled", "lane": self.run.lanes.item()}

    def _bandit_sampler(self, env: KArmedBanditEnv) -> BanditSampler:
        if env.drift and not self.agent.bookmark:
            env.reset(seed=self.env_seed())  # a seed restores the means, as it would when stepping
        sampler = bandit_sampler(env)
        check_bandit_rewards(self.agent, sampler)
        return sampler

    def _resume(self, known: Known) -> None:
        """Take up the episode in which an agent that stops exactly was stopped, if it can go on here."""
        if self.agent.bookmark.get("driver") != "compiled" or self.keeps_steps:
            return
        lane = self.run.lanes[0]
        self.run.lanes[0] = tuple(self.agent.bookmark["lane"])
        if isinstance(self._sampler, BanditSampler):
            fits = lane["hidden_state"] == lane["length"] < self._sampler.horizon
        else:
            states = known.model.decision_states
            nearest = states[min(int(states.searchsorted(lane["hidden_state"])), len(states) - 1)]
            fits = nearest == lane["hidden_state"] and known.model.observation[nearest] == lane["state"]
        if not fits or lane["length"] >= self.run.max_length:
            lane["action"] = NO_ACTION


def check_bandit_rewards(agent: "Agent", sampler: BanditSampler) -> None:
    """Compiled code does not look at rewards, so refuse arms that could pay what the agent cannot take."""
    reach = 40 * (sampler.sigma + sampler.drift)
    least, most = (0, 1) if sampler.bernoulli else (sampler.means.min() - reach, sampler.means.max() + reach)
    if least < agent.reward_range[0] or most > agent.reward_range[1]:
        raise agent.reward_error("Gaussian rewards that can fall outside that range")
