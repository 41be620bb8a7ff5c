"""The ways in which tabulating is interrupted."""

import sys
from pathlib import Path

_LIBRARIES = ("gym_mc.tabulation", "numpy", "scipy", "gymnasium.spaces")


class CannotTabulate(ValueError):
    """The environment has no exact finite model that could be found. The message names the cause."""


class StepFailed(CannotTabulate):
    """The environment raised an error or broke its own spaces, as it may do on an illegal action."""


class Restart(BaseException):
    """A guess about what counts as state was wrong, and has been corrected.

    It is no `Exception`, so that the environment's own handlers let it through.
    """


def calling_line() -> str:
    """The place in the environment's code that is running now."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        if frame.f_globals["__name__"] == "gym_mc.tabulation.replay":  # that code has already returned
            return "the result of step or reset"
        frame = frame.f_back
    return f"{frame.f_code.co_qualname} ({Path(frame.f_code.co_filename).name}, line {frame.f_lineno})"
