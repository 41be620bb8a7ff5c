"""Notice that a task has loops, and choose the discount that they call for.

The textbook's defaults suit tasks like Blackjack, whose episodes never come back to a state. A control agent
keeps them until it sees states recur. All that it goes by is its own episodes, never a model.
"""

import math

from gym_mc.jit import inline
from mc_agents.rules.base import Episode, Learner, n_actions
from mc_agents.rules.returns import mark_first_state_visits

LOOP_FIELDS = [
    ("has_loops", "?"),
    ("has_free_loop", "?"),  # one whose rewards add up to 0
    ("has_cycle", "?"),  # a way back to a state, even if no one episode is long enough to take it
    ("chose_to_end", "?"),  # most episodes ended, at some time when the agent was experienced
    ("states", "f8"),
    ("steps", "f8"),
    ("revisits", "f8"),
    ("truncated_steps", "f8"),
    ("policy_episodes", "f8"),
    ("mean_length", "f8"),
    ("truncated_share", "f8"),
]
# `depth` is the length of the longest walk known to lead to the state.
LOOP_STATE_FIELDS: tuple[tuple[str, str], ...] = (
    ("seen", "?"),
    ("cuts", "f8"),
    ("depth", "i4"),
    ("reward_before", "f8"),
)

# Below this share of steps, revisits are too rare to be worth giving up sample averages for.
_RARE_REVISITS = 0.02
# A discount looks this many steps ahead for each state. It then takes 5% off the longest path with no loop.
_HORIZON_PER_STATE = 20
# By this many steps for each pair, episodes end because the policy means them to, and not from ignorance.
_EXPERIENCED_SWEEPS = 10_000.0


@inline
def on_loops(agent: Learner) -> bool:
    """Whether the agent has found loops, and so has left the textbook's defaults for good."""
    return bool(agent.memory.task[0].has_loops)


@inline
def sweeps(agent: Learner) -> float:
    """The steps so far for each state-action pair: how experienced the agent is, for the size of its task."""
    task = agent.memory.task[0]
    return float(task.steps / (task.states * n_actions(agent)))


@inline
def fading(agent: Learner, after_sweeps: float) -> float:
    """1 at first, and then falling as 1/√steps."""
    return min(1.0, math.sqrt(after_sweeps / sweeps(agent)))


@inline
def find_loops(agent: Learner, episode: Episode) -> None:
    task, total, magnitude = agent.memory.task[0], 0.0, 0.0
    mark_first_state_visits(agent, episode.steps)
    for t, step in enumerate(episode.steps):
        cell = agent.V[step.state]
        if cell.first_visit != t:
            task.revisits += 1
            task.has_free_loop |= abs(total - cell.reward_before) <= 1e-13 * magnitude
        task.states += not cell.seen
        cell.seen, cell.reward_before = True, total
        total, magnitude = total + step.reward, magnitude + abs(step.reward)
    task.steps += len(episode.steps)
    # A return that is cut short ends with an estimate, and a sample average never forgets the early ones.
    if not episode.terminated:
        agent.V[episode.last_state].cuts += 1
    task.truncated_steps += len(episode.steps) * (not episode.terminated)
    task.has_loops |= max(task.revisits, task.truncated_steps) > 20 + _RARE_REVISITS * task.steps
    if not task.has_cycle:
        task.has_cycle = task.revisits > 0 or _longest_walk(agent, episode) > task.states


@inline
def _longest_walk(agent: Learner, episode: Episode) -> int:
    """Join the episode on to earlier ones. A walk of more steps than there are states must repeat one."""
    depth = 0
    for step in episode.steps:
        cell = agent.V[step.state]
        cell.depth = max(cell.depth, depth)
        depth = cell.depth + 1
    if not episode.terminated:
        cell = agent.V[episode.last_state]
        cell.depth = max(cell.depth, depth)
    return depth


@inline
def note_ending(agent: Learner, episode: Episode) -> None:
    """Keep up how the last hundred or so episodes of the agent's policy have gone."""
    task = agent.memory.task[0]
    task.policy_episodes += 1
    share = max(1 / task.policy_episodes, 0.01)
    task.mean_length += share * (len(episode.steps) - task.mean_length)
    task.truncated_share += share * ((not episode.terminated) - task.truncated_share)
    task.chose_to_end |= task.truncated_share < 0.5 and sweeps(agent) > _EXPERIENCED_SWEEPS


@inline
def needed_discount(agent: Learner, updates_per_step: float = 1.0) -> float:
    """1, unless undiscounted values would mislead. It is then 1 - 1/horizon."""
    task, rate = agent.memory.task[0], 0.0
    horizon = _HORIZON_PER_STATE * max(task.states, 10.0)
    if task.has_free_loop:
        # Going round it would tie with making progress, and would keep any overestimate alive for ever.
        # The first estimates are the worst, so the horizon begins at 10 steps and grows.
        early = min(0.1, (20 / (updates_per_step * sweeps(agent))) ** 2)
        # A long wait may be worth it, so it goes on growing, but no faster than the estimates' noise falls.
        rate = max(early, 1 / max(horizon, math.sqrt(sweeps(agent))))
    if task.truncated_share > 0.5 and task.has_cycle:
        # Most episodes do not end, so their values might grow without bound.
        bounding = (2 * task.truncated_share - 1) / min(max(task.mean_length, 10.0), horizon)
        if task.chose_to_end:
            # The discount itself may be what made ending look better than waiting, so it gives way.
            bounding *= _EXPERIENCED_SWEEPS / sweeps(agent)
        rate = max(rate, bounding)
    return 1 - rate
