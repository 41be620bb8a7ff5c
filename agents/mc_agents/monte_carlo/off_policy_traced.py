"""Off-policy prediction where states recur or episodes are cut short.

A product of many ratios is nearly always 0 and now and then huge, so importance sampling learns little from
long episodes. By default no ratio above 1 is used. The two policies overlap by min(π, b) on each action. A
return runs on through an action with share overlap/b, and for the rest it ends with the estimates of the
actions that the target takes more often. That mixes the actions exactly as π does. It gives plain Monte
Carlo if b = π, and the tree backup of Sutton & Barto's section 7.5 if π is deterministic.
"""

from typing import Any

from gym_mc.jit import inline, outline
from gym_mc.spaces import Floats
from mc_agents.rules.base import Episode, Learner, n_actions
from mc_agents.rules.estimates import UNSET, Cell, given_step_size
from mc_agents.rules.importance import Weight, add_weight, note_ratio, scaled, times
from mc_agents.rules.lineage import last_value, learn_return, mix_into_tail, next_group

# A log gives only the propensities of the actions taken, so b is the least seen for each action.
OVERLAP_FIELD = ("overlap", "f8")


@outline
def traced_update(agent: Learner, episode: Episode) -> None:
    steps, gamma = episode.steps, agent.settings.gamma
    G, tail_share = last_value(agent, episode)
    W = (1.0, 0)
    for t in range(len(steps) - 1, -1, -1):
        G, tail_share = gamma * G + steps[t].reward, gamma * tail_share
        state, action = steps[t].state, steps[t].action
        pair = agent.Q[state, action]
        _learn(agent, pair, agent.memory.Q_lineage[state, action], t, G, tail_share, W)
        if agent.settings.weighted == UNSET:
            G, tail_share = _back_up(agent, steps[t], G, tail_share)
        else:
            W = times(W, pair.policy / steps[t].propensity)
        if agent.V[state].first_visit != t:
            agent.memory.task[0].states_recur = True
        _learn(agent, agent.V[state], agent.memory.V_lineage[state], t, G, tail_share, W)


@inline
def _back_up(agent: Learner, step: Any, G: float, tail_share: float) -> tuple[float, float]:
    """From the return after an action to the target's return from its state."""
    cells = agent.Q[step.state]
    taken = cells[step.action]
    taken.overlap = min(taken.overlap or taken.policy, step.propensity)
    kept, shortfall = taken.overlap / step.propensity, 0.0
    for action in range(n_actions(agent)):
        shortfall += max(cells[action].policy - cells[action].overlap, 0.0)
    if kept == 1 or shortfall < 1e-12:
        return G, tail_share
    if kept == 0:
        next_group(agent)
    G, tail_share = kept * G, kept * tail_share
    for action in range(n_actions(agent)):
        cell = cells[action]
        if cell.policy > cell.overlap:
            share = (1 - kept) * ((cell.policy - cell.overlap) / shortfall)
            mix_into_tail(agent, tail_share, agent.memory.Q_lineage[step.state, action], share)
            G, tail_share = G + share * cell.value, 1.0
    return G, tail_share


@inline
def _learn(
    agent: Learner, cell: Cell, lineage: Floats, t: int, G: float, tail_share: float, W: Weight
) -> None:
    weighted, first_visit = agent.settings.weighted, agent.settings.first_visit
    step_size = given_step_size(agent, cell)
    if cell.first_visit != t and (first_visit == 1 if weighted == UNSET else first_visit != 0):
        return
    cell.visits += 1
    if weighted == 0:
        note_ratio(cell, scaled(1.0, W))
        G, tail_share = scaled(G, W), scaled(tail_share, W)
        step_size = 1 / (cell.count + 1) if step_size == UNSET else step_size
    elif weighted == 1:
        if W[0] == 0:
            return
        if step_size != UNSET:  # old weights fade, starting with that of the initial value
            if cell.count == 0:
                cell.weight, cell.visits = 1 / step_size, cell.visits + 1 / step_size
            cell.weight, cell.visits = (1 - step_size) * cell.weight, (1 - step_size) * cell.visits
        step_size = add_weight(cell, W)
    learn_return(agent, cell, lineage, G, tail_share, step_size)
