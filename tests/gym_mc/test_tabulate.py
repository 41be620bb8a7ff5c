"""Environments written in the many ways that people write them, each with an answer worked out by hand."""

import copy
import itertools
import math
import pickle
import random
import threading
import time
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass
from enum import Enum
from random import choice as imported_choice

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import blackjack
from gymnasium.envs.toy_text.utils import categorical_sample
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gym_mc import CannotTabulate, FiniteMDPEnv, exact, load_env, save_env, tabulate
from gym_mc.recognition import time_limit

MODULE_RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def fewer_tests_of_summaries(monkeypatch):
    monkeypatch.setattr("gym_mc.tabulation.search._TEST_RUNS", 5_000)


class Draws(gym.Env):
    """One step, whose reward is what a function draws."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(1)
    class_rng = random.Random(0)

    def __init__(self, draw):
        self.draw, self.rng, self.old = draw, np.random.default_rng(3), np.random.RandomState(3)
        self.dice = spaces.MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.fresh, self.plain = np.random.default_rng(seed), random.Random(seed)
        return 0, {}

    def step(self, action):
        return 0, self.draw(self), True, False, {}


def shuffled(shuffle, items):
    shuffle(items)
    return items[0]


def two_different_cells(env):
    cells = []
    while len(cells) < 2:
        cell = env.rng.integers(2), env.rng.integers(2)
        if cell != (0, 0) and cell not in cells:
            cells.append(cell)
    return sum(cells[0]) + sum(cells[1])


def tries(env, limit):
    for _ in range(limit):
        if (face := env.rng.integers(3)) > 0:
            return face
    return 0


def heads_in_a_row(env):
    count = 0
    while env.np_random.random() < 0.5:
        count += 1
    return min(count, 2)


def three_ways(env):
    u = env.np_random.random()
    return 0 if u < 0.2 else 1 if 0.2 <= u < 0.5 else 2


COIN, BENT, THREE = {0: 0.5, 1: 0.5}, {0: 0.7, 1: 0.3}, {0: 0.2, 1: 0.3, 2: 0.5}
TWO_COINS, P = {0: 0.25, 1: 0.5, 2: 0.25}, [0.2, 0.3, 0.5]
DRAWS = {
    "comparison": (lambda e: e.np_random.random() < 0.3, BENT),
    "reflected": (lambda e: np.float32(0.5) > e.np_random.random(), COIN),
    "one number, twice": (three_ways, THREE),
    "rare": (lambda e: e.np_random.random() < 1e-9, {0: 1 - 1e-9, 1: 1e-9}),
    "uniform": (lambda e: abs(e.np_random.uniform(-10, 10)) > 7, BENT),
    "through float": (lambda e: float(e.np_random.random()) < np.array(0.3, float), BENT),
    "made whole": (lambda e: int(e.np_random.random() * 2), COIN),
    "rounded": (lambda e: round(e.np_random.uniform(0, 2)), TWO_COINS),
    "array": (lambda e: (e.np_random.random(2) < 0.5).sum(), TWO_COINS),
    "categorical_sample": (lambda e: categorical_sample(P, e.np_random), THREE),
    "searchsorted": (lambda e: np.searchsorted(np.cumsum(P), e.np_random.random()), THREE),
    "integers": (lambda e: e.np_random.integers(0, 1, size=2, endpoint=True).sum(), TWO_COINS),
    "choice": (lambda e: e.np_random.choice([0, 1, 1, 2]), TWO_COINS),
    "choice with p": (lambda e: e.np_random.choice(3, p=P), THREE),
    "choice of rows": (lambda e: e.np_random.choice([(0, 0), (0, 1)])[1], COIN),
    "without replacement": (lambda e: e.rng.choice(3, 2, False, P).sum(), {1: 9 / 56, 2: 0.325, 3: 18 / 35}),
    "binomial": (lambda e: e.np_random.binomial(2, 0.5), TWO_COINS),
    "multinomial": (lambda e: e.np_random.multinomial(1, P).argmax(), THREE),
    "poisson": (lambda e: min(e.np_random.poisson(2), 1), {0: math.exp(-2), 1: 1 - math.exp(-2)}),
    "geometric": (lambda e: e.np_random.geometric(0.3) == 1, BENT),
    "shuffle": (lambda e: shuffled(e.np_random.shuffle, [0, 1, 1, 2]), TWO_COINS),
    "permutation": (lambda e: e.np_random.permutation(2)[0], COIN),
    "random": (lambda e: random.random() < 0.3, BENT),
    "randint": (lambda e: random.randint(0, 1) + random.randrange(2), TWO_COINS),
    "choices": (lambda e: random.choices(range(3), [2, 3, 5])[0], THREE),
    "sample": (lambda e: sum(random.sample([0, 0, 1, 1], 2)), {0: 1 / 6, 1: 2 / 3, 2: 1 / 6}),
    "random.shuffle": (lambda e: shuffled(random.shuffle, [[0], [1]])[0], COIN),
    "imported": (lambda e: imported_choice((0, 1)), COIN),
    "np.random": (lambda e: (np.random.rand() < 0.5) + np.random.randint(2), TWO_COINS),  # noqa: NPY002
    "attributes": (lambda e: e.rng.integers(2) + e.old.randint(2), TWO_COINS),
    "made in reset": (lambda e: e.fresh.integers(2) + e.plain.randint(0, 1), TWO_COINS),
    "module and class": (lambda e: MODULE_RNG.integers(2) + e.class_rng.randint(0, 1), TWO_COINS),
    "space": (lambda e: e.dice.sample().sum() + e.action_space.sample(), TWO_COINS),
    "scipy": (lambda e: stats.binom.rvs(2, 0.5, random_state=e.np_random), TWO_COINS),
    "scipy's own": (lambda e: stats.bernoulli.rvs(0.3), BENT),
    "rejection": (two_different_cells, {2: 1 / 3, 3: 2 / 3}),
    "a few tries": (lambda e: tries(e, 2), {0: 1 / 9, 1: 4 / 9, 2: 4 / 9}),
    "many tries": (lambda e: tries(e, 1000), {1: 0.5, 2: 0.5}),
    "counting loop": (heads_in_a_row, {0: 0.5, 1: 0.25, 2: 0.25}),
}


@pytest.mark.parametrize("name", DRAWS)
def test_each_kind_of_draw_has_its_exact_distribution(name):
    draw, wanted = DRAWS[name]
    model = tabulate(Draws(draw)).model
    first = slice(model.offsets[1])
    assert dict(zip(model.reward[first], model.probability[first], strict=True)) == pytest.approx(
        wanted, 1e-6
    )


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda e: e.np_random.normal(), r"normal\(\) in .*test_tabulate.py, line \d+"),
        (lambda e: random.gauss(0, 1), r"gauss\(\)"),
        (lambda e: e.np_random.random(), "uniform number in the result of step .* continuous"),
        (lambda e: np.log(e.np_random.random()) < -1, "continuous"),
        (lambda e: e.np_random.integers(2**32), "4,294,967,296 integers"),
        (lambda e: shuffled(random.shuffle, list(range(52))), "shuffling 52 items"),
        (lambda e: e.rng.integers(10, size=10).sum(), "over 2,000,000 outcomes"),
        (lambda e: random.seed(1), r"seed\(1\)"),
        (lambda e: time.perf_counter_ns(), "two different outcomes"),
        (lambda e: 1 / int(e.rng.integers(2)), r"step\(0\) raised ZeroDivisionError"),
    ],
)
def test_a_draw_that_cannot_be_listed_is_named(draw, message):
    with pytest.raises(CannotTabulate, match=message):
        tabulate(Draws(draw))


class Corridor(gym.Env):
    """Five cells. A move costs 1, and one to the right fails half the time. So the best return is -8."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(2)

    def __init__(self, start=lambda env: None, after=lambda env: None):
        self.start, self.after = start, after
        self.x = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.t = 0
        self.history = []
        self.start(self)
        return self.x, {}

    def step(self, action):
        self.t += 1
        self.x = self.x + (self.np_random.random() < 0.5) if action else max(self.x - 1, 0)
        self.history.append((self.x, action))
        changes = self.after(self) or {}
        result = {"x": self.x, "reward": -1, "terminated": self.x == 4, "truncated": False, "info": {}}
        return tuple((result | changes).values())


