"""The steps from an environment to its model."""

import random
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from gym_mc.checks import whole_number
from gym_mc.envs.grids import grid_and_moves
from gym_mc.envs.table import TableEnv, name_of, with_limit
from gym_mc.progress import progress
from gym_mc.spaces import table_indexers
from gym_mc.tabulation import reduction
from gym_mc.tabulation.chance import odds
from gym_mc.tabulation.checking import check, mismatch
from gym_mc.tabulation.errors import CannotTabulate, Restart, StepFailed
from gym_mc.tabulation.fields import IGNORED, Field, Unread
from gym_mc.tabulation.generators import real_generators
from gym_mc.tabulation.growth import Growth, Step
from gym_mc.tabulation.outside import Outside
from gym_mc.tabulation.replay import Knowledge, Replayer
from gym_mc.tabulation.sandbox import Sandbox
from gym_mc.tabulation.search import Found, Search, carried_over


def tabulate(
    env: gym.Env[Any, Any] | str,
    state: str | Iterable[str] | None = None,
    max_states: int = 1_000_000,
    progress_bar: bool = False,
    *,
    use_action_mask: bool = True,
) -> gym.Env[Any, Any]:
    """An environment with the same episodes as `env`, backed by an exact model.

    It calls `reset` and `step` in every state that can be reached, once for each way that their random
    draws can fall, and checks the result against real episodes. `env` is left as it was.

    Args:
        env: An environment with any wrappers, or its id.
        state: The names of the attributes that make up the state. By default they are found out.
        max_states: The most states to visit.
        progress_bar: Show progress on a terminal.
        use_action_mask: Make the environment's `action_masks()` or `info["action_mask"]` a rule of the model.

    Raises:
        CannotTabulate: With the cause, such as continuous noise or an attribute that keeps growing.
    """
    max_states = whole_number("max_states", max_states, low=1)
    env = gym.make(env) if isinstance(env, str) else env
    if not isinstance(env, gym.Env):
        raise TypeError(f"tabulate takes one Gymnasium environment or its id, not {env!r}.")
    try:
        table_indexers(gym.spaces.Discrete(1), env.action_space)
    except ValueError as error:
        raise CannotTabulate(str(error)) from None
    sandbox = Sandbox(env)
    knowledge = Knowledge(
        sandbox,
        None if state is None else frozenset([state] if isinstance(state, str) else state),
        use_action_mask,
    )
    outside = Outside(sandbox.all_layers)
    with progress("Tabulating", 1, progress_bar) as show, sandbox.borrowed(), _leaving_no_trace(outside):
        with outside.drawing_from(knowledge.generators), ExitStack() as stack:
            knowledge.script.on_first_cast = lambda: stack.enter_context(outside.sparing_stand_ins())
            replayer, found = _search(knowledge, outside, max_states, show)
        group = reduction.equivalent_states(found.model, found.truncates)
        initial = np.bincount(group, found.model.initial)
        if not all(np.allclose(np.bincount(group, other), initial, 1e-9, 0) for other in found.other_starts):
            raise carried_over(found.carried)
        model, truncates = reduction.averaged(*reduction.merged(found.model, found.truncates, group))
        model, truncates, limit = reduction.with_time_limit(model, truncates, knowledge.clock.limit)

        sandbox.fill(generators := real_generators(), knowledge.changing)
        steps = min(max(knowledge.calls // 20, 2_000), 50_000)
        with outside.drawing_from(generators):
            check(replayer.env, replayer.observations, model, truncates, (limit, sandbox.time_limit), steps)
    space, seen = replayer.observations.space_of(model.observation)
    table = TableEnv(
        replace(model, observation=seen),
        deepcopy(space),
        deepcopy(env.action_space),
        truncates if truncates.any() else None,
        deepcopy(grid_and_moves(env.unwrapped)),
    )
    table.metadata = table.metadata | {"name": name_of(env)}
    return with_limit(table, limit)


def _search(knowledge: Knowledge, outside: Outside, max_states: int, show: Any) -> tuple[Replayer, Found]:
    """Search again and again, until every guess about the attributes has held."""
    failure: StepFailed | None = None
    while True:
        try:
            replayer = Replayer(knowledge)
            growth = Growth(replayer)
            _check_names(knowledge)
            _require_repeatable(replayer, growth.steps, outside)
            found = Search(replayer, growth, max_states, show).run()
            _require_repeatable(replayer, growth.steps, outside)
            return replayer, found
        except Restart:
            pass
        except CannotTabulate as error:
            if failure or not isinstance(error, StepFailed):
                raise failure or error from (failure or error).__cause__
            # The environment may have choked on a stand-in. The error does not say on which.
            failure = error
            for field in knowledge.fields():
                if field.mode is IGNORED:
                    field.keep(only_converted=True)


def _check_names(knowledge: Knowledge) -> None:
    core = len(knowledge.sandbox.layers) - 1
    names = sorted(
        {name for layer, name in (*knowledge.sandbox.attributes, *knowledge.changing) if layer == core}
    )
    if unknown := [name for name in knowledge.listed or () if str(name).partition(".")[0] not in names]:
        raise ValueError(f"state= names {unknown[0]!r}, but the attributes are {', '.join(names)}.")


def _require_repeatable(replayer: Replayer, steps: list[Step], outside: Outside) -> None:
    """Refuse if the same state, action and draws can give another outcome."""

    def repeat(step: Step) -> bool:
        run, taken = replayer.runner(step.snapshot, step.action), [draw.index for draw in step.draws]
        try:
            outcome, draws = replayer.script.sample(run, random.Random(0), taken)
        except StepFailed:
            return False
        return outcome == step.outcome and odds(draws) == odds(step.draws)

    read = []
    for variable in outside.changed():
        field = Field(variable.name, replayer.clock, None)
        try:
            with variable.holding(Unread((field,))):
                all(map(repeat, steps))
        except Restart:
            if field.mode is IGNORED:
                raise
            replayer.script.interruption = None
            read.append(variable)
    # What is read and never changes an outcome may be a cache.
    guilty = [variable for variable in read if not outside.may_be_cache(variable)]
    for variable in read:
        outside.restore(variable)
    if guilty or not all(map(repeat, steps[::-1] if read else steps[::3])):
        if not (culprits := guilty or read):
            raise mismatch("The same state, action and draws gave two different outcomes.")
        raise CannotTabulate(
            f"State is kept outside the environment, in {culprits[0].name}, which play changes and reads. "
            "Keep it in an attribute of self, and set that in reset."
        )


@contextmanager
def _leaving_no_trace(outside: Outside) -> Iterator[None]:
    """Put back the global generators and, after a refusal, the variables that play has changed."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    except CannotTabulate:
        for variable in outside.changed():
            outside.restore(variable)
        raise
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
