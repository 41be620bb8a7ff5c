"""Agents that are handed a policy. Rules cannot call it, so it is copied into the table state by state."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gym_mc.jit import inline
from gym_mc.policies import policy_table
from gym_mc.spaces import Floats, Indices
from mc_agents.averaging import AveragingAgent
from mc_agents.bases.offline import OfflineAgent
from mc_agents.parameters import Fields
from mc_agents.rules.actions import Row, argmax, drawn_from, random_action, weighted_action
from mc_agents.rules.base import Learner, n_actions


@inline
def _given_probabilities(agent: Learner, state: int, out: Row) -> None:
    for action in range(n_actions(agent)):
        out[action] = agent.Q[state, action].policy


@inline
def _given_probability(agent: Learner, state: int, action: int) -> float:
    return float(agent.Q[state, action].policy)


@inline
def _likeliest_action(agent: Learner, state: int) -> int:
    return argmax(_given_probability, agent, state)


GIVEN_POLICY = drawn_from(_given_probabilities)._replace(greedy=_likeliest_action)


@inline
def given_behavior(agent: Learner, state: int) -> tuple[int, float]:
    if agent.V[state].uniform_behavior:  # the usual case, and quicker
        return random_action(agent, state), agent.Q[state, 0].behavior
    action = weighted_action(agent, agent.Q[state]["behavior"])
    return action, agent.Q[state, action].behavior


@dataclass(kw_only=True, eq=False, repr=False)
class GivenPolicyAgent(OfflineAgent, AveragingAgent):
    """Each name in `policies` is a parameter, where None means uniform, and a field of the cells."""

    state_fields: ClassVar[Fields] = (("prepared", "?"), ("uniform_behavior", "?"))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.policies and name in vars(self):
            raise ValueError(f"The estimates belong to this {name}. Make a new agent for another.")
        super().__setattr__(name, value)

    def _tabulate_policies(self, states: Indices, afresh: bool = False) -> None:
        Q, V = self._state.Q, self._state.V
        new = states if afresh else states[~V["prepared"][states]]
        if new.size:
            new = np.unique(new)
            rows = {name: self._rows(name, new) for name in self.policies}
            self._check_rows(new, rows)
            for name, probabilities in rows.items():
                Q[name][new] = probabilities
            if "behavior" in rows:
                V["uniform_behavior"][new] = np.ptp(rows["behavior"], axis=1) == 0
            V["prepared"][new] = True

    def _rows(self, name: str, states: Indices) -> Floats:
        state, policy = self._state, getattr(self, name)
        rows = 1.0 - state.Q["blocked"][states]
        if policy is not None:
            rows *= policy_table(policy, state.observations, state.actions, states)
        totals: Floats = rows.sum(axis=1, keepdims=True)
        if not totals.all():
            observation = state.observations.element(int(states[totals.argmin()]))
            raise ValueError(f"At observation {observation} the {name} takes only masked actions.")
        return np.asarray(rows / totals)

    def _check_rows(self, states: Indices, rows: dict[str, Floats]) -> None:
        """Refuse a behaviour policy that never takes an action that the target may."""
        if "behavior" not in rows:
            return
        needed = rows["policy"] > 0 if "policy" in rows else ~self._state.Q["blocked"][states]
        if (missing := np.argwhere(needed & (rows["behavior"] == 0))).size:
            row, action = missing[0].tolist()
            raise ValueError(
                f"The behavior policy never takes action {self._state.actions.element(action)} at "
                f"observation {self._state.observations.element(int(states[row]))}, but the target may."
            )
