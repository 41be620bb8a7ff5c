"""Policies as the command line names them."""

import pkgutil
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gym_mc import exact
from gym_mc.recognition import Env
from gym_mc.spaces import Labels
from mc_agents.agent import Agent
from mc_agents.cli.options import parse_options
from mc_agents.logs.log import NARROW_SPACES


def read_policy(value: Any, env: Env, gamma: float = 1.0, use_action_mask: bool = False) -> Any:
    """The policy meant by uniform, optimal, a saved agent's path, MODULE:NAME or a list of probabilities."""
    if isinstance(value, list | tuple):
        return value
    text = str(value)
    if text == "uniform":
        return text
    if text == "optimal":
        return exact.solve(env, gamma, use_action_mask=use_action_mask)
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
    if isinstance(policy, Agent) and (stochastic or "policy" in policy.policies):
        return policy.action_probabilities
    return policy


def given_gamma(policy: Any) -> float:
    """The discount that an agent was asked to learn with. One that it chose itself is a means to 1."""
    gamma = policy.parameters().get("gamma") if isinstance(policy, Agent) else None
    return 1.0 if gamma is None else float(gamma)


def agent_options(
    words: Iterable[str] | None, env: Env, policies: Iterable[str], gamma: float | None, use_action_mask: bool
) -> dict[str, Any]:
    """An agent's KEY=VALUE words as its arguments, with those named in `policies` read as policies."""
    options = parse_options(words)
    if "seed" in options:
        raise ValueError("seed is not an option of the agent here: use --seed.")
    if "env" in options:
        raise ValueError("env is not an option of the agent here: give it as the first argument.")
    gamma = next(each for each in (options.get("gamma"), gamma, 1.0) if each is not None)
    for name in policies:
        if options.get(name) is not None:
            options[name] = followed(read_policy(options[name], env, gamma, use_action_mask))
    return options
