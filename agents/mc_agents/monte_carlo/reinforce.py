"""REINFORCE, with and without a baseline: Sutton & Barto, sections 13.3 and 13.4."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from gym_mc.jit import inline
from gym_mc.spaces import Indices
from mc_agents.bases.control import ControlAgent
from mc_agents.rules.actions import Row, action_value, argmax, drawn_from, leader
from mc_agents.rules.base import Episode, Learner, Rules, allowed, n_actions
from mc_agents.rules.control import control_memory, watch
from mc_agents.rules.estimates import PLAIN_CELL, UNSET, Cell, given_step_size, rate_after, step_toward
from mc_agents.rules.lead_ins import LEAD_IN_FIELD, after_lead_in, plan_lead_in, review_lead_in
from mc_agents.settings import Rate, setting, step_size_setting
from mc_agents.state import AgentState


@inline
def preference(agent: Learner, state: int, action: int) -> float:
    return float(agent.Q[state, action].preference)


@inline
def softmax(agent: Learner, state: int, out: Row) -> None:
    """π(a|s) ∝ exp θ(s, a), equation 13.2."""
    top, total = leader(preference, agent, state)[1], 0.0
    for action in range(n_actions(agent)):
        out[action] = math.exp(preference(agent, state, action) - top) if allowed(agent, state, action) else 0
        total += out[action]
    for action in range(n_actions(agent)):
        out[action] /= total


@inline
def likeliest(agent: Learner, state: int) -> int:
    return argmax(preference, agent, state)


POLICY = drawn_from(softmax)


@inline
def update(agent: Learner, episode: Episode) -> None:
    first = review_lead_in(agent, episode)
    watch(agent, episode)
    steps, settings = episode.steps[first:], agent.settings
    G = 0.0 if episode.terminated or settings.textbook else agent.V[episode.last_state].value
    for t in range(len(steps) - 1, -1, -1):
        G = steps[t].reward = settings.gamma * G + steps[t].reward
    discount = 1.0
    for step in steps:
        G, cell = step.reward, agent.V[step.state]
        delta = G - cell.value if settings.baseline else G
        share = rate_after(settings.baseline_step_size, cell.count)
        step_size = given_step_size(agent, agent.Q[step.state, step.action])
        step_toward(cell, G, _share_of_latest(cell) if share == UNSET else share)
        step_toward(agent.Q[step.state, step.action], G, _share_of_latest(agent.Q[step.state, step.action]))

        # θ ← θ + α·γᵗ·δ·∇ln π(A|S), where ∇ln π is 1 for the action taken, less each action's probability.
        step_size, kept = _own_step_size(cell, delta) if step_size == UNSET else (step_size, 1.0)
        softmax(agent, step.state, agent.scratch)
        for action in range(n_actions(agent)):
            gradient, pair = (action == step.action) - agent.scratch[action], agent.Q[step.state, action]
            pair.preference = kept * pair.preference + step_size * discount * delta * gradient
        discount *= settings.gamma if settings.textbook else 1.0


@inline
def _share_of_latest(cell: Cell) -> float:
    """An average's step size, which falls slowly enough to forget the returns of earlier policies."""
    return float(max(1 / (cell.count + 1), 500 / (cell.count + 5000)))


@inline
def _own_step_size(cell: Cell, delta: float) -> tuple[float, float]:
    """A state's step size, and the share of its preferences that it keeps.

    Dividing by the usual size of δ there makes the scale of rewards irrelevant. Shrinking the preferences a
    little keeps a policy from becoming certain before it is right. Both fade with the state's visits.
    """
    cell.squared_delta += max(1 / cell.count, _share_of_latest(cell)) * (delta**2 - cell.squared_delta)
    rate = 0.3 / math.sqrt(1 + cell.count / 10_000)
    # The second term keeps rounding errors in the baseline from passing for differences in return.
    spread = math.sqrt(cell.squared_delta + 1e-12 * cell.value**2)
    return rate / spread if spread > 0 else 0.0, 1 - rate * 0.003 / (1 + cell.count / 50_000)


@dataclass(kw_only=True, eq=False, repr=False)
class REINFORCE(ControlAgent):
    """Learns a softmax policy directly, by making actions likelier when their returns are high.

    It also takes `gamma`, and `initial_value` for the baseline.

    Args:
        step_size: A rate or schedule for the preferences. By default each state adapts its own.
        baseline: Compare each return with the state's estimated value, and not with 0.
        baseline_step_size: A rate or schedule for that estimate. By default it averages recent returns.
        textbook: Weight step t by γᵗ, count a truncated episode as finished, and begin none with a lead-in.
    """

    step_size: Rate | None = setting(None, schedulable=True, by_visits=True, positive=True)
    baseline: bool = setting(True)
    baseline_step_size: Rate | None = step_size_setting()

    rules = Rules(
        POLICY,
        after_episode=update,
        behavior=after_lead_in(POLICY),
        on_episode_start=plan_lead_in,
        value=action_value,
        greedy=likeliest,
    )
    cell, cell_fields = PLAIN_CELL, (("preference", "f8"),)
    state_fields = (*ControlAgent.state_fields, ("squared_delta", "f8"))
    memory: ClassVar = control_memory(LEAD_IN_FIELD)

    def _initialise(self, state: AgentState) -> None:
        super()._initialise(state)
        if self.initial_value:
            state.V["value"] = self.initial_value

    def _state_values(self, states: Indices) -> Any:
        return self._state.V["value"][states]
