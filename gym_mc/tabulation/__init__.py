"""Work out the exact model of an ordinary environment by playing every branch of it."""

from gym_mc.tabulation.errors import CannotTabulate
from gym_mc.tabulation.observations import label
from gym_mc.tabulation.saving import load_env, save_env
from gym_mc.tabulation.tabulating import tabulate

__all__ = ["CannotTabulate", "label", "load_env", "save_env", "tabulate"]
