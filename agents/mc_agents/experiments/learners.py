"""The many ways to say what to compare, as labelled factories."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from gym_mc.recognition import Env
from mc_agents.agent import Agent
from mc_agents.catalogue import AGENTS
from mc_agents.experiments.environments import bandit_of, contextual_bandit_of, recognised
from mc_agents.settings import settings_of
from mc_agents.support.arguments import check_arguments

# Called as factory(env=, seed=). It returns one of our agents or a Stable-Baselines3 model.
Factory = Callable[..., Any]

# The package of each algorithm that can be given by name.
_PACKAGES = dict.fromkeys(("A2C", "DDPG", "DQN", "PPO", "SAC", "TD3"), "stable_baselines3") | {
    "MaskablePPO": "sb3_contrib"
}
_NOT_COMPARED = ("env", "seed", "device", "verbose", "tensorboard_log", "_init_setup_model")


def default_agents(env: Env) -> dict[str, Factory]:
    """Bandit agents for a bandit. Otherwise the control agents that are sure to work in `env`."""
    if bandit_of(env):
        return labelled(["EpsilonGreedy", "UCB1", "KLUCB", "IMED", "Thompson", "GradientBandit"])
    if contextual_bandit_of(env):
        return labelled(["LinUCB", "LinearThompson"])
    agents = labelled(["OnPolicyMC", "OffPolicyMC", "MCUCB", "QLearning", "SARSA"])
    if (recognised_env := recognised(env)) and recognised_env.world().chosen_starts:
        agents["MCExploringStarts"] = factory_for("MCExploringStarts")
        agents["MCExploringStarts starts=adaptive"] = factory_for("MCExploringStarts", starts="adaptive")
    return agents


def labelled(agents: Iterable[Any] | Mapping[str, Any]) -> dict[str, Factory]:
    """A factory for each learner, under its own label unless a mapping gives one."""
    if isinstance(agents, Mapping):
        return unique((str(label), factory_for(learner)) for label, learner in agents.items())
    listed = [agents] if isinstance(agents, str) or not isinstance(agents, Iterable) else list(agents)
    return unique((_label(learner, listed), factory_for(learner)) for learner in listed)


def unique(entries: Iterable[tuple[str, Factory]]) -> dict[str, Factory]:
    """The entries as a dictionary, from which none has gone missing."""
    factories: dict[str, Factory] = {}
    for label, factory in entries:
        if label in factories:
            raise ValueError(f"Two agents have the label {label!r}.")
        factories[label] = factory
    if not factories:
        raise ValueError("There are no agents to compare.")
    return factories


def factory_for(learner: Any, /, **options: Any) -> Factory:
    """A factory from a name, a class, an agent to copy untrained, or a factory."""
    if isinstance(learner, str):
        learner = _class_named(learner)
    if isinstance(learner, Agent):
        given = learner.parameters() | {"seed": None}
        if given.get("gamma") == getattr(type(learner), "gamma", None):
            given.pop("gamma", None)  # the comparison may choose it
        learner, options = type(learner), given | options
    if not callable(learner):
        raise TypeError(
            f"Cannot make a fresh learner for each seed from this {type(learner).__name__}. "
            "Give a name, a class, one of our agents, or a function of env and seed."
        )
    if isinstance(learner, type):
        check_arguments(learner, options)
        if not issubclass(learner, Agent):
            from mc_agents.experiments.sb3_runs import make_model

            return partial(make_model, learner, **options)
    return partial(learner, **options)


def set_discount(learner: Any, factory: Factory, gamma: float) -> None:
    """Give a new learner this discount, unless it has none or was given its own."""
    declared = inspect.signature(type(learner)).parameters.get("gamma")
    is_default = declared is not None and parameters_of(learner)["gamma"] == declared.default
    if is_default and "gamma" not in getattr(factory, "keywords", ()):
        # Stable-Baselines3's buffers have taken a copy by now.
        buffers = (getattr(learner, name, None) for name in ("rollout_buffer", "replay_buffer"))
        for holder in (learner, *buffers):
            if holder is not None and hasattr(holder, "gamma"):
                holder.gamma = gamma


def is_maskable(learner: Any) -> bool:
    """Whether this is a model like sb3-contrib's MaskablePPO, which cannot learn without masks."""
    return "use_masking" in inspect.signature(learner.learn).parameters


def parameters_of(learner: Any) -> dict[str, Any]:
    """The arguments that bear on what it learns."""
    if isinstance(learner, Agent):
        given = learner.parameters()
    else:
        names = inspect.signature(type(learner)).parameters.keys() - {"policy"}
        given = {name: getattr(learner, name, None) for name in sorted(names)}
    return {name: value for name, value in given.items() if name not in _NOT_COMPARED}


def plain_parameters(learner: Any, factory: Factory) -> dict[str, Any]:
    """Its algorithm and parameters, as numbers and text."""
    # Stable-Baselines3 turns some numbers into schedules, so the factory's own come first.
    given, options = parameters_of(learner), getattr(factory, "keywords", {})
    values = {name: plain(options.get(name, value)) for name, value in given.items()}
    return {"algorithm": type(learner).__name__, **values}


def _class_named(name: str) -> Any:
    if name in AGENTS:
        return AGENTS[name]
    if name not in _PACKAGES:
        raise ValueError(
            f"There is no agent {name!r}. Ours are {', '.join(AGENTS)}. "
            f"Stable-Baselines3's are {', '.join(_PACKAGES)}."
        )
    try:
        return getattr(import_module(_PACKAGES[name]), name)
    except ImportError as error:
        raise ImportError(f"{name} needs {_PACKAGES[name]}, from gym-mc's sb3 extra.") from error


def _label(learner: Any, others: Iterable[Any] = ()) -> str:
    """An agent's label shows the settings in which it differs from its class, or from others of it."""
    if isinstance(learner, str):
        return learner
    if isinstance(learner, partial):
        name, options = _label(learner.func), learner.keywords
    elif isinstance(learner, Agent):
        kind, given = type(learner), learner.parameters()
        rivals = [other.parameters() for other in others if type(other) is kind]
        rivals.append({key: getattr(kind, key) for key in settings_of(kind)})
        differing = (key for key in settings_of(kind) if any(given[key] != each[key] for each in rivals))
        name = kind.__name__
        options = {key: given[key] for key in differing if (given[key], getattr(kind, key)) != (None, None)}
    else:
        return str(getattr(learner, "__name__", type(learner).__name__))
    return " ".join([name, *(f"{key}={plain(value)}" for key, value in options.items())])


def plain(value: Any) -> Any:
    """A parameter's value as a number or text. Rounding errors go, such as those of `np.linspace`."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):
        return float(f"{value:.12g}")
    # An address in memory would differ from run to run.
    return _label(value) if isinstance(value, partial | type) or " at 0x" in str(value) else str(value)