def sets(**values):
    return lambda env: vars(env).update(copy.deepcopy(values))


@dataclass
class Stats:
    steps: int = 0
    paid: float = 0.0


def keeps_books(env):
    env.stats.steps += 1
    env.stats.paid -= 0.5
    env.log["moves"].append(f"step {env.t} to {env.x}")
    env.visits[env.x] += 1
    env.counts[env.x] += 1
    env.last = env.x, "moved"
    env.recent.append(env.x)
    print("at", env.x, "after", env.t)
    return {"info": {"t": env.t, "path": env.history.copy(), "mean": env.stats.paid / env.t}}


BOOKS = sets(
    stats=Stats(), log={"moves": []}, visits=np.zeros(5), counts=defaultdict(int), recent=deque(maxlen=9)
)
HARMLESS = {
    "counter and history": {},
    "books": {"start": BOOKS, "after": keeps_books},
    "converted counter": {"after": lambda e: {"info": {"t": int(e.t)}}},
    "measured history": {"after": lambda e: {"info": {"n": len(e.history), "path": list(e.history)}}},
    "episode count": {"start": lambda e: setattr(e, "episodes", getattr(e, "episodes", 0) + 1)},
    "flag left over": {"after": lambda e: setattr(e, "at_wall", e.x == 0)},
    "logs now and then": {"after": lambda e: print(e.x) if e.t % 3 == 0 else None},
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_does_not_matter_makes_no_states(name, capsys):
    env = tabulate(Corridor(**HARMLESS[name]))
    assert (env.model.n_states, exact.solve(env).mean_return) == (5, pytest.approx(-8))
    assert not capsys.readouterr().out


def if_late(env):
    if env.t >= 6 and env.x != 4:
        return {"truncated": True}
    return None


def counts_down(env):
    env.left -= 1
    return {"truncated": env.left == 0}


@pytest.mark.parametrize(
    "env",
    [
        Corridor(after=lambda e: {"truncated": e.t >= 6}),
        Corridor(after=if_late),
        Corridor(sets(left=6), counts_down),
        Corridor(lambda e: setattr(e, "most", 5), lambda e: {"truncated": e.t > e.most}),
        Corridor(after=lambda e: {"truncated": len(e.history) >= 6}),
        wrappers.TimeLimit(Corridor(after=lambda e: {"truncated": e.t >= 9}), 6),
        wrappers.TimeLimit(Corridor(after=lambda e: {"truncated": e.t >= 6}), 9),
        wrappers.RecordEpisodeStatistics(wrappers.ClipReward(wrappers.TimeLimit(Corridor(), 6), -1, 1)),
    ],
)
def test_truncation_by_a_counter_becomes_the_time_limit(env):
    table = tabulate(env)
    assert time_limit(table) == 6
    assert exact.evaluate(table, [0, 1]).mean_return == pytest.approx(-(4 + 15 / 16 + 26 / 32))


def test_a_long_limit_does_not_multiply_the_states():
    for count in (lambda e: e.t, lambda e: len(e.history)):
        table = tabulate(Corridor(after=lambda e, count=count: {"truncated": count(e) >= 500}))
        assert (time_limit(table), table.unwrapped.model.n_states) == (500, 5)


def by_recursion(reward, horizon=130):
    """The return of always going right, given the reward for each step number and new cell."""
    total, where = 0.0, np.eye(5)[0]
    for t in range(1, horizon):
        where = (where + np.roll(where, 1)) / 2
        total += sum(where[x] * reward(t, x) for x in range(5))
        where[4] = 0
    return total


@pytest.mark.parametrize(
    "reward",
    [
        lambda t, x: -5 if t % 3 == 0 else -1,
        lambda t, x: -1 if t < 7 else -2,
        lambda t, x: 1e9 if t == 45 and x == 3 else 0,
        lambda t, x: 10 if x == 4 and 12 - t > 0 and t % 2 else 0,
    ],
)
def test_a_counter_that_matters_is_kept(reward):
    table = tabulate(Corridor(after=lambda e: {"reward": reward(e.t, e.x)}))
    assert exact.evaluate(table, [0, 1]).mean_return == pytest.approx(by_recursion(reward))


@pytest.mark.parametrize("count", [lambda e: e.t, lambda e: float(e.t), lambda e: len(e.history)])
def test_a_reward_that_falls_with_time(count):
    env = Corridor(after=lambda e: {"reward": 1 - count(e) / 50 if e.x == 4 else 0, "truncated": e.t >= 50})
    table, wanted = tabulate(env), by_recursion(lambda t, x: (1 - t / 50) * (x == 4), 51)
    assert (time_limit(table), exact.evaluate(table, [0, 1]).mean_return) == (50, pytest.approx(wanted))


def test_a_history_is_kept_as_far_as_it_matters():
    env = Corridor(after=lambda e: {"reward": -(len(e.history) > 1 and e.history[-2][0] == e.x)})
    # Each cell is stayed in once on average, but the first step has nothing before it.
    assert exact.evaluate(tabulate(env), [0, 1]).mean_return == pytest.approx(-3.5)


@pytest.mark.parametrize("count", [lambda e: int(e.t), lambda e: len(e.history)])
def test_one_step_that_differs_is_found_through_a_conversion(count):
    table = tabulate(Corridor(after=lambda e: {"reward": 1e9 * (count(e) == 9 and e.x == 3)}))
    wanted = by_recursion(lambda t, x: 1e9 * (t == 9 and x == 3))
    assert exact.evaluate(table, [0, 1]).mean_return == pytest.approx(wanted)


def test_a_task_whose_episodes_never_meet_is_refused_early():
    def paints(env):
        env.wall[env.np_random.integers(4) + 4 * env.x + 20 * (env.t % 3)] ^= True
        return {"reward": env.wall.sum(), "terminated": False, "x": 0, "info": setattr(env, "x", env.x % 4)}

    with pytest.raises(CannotTabulate, match=r"seem to be more .* attribute wall"):
        tabulate(wrappers.TimeLimit(Corridor(sets(wall=np.zeros(60, bool)), paints), 99), max_states=50_000)


def test_truncation_by_place_is_reported_as_truncation():
    env = tabulate(Corridor(after=lambda e: {"truncated": e.x == 2}))
    assert (time_limit(env), exact.solve(env).mean_return) == (None, pytest.approx(-4))
    env.reset(seed=0)
    while not any(ends := env.step(1)[2:4]):
        pass
    assert ends == (False, True)


Move = namedtuple("Move", "by cost")
Colour = Enum("Colour", "RED GREEN")


class Door:
    __slots__ = ("colour",)


class Dungeon(gym.Env):
    """A lever at the far end of a long hall opens the door at the near end, in a map changed in place."""

    observation_space, action_space = spaces.Discrete(200), spaces.Discrete(2)

    def __init__(self, make, pull, is_open):
        self.make, self.pull, self.is_open = make, pull, is_open
        self.map, self.lock = make(), threading.Lock()
        self.moves = {0: lambda: self.go(Move(-1, 1)), 1: lambda: self.go(Move(1, 1))}

    def go(self, move):
        self.place += move.by
        self.place.clip(0, 199, out=self.place)
        return -move.cost

    def reset(self, *, seed=None, options=None):
        if self.is_open(self.map):
            self.pull(self.map)
        self.place = np.zeros(1, int)
        self.alias = self.place[:1]
        return 0, {}

    def step(self, action):
        reward = self.moves[action]()
        if self.alias[0] == 199:
            self.pull(self.map)
        return int(self.alias[0]), reward, bool(self.alias[0] == 0 and self.is_open(self.map)), False, {}


def new_door():
    door = Door()
    door.colour = Colour.RED
    return [door]


@pytest.mark.parametrize(
    ("make", "pull", "is_open"),
    [
        (lambda: [[0, 0]], lambda m: m[0].__setitem__(1, 1 - m[0][1]), lambda m: m[0][1]),
        (lambda: np.zeros((2, 2)), lambda m: np.subtract(1, m, out=m), lambda m: m[1, 1]),
        (set, lambda m: m.symmetric_difference_update({"key"}), lambda m: "key" in m),
        (lambda: {"a": Stats()}, lambda m: setattr(m["a"], "paid", 1 - m["a"].paid), lambda m: m["a"].paid),
        (
            new_door,
            lambda m: setattr(m[0], "colour", Colour(3 - m[0].colour.value)),
            lambda m: m[0].colour is Colour.GREEN,
        ),
    ],
)
def test_a_change_in_place_that_random_play_never_reaches(make, pull, is_open):
    env = Dungeon(make, pull, is_open)
    model = tabulate(env).model
    # Each place with the door shut and with it open, which at the near end is the way out.
    assert np.bincount(model.observation).tolist() == [2] * 200
    assert len(model.decision_states) == 399
    assert not is_open(env.map)


def test_hidden_chance_is_averaged_out():
    def deal(env):
        env.prize = env.np_random.integers(2)

    env = tabulate(Corridor(deal, lambda e: {"reward": e.prize == e.x, "terminated": e.x == 1}))
    assert env.model.n_states < 5
    env = tabulate(Corridor(deal, lambda e: {"reward": 8 * e.prize if e.x == 4 else 0}))
    assert (env.model.n_states, exact.solve(env).state_value(3)) == (5, pytest.approx(4))


@pytest.mark.parametrize("rules", [{"sab": True}, {"sab": False, "natural": True}])
@pytest.mark.parametrize("calls_to_spare", [10**9, 0], ids=["every hand", "summarised"])
def test_blackjack_keeps_its_naturals(rules, calls_to_spare, monkeypatch):
    monkeypatch.setattr(blackjack, "deck", deck := [2, 9, 10, 1] if calls_to_spare == 0 else [1, 9, 10])
    monkeypatch.setattr("gym_mc.tabulation.search._CALLS_TO_SPARE", calls_to_spare)

    def stick(player, dealer):
        if blackjack.sum_hand(dealer) < 17:
            return np.mean([stick(player, [*dealer, card]) for card in deck])
        reward = blackjack.cmp(blackjack.score(player), blackjack.score(dealer))
        if blackjack.is_natural(player) and not blackjack.is_natural(dealer):
            return 1 if rules["sab"] else reward * 1.5
        return reward

    def play(player, up):
        if blackjack.sum_hand(player) < 17:
            return np.mean([play([*player, card], up) for card in deck])
        return -1 if blackjack.is_bust(player) else stick(player, [up])

    wanted = np.mean([play([a, b], up) for a, b, up in itertools.product(deck, repeat=3)])
    table = tabulate(gym.make("Blackjack-v1", **rules))
    assert exact.evaluate(table, lambda hand: hand[0] < 17).mean_return == pytest.approx(wanted, 1e-9)


def test_rainy_taxi_has_the_value_of_its_own_table():
    taxi = gym.make("Taxi-v4", is_rainy=True)
    table = tabulate(taxi)
    assert (table.observation_space, time_limit(table)) == (taxi.observation_space, 200)
    assert exact.solve(table).mean_return == pytest.approx(exact.solve(taxi).mean_return, abs=1e-9)
    observation, info = table.reset(seed=0)
    assert info["action_mask"].tolist() == taxi.unwrapped.action_mask(observation).tolist()


class Twice(gym.Wrapper):
    def step(self, action):
        _, first, *ends, _ = result = self.env.step(action)
        if any(ends):
            return result
        observation, second, *rest = self.env.step(action)
        return observation, first + second, *rest


@pytest.mark.parametrize(
    ("wrap", "factor"),
    [
        (lambda lake: wrappers.TransformReward(lake, lambda reward: 3 * reward), 3),
        (lambda lake: wrappers.TransformReward(lake, lambda reward: 2 * (lake.unwrapped.s == 15)), 2),
        (lambda lake: wrappers.FrameStackObservation(lake, 2), 1),
        (wrappers.FlattenObservation, 1),
        (lambda lake: wrappers.TimeAwareObservation(lake, flatten=False), 1),
        (lambda lake: wrappers.DtypeObservation(wrappers.FlattenObservation(lake), np.float32), 1),
    ],
)
def test_wrapped_lakes(wrap, factor):
    lake = gym.make("FrozenLake-v1", max_episode_steps=12)
    wanted = exact.evaluate(lake, [0.1, 0.4, 0.4, 0.1]).mean_return
    table = tabulate(wrap(lake))
    assert time_limit(table) == 12
    assert exact.evaluate(table, [0.1, 0.4, 0.4, 0.1]).mean_return == pytest.approx(factor * wanted)


def test_wrappers_that_repeat_actions():
    assert time_limit(table := tabulate(Twice(wrappers.TimeLimit(Corridor(), 6)))) == 3
    assert exact.evaluate(table, [0, 1]).mean_return == pytest.approx(-5.75)
    sticky = tabulate(wrappers.StickyAction(Corridor(), 0.25))
    assert exact.evaluate(sticky, [0, 1]).mean_return == pytest.approx(-8)


def test_our_own_environments_can_be_wrapped():
    doubled = wrappers.TransformReward(gym.make("BlackjackInfinite-v0"), lambda reward: 2 * reward)
    assert exact.solve(tabulate(doubled)).mean_return == pytest.approx(2 * -0.0431131, abs=1e-6)


class Taxed(FiniteMDPEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 1, *rest


@settings(max_examples=8, deadline=None)
@given(st.integers(0, 999))
def test_a_subclass_of_any_table_has_that_tables_values(seed):
    rng = np.random.default_rng(seed)
    table = {
        state: {
            action: [
                (p, "abcd"[rng.integers(4)], rng.integers(3), rng.random() < 0.3)
                for p in rng.dirichlet([1] * 3)
            ]
            for action in "xyz"[: rng.integers(1, 4)]
        }
        for state in "abcd"
    }
    taxed = {
        s: {a: [(p, t, r - 1, d) for p, t, r, d in o] for a, o in row.items()} for s, row in table.items()
    }
    wanted = exact.solve(FiniteMDPEnv(taxed, [0.25] * 4), 0.9).mean_return
    assert exact.solve(tabulate(Taxed(table, [0.25] * 4)), 0.9).mean_return == pytest.approx(wanted)


class Gambler(gym.Env):
    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(5)

    def __init__(self, is_strict):
        self.is_strict = is_strict

    def reset(self, *, seed=None, options=None):
        self.capital = 2
        return 2, {}

    def action_masks(self):
        return [0 < stake <= min(self.capital, 8 - self.capital) for stake in range(5)]

    def step(self, stake):
        assert self.action_masks()[stake] or not self.is_strict
        self.capital += stake if random.random() < 0.4 else -stake
        return self.capital, self.capital >= 8, not 0 < self.capital < 8, False, {}


@pytest.mark.parametrize("is_strict", [False, True])
def test_masks_become_rules_whatever_an_illegal_action_does(is_strict):
    table = tabulate(Gambler(is_strict))
    assert exact.solve(table).mean_return == pytest.approx(0.16)
    assert table.reset()[1]["action_mask"].tolist() == [0, 1, 1, 0, 0]


TOTAL_STEPS = 0
SEEN = {}


def counts_globally(env):
    global TOTAL_STEPS
    TOTAL_STEPS += 1
    return {"reward": TOTAL_STEPS > 10**9}


def pays_first_visit(env):
    is_new = env.x not in SEEN
    SEEN[env.x] = True
    return {"reward": is_new}


class Alternating(Corridor):
    side = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.side = 1 - self.side
        return self.x, {}


def curriculum(env):
    env.episodes = getattr(env, "episodes", 0) + 1
    env.x = 3 if env.episodes < 5000 else 0


def drifts(env):
    env.heat = math.sin(env.heat) * 3.9 + 0.1
    return {"reward": env.heat}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Corridor(after=lambda e: {"reward": -e.t}), "attribute t keeps growing"),
        (
            Corridor(after=lambda e: {"reward": sum(a for _, a in e.history)}),
            "attribute history keeps growing",
        ),
        (Corridor(after=lambda e: {"reward": np.array(e.t) > 10**5}), "attribute t keeps growing"),
        (Corridor(sets(heat=1.0), drifts), "attribute heat keeps growing"),
        (Corridor(after=counts_globally), "outside the environment, in TOTAL_STEPS"),
        (Corridor(after=pays_first_visit), "outside the environment, in SEEN"),
        (Alternating(), "does not clear the attribute side"),
        (Corridor(curriculum), "does not clear the attribute episodes"),
        (Corridor(lambda e: setattr(e, "rng", np.random.default_rng(7))), "rng gets a new generator"),
        (Corridor(after=lambda e: {"x": e.x + 1}), "5 is not in Discrete"),
        (wrappers.NormalizeReward(Corridor()), "NormalizeReward"),
        ("CartPole-v1", "continuous"),
        ("Pendulum-v1", "Actions must be discrete"),
    ],
)
def test_a_refusal_names_its_cause(env, message):
    with pytest.raises(CannotTabulate, match=message):
        tabulate(env, max_states=20_000)
    assert (TOTAL_STEPS, SEEN) == (0, {})


