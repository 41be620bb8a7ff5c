"""How noisy each arm is, and which arms have been tried too little to trust their estimates.

An arm that pays 20 once in five pulls often starts with a run of zeros, and then looks certain to be bad.
Two guards keep a robust agent from dropping it. Each arm's noise is its own variance, or the variance pooled
over the arms if that is more. And each arm has a quota of pulls, which grows as the root of an even share.

An arm below its quota is due, and gets an even share of the pulls. It does not get them all, because their
rewards may be slow to come.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from gym_mc.jit import inline
from mc_agents.bandits.forgetting import add_to_mean, count_pull
from mc_agents.rules.actions import Row, random_action
from mc_agents.rules.base import ActionRule, Learner, Rules, allowed, n_actions
from mc_agents.rules.confidence import TABULATED, WIDTH_FIELD, root_log
from mc_agents.rules.estimates import UNSET, Cell, variance

ARM_FIELDS = (
    *WIDTH_FIELD,
    *((name, "f8") for name in ("center", "error", "sigma", "last_reward")),
    ("lumpy", "?"),
    ("due", "?"),
    ("has_prior", "?"),
)
REVIEW_FIELDS = (
    *((name, "f8") for name in ("log_count", "review_at", "quota", "lumpy_quota", "n_due")),
    ("own_noise", "?"),
)

# Quotas, as multiples of sqrt(pulls / arms). A lumpy arm is due the second as well: it has paid the same
# amount twice running, as arms with a rare prize do.
QUOTA, LUMPY_QUOTA = 0.4, 2.6
# Taken off the first quota. Early in a run, agents explore enough by themselves.
_HEAD_START = 3.0
# One pull, however far it has faded.
_ANY = 1e-300
# Beyond any score. An untried arm comes first, or else waits for its share as one that is due.
_FAR = 1e300


class Assumptions(NamedTuple):
    """What an agent takes for granted.

    Attributes:
        sigma: The noise of every arm, or `UNSET` to estimate it.
        robust: Whether to use the guards. Only untried arms are ever due where the noise is known.
        quota: The multiple of sqrt(pulls / arms) that every arm is due.
        least_pulls: What every arm is due from the start.
    """

    sigma: float
    robust: bool
    quota: float
    least_pulls: float


@inline
def assuming(sigma: float, robust: bool) -> Assumptions:
    """With the usual quotas."""
    return Assumptions(sigma, robust, QUOTA, _ANY)


Assume = Callable[[Learner, int], Assumptions]
Learn = Callable[[Learner, int, int, float], object]


@inline
def pooled_sigma(agent: Learner, state: int) -> float:
    """The standard deviation of rewards about their arm's mean."""
    pulls = mean = within = between = repeats = 0.0
    for arm in agent.Q[state]:
        pulls, mean = pulls + arm.count, mean + arm.count * arm.value
        within, repeats = within + arm.count * variance(arm), repeats + max(arm.count - 1, 0.0)
    if pulls == 0:
        return 0.0
    mean /= pulls
    for arm in agent.Q[state]:
        between += arm.count * (arm.value - mean) ** 2
    # Until arms are pulled again, the variance of all rewards has to stand in for that within arms.
    return math.sqrt((within + (within + between) / pulls) / (repeats + 1))


@inline
def _is_due(arm: Cell, total: Cell) -> bool:
    return bool(arm.count + arm.has_prior < (total.lumpy_quota if arm.lumpy else total.quota))


@inline
def review(assumed: Assumptions, agent: Learner, state: int) -> None:
    """Work out the noise and the quotas afresh. It visits every arm, so it is done ever more seldom."""
    total, arms = agent.V[state], n_actions(agent)
    total.own_noise = assumed.robust and assumed.sigma == UNSET
    total.sigma = pooled_sigma(agent, state) if assumed.sigma == UNSET else assumed.sigma
    root = math.sqrt(total.count / arms) * total.own_noise
    total.quota = max(assumed.quota * root - _HEAD_START, assumed.least_pulls * assumed.robust)
    total.lumpy_quota = total.quota + LUMPY_QUOTA * root
    total.n_due, total.ranked = 0, False
    for arm in agent.Q[state]:
        arm.sigma = max(total.sigma, math.sqrt(variance(arm))) if total.own_noise else total.sigma
        if agent.settings.half_life != UNSET:
            arm.width = math.sqrt(1 / arm.count) if arm.count > 0 else 0.0
        arm.center = arm.value if arm.count > 0 else -_FAR if assumed.robust else _FAR
        arm.error, arm.due = arm.sigma * arm.width, _is_due(arm, total)
        total.n_due += arm.due
        total.has_prior |= arm.has_prior
    total.review_at = total.pulls + max(total.count / 2, min(total.count, arms), 1.0)


