"""Choose arms and learn rewards outside `learn`, in compiled code, with as little Python as may be."""

from collections.abc import Callable
from functools import cached_property, partial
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

ALL_ARMS = np.empty((0, 0), np.bool_)


class Puller:
    """The compiled calls for one agent's arrays as they are now.

    Each takes a table of pulls. If a feature is out of range it does nothing and returns False.

    Attributes:
        one: A table of one pull, which `fill` and `numbers` write to.
        only: The observation, if the agent has just one.
        arms: The arm in each column of the agent's tables, and `columns` the reverse.
    """

    def __init__(
        self, state: AgentState, rules: Rules, rng: Rng | None, reward_range: tuple[float, float]
    ) -> None:
        self._state, self._rng, self._variant = state, rng, (rules, state.has_features)
        self.has_features, self.reward_range = state.has_features, reward_range
        self.width = FEATURES + (state.size_of("features") if state.has_features else 0)
        self.one = np.zeros((1, self.width))
        # Much quicker than the array for reading and writing a few numbers.
        self._features: Any = self.one[0, FEATURES:].data
        self.numbers: Any = self.one[0].data
        self.only = state.observations.element(0)
        self._rows: dict[Any, int] = getattr(state.observations, "numbers", {})
        self.arms = labels_of(state.actions.space)
        self.columns = {arm: column for column, arm in enumerate(self.arms)}

    def fill(self, observation: Any) -> bool:
        """Put an observation in `one`, if it is a single one of the most usual kind."""
        if self.has_features:
            try:
                self._features[:] = observation  # a memoryview takes only its own shape and type
            except (TypeError, ValueError, NotImplementedError):
                is_single = type(observation) is np.ndarray and observation.dtype == np.float32
                return is_single and self.fill(observation.astype(np.float64))
            return type(observation) is np.ndarray
        if observation is None:
            self.numbers[OBSERVATION] = 0
            return self._state.observations.size == 1
        if type(observation) in (str, int) and observation in self._rows:
            self.numbers[OBSERVATION] = self._rows[observation]
            return True
        return False

    @cached_property
    def choose(self) -> Callable[[Floats, Flags], bool]:
        """Given `ALL_ARMS`, it fills in each row's arm and propensity."""
        return self._chooser(self._state.masked)

    @cached_property
    def choose_among(self) -> Callable[[Floats, Flags], bool]:
        """The same, given one mask or one for each row."""
        return self._chooser(True)

    @cached_property
    def update(self) -> Callable[[Floats], bool]:
        """It learns each row's reward."""
        packed = Packed(self._state.learner(), self._state.counters)
        return partial(machine_code(_updates, self._variant, packed, self.one), packed)

    def check(self, pulls: Floats) -> None:
        """Refuse a table from a file, unless its indices and features are in range."""
        indices = pulls[:, [OBSERVATION, ARM]]
        if not (
            ((indices >= 0) & (indices < self._state.Q.shape)).all() and (abs(pulls) <= MAX_REWARD).all()
        ):
            raise ValueError("its record of updates is out of range")

    def _chooser(self, masked: bool) -> Callable[[Floats, Flags], bool]:
        learner = self._state.learner(self._state.predict_rng if self._rng is None else self._rng)
        packed = Packed(learner._replace(masked=masked), np.empty(len(self.arms)))
        return partial(machine_code(_choices, self._variant, packed, self.one, ALL_ARMS), packed)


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
