"""Where exploring starts begin.

Starts are drawn from a deck with as many cards as there are pairs. Each new deck gives every pair a number
of cards in proportion to its `priority`, so weighing the pairs costs a constant amount an episode.
`agent.deck[0]` counts the cards left, and the cards follow as `state * n_actions + action`.

In a large task most close calls are in states that play seldom reaches, such as Blackjack's hands after three
splits. There, adaptive starts also run surveys: ordinary episodes, which count how often each state comes up.
"""

import math

from gym_mc.jit import inline
from gym_mc.random import integer, uniform
from gym_mc.worlds.base import ANY_START
from mc_agents.rules.actions import leader, tried_value
from mc_agents.rules.base import NO_ACTION, Episode, Learner, allowed, n_actions
from mc_agents.rules.estimates import Cell
from mc_agents.rules.loops import on_loops

STARTS = ("uniform", "adaptive")
ADAPTIVE = STARTS.index("adaptive")
START_FIELDS = (("startable", "?"), ("priority", "f8"))
SURVEY_STATE_FIELDS = (("times_reached", "f8"),)
SURVEY_FIELDS = (("runs_surveys", "?"), ("is_survey", "?"), ("surveys", "f8"))

# The priority of a settled pair, beside 1/2 for a toss-up. It keeps every pair sampled for ever.
_FLOOR = 0.00015
_PRIOR_DEVIATIONS = 8
# A task with more pairs than this is large, and spends this share of its episodes on surveys.
_MANY_PAIRS, _SURVEY_SHARE = 5000, 1 / 16
# A state that no survey reaches counts as coming up once in this many episodes.
_RAREST = 1e6


@inline
def next_start(agent: Learner) -> tuple[int, int]:
    deck, task = agent.deck, agent.memory.task[0]
    task.is_survey = task.runs_surveys and uniform(agent.rng) < _SURVEY_SHARE
    if task.is_survey:  # its first action is random, so that it also finds where the rivals lead
        return ANY_START, integer(agent.rng, n_actions(agent))
    if deck[0] == 0:
        _deal(agent)
        if deck[0] == 0:  # no state is known yet
            return ANY_START, NO_ACTION
    drawn = 1 + integer(agent.rng, deck[0])
    pair = deck[drawn]
    deck[drawn] = deck[deck[0]]
    deck[0] -= 1
    return pair // n_actions(agent), pair % n_actions(agent)


@inline
def note_survey(agent: Learner, episode: Episode) -> None:
    agent.memory.task[0].surveys += 1
    for step in episode.steps:
        agent.V[step.state].times_reached += 1


@inline
def _deal(agent: Learner) -> None:
    adaptive = agent.settings.starts == ADAPTIVE
    typical_variance = _variance_of_all_returns(agent) if adaptive else 0.0
    total, cards = 0.0, 0
    for state in range(len(agent.V)):
        if agent.V[state].startable:
            for action in range(n_actions(agent)):
                agent.Q[state, action].priority = allowed(agent, state, action)
                cards += allowed(agent, state, action)
            if typical_variance > 0:
                _weigh_by_doubt(agent, state, typical_variance)
            for action in range(n_actions(agent)):
                total += agent.Q[state, action].priority

    # Systematic sampling: a pair's cards differ from its exact share by less than one.
    owed, dealt = uniform(agent.rng), 0
    for state in range(len(agent.V)):
        if agent.V[state].startable:
            for action in range(n_actions(agent)):
                owed += agent.Q[state, action].priority * (cards / total)
                while owed >= 1 and dealt < cards:
                    owed, dealt = owed - 1, dealt + 1
                    agent.deck[dealt] = state * n_actions(agent) + action
    agent.deck[0] = dealt
    agent.memory.task[0].runs_surveys = adaptive and cards > _MANY_PAIRS and not on_loops(agent)


@inline
def _importance(agent: Learner, state: int) -> float:
    """Mistakes cost Σ frequency/√samples, which is least when samples go as frequency^(2/3)."""
    task, reached = agent.memory.task[0], agent.V[state].times_reached
    if not task.runs_surveys or reached == 0:
        return 1.0
    return float((1 + reached * min(1.0, _RAREST / task.surveys)) ** (2 / 3))


@inline
def _weigh_by_doubt(agent: Learner, state: int, typical_variance: float) -> None:
    """Set each rival against the best action, with z their gap in standard errors.

    The two share a doubt of exp(-z²/1.5) by their squared errors: sampling the vaguer settles more.
    """
    best_action, _, _ = leader(tried_value, agent, state)
    best = agent.Q[state, best_action]
    best_error = _squared_error(best, typical_variance)
    best.priority, importance = _FLOOR, _importance(agent, state)
    for action in range(n_actions(agent)):
        if action != best_action and allowed(agent, state, action):
            rival = agent.Q[state, action]
            rival_error = _squared_error(rival, typical_variance)
            error = best_error + rival_error
            z_squared = (best.value - rival.value) ** 2 / error if rival.count > 0 else 0.0
            doubt = importance * math.exp(-z_squared / 1.5) if z_squared < 30 else 0.0
            rival.priority = _FLOOR + doubt * rival_error / error
            best.priority = max(best.priority, _FLOOR + doubt * best_error / error)


@inline
def _squared_error(cell: Cell, typical_variance: float) -> float:
    """A few equal returns prove little, so each pair is also credited with some typical deviations."""
    return float(
        max(cell.sum_squared_errors, 0.0) + _PRIOR_DEVIATIONS * typical_variance / max(cell.count, 1.0) ** 2
    )


@inline
def _variance_of_all_returns(agent: Learner) -> float:
    """Within and between pairs, each tried pair counting once. It sets the scale, whatever the rewards."""
    pairs, mean, squares = 0, 0.0, 0.0
    for state in range(len(agent.V)):
        if agent.V[state].startable:
            for cell in agent.Q[state]:
                if cell.count > 0:
                    pairs, error = pairs + 1, cell.value - mean
                    mean += error / pairs
                    squares += (
                        error * (cell.value - mean) + cell.sum_squared_errors / cell.sum_squared_weights
                    )
    return squares / max(pairs, 1)
