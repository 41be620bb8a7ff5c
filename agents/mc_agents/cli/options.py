"""The arguments that commands share, and what their text means."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mc_agents.support.arguments import check_switches

if TYPE_CHECKING:
    from gym_mc.recognition import Env

EnvId = Annotated[
    str, typer.Argument(metavar="ENV", help="A registered id, such as BlackjackInfinite-v0, or MODULE:ID.")
]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--env-option", "-e", metavar="KEY=VALUE", help="An argument of the environment. Repeatable."
    ),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Fixes the result.")]
Gamma = Annotated[float, typer.Option(help="The discount of the returns reported.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
ShowValues = Annotated[bool, typer.Option("--values", help="List every observation's action and values.")]
Tabulate = Annotated[
    bool, typer.Option("--tabulate", help="Work out a model first, for exact answers and compiled learning.")
]
UseActionMask = Annotated[
    bool, typer.Option("--use-action-mask", help="Also obey a mask that is only advice, as Taxi's is.")
]
EvalEpisodes = Annotated[
    int | None,
    typer.Option(min=2, metavar="N", help="Episodes to score a policy on, where there is no model."),
]
EvalMaxSteps = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Where scoring cuts an episode that might never end.")
]

_CONSTANTS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "null": None}
_OPTION = re.compile(r"(\w+)=(.*)", re.DOTALL)
_NUMBER = r"(\d+(?:\.\d+)?(?:e-?\d+)?)"


@dataclass(frozen=True)
class LinearSchedule:
    """What `START..END` means."""

    start: float
    end: float

    def __repr__(self) -> str:
        return f"{self.start:g}..{self.end:g}"

    def __call__(self, progress_remaining: float) -> float:
        return self.start * progress_remaining + self.end * (1 - progress_remaining)


def parse_value(text: str) -> Any:
    """A Python literal, true, false, yes, no or none in any case, a schedule, or else the text itself."""
    if ends := re.fullmatch(rf"{_NUMBER}\.\.{_NUMBER}", text):
        return LinearSchedule(*map(float, ends.groups()))
    if n0 := re.fullmatch(rf"visits:{_NUMBER}|ByVisits\({_NUMBER}\)", text):
        from mc_agents.schedules import ByVisits  # loads the compiler

        return ByVisits(float(n0[1] or n0[2]))
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _CONSTANTS.get(text.lower(), text)
    # 1e4 is how people write a count, and what takes a count often refuses a float.
    is_count = isinstance(value, float) and "e" in text.lower() and value.is_integer() and abs(value) < 2**63
    return int(value) if is_count else value


def parse_options(words: Iterable[str] | None) -> dict[str, Any]:
    """Turn KEY=VALUE words into keyword arguments."""
    options = {}
    for word in words or ():
        if not (option := _OPTION.fullmatch(word)):
            raise ValueError(f"Expected KEY=VALUE, not {word!r}.")
        if option[1] in options:
            raise ValueError(f"{option[1]} is given twice.")
        options[option[1]] = parse_value(option[2])
    return options


def group_by_agent(words: Iterable[str]) -> list[list[str]]:
    """Split words into lists of an agent's name and the KEY=VALUE words after it."""
    groups: list[list[str]] = []
    for word in words:
        if not _OPTION.fullmatch(word):
            groups.append([])
        elif not groups:
            raise ValueError(f"{word} follows no agent's name. For the environment, write -e {word}.")
        groups[-1].append(word)
    return groups


def make_env(env_id: str, words: Iterable[str] | None, tabulate: bool = False) -> "Env":
    """The environment with this id and these KEY=VALUE arguments: the same one in every command."""
    import gymnasium

    import gym_mc
    from mc_agents.support.seeding import made_alike

    options = parse_options(words)
    try:
        env = made_alike(partial(gymnasium.make, env_id, **options))
    except (LookupError, AssertionError, AttributeError) as error:  # how Gymnasium's own refuse a bad value
        raise ValueError(f"{env_id} cannot be made with {options}: {error!r}") from error
    check_switches(type(env.unwrapped), options)
    return gym_mc.tabulate(env, progress_bar=True) if tabulate else env
