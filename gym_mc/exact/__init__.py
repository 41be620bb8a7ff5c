"""Exact values and optimal policies by dynamic programming, for environments with a known model."""

from typing import Any

import gymnasium as gym

from gym_mc.checks import checked_gamma
from gym_mc.envs.bandit import KArmedBanditEnv
from gym_mc.exact.bandit import BanditProblem
from gym_mc.exact.solution import NeverEnds, Solution
from gym_mc.exact.tabular import TabularProblem
from gym_mc.recognition import Env, UnknownEnvironment, recognise
from gym_mc.spaces import table_indexers

__all__ = ["NeverEnds", "Solution", "UnknownEnvironment", "evaluate", "solve"]


def solve(env: Env | str, gamma: float = 1.0, *, use_action_mask: bool = False) -> Solution:
    """Find an optimal policy and its values. It takes only legal actions.

    Args:
        env: An environment or its id.
        gamma: The discount, from 0 to 1.
        use_action_mask: Also obey a mask that is only advice, as Taxi's is.

    Raises:
        UnknownEnvironment: If the environment has no known model.
        NeverEnds: If `gamma` is 1, there is no time limit, and the optimal return is not finite.
    """
    return _problem(env, gamma, use_action_mask).solve()


def evaluate(env: Env | str, policy: Any, gamma: float = 1.0, *, use_action_mask: bool = False) -> Solution:
    """Find the values of a policy.

    Args:
        env: An environment or its id.
        policy: Anything that `gym_mc.policies.policy_table` takes. It is asked only about the observations
            in which an episode can call for an action. It is kept to the legal actions, if it takes any.
        gamma: The discount, from 0 to 1.
        use_action_mask: Also obey a mask that is only advice, as Taxi's is.

    Raises:
        UnknownEnvironment: If the environment has no known model.
        NeverEnds: If `gamma` is 1, there is no time limit, and an episode may gain or lose for ever.
    """
    return _problem(env, gamma, use_action_mask).evaluate(policy)


def _problem(env: Env | str, gamma: float, use_action_mask: bool) -> BanditProblem | TabularProblem:
    gamma = checked_gamma(gamma)
    env = gym.make(env) if isinstance(env, str) else env
    known = recognise(env, through_recorders=True, use_action_mask=use_action_mask)
    if isinstance(known.env, KArmedBanditEnv):
        spaces = table_indexers(env.observation_space, env.action_space)
        return BanditProblem(known.env, spaces, known.time_limit, gamma)
    model = known.model  # first, so that having no table is the reason given for a refusal
    return TabularProblem(
        model, table_indexers(env.observation_space, env.action_space), known.time_limit, gamma
    )
