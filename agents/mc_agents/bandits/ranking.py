"""Find the arm with the top score without looking at every arm.

Scores are lines, height + weight·slope. A pull moves one arm's line, and the weight, such as UCB1's
c·sqrt(ln n), is the same for all arms and creeps upward. The answer is always that of a full scan.

With few arms, the last winner is kept with a line that lies above all the others. With many, a tournament
tree keeps the winner of each match and the weight at which the loser would overtake it.
"""

from collections.abc import Callable
from typing import Any

from gym_mc.jit import inline
from gym_mc.random import integer
from mc_agents.rules.actions import best_action, greedy, scratch_score
from mc_agents.rules.base import ActionRule, Learner, n_actions

Line = Callable[[Learner, int, int], tuple[float, float]]

RANKING_FIELDS = (
    ("ranked", "?"),
    ("leader", "u4"),
    *((name, "f8") for name in ("weight", "rival_score", "rival_slope")),
)
MATCH_FIELDS = (("winner", "u4"), ("ties", "u4"), ("holds_until", "f8"))

_MOST_ARMS_TO_SCAN = 64
_NEVER = 1e300


@inline
def no_weight(agent: Learner, state: int) -> float:
    return 0.0


def ranked(line: Line, weight: Callable[[Learner, int], float] = no_weight) -> ActionRule:
    """`actions.greedy`, for an agent that calls `rerank` after each update."""

    @inline
    def score(agent: Learner, state: int, action: int) -> float:
        height, slope = line(agent, state, action)
        return height + weight(agent, state) * slope

    @inline
    def sample(agent: Learner, state: int) -> int:
        if agent.masked:
            return best_action(score, agent, state)
        return _top_arm(line, agent, state, weight(agent, state))

    return ActionRule(sample, greedy(score).probabilities)


@inline
def _compares_directly(agent: Learner) -> bool:
    """Two arms need no branch. But with one state, guessing the last winner lets the processor run ahead."""
    return n_actions(agent) == 2 and len(agent.V) > 1


@inline
def _top_arm(line: Line, agent: Learner, state: int, weight: float) -> int:
    if n_actions(agent) > _MOST_ARMS_TO_SCAN:
        return _tournament_winner(line, agent, state, weight)
    ranking = agent.V[state]
    if _compares_directly(agent):
        lead = _lead(line, agent, state, weight, 0, 1)[0]
        return integer(agent.rng, 2) if lead == 0 else int(lead < 0)
    height, slope = line(agent, state, ranking.leader)
    rival = ranking.rival_score + max(weight - ranking.weight, 0.0) * ranking.rival_slope
    if (height + weight * slope > rival) & ranking.ranked:
        return int(ranking.leader)
    return _scan(line, agent, state, weight)


@inline
def rerank(line: Line, agent: Learner, state: int, action: int) -> None:
    """Call when one arm's line has moved. If several have, clear `ranked` instead."""
    ranking = agent.V[state]
    if n_actions(agent) > _MOST_ARMS_TO_SCAN:
        if ranking.ranked:
            _replay_from(line, agent, state, (n_actions(agent) + action) >> 1)
    elif not _compares_directly(agent) and action != ranking.leader:
        height, slope = line(agent, state, action)
        ranking.rival_score = max(ranking.rival_score, height + ranking.weight * slope)
        ranking.rival_slope = max(ranking.rival_slope, slope)


@inline
def _scan(line: Line, agent: Learner, state: int, weight: float) -> int:
    """Its two passes leave the processor no branch to guess wrong."""
    ranking, scores, top, second, steepest = agent.V[state], agent.scratch, -_NEVER, -_NEVER, 0.0
    for action in range(n_actions(agent)):
        height, slope = line(agent, state, action)
        score = scores[action] = height + weight * slope
        lesser = top if top < score else score
        second = lesser if lesser > second else second
        top = score if score > top else top
        steepest = slope if slope > steepest else steepest
    best = 0
    if second < top:
        for action in range(n_actions(agent)):
            best += action * (scores[action] == top)
    else:
        best = best_action(scratch_score, agent, state)
    ranking.ranked, ranking.leader, ranking.weight = True, best, weight
    ranking.rival_score, ranking.rival_slope = second, steepest
    return best


# In the tree, match m is between the winners of 2m and 2m + 1, match 1 is the final, and the arms come last.


@inline
def _result(matches: Any, match: int) -> tuple[int, int, float]:
    """Its winner, how many arms under it tie with that one, and the weight up to which that holds."""
    if match >= len(matches):
        return match - len(matches), 1, _NEVER
    return int(matches[match].winner), int(matches[match].ties), matches[match].holds_until


@inline
def _lead(line: Line, agent: Learner, state: int, weight: float, arm: int, other: int) -> tuple[float, float]:
    """How far one arm is ahead of another, and how fast the other gains as the weight grows."""
    (height, slope), (other_height, other_slope) = line(agent, state, arm), line(agent, state, other)
    gain = other_slope - slope
    return height - other_height - weight * gain, gain


@inline
def _play(line: Line, agent: Learner, state: int, match: int) -> None:
    matches, weight = agent.Q[state], agent.V[state].weight
    left, left_ties, left_holds = _result(matches, 2 * match)
    right, right_ties, right_holds = _result(matches, 2 * match + 1)
    lead, gain = _lead(line, agent, state, weight, left, right)
    holds = weight + lead / gain if (gain != 0) & (lead * gain >= 0) else _NEVER
    matches[match].winner = left if lead >= 0 else right
    matches[match].ties = left_ties * (lead >= 0) + right_ties * (lead <= 0)
    matches[match].holds_until = min(holds, min(left_holds, right_holds))


@inline
def _replay_from(line: Line, agent: Learner, state: int, match: int) -> None:
    while match > 0:
        _play(line, agent, state, match)
        match >>= 1


@inline
def _tournament_winner(line: Line, agent: Learner, state: int, weight: float) -> int:
    ranking, matches = agent.V[state], agent.Q[state]
    afresh = not ranking.ranked or weight < ranking.weight
    ranking.ranked, ranking.weight = True, weight
    if afresh:
        for match in range(len(matches) - 1, 0, -1):
            _play(line, agent, state, match)
    while matches[1].holds_until < weight:
        match = 1
        while min(_result(matches, 2 * match)[2], _result(matches, 2 * match + 1)[2]) < weight:
            match = 2 * match + (_result(matches, 2 * match)[2] >= weight)
        _replay_from(line, agent, state, match)
    if matches[1].ties == 1:
        return int(matches[1].winner)

    skip, match = integer(agent.rng, matches[1].ties), 1
    while match < len(matches):
        left, ties, _ = _result(matches, 2 * match)
        ties *= _lead(line, agent, state, weight, left, int(matches[match].winner))[0] == 0
        go_right = skip >= ties
        match, skip = 2 * match + go_right, skip - ties * go_right
    return match - len(matches)
