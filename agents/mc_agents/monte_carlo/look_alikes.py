"""Observations that hide which state the episode is in, as Blackjack's soft 21 hides a natural.

Such an observation's value mixes its states as often as the policy meets each, which is what `exact` gives.
Another policy, or other starts, meet them in other shares. So their visits are weighted by how likely the
policy was to get there.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import inline
from gym_mc.random import uniform
from gym_mc.recognition import UnknownEnvironment, recognise
from mc_agents.agent import Agent
from mc_agents.rules.actions import best_action, tried_value
from mc_agents.rules.base import Learner
from mc_agents.state import AgentState

LOOK_ALIKE_FIELDS = (("look_alike", "?"), ("start_chance", "f8"))
_LARGEST_RATIO = 1e30


@inline
def ratio_before(agent: Learner, steps: NDArray[Any], t: int) -> float:
    """The importance ratio of the actions that led to step t."""
    ratio = 1.0
    for step in steps[:t]:
        ratio = min(ratio * agent.Q[step.state, step.action].policy / step.propensity, _LARGEST_RATIO)
    return ratio


@inline
def counts_after_chosen_start(agent: Learner, steps: NDArray[Any], t: int) -> bool:
    """Whether exploring starts should learn from step t. Pass every step, though only look-alikes may fail.

    A later visit is kept at random, as often as greedy play from `reset` would make it for each time that
    it starts in the same observation.
    """
    first, visit = steps[0], steps[t]
    if t == 0 or not agent.V[visit.state].look_alike:
        return True
    if first.action != best_action(tried_value, agent, first.state):
        return False
    from_first = agent.V[first.state].start_chance * agent.Q[visit.state, visit.action].priority
    from_here = agent.V[visit.state].start_chance * agent.Q[first.state, first.action].priority
    return bool(uniform(agent.rng) * from_here < from_first)


@dataclass(kw_only=True, eq=False, repr=False)
class LookAlikeAgent(Agent):
    """Fills in the `LOOK_ALIKE_FIELDS` of V, where the environment has a model."""

    def set_env(self, env: Any) -> None:
        before = vars(self).get("env") if self._is_bound else None
        super().set_env(env)
        if self.env is not before:
            self._mark_look_alikes(self._state)

    def _initialise(self, state: AgentState) -> None:
        super()._initialise(state)
        if self._is_bound:  # the tables are being remade
            self._mark_look_alikes(state)

    def _mark_look_alikes(self, state: AgentState) -> None:
        single = getattr(self.env, "single", None) or getattr(self.env, "envs", [self.env])[0]
        core, V = getattr(single, "unwrapped", None), state.V
        if core is None or getattr(core, "observation_space", None) != self.observation_space:
            return
        try:
            model = recognise(core).model
        except UnknownEnvironment:
            return
        seen = model.observation[model.decision_states]
        chance = np.bincount(seen, model.initial[model.decision_states], len(V))
        # Only those that can come first: the policy might never get to the others.
        look_alike = (np.bincount(seen, minlength=len(V)) > 1) & (chance > 0)
        if look_alike.any() or V["look_alike"].any():
            V["look_alike"], V["start_chance"] = look_alike, chance
