"""Explore then commit: an A/B test, followed by its winner."""

from dataclasses import dataclass

from gym_mc.checks import MAX_REWARD
from gym_mc.jit import inline
from mc_agents.bandits.base import GuardedAgent
from mc_agents.bandits.ranking import MATCH_FIELDS, ranked, rerank
from mc_agents.bandits.uncertainty import Assumptions, guarded, learn_reward
from mc_agents.rules.actions import best_action, tried_value
from mc_agents.rules.base import Learner, allowed, n_actions
from mc_agents.rules.estimates import UNSET
from mc_agents.settings import setting


@inline
def assumptions(agent: Learner, state: int) -> Assumptions:
    return Assumptions(UNSET, agent.settings.pulls_per_arm == UNSET, 1.7, 10.0)


@inline
def line(agent: Learner, state: int, action: int) -> tuple[float, float]:
    arm = agent.Q[state, action]
    if agent.settings.pulls_per_arm == UNSET:
        return arm.center, 0.0
    if not agent.V[state].committed:
        return -arm.count, 0.0
    return 2 * MAX_REWARD if arm.committed else arm.value, 0.0


@inline
def learn(agent: Learner, state: int, action: int, reward: float) -> None:
    learn_reward(agent, state, action, reward)
    rerank(line, agent, state, action)
    if agent.V[state].committed or agent.settings.pulls_per_arm == UNSET:
        return
    for arm in range(n_actions(agent)):
        if allowed(agent, state, arm) and agent.Q[state, arm].count < agent.settings.pulls_per_arm:
            return
    agent.V[state].committed, agent.V[state].ranked = True, False
    agent.Q[state, best_action(tried_value, agent, state)].committed = True


@dataclass(kw_only=True, eq=False, repr=False)
class ExploreThenCommit(GuardedAgent):
    """Tests every arm, and then pulls the one with the best mean.

    Args:
        pulls_per_arm: How often to try each arm before committing for ever. By default the test is 10 pulls,
            and is lengthened as the run goes on, so that a wrong winner is found out.
    """

    pulls_per_arm: int | None = setting(None, low=1, whole=True)

    rules = guarded(ranked(line), assumptions, learn)
    cell_fields = (*GuardedAgent.cell_fields, *MATCH_FIELDS, ("committed", "?"))
