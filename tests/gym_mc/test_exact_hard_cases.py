"""Ties, loops that never end, masks and look-alike states."""

import itertools
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_tables import end, go, mdp

from gym_mc import FiniteMDPEnv, exact
from gym_mc.exact import control, tabular
from gym_mc.exact.tabular import TabularProblem
from gym_mc.model import Model
from gym_mc.spaces import table_indexers


def problem(table, initial=None, gamma=1.0, time_limit=None, **changes):
    """A table with other observations or a mask."""
    model = Model.from_table(table, np.arange(len(table)) == 0 if initial is None else initial)
    model = replace(model, **{name: np.array(value) for name, value in changes.items()})
    spaces = table_indexers(gym.spaces.Discrete(len(table)), gym.spaces.Discrete(model.n_actions))
    return TabularProblem(model, spaces, time_limit, gamma)


@pytest.mark.parametrize("gamma", [0.9, 1.0])
@pytest.mark.parametrize("pit", [-1e15, -1e100])
def test_an_avoidable_pit_blurs_nothing(gamma, pit):
    solution = exact.solve(mdp([end(1), end(5), go(1)], [end(pit)] * 3), gamma)
    assert (solution.mean_return, solution.predict(0)[0]) == (5, 1)


@pytest.mark.parametrize("gamma", [0.9, 1.0])
def test_a_pit_blurs_nothing_in_a_large_graph(gamma):
    n, rng = 4000, np.random.default_rng(0)
    rows = zip(rng.integers(1, n, (n, 2, 3)).tolist(), rng.random((n, 2)).tolist(), strict=True)
    graph = [
        [[*((0.3, to, pay, False) for to in tos), (0.1, 0, pay, True)] for tos, pay in zip(*row, strict=True)]
        for row in rows
    ]
    found = []
    for pit in (-1e3, -1e30):
        env = FiniteMDPEnv([*([*row, go(n)] for row in graph), [end(pit)] * 3], np.arange(n + 1) == 0)
        states = exact.evaluate(env, [0.5, 0.5, 0], gamma).observations[:100]
        solutions = exact.solve(env, gamma), exact.evaluate(env, [0.5, 0.5, 0], gamma)
        found.append(np.array([solution.state_value(states) for solution in solutions]))
    assert found[1] == pytest.approx(found[0], rel=1e-9)


@pytest.mark.parametrize("n", [400, 10_000])
@pytest.mark.parametrize(("step", "goal"), [(0, 1), (-1, -1), (-1, 10)])
def test_every_state_of_a_corridor_walks_to_the_goal(n, step, goal):
    table = [[go(max(state - 1, 0), step), go(state + 1, step)] for state in range(n)]
    table[-1][1] = [(1.0, n, goal, True)]
    solution = exact.solve(mdp(*table, [end(99)] * 2), 0.9)
    assert solution.predict(np.arange(n))[0].all()
    expected = step * (1 - 0.9**399) / 0.1 + goal * 0.9**399
    assert solution.state_value(n - 400) == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_time_limit_is_followed_beside_a_pit():
    slow = [(0.999, 0, 1, False), (0.001, 0, 1, True)]
    env = gym.wrappers.TimeLimit(mdp([slow, go(1)], [end(-1e30)] * 2), 1000)
    assert exact.evaluate(env, [1, 0]).mean_return == pytest.approx(1000 * (1 - 0.999**1000))


def test_example_4_1_with_absorbing_corners():
    def move(state, down, right):
        row, column = np.clip(np.add(divmod(state, 4), (down, right)), 0, 3)
        return go(state) if state in (0, 15) else go(4 * row + column, -1)

    table = [[move(state, *way) for way in [(-1, 0), (1, 0), (0, -1), (0, 1)]] for state in range(16)]
    env = FiniteMDPEnv(table, np.full(16, 1 / 16))
    assert exact.evaluate(env, "uniform").state_value([0, 1, 2, 3, 5]) == pytest.approx(
        [0, -14, -20, -22, -18]
    )
    best = exact.solve(env)
    assert exact.evaluate(env, best).mean_return == best.mean_return == -1.75