@inline
def _marked_due(arm: Cell) -> bool:
    return bool(arm.due)


@inline
def share_with(is_due: Callable[[Cell], bool], agent: Learner, state: int, probabilities: Row) -> None:
    """Give each arm that is due an even share, and scale the others' probabilities to the rest."""
    choices = free = 0
    for action in range(n_actions(agent)):
        choices += allowed(agent, state, action)
        free += allowed(agent, state, action) and not is_due(agent.Q[state, action])
    for action in range(n_actions(agent)):
        due = allowed(agent, state, action) and is_due(agent.Q[state, action])
        probabilities[action] = due / choices + (probabilities[action] * (free / choices) if free else 0.0)


@inline
def learn_reward(agent: Learner, state: int, action: int, reward: float) -> float:
    """Add a reward to the arm's mean, noise and quota. Returns the share of their weight that others kept."""
    arm, total = agent.Q[state, action], agent.V[state]
    kept = count_pull(agent, state)
    if kept < 1:
        total.review_at = 0
    if not arm.lumpy and reward == arm.last_reward:
        arm.lumpy = arm.count > 0
    arm.last_reward = reward
    add_to_mean(arm, reward)
    arm.width = math.sqrt(arm.sum_squared_weights)
    total.count += 1
    if total.own_noise and arm.sum_squared_errors * arm.count > arm.sigma**2:
        arm.sigma = math.sqrt(variance(arm))
    arm.center, arm.error = arm.value, arm.sigma * arm.width
    if arm.due and not _is_due(arm, total):
        arm.due = False
        total.n_due -= 1
    return kept


@inline
def learn_with_bonus(agent: Learner, state: int, action: int, reward: float) -> None:
    """`learn_reward`, for agents that need the state's `width`, sqrt(ln n)."""
    learn_reward(agent, state, action, reward)
    total = agent.V[state]
    if total.count <= TABULATED or total.log_count == 0 or agent.settings.half_life != UNSET:
        total.width = root_log(total.count)
        total.log_count = total.width**2
    else:  # ln n - ln(n - 1) to within 1e-12, which is far quicker than a logarithm
        total.log_count += 1 / (total.count - 0.5)
        total.width = math.sqrt(total.log_count)


@inline
def upper_bound(agent: Learner, state: int, action: int, c: float) -> float:
    """mean + c·σ·sqrt(ln n / n_j)."""
    return float(agent.Q[state, action].center + c * agent.V[state].width * agent.Q[state, action].error)


@inline
def _nothing_more(agent: Learner, state: int) -> None:
    pass


def guarded(
    policy: ActionRule,
    assume: Assume,
    learn: Learn = learn_reward,
    after_review: Callable[[Learner, int], None] = _nothing_more,
) -> Rules:
    """The rules of an agent that follows `policy` whenever it does not pull an arm that is due."""
    sample_freely, free_probabilities = policy.sample, policy.probabilities
    assert free_probabilities is not None

    @inline
    def keep_reviewed(agent: Learner, state: int) -> None:
        if agent.V[state].pulls >= agent.V[state].review_at:
            review(assume(agent, state), agent, state)
            after_review(agent, state)

    @inline
    def sample(agent: Learner, state: int) -> int:
        keep_reviewed(agent, state)
        if agent.V[state].n_due > 0:
            action = random_action(agent, state)
            if agent.Q[state, action].due:
                return action
        return sample_freely(agent, state)

    @inline
    def probabilities(agent: Learner, state: int, out: Row) -> None:
        keep_reviewed(agent, state)
        free_probabilities(agent, state, out)
        share_with(_marked_due, agent, state, out)

    @inline
    def update(agent: Learner, state: int, action: int, reward: float, next_state: int, ended: bool) -> None:
        learn(agent, state, action, reward)
        keep_reviewed(agent, state)

    return Rules(ActionRule(sample, probabilities), after_step=update)
