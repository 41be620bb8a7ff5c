"""Lend an environment a copy of its attributes, and put the originals back afterwards.

The layers stay the same objects, so that lambdas and bound methods which hold one see the copy too.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache, cached_property, partial
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from gym_mc.envs.base import NoModel, WorldEnv
from gym_mc.envs.table import TableEnv
from gym_mc.tabulation.generators import stand_in_for
from gym_mc.tabulation.snapshots import SINK, Freezer, Thawer
from gym_mc.wrapping import is_monitor, layers

# An attribute: the number of its layer, and its name.
Slot = tuple[int, str]

_BYSTANDERS = (
    *(wrappers.PassiveEnvChecker, wrappers.OrderEnforcing),
    *(wrappers.RecordVideo, wrappers.RenderCollection, wrappers.HumanRendering),
)
# These steps pass `truncated` and `info` on without reading them.
_PLAIN_STEPS = tuple(
    kind.step for kind in (gym.Wrapper, gym.ObservationWrapper, gym.RewardWrapper, gym.ActionWrapper)
)
_GUARDED = (list, dict, set, deque, defaultdict, OrderedDict)
_CHANGES = """append appendleft extend extendleft insert remove pop popleft popitem clear sort reverse
    rotate add discard update setdefault move_to_end difference_update intersection_update
    symmetric_difference_update __setitem__ __delitem__ __iadd__ __imul__ __ior__ __iand__ __isub__
    __ixor__""".split()  # noqa: SIM905


class Sandbox:
    """The layers of an environment that can affect an episode, from the outside in.

    Attributes:
        time_limit: That of the `TimeLimit` wrappers which were left out.
        attributes: What each of the layers held at the start.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.layers: list[Any] = []
        self.time_limit: int | None = None
        self.all_layers = list(layers(env))
        *outer, core = self.all_layers
        for layer in outer:
            kind = type(layer)
            is_unseen = all(type(above).step in _PLAIN_STEPS for above in self.layers)
            if kind is wrappers.TimeLimit and is_unseen:
                self.time_limit = min(self.time_limit or layer._max_episode_steps, layer._max_episode_steps)
            elif not (
                kind in _BYSTANDERS
                or (kind is wrappers.RecordEpisodeStatistics and is_unseen)
                or is_monitor(layer)
            ):
                self.layers.append(layer)
        self.layers.append(_plain_core(core))
        self.all_layers.append(self.layers[-1])
        self.attributes = {
            (number, name): value
            for number, layer in enumerate(self.layers)
            for name, value in vars(layer).items()
        }
        self.attributes |= {(number, "env"): layer for number, layer in enumerate(self.layers[1:])}
        self.attributes[len(self.layers) - 1, "render_mode"] = None

    def name_of(self, slot: Slot) -> str:
        number, name = slot
        return name if number == len(self.layers) - 1 else f"{type(self.layers[number]).__name__}.{name}"

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Within this, `fill` may be called. What the environment prints is dropped."""
        originals = [vars(layer) for layer in self.layers]
        try:
            with redirect_stdout(SINK):  # type: ignore[type-var]
                yield
        finally:
            for layer, original in zip(self.layers, originals, strict=True):
                layer.__dict__ = original

    def fill(
        self, generators: list[Any], changing: Iterable[Slot], on_change: Callable[[Slot], None] | None = None
    ) -> dict[Slot, list[Any]]:
        """Give the layers new copies of their attributes, with these generators in place of their own.

        Args:
            generators: One of each kind.
            changing: The attributes that play may change. The others' arrays are read-only.
            on_change: Called before a collection within one of the others is changed.

        Returns:
            The mutable objects within each of the others.
        """
        shared = {id(layer): layer for layer in self.all_layers}
        freezer, thawer = Freezer(shared, lambda value, _: stand_in_for(value, generators)), _GuardingThawer()
        copies: list[dict[str, Any]] = [{} for _ in self.layers]
        within = {}
        for slot in sorted(self.attributes, key=set(changing).__contains__):
            first, is_constant = len(thawer.made), slot not in changing
            freezer.shares_arrays, thawer.guards = is_constant, is_constant and on_change is not None
            copies[slot[0]][slot[1]] = thawer.thaw(freezer.whole(self.attributes[slot]))
            if is_constant:
                within[slot] = thawer.made[first:]
        for slot, objects in within.items():
            for made in filter(is_guarded, objects):
                made.on_change = on_change and partial(on_change, slot)
        for made in thawer.made:
            if isinstance(made, gym.Space):
                made._np_random = generators[0]
        copies[-1]["_np_random"] = generators[0]
        for layer, copy in zip(self.layers, copies, strict=True):
            layer.__dict__ = copy
        return within


def _plain_core(core: Any) -> Any:
    """The environment itself or, if it is one of ours that draws raw bits, its model."""
    if isinstance(core, TableEnv):
        for name, member in vars(TableEnv).items():
            if isinstance(member, cached_property):  # filling it in later would look like a change of state
                getattr(core, name)
    elif isinstance(core, WorldEnv) and type(core).__module__.startswith("gym_mc."):
        try:
            return _plain_core(TableEnv(core.model, core.observation_space, core.action_space))
        except NoModel:
            pass
    return core


class _GuardingThawer(Thawer):
    guards = False

    def maker(self, kind: Any) -> Any:
        return _guarded(kind) if self.guards and kind in _GUARDED else kind


def is_guarded(value: Any) -> bool:
    return type(value).__name__.startswith("Constant") and type(value).__module__ == __name__


@cache
def _guarded(kind: Any) -> type:
    """A subclass that is as quick to read, and reports a change before making it. Its copies are plain."""

    def reporting(change: Any) -> Any:
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            self.on_change()
            return change(self, *arguments, **keywords)

        return method

    def plain(self: Any) -> Any:
        if kind is defaultdict:
            return kind(self.default_factory, self)
        return kind(self, self.maxlen) if kind is deque else kind(self)

    members = {name: reporting(getattr(kind, name)) for name in _CHANGES if hasattr(kind, name)}
    members |= {
        "copy": plain,
        "__copy__": plain,
        "__reduce_ex__": lambda self, n: plain(self).__reduce_ex__(n),
    }
    return type(
        f"Constant{kind.__name__}",
        (kind,),
        {**members, "on_change": lambda self: None, "__module__": __name__},
    )