@pytest.mark.parametrize("chance", [0.1, 0.3, 1 / 3, 0.35, 0.6, 0.7, 6 / 7, 1 / 37])
def test_a_fair_bet_that_can_be_repeated_is_worth_nothing(chance):
    win = (1 - chance) / chance
    at_once = mdp([end(-1), [(chance, 0, win, False), (1 - chance, 0, -1, False)]])
    draw = [(chance, 1, 0, False), (1 - chance, 2, 0, False)]
    paid_later = mdp([end(-1), draw], [go(0, win)] * 2, [go(0, -1)] * 2)
    for env in (at_once, paid_later):
        solution = exact.solve(env)
        assert solution.predict(0)[0] == 1
        assert [solution.mean_return, exact.evaluate(env, solution).mean_return] == pytest.approx([0, 0])
    assert exact.evaluate(mdp([go(0, win), go(0, -1)]), [chance, 1 - chance]).mean_return == 0


def test_a_slightly_unfair_bet_is_not_taken_for_fair():
    def bet(win):
        return mdp([end(-1), [(0.5, 0, win, False), (0.5, 0, -1, False)]])

    assert exact.solve(bet(1 - 1e-12)).mean_return == -1
    with pytest.raises(exact.NeverEnds, match="unbounded"):
        exact.solve(bet(1 + 1e-12))


def test_solve_takes_only_legal_actions():
    table = [[end(9), end(1), go(1)], [end(5), end(2), go(1, 1)]]
    for limit in (None, 5):
        solution = problem(table, time_limit=limit, legal=[[0, 1, 1], [0, 1, 0]]).solve()
        assert solution.mean_return == solution.best_return == 2
        assert solution.action_values(0).tolist() == [-np.inf, 1, 2]
    assert solution.predict([0, 0], action_masks=[[1, 1, 0], [1, 1, 1]])[0].tolist() == [1, 2]
    with pytest.raises(ValueError, match="must have shape"):
        solution.predict(0, action_masks=[1, 1])
    with pytest.raises(ValueError, match="allow some action"):
        solution.predict(0, action_masks=[0, 0, 0])


def test_evaluate_keeps_a_policy_to_legal_actions_if_it_takes_any():
    masked = problem([[go(1, 10), end(1), end(4)], [end(20), end(30), end(0)]], legal=[[0, 1, 1], [1, 1, 0]])
    assert masked.evaluate([0.7, 0.2, 0.1]).mean_return == pytest.approx(2)

    class Maskable:
        def predict(self, observation, deterministic=False, action_masks=None):
            return np.argmax(action_masks, axis=-1), None

    assert masked.evaluate(Maskable()).mean_return == 1
    cheat = masked.evaluate(lambda observation: [1, 0, 0] if observation == 0 else [0, 0.5, 0.5])
    assert (cheat.mean_return, cheat.best_return) == (40, 4)


def test_taxis_mask_is_obeyed_only_on_request():
    taxi = gym.make("Taxi-v4")
    assert exact.solve(taxi, use_action_mask=True).mean_return == pytest.approx(7.93)
    masks = np.array([taxi.unwrapped.action_mask(state) for state in range(500)])
    by_hand = exact.evaluate(taxi, masks / masks.sum(axis=1, keepdims=True)).mean_return
    assert exact.evaluate(taxi, "uniform", use_action_mask=True).mean_return == pytest.approx(by_hand)
    assert exact.evaluate(taxi, "uniform").mean_return < by_hand - 500


def test_an_environment_with_no_table_is_refused_with_its_reason():
    with pytest.raises(exact.UnknownEnvironment, match="shoe"):
        exact.solve(gym.make("BlackjackCasino-v0", decks=2))


def test_look_alikes_get_one_action():
    table = [[end(1), end(0)], [end(0), end(3)]]
    for limit in (None, 5):
        solution = problem(table, [0.5, 0.5], time_limit=limit, observation=[0, 0]).solve()
        assert solution.action_probabilities(0).tolist() == [0, 1]
        assert solution.action_values(0).tolist() == [0.5, 1.5]
        assert (solution.mean_return, solution.best_return, solution.upper_bound) == (1.5, 1.5, 2)


def test_masks_tell_look_alikes_apart():
    table = [[end(1), end(0), end(9)], [end(0), end(0), end(3)]]
    casino = problem(table, [0.5, 0.5], observation=[0, 0], legal=[[1, 1, 0], [1, 1, 1]])
    solution = casino.solve()
    assert solution.mean_return == casino.evaluate(solution).mean_return == solution.upper_bound == 2
    assert solution.predict([0, 0], action_masks=[[1, 1, 1], [1, 1, 0]])[0].tolist() == [2, 0]
    assert solution.predict(0)[0] == 0
    assert (solution.state_value(0), solution.state_value(0, [1, 1, 1])) == (2, 3)
    assert solution.action_values(0).tolist() == [0.5, 0, 3]