def test_a_cache_or_a_count_outside_is_harmless():
    cache, calls = {}, [0]

    def after(env):
        calls[0] += 1
        return {"reward": cache.setdefault(env.x, -1)}

    assert exact.solve(tabulate(Corridor(after=after))).mean_return == pytest.approx(-8)


def test_a_module_first_imported_in_play_gets_the_real_generators(tmp_path, monkeypatch):
    (tmp_path / "imported_in_play.py").write_text("from random import gauss\nnoise = gauss(0, 1)")
    monkeypatch.syspath_prepend(tmp_path)
    tabulate(Draws(lambda e: __import__("imported_in_play").noise))
    assert __import__("imported_in_play").gauss == random.gauss


def test_an_attribute_that_is_only_put_into_text_may_matter():
    def after(env):
        env.mood = "sad" if env.x else "glad"
        return {"reward": -(f"{env.was}!" == "glad!"), "info": vars(env).update(was=env.mood)}

    assert exact.evaluate(tabulate(Corridor(sets(was="sad"), after)), [0, 1]).mean_return == pytest.approx(-1)


def test_max_states_is_a_limit():
    with pytest.raises(CannotTabulate, match="more than max_states=3 states"):
        tabulate(Corridor(), max_states=3)


def test_the_state_can_be_named():
    def reports(env):
        env.episodes = getattr(env, "episodes", 0) + 1
        if env.episodes**2 > 10**6:
            print("still going")

    assert tabulate(Corridor(reports), state="x").model.n_states == 5
    with pytest.raises(CannotTabulate, match="leaves out the attribute t,"):
        tabulate(Corridor(after=lambda e: {"reward": e.t % 2}), state=["x"])
    with pytest.raises(ValueError, match="names 'y', but the attributes are"):
        tabulate(Corridor(), state=["y"])


