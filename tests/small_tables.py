"""Shorthand for tables of outcomes."""

import numpy as np

from gym_mc import FiniteMDPEnv


def go(state, reward=0.0):
    return [(1.0, state, reward, False)]


def end(reward=0.0):
    return [(1.0, 0, reward, True)]


def mdp(*table):
    return FiniteMDPEnv(table, np.arange(len(table)) == 0)
