"""All that is particular to files of format 1: `migrate` makes one look like a file of today."""

from typing import Any

import numpy as np

from mc_agents.rules.memory import Arrays
from mc_agents.state import TAPE_LENGTH

_MONTE_CARLO = (
    "MCPrediction",
    "OffPolicyMCPrediction",
    "MCExploringStarts",
    "OnPolicyMC",
    "OffPolicyMC",
    "MCUCB",
)
_TEMPORAL_DIFFERENCE = ("QLearning", "SARSA")
_FAMILY_BANDITS = ("UCB1Tuned", "KLUCB", "IMED", "Thompson")
_AGENTS = (
    *_MONTE_CARLO,
    *_FAMILY_BANDITS,
    *_TEMPORAL_DIFFERENCE,
    *("EpsilonGreedy", "ExploreThenCommit", "UCB1", "GradientBandit"),
)
# The arguments that keep an agent learning as it did, where today's defaults would not.
_PARAMETERS: dict[str, dict[str, Any]] = {name: {"robust": False} for name in _FAMILY_BANDITS}
_PARAMETERS |= {name: {"textbook": True} for name in (*_MONTE_CARLO[2:], *_TEMPORAL_DIFFERENCE)}
# The manual of that release had users write an `ExpectedSARSA`. Where theirs is not defined, ours opens its
# file, and this key of the state's `extras` tells it to behave as theirs did.
STAND_IN = "own_expected_sarsa"
_FIELDS = {
    "concentration": "sum_squared_weights",
    "tilt": "sum_weighted_errors",
    "spread": "sum_squared_errors",
}
_CURSOR = ("observation", "action", "propensity", "length", "total_reward", "world_state")
_RING = 128
_LONGEST_EPISODE = 10_000_000


def migrate(old: dict[str, Any], old_arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    parameters, settings = _PARAMETERS.get(old["agent"], {}) | old["parameters"], {}
    arrays = {}
    for name, array in old_arrays.items():
        table, dot, field = name.partition(".")
        arrays[f"parameter.{name}" if name in parameters else table + dot + _FIELDS.get(field, field)] = array
    for name, value in old["parameters"].items():
        if isinstance(value, dict):
            parameters[name], settings[name] = "schedule", value["schedule_now"]
    if old["agent"] == "OffPolicyMCPrediction":  # it kept no sums of ratios, so they pass for sound
        for name in (
            f"{table}.{field}" for table in "QV" for field in ("visits", "sum_ratios", "sum_squared_ratios")
        ):
            arrays[name] = arrays[f"{name[0]}.count"]

    if old["agent"] == "ExpectedSARSA":
        arrays[f"extras.{STAND_IN}"] = np.array(True)

    tally, bookmark = old["tally"], old["bookmark"]
    slots = np.arange(max(tally["episodes"] - _RING, 0), tally["episodes"]) % _RING
    cursor = dict(zip(_CURSOR, bookmark["lane"], strict=True)) if "lane" in bookmark else None
    if cursor and old["agent"] in (*_TEMPORAL_DIFFERENCE, "ExpectedSARSA"):
        # They now keep their episode's steps, which as textbook agents they never read.
        arrays["episode.steps.state"] = np.zeros(min(cursor["length"], _LONGEST_EPISODE), np.uint32)
    resume_point = {
        "driver": bookmark.get("driver"),
        "cursor": cursor,
        "random_state": bookmark.get("random_state"),
    }
    header = {
        **{key: old[key] for key in ("agent", "observation_space", "action_space", "masked", "compiled")},
        "module": "mc_agents" if old["agent"] in _AGENTS else None,
        "parameters": parameters,
        "settings": settings,
        "counters": tally
        | {"terminated": [True] * TAPE_LENGTH}
        | {name: np.array(tally[name])[slots] for name in ("returns", "lengths")},
        "resume_point": resume_point if bookmark else None,
        "arrays": ["Q.value", "Q.count", "Q.blocked", "V.value", "V.count", "deck", "rng", "predict_rng"],
    }
    return header, arrays