def test_real_episodes_catch_a_wrong_probability(monkeypatch):
    monkeypatch.setattr("gym_mc.tabulation.uniform._halves", lambda a, b, c: ([(a, b), (b, c)], [0.7, 0.3]))
    with pytest.raises(CannotTabulate, match="other rates"):
        tabulate(Corridor())


def test_real_episodes_catch_what_a_stand_in_hides():
    with pytest.raises(CannotTabulate, match=r"real episode, step 1 .* cannot happen"):
        tabulate(Corridor(after=lambda e: {"reward": type(e.t) is int}))


def test_the_environment_and_the_generators_are_left_alone(tmp_path):
    with (tmp_path / "log").open("w") as log:
        env = Corridor(after=lambda e: {"info": {"n": e.log.write("step"), "u": random.randint(0, 1)}})
        env.log, env.render_mode = log, "human"
        env.reset(seed=0)
        env.step(1)

        def everything():
            attributes = vars(env) | {"start": 0, "after": 0, "log": 0}
            return pickle.dumps((attributes, random.getstate(), np.random.get_state()))  # noqa: NPY002

        before, functions = everything(), (random.random, np.random.default_rng, np.random.rand)
        tabulate(env)
        assert everything() == before
        assert functions == (random.random, np.random.default_rng, np.random.rand)
    assert (tmp_path / "log").read_text() == "step"


