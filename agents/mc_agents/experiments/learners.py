"""The many ways to say what to compare, as labelled factories."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from gym_mc import KArmedBanditEnv
from gym_mc.recognition import Env
from mc_agents.agent import Agent
from mc_agents.catalogue import AGENTS
from mc_agents.experiments.scoring import has_model
from mc_agents.settings import settings_of
from mc_agents.support.arguments import check_arguments

# Called as factory(env=, seed=). It returns one of our agents or a Stable-Baselines3 model.
Factory = Callable[..., Any]

SB3_NAMES = ("A2C", "DDPG", "DQN", "PPO", "SAC", "TD3")


def default_agents(env: Env) -> dict[str, Factory]:
    """Bandit agents for a bandit. Otherwise the control agents that are sure to work in `env`."""
    if isinstance(env.unwrapped, KArmedBanditEnv):
        return labelled(["EpsilonGreedy", "UCB1", "KLUCB", "IMED", "Thompson", "GradientBandit"])
    agents = labelled(["OnPolicyMC", "OffPolicyMC", "MCUCB", "QLearning", "SARSA"])
    if has_model(env):
        agents["MCExploringStarts"] = factory_for("MCExploringStarts")
        agents["MCExploringStarts starts=adaptive"] = factory_for("MCExploringStarts", starts="adaptive")
    return agents


def labelled(agents: Iterable[Any] | Mapping[str, Any]) -> dict[str, Factory]:
    """A factory for each learner, under its own label unless a mapping gives one."""
    if isinstance(agents, Mapping):
        return unique((str(label), factory_for(learner)) for label, learner in agents.items())
    if isinstance(agents, str) or not isinstance(agents, Iterable):
        agents = [agents]
    return unique((_label(learner), factory_for(learner)) for learner in agents)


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
        if learner not in (*AGENTS, *SB3_NAMES):
            raise ValueError(
                f"There is no agent {learner!r}. Ours are {', '.join(AGENTS)}. "
                f"Stable-Baselines3's are {', '.join(SB3_NAMES)}."
            )
        learner = AGENTS.get(learner, learner)
    if isinstance(learner, Agent):
        learner, options = type(learner), learner.parameters() | {"seed": None} | options
    if isinstance(learner, str) or (isinstance(learner, type) and not issubclass(learner, Agent)):
        from mc_agents.experiments.sb3_runs import make_model

        kind = getattr(import_module("stable_baselines3"), learner) if isinstance(learner, str) else learner
        check_arguments(kind, options)
        return partial(make_model, learner, **options)
    if not callable(learner):
        raise TypeError(
            f"Cannot make a fresh learner for each seed from this {type(learner).__name__}. "
            "Give a name, a class, one of our agents, or a function of env and seed."
        )
    if isinstance(learner, type):
        check_arguments(learner, options)
    return partial(learner, **options)


def _label(learner: Any) -> str:
    if isinstance(learner, str):
        return learner
    if isinstance(learner, partial):
        return " ".join([_label(learner.func), *(_word(*option) for option in learner.keywords.items())])
    if isinstance(learner, Agent):
        kind: type = type(learner)
        given = learner.parameters()
        changed = (name for name in settings_of(kind) if given[name] != getattr(kind, name))
        return " ".join([kind.__name__, *(_word(name, given[name]) for name in changed)])
    return str(getattr(learner, "__name__", type(learner).__name__))


def _word(name: str, value: Any) -> str:
    return f"{name}={_label(value) if callable(value) else value}"
