"""What a learner reports at each point of its curve."""

from typing import Any, NamedTuple


class Progress(NamedTuple):
    """How far a learner has come.

    Attributes:
        timesteps: The steps taken.
        episodes: The episodes finished.
        total_return: The sum of their undiscounted returns.
        pulls: On a bandit, how often each arm was pulled.
    """

    timesteps: int
    episodes: int
    total_return: float
    pulls: Any