@pytest.mark.parametrize(
    "make",
    [
        lambda: tabulate(wrappers.TimeLimit(Gambler(is_strict=True), 3)),
        lambda: tabulate(Corridor(after=lambda e: {"truncated": e.x == 2})),
        lambda: FiniteMDPEnv({("a", 1): {0: [(1, "end", 2, True)], 1: [(1, "end", 3, True)]}}, [1]),
    ],
)
def test_a_saved_table_plays_the_same(make, tmp_path):
    def episode(env):
        steps = [env.reset(seed=1)[0]]
        while len(steps) == 1 or not any(steps[-1][2:]):
            steps.append(env.step(1)[:4])
        return steps, time_limit(env), exact.solve(env).mean_return

    save_env(env := make(), tmp_path / "table")
    assert episode(load_env(tmp_path / "table")) == episode(env)


def test_only_tables_are_saved_and_loaded(tmp_path):
    with pytest.raises(ValueError, match="Corridor is not a table"):
        save_env(Corridor(), path := tmp_path / "table.npz")
    np.savez(path, header=np.array([print], object))
    with pytest.raises(ValueError, match="not an environment that save_env wrote"):
        load_env(path)
    save_env(tabulate(Corridor()), path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="not an environment that save_env wrote"):
        load_env(path)


