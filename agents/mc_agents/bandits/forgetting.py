"""Each arm's mean reward, in which the weight of old rewards may halve every `half_life` pulls."""

from gym_mc.jit import inline
from mc_agents.rules.base import Learner
from mc_agents.rules.estimates import UNSET, Cell

PULL_FIELDS = (("pulls", "f8"), ("faded_at", "f8"))

# Fading visits every arm, so it is done in this many steps for each half-life.
_STEPS_PER_HALF_LIFE = 16
# An arm's count fades no further, which keeps its sums finite.
_LEAST_COUNT = 1e-30


@inline
def add_to_mean(arm: Cell, reward: float) -> None:
    """`estimates.average_in` for equal weights, where it comes down to Welford's algorithm."""
    arm.count += 1
    share, error = 1 / arm.count, reward - arm.value
    shift, decay = share * error, 1 - share
    arm.value += shift
    arm.sum_squared_weights = share
    arm.sum_squared_errors = decay * (decay * arm.sum_squared_errors + shift * shift)
    arm.largest_error = max((1 - share / 16) * arm.largest_error, abs(error - shift))


@inline
def count_pull(agent: Learner, state: int) -> float:
    """Call before learning a reward. Returns the share of their weight that the older ones have kept."""
    total, half_life = agent.V[state], agent.settings.half_life
    total.pulls += 1
    if half_life == UNSET or (total.pulls - total.faded_at) * _STEPS_PER_HALF_LIFE < half_life:
        return 1.0
    kept = max(0.5 ** ((total.pulls - total.faded_at) / half_life), _LEAST_COUNT)
    total.faded_at = total.pulls
    total.count *= kept
    for arm in agent.Q[state]:
        if arm.count > _LEAST_COUNT:  # its mean now rests on fewer pulls, with the same variance
            arm.count *= kept
            arm.sum_squared_weights /= kept
            arm.sum_squared_errors /= kept
    return float(kept)
