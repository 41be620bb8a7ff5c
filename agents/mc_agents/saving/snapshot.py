"""A saved agent in memory, as plain data."""

from dataclasses import dataclass
from typing import Any

from gymnasium import spaces

from mc_agents.rules.memory import Arrays


@dataclass
class Snapshot:
    """All that a file holds. Everything in it goes by name, so adding a field leaves older files readable.

    Attributes:
        agent: The name of the class.
        module: Where the class was defined, or None if that is not known.
        parameters: Its arguments. A policy or a schedule is in `arrays`, as `parameter.<name>`.
        settings: The value that each setting had reached.
        counters: The counts of timesteps and episodes, and the latest returns and lengths.
        resume_point: The fields of a `ResumePoint`, whose arrays are in `arrays`, as `episode.<name>`.
        source: What to call the file in messages.
    """

    agent: str
    module: str | None
    parameters: dict[str, Any]
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    settings: dict[str, float]
    counters: dict[str, Any]
    masked: bool
    compiled: bool
    resume_point: dict[str, Any] | None
    arrays: Arrays
    source: str = "The file"
