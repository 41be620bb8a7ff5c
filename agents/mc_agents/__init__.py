"""Monte Carlo, bandit and temporal-difference agents with Stable-Baselines3's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mc_agents.catalogue import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # The agents load the compiler, which `gym-mc --help` should not wait for.
    if name[0].isupper() or name == "__all__":
        return getattr(import_module("mc_agents.catalogue"), name)
    if name in ("experiments", "ope", "plots"):
        return import_module(f"mc_agents.{name}")
    raise AttributeError(f"module 'mc_agents' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "experiments", "ope", "plots"]
