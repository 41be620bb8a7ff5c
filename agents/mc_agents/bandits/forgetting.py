"""Count the pulls, and let the weight of old rewards halve every `half_life` of them."""

from gym_mc.jit import inline
from mc_agents.rules.base import Learner
from mc_agents.rules.estimates import UNSET

PULL_FIELDS = (("pulls", "f8"), ("faded_at", "f8"))

# Fading visits every arm, so it is done in this many steps for each half-life.
_STEPS_PER_HALF_LIFE = 16


@inline
def count_pull(agent: Learner, state: int) -> float:
    """Call before learning a reward. Returns the share of their weight that the older ones have kept."""
    total, half_life = agent.V[state], agent.settings.half_life
    total.pulls += 1
    if half_life == UNSET or (total.pulls - total.faded_at) * _STEPS_PER_HALF_LIFE < half_life:
        return 1.0
    kept = 0.5 ** ((total.pulls - total.faded_at) / half_life)
    total.faded_at = total.pulls
    total.count *= kept
    for arm in agent.Q[state]:
        arm.count *= kept
    return float(kept)
