"""What control agents do by default, put together from `loops`, `scouting` and `step_sizes`."""

from collections.abc import Callable
from typing import Any

from gym_mc.jit import inline, outline
from mc_agents.rules.actions import action_value, greedy_value, soft_action
from mc_agents.rules.base import Episode, Learner
from mc_agents.rules.estimates import UNSET, given_step_size, move_toward
from mc_agents.rules.loops import (
    LOOP_FIELDS,
    fading,
    find_loops,
    needed_discount,
    note_ending,
    on_loops,
)
from mc_agents.rules.memory import Array
from mc_agents.rules.scouting import (
    SCOUT_FIELDS,
    SHARE_FIELDS,
    WEAR_FIELD,
    back_up_wear,
    is_scouting,
    scout_action,
)
from mc_agents.rules.step_sizes import DRIFT_FIELDS, adaptive_step_size

EPSILON = 0.1
# On loops, a return keeps this share of itself at each step back, and takes the rest from the estimates.
_LAMBDA = 0.8


def control_memory(*task_fields: tuple[str, str]) -> dict[str, Array]:
    """A control agent's `memory`, with any further fields for `agent.memory.task[0]`."""
    return {
        "task": Array(dtype=[*LOOP_FIELDS, *SHARE_FIELDS, ("episodes_to_skip", "i8"), *task_fields]),
        "pairs": Array("states", "actions", dtype=[*DRIFT_FIELDS, *WEAR_FIELD]),
        "scout": Array(dtype=SCOUT_FIELDS, per_episode=True),
    }


@inline
def watch(agent: Learner, episode: Episode) -> bool:
    """Learn what kind of task this is. Call it after each episode. Returns `on_loops`."""
    task = agent.memory.task[0]
    task.episodes_to_skip -= 1
    return bool(task.episodes_to_skip < 0 and _review(agent, episode))


@outline
def _review(agent: Learner, episode: Episode) -> bool:
    if not agent.settings.textbook:
        find_loops(agent, episode)
    task = agent.memory.task[0]
    if not on_loops(agent):
        # After many steps with no loop, a sample of the episodes is enough, and costs no speed.
        task.episodes_to_skip = 255 if task.steps > 2000 or agent.settings.textbook else 0
        return False
    back_up_wear(agent, episode)
    # An end that came of exploring says nothing of whether the policy would ever reach one.
    slipped = episode.terminated and not was_greedy(agent, episode.steps[-1])
    if not (slipped or agent.episode.scout[0].began):
        note_ending(agent, episode)
    if agent.settings.chooses_gamma:
        agent.settings.gamma = needed_discount(agent)
    return True


@inline
def watch_on_policy(agent: Learner, episode: Episode) -> bool:
    """`watch`, for an agent that values its own exploring: scouts take that over, so epsilon can fade."""
    has_loops = watch(agent, episode)
    if has_loops and agent.settings.chooses_epsilon:
        agent.settings.epsilon = EPSILON * fading(agent, 10.0)
    return has_loops


@inline
def explore(agent: Learner, state: int) -> tuple[int, float]:
    """The `behavior` of an epsilon-greedy agent. If it was given its epsilon, it sends no scouts."""
    if on_loops(agent) and agent.settings.chooses_epsilon and is_scouting(agent):
        return scout_action(agent, state), 0.0
    return soft_action(action_value, agent, state, agent.settings.epsilon), 1.0


@inline
def step_size_on_loops(agent: Learner, state: int, action: int, error: float) -> float:
    if agent.settings.step_size != UNSET:
        return given_step_size(agent, agent.Q[state, action])
    return adaptive_step_size(agent.memory.pairs[state, action], error, agent.Q[state, action].count + 1)


@inline
def was_greedy(agent: Learner, step: Any) -> bool:
    return bool(agent.Q[step.state, step.action].value >= greedy_value(agent, step.state))


@outline
def learn_lambda_returns(
    state_value: Callable[[Learner, int], float],
    follows_policy: Callable[[Learner, Any], bool],
    agent: Learner,
    episode: Episode,
) -> float:
    """Monte Carlo's update on loops: move each visit's Q toward its λ-return (Sutton & Barto, 12.1).

    A whole return there is mostly the noise of later steps, and of policies long since given up. At an action
    that is not the policy's, the return starts again from the estimate, as in Watkins's Q(λ).

    Returns the mean squared error of the estimates that it met.
    """
    steps, squared_errors = episode.steps, 0.0
    G = 0.0 if episode.terminated else state_value(agent, episode.last_state)
    for t in range(len(steps) - 1, -1, -1):
        state, action = steps[t].state, steps[t].action
        G = agent.settings.gamma * G + steps[t].reward
        # Asked before the update, or a lucky return would make its own action greedy and so be passed on.
        kept = _LAMBDA * follows_policy(agent, steps[t])
        error = G - agent.Q[state, action].value
        move_toward(agent.Q[state, action], G, step_size_on_loops(agent, state, action, error))
        squared_errors += error**2
        value = state_value(agent, state)
        G = value + kept * (G - value)
    return squared_errors / len(steps)
