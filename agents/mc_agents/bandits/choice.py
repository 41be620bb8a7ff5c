"""What `choose` returns, and the log that choices and their rewards make."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mc_agents.bandits.labels import listed
from mc_agents.logs.log import Log


@dataclass(slots=True, eq=False)
class Choice:
    """One decision, or a batch of them with an entry for each in every field. A batch can be iterated over.

    Attributes:
        arm: The arm to pull.
        propensity: The probability that it had when it was chosen, among the arms on offer.
        observation: What the agent was told. It is 0 if that was nothing.
        among: The arms on offer, or None if the request left them all open.
    """

    arm: Any
    propensity: Any
    observation: Any
    among: Any = None

    def __iter__(self) -> Iterator["Choice"]:
        if not np.ndim(self.propensity):
            raise TypeError("This is one choice, not a batch. Read its .arm and .propensity.")
        among = self.among or [None] * len(self.arm)
        return map(Choice, self.arm.tolist(), self.propensity.tolist(), self.observation, among)


def joined(choices: Choice | Iterable[Choice]) -> Choice:
    """Choices and batches of them as one batch, whose fields are lists."""
    whole = Choice([], [], [], [])
    for choice in [choices] if isinstance(choices, Choice) else choices:
        if not isinstance(choice, Choice):
            raise TypeError(f"Expected what choose returns, not {choice!r:.100}.")
        if isinstance(choice.propensity, np.ndarray):
            whole.arm += choice.arm.tolist()
            whole.propensity += choice.propensity.tolist()
            whole.observation += list(choice.observation)
            whole.among += choice.among or [None] * len(choice.arm)
        else:
            whole.arm.append(choice.arm)
            whole.propensity.append(choice.propensity)
            whole.observation.append(choice.observation)
            whole.among.append(choice.among)
    return whole


def flat_rewards(rewards: Any) -> Any:
    """One reward, a list of them or a list of batches of them, as one array."""
    try:
        is_batches = isinstance(rewards, list) and any(np.ndim(each) for each in rewards[:1] + rewards[-1:])
        return np.array(np.hstack(rewards) if is_batches else rewards, np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise ValueError(f"Rewards must be numbers: {error}") from None


def log_of(choices: Choice, rewards: Any, has_features: bool, columns: dict[str, Any]) -> Log:
    """`columns` are further arguments for the log."""
    if has_features and columns["features"] is None:
        columns["features"] = np.reshape(choices.observation, (len(choices.arm), -1))
    if not has_features and any(label != 0 for label in choices.observation):
        columns["observations"] = _column(choices.observation)
    return Log(_column(choices.arm), flat_rewards(rewards), choices.propensity, match_case=True, **columns)


def _column(labels: list[Any]) -> Any:
    return np.fromiter(listed(labels), object, len(labels))
