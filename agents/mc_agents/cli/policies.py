"""Policies as the command line names them."""

import pkgutil
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gym_mc import exact
from gym_mc.recognition import Env
from gym_mc.spaces import Labels
from mc_agents import Agent
from mc_agents.cli.options import parse_options
from mc_agents.logs.log import NARROW_SPACES
from mc_agents.monte_carlo.prediction_agent import PredictionAgent


def read_policy(value: Any, env: Env, gamma: float = 1.0) -> Any:
    """The policy meant by uniform, optimal, a saved agent's path, MODULE:NAME or a list of probabilities."""
    if isinstance(value, list | tuple):
        return value
    text = str(value)
    if text == "uniform":
        return text
    if text == "optimal":
        return exact.solve(env, gamma)
    if Path(text).is_file() or Path(f"{text}.zip").is_file():
        return _load_for(text, env)
    if re.fullmatch(r"[\w.]+:[\w.]+", text):
        try:
            return pkgutil.resolve_name(text)
        except (ImportError, AttributeError) as error:
            raise ImportError(f"Cannot import {text}: {error}. Is its folder on PYTHONPATH?") from error
    raise ValueError(
        f"There is no file {text}. A policy is a saved agent, uniform, optimal, MODULE:FUNCTION, "
        "or probabilities such as 0.8,0.2."
    )


def _load_for(path: str, env: Env) -> Agent:
    agent = Agent.load(path)
    try:
        agent.set_env(env)
    except ValueError as error:
        if isinstance(agent.observation_space, Labels) or isinstance(agent.action_space, Labels):
            raise ValueError(f"{error} {NARROW_SPACES}.") from error
        raise
    return agent


def followed(policy: Any, stochastic: bool = False) -> Any:
    """What an agent stands for: its greedy policy, unless it explores or was handed one to evaluate."""
    if isinstance(policy, PredictionAgent) or (stochastic and isinstance(policy, Agent)):
        return policy.action_probabilities
    return policy


def agent_options(
    words: Iterable[str] | None, env: Env, policies: Iterable[str] = ("behavior",)
) -> dict[str, Any]:
    """An agent's KEY=VALUE words as its arguments, with those named in `policies` read as policies."""
    options = parse_options(words)
    for name, advice in (("seed", "use --seed"), ("env", "give it as the first argument")):
        if name in options:
            raise ValueError(f"{name} is not an option of the agent here: {advice}.")
    for name in policies:
        if options.get(name) is not None:
            options[name] = followed(read_policy(options[name], env, options.get("gamma", 1.0)))
    return options
