"""UCB1: Auer, Cesa-Bianchi & Fischer 2002, and Sutton & Barto, section 2.7."""

import math
from dataclasses import dataclass

from gym_mc.jit import inline
from mc_agents.bandits.base import BanditAgent
from mc_agents.rules.base import NO_ACTION, Learner, Rules
from mc_agents.rules.confidence import UCB, WIDTH_FIELD, average_and_narrow
from mc_agents.settings import Rate, setting


@inline
def update(agent: Learner, state: int, action: int, reward: float, next_state: int, terminated: bool) -> int:
    average_and_narrow(agent, state, action, reward)
    return NO_ACTION


@dataclass(kw_only=True, eq=False, repr=False)
class UCB1(BanditAgent):
    """Pulls each arm once, and then the one with the highest mean + c·sqrt(ln n / n_j).

    Args:
        c: The weight of the bonus, or a schedule. The default suits rewards in [0, 1].
    """

    c: Rate = setting(math.sqrt(2), schedulable=True)

    rules = Rules(UCB, after_step=update)
    cell_fields = WIDTH_FIELD
