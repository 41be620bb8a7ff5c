"""Choose arms and learn rewards outside `learn`, in compiled code, with as little Python as may be."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gym_mc.checks import MAX_REWARD
from gym_mc.jit import Packed, inline, unpack
from gym_mc.random import Rng
from gym_mc.spaces import Flags, Floats
from mc_agents.engine.cursors import stepper
from mc_agents.engine.kernels import machine_code
from mc_agents.engine.queries import swap_masks
from mc_agents.logs.categories import labels_of
from mc_agents.rules.actions import weighted_action
from mc_agents.rules.base import Learner, Rules, opened
from mc_agents.state import AgentState

# The columns of a table of pulls. A choice has its propensity where an update has its reward.
OBSERVATION, ARM, REWARD, FEATURES = range(4)
PROPENSITY = REWARD

_ALL_ARMS = np.empty((0, 0), np.bool_)


class Puller:
    """The compiled calls for one agent's arrays as they are now.

    Attributes:
        one: A table of one pull, for callers to fill.
        one_features: A view of its features.
        arms: The arm in each column of the agent's tables, and `columns` the reverse.
    """

    def __init__(self, state: AgentState, rules: Rules, rng: Rng | None) -> None:
        self.Q, self._masked, self._variant = state.Q, state.masked, (rules, state.has_features)
        chooser, probabilities = (
            state.learner(state.predict_rng if rng is None else rng),
            np.empty(state.actions.size),
        )
        self._for_choosing, self._for_learning = (
            Packed(chooser, probabilities),
            Packed(state.learner(), state.counters),
        )
        self._for_choosing_among = Packed(chooser._replace(masked=True), probabilities)
        self.width = FEATURES + (state.size_of("features") if state.has_features else 0)
        self.one = np.zeros((1, self.width))
        self.one_features = self.one[0, FEATURES:]
        # Much quicker than the array for reading and writing single numbers.
        self.numbers: Any = self.one[0].data
        self.arms = labels_of(state.actions.space)
        self.columns = {arm: column for column, arm in enumerate(self.arms)}

    def fits(self, state: AgentState) -> bool:
        return self.Q is state.Q and self._masked == state.masked

    def choose(self, pulls: Floats, offered: Flags | None = None) -> Any:
        """Fill in each row's arm and propensity. `offered` is one mask, or one for each row.

        Returns False, having drawn nothing, if a feature is out of range.
        """
        if offered is None:
            return self._choose(self._for_choosing, pulls, _ALL_ARMS)
        return self._choose(self._for_choosing_among, pulls, offered)

    def update(self, pulls: Floats) -> Any:
        """Learn each row's reward. Returns False, having learnt nothing, if a feature is out of range."""
        return self._update(self._for_learning, pulls)

    def check(self, pulls: Floats) -> None:
        """Refuse a table from a file, unless its indices and features are in range."""
        indices = pulls[:, [OBSERVATION, ARM]]
        if not (((indices >= 0) & (indices < self.Q.shape)).all() and (abs(pulls) <= MAX_REWARD).all()):
            raise ValueError("its record of updates is out of range")

    @cached_property
    def _choose(self) -> Callable[..., Any]:
        return machine_code(_choices, self._variant, self._for_choosing, self.one, _ALL_ARMS)

    @cached_property
    def _update(self) -> Callable[..., Any]:
        return machine_code(_updates, self._variant, self._for_learning, self.one)


@inline
def _features_are_valid(pulls: Floats) -> bool:
    valid = True
    for pull in pulls:
        for column in range(FEATURES, len(pull)):
            valid &= abs(pull[column]) <= MAX_REWARD
    return valid


@inline
def _show_features(agent: Learner, pull: Floats) -> None:
    for feature in range(len(pull) - FEATURES):
        agent.episode.features[feature] = pull[FEATURES + feature]


@inline
def _show_nothing(agent: Learner, pull: Floats) -> None:
    pass


def _choices(rules: Rules, has_features: bool) -> Callable[..., bool]:
    fill_probabilities, show = rules.policy.probabilities, _show_features if has_features else _show_nothing
    assert fill_probabilities is not None

    def choose_each(packed: Packed, pulls: Floats, offered: Flags) -> bool:
        learner, probabilities = unpack(packed)
        agent = opened(learner)
        if not _features_are_valid(pulls):
            return False
        for row, pull in enumerate(pulls):
            state = int(pull[OBSERVATION])
            if row == 0 or has_features or len(offered) > 1 or state != pulls[row - 1, OBSERVATION]:
                show(agent, pull)
                if len(offered):
                    swap_masks(agent, state, offered[row % len(offered)])
                fill_probabilities(agent, state, probabilities)
                if len(offered):
                    swap_masks(agent, state, offered[row % len(offered)])
            # Drawing from the very numbers that are reported makes every propensity exactly true.
            arm = weighted_action(agent, probabilities)
            pull[ARM], pull[PROPENSITY] = arm, min(probabilities[arm], 1.0)
        return True

    return choose_each


def _updates(rules: Rules, has_features: bool) -> Callable[..., bool]:
    update, show = stepper(rules, has_features).update, _show_features if has_features else _show_nothing

    def update_each(packed: Packed, pulls: Floats) -> bool:
        learner, counters = unpack(packed)
        agent = opened(learner)
        if not _features_are_valid(pulls):
            return False
        for pull in pulls:
            state = int(pull[OBSERVATION])
            show(agent, pull)
            update(agent, state, int(pull[ARM]), pull[REWARD], state, True, False)
        counters[0].timesteps += len(pulls)
        return True

    return update_each