def test_example_13_1_ends_only_by_chance():
    corridor = problem(
        [[go(0, -1), go(1, -1)], [go(2, -1), go(0, -1)], [go(1, -1), end(-1)]], observation=[0] * 3
    )
    with pytest.raises(exact.NeverEnds, match="look alike"):
        corridor.solve()
    assert corridor.evaluate([2**0.5 - 1, 2 - 2**0.5]).mean_return == pytest.approx(-6 - 4 * 2**0.5)


def random_case(rng):
    """Loops may gain, lose or be fair. A potential moves rewards about, and keeps fair loops fair."""
    n = rng.integers(1, 5)
    potential = rng.integers(-2, 3, n) * rng.choice([0, 1, 0.1])

    def outcome(state):
        if rng.random() < 0.25:
            return 0, rng.integers(-3, 3), True
        to = rng.integers(n)
        return to, rng.choice([0, -1, 1], p=[0.67, 0.3, 0.03]) + potential[to] - potential[state], False

    chances = [[1.0], [0.5, 0.5], [0.3, 0.7]]
    table = [[[(p, *outcome(state)) for p in chances[rng.integers(3)]] for _ in "ab"] for state in range(n)]
    observation = rng.integers(0, n, n) if rng.random() < 0.4 else np.arange(n)
    legal = np.array([[1, 1], [1, 0], [0, 1]], dtype=bool)[rng.choice(3, n, p=[0.8, 0.1, 0.1])]
    return table, observation, legal


def brute_force_values(table, actions, gamma):
    """The return of 2**24 steps, averaged over the next 12 so that a loop's phase does not matter."""
    step = np.zeros((len(table) + 1,) * 2)
    step[-1, -1] = 1
    for state, action in enumerate(actions):
        for probability, following, reward, terminated in table[state][action]:
            step[state, following] += gamma * probability * (not terminated)
            step[state, -1] += probability * reward
    phases = np.mean([np.linalg.matrix_power(step, k) for k in range(12)], axis=0)
    return (np.linalg.matrix_power(step, 2**24) @ phases)[:-1, -1]


def check_against_brute_force(seed, gamma):
    table, observation, legal = random_case(np.random.default_rng(seed))
    states = np.arange(len(table))
    case = problem(table, np.ones(len(table)) / len(table), gamma, observation=observation, legal=legal)
    views = [(seen, *mask) for seen, mask in zip(observation, legal, strict=True)]
    returns, gains_for_ever = {}, False
    for actions in itertools.product(*map(np.flatnonzero, legal)):
        values = brute_force_values(table, actions, gamma)
        gains_for_ever |= values.max() > 1e4
        if len(set(zip(views, actions, strict=True))) == len(set(views)) and abs(values).max() < 1e4:
            returns[actions] = values.mean()
    if gains_for_ever or not returns:
        with pytest.raises(exact.NeverEnds):
            case.solve()
        return
    solution = case.solve()
    taken = tuple(solution.predict(observation, action_masks=legal)[0])
    assert legal[states, taken].all()
    found = [solution.mean_return, returns[taken], case.evaluate(solution).mean_return]
    assert found == pytest.approx([max(returns.values())] * 3, abs=1e-6)


@settings(max_examples=200)
@given(st.integers(0, 2**32), st.sampled_from([0.9, 1.0, 1.0]), st.booleans())
def test_solve_agrees_with_trying_every_policy_on_views(seed, gamma, compiled):
    with pytest.MonkeyPatch.context() as patch:
        for module in (control, tabular):
            patch.setattr(module, "COMPILED_FROM", 0 if compiled else 100)
        check_against_brute_force(seed, gamma)


@pytest.mark.parametrize(("limit", "wanted"), [(5, 10), (50, 50)])
def test_a_time_limit_makes_a_loop_that_gains_solvable(limit, wanted):
    best = exact.solve(gym.wrappers.TimeLimit(mdp([go(0, 1.0), end(10.0)]), limit))
    assert (best.mean_return, best.best_return) == (wanted, limit - 1 + 10)


def test_a_time_limit_makes_endless_costs_solvable_but_gives_no_values():
    best = exact.solve(gym.wrappers.TimeLimit(mdp([go(0, -2.0), go(1, -5.0)], [go(1, -1.0)] * 2), 20))
    assert best.mean_return == -24
    with pytest.raises(exact.NeverEnds):
        best.state_value(0)
