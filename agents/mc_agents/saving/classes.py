"""Find the class that a file names."""

from collections.abc import Iterator
from importlib.metadata import entry_points
from typing import Any, TypeVar

from mc_agents.saving.format_1 import STAND_IN
from mc_agents.saving.snapshot import Snapshot

Wanted = TypeVar("Wanted")


def class_for(snapshot: Snapshot, wanted: type[Wanted]) -> type[Wanted]:
    """`wanted` or a subclass. Of several with the name, the latest from the same module comes first."""
    if wanted in _named(snapshot, wanted):
        return wanted
    if not any(_is_from_same_place(snapshot, each) for each in _named(snapshot, wanted)):
        for plugin in entry_points(group="gym_mc.agents"):  # its agents may not have been imported yet
            plugin.load()
    if candidates := _named(snapshot, wanted):
        best: type[Wanted] = max(
            candidates,
            key=lambda each: (_is_from_same_place(snapshot, each), not _is_ours(each), each._definition),
        )
        return best
    raise ValueError(
        f"{snapshot.source} holds a {snapshot.agent}, which is not a known kind of {wanted.__name__}. "
        "If that class is your own, define or import it first."
    )


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("mc_agents.")


def _is_from_same_place(snapshot: Snapshot, kind: type) -> bool:
    # Our own classes may have moved since the file was written.
    return snapshot.module == kind.__module__ or (
        _is_ours(kind) and str(snapshot.module).startswith("mc_agents")
    )


def _named(snapshot: Snapshot, kind: type) -> list[Any]:
    """Our class would misread the file of a user's class that happens to share its name."""
    may_be_ours = str(snapshot.module).startswith("mc_agents") or f"extras.{STAND_IN}" in snapshot.arrays
    return [
        each
        for each in _family(kind)
        if each.__name__ == snapshot.agent and (may_be_ours or not _is_ours(each))
    ]


def _family(kind: Any) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _family(subclass)