def test_native_vectors_keep_the_time_limit():
    vector = gym.make_vec(tabulate(wrappers.TimeLimit(Corridor(), 2)).spec, 50)
    vector.reset(seed=0)
    assert type(vector).__name__ == "TableVectorEnv"
    assert [vector.step(np.ones(50, int))[3].sum() for _ in range(2)] == [0, 50]


class Keypad(gym.Env):
    """Keeps every key pressed, and pays 1 if `opens` likes them."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, opens, kind=list):
        self.opens, self.kind = opens, kind

    def reset(self, *, seed=None, options=None):
        self.keys = self.kind()
        return 0, {}

    def step(self, action):
        self.keys += self.kind(str(action) if self.kind is str else [int(action)])
        info = {"mean": float(np.mean(self.keys)), "all": list(self.keys)} if self.kind is list else {}
        return 0, int(self.opens(self.keys)), False, len(self.keys) >= 24, info


@pytest.mark.parametrize(
    ("opens", "kind"),
    [
        (lambda keys: keys[-22:] == [1] * 22, list),
        (lambda keys: keys == (0, 1) * 12, tuple),
        (lambda keys: sum(keys) == 24, deque),
        (lambda keys: keys.endswith("011" * 7), str),
    ],
)
def test_a_code_that_random_play_never_finds_is_not_left_out(opens, kind):
    with pytest.raises(CannotTabulate, match=r"last 2\d items of the attribute keys"):
        tabulate(Keypad(opens, kind), max_states=20_000)


def test_a_streak_is_kept_and_an_average_in_info_is_not():
    table = tabulate(Keypad(lambda keys: keys[-6:] == [1] * 6))
    assert exact.evaluate(table, [0.5, 0.5]).mean_return == pytest.approx(19 / 2**6)


def test_equal_cards_in_an_array_are_not_told_apart():
    table = tabulate(Draws(lambda e: e.rng.permutation([1] + [0] * 19)[0]))
    assert exact.solve(table).mean_return == pytest.approx(1 / 20)


def test_a_chosen_start_draws_what_is_hidden_as_often_as_play_meets_it():
    def reveal(env):
        return {"reward": int(env.t == 3 and env.coin), "terminated": env.t == 3, "x": min(env.t, 1)}

    # Observation 1 comes at steps 1 and 2 alike, and only the second can be followed by the reward.
    table = tabulate(Corridor(lambda e: setattr(e, "coin", e.np_random.random() < 0.8), reveal))
    vector = gym.make_vec(table.spec, 2_000)
    vector.reset(seed=0, options={"state": 1})
    stepped = [(table.reset(seed=seed, options={"state": 1}), table.step(0))[1][1] for seed in range(2_000)]
    for rewards in (stepped, vector.step(np.zeros(2_000, int))[1]):
        assert np.mean(rewards) == pytest.approx(0.4, abs=4 * math.sqrt(0.24 / 2_000))
