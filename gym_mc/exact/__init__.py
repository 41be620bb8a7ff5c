"""Exact values and optimal policies by dynamic programming, for environments with a known model."""

from typing import Any

import gymnasium as gym
import numpy as np

from gym_mc.checks import checked_gamma
from gym_mc.envs.bandit import KArmedBanditEnv
from gym_mc.exact.bandit import BanditSolution
from gym_mc.exact.control import optimal_policy
from gym_mc.exact.process import process_for
from gym_mc.exact.solution import NeverEnds, Solution
from gym_mc.exact.tabular import TabularSolution
from gym_mc.policies import policy_table
from gym_mc.recognition import Env, RecognisedEnv, UnknownEnvironment, recognise
from gym_mc.spaces import Indexer, table_indexers

__all__ = ["NeverEnds", "Solution", "UnknownEnvironment", "evaluate", "solve"]


def solve(env: Env | str, gamma: float = 1.0) -> Solution:
    """Find an optimal policy and its values.

    Args:
        env: An environment or its id.
        gamma: The discount, from 0 to 1.

    Raises:
        UnknownEnvironment: If the environment has no known model.
        NeverEnds: If `gamma` is 1 and the optimal return is not finite.
    """
    known, spaces = _prepare(env, gamma)
    if isinstance(known.env, KArmedBanditEnv):
        greedy = np.zeros((1, known.env.k))
        greedy[0, known.env.means.argmax()] = 1.0
        return BanditSolution(known, spaces, greedy, gamma)
    process = process_for(known.model)
    actions, values = optimal_policy(process, float(gamma))
    greedy = np.zeros((len(process.observations), process.n_actions))
    greedy[process.row, actions] = 1.0
    return TabularSolution(known, spaces, greedy, gamma, values)


def evaluate(env: Env | str, policy: Any, gamma: float = 1.0) -> Solution:
    """Find the values of a policy.

    Args:
        env: An environment or its id.
        policy: Anything that `gym_mc.policies.policy_table` takes. It is asked only about the observations
            in which an episode can call for an action.
        gamma: The discount, from 0 to 1.

    Raises:
        UnknownEnvironment: If the environment has no known model.
        NeverEnds: If `gamma` is 1, there is no time limit, and an episode may go on for ever.
    """
    known, spaces = _prepare(env, gamma)
    if isinstance(known.env, KArmedBanditEnv):
        return BanditSolution(known, spaces, policy_table(policy, *spaces), gamma)
    table = policy_table(policy, *spaces, process_for(known.model).observations)
    return TabularSolution(known, spaces, table, gamma)


def _prepare(env: Env | str, gamma: Any) -> tuple[RecognisedEnv, tuple[Indexer, Indexer]]:
    checked_gamma(gamma)
    known = recognise(gym.make(env) if isinstance(env, str) else env, through_recorders=True)
    if isinstance(known.env, KArmedBanditEnv) and known.env.drift:
        raise UnknownEnvironment("A bandit with drift has no fixed values.")
    return known, table_indexers(known.env.observation_space, known.env.action_space)
