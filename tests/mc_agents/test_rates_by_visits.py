import io

import numpy as np
import pytest
from support import chain, loops, make_agent, snapshot

from gym_mc import FiniteMDPEnv
from mc_agents import AGENTS, SARSA, UCB1, Agent, EpsilonGreedy, OnPolicyMC, QLearning
from mc_agents.cli.options import parse_value
from mc_agents.schedules import ByVisits
from mc_agents.settings import settings_of


def two_prizes(first, second):
    return FiniteMDPEnv({0: {0: [(1.0, 0, first, True)], 1: [(1.0, 0, second, True)]}}, [1.0])


def having(setting):
    return pytest.mark.parametrize("name", [name for name in AGENTS if setting in settings_of(AGENTS[name])])


@having("epsilon")
def test_epsilon_follows_each_states_visits(name):
    agent = make_agent(name, epsilon=ByVisits(50)).learn(loops(), 400)
    epsilon = 50 / (50 + agent.visit_counts([0, 1, 2]).sum(axis=1))
    np.testing.assert_allclose(agent.action_probabilities([0, 1, 2]).min(axis=1), epsilon / 2)


@pytest.mark.parametrize("kind", [SARSA, OnPolicyMC, EpsilonGreedy])
def test_learning_explores_at_that_rate(kind):
    steps = 20_000
    expected = (100 / (100 + np.arange(steps))).sum() / 2
    tries = kind(epsilon=ByVisits(100), seed=0).learn(two_prizes(1.0, 0.0), steps).visit_counts(0)[1]
    assert abs(tries - expected) < 4 * expected**0.5


@having("step_size")
def test_a_vast_n0_is_a_step_size_of_1(name):
    by_visits, constant = (
        make_agent(name, step_size=each).learn(two_prizes(1.0, 0.3), 60) for each in (ByVisits(1e15), 1)
    )
    for accessor in "action_values", "action_probabilities":
        np.testing.assert_allclose(*(getattr(each, accessor)(0) for each in (by_visits, constant)), atol=1e-9)


@pytest.mark.parametrize("name", ["QLearning", "SARSA", "OnPolicyMC", "MCPrediction", "EpsilonGreedy"])
def test_step_size_follows_each_pairs_visits(name):
    agent = make_agent(name, step_size=ByVisits(2)).learn(chain(1), 1)
    first = agent.visit_counts(0).argmax()
    n = agent.learn(chain(1, last_reward=0.0), 30).visit_counts(0)[first]
    # The first reward of 1 keeps the share Π N/(2 + N) = 2/(n·(n + 1)).
    assert n > 2
    assert agent.action_values(0)[first] == pytest.approx(2 / (n * (n + 1)))


def test_it_is_saved_shown_and_read_by_the_command(capsys):
    agent = QLearning(epsilon=ByVisits(100), step_size=ByVisits(0.5), seed=0, verbose=1).learn(loops(), 500)
    assert "train/" not in capsys.readouterr().out
    agent.save(file := io.BytesIO())
    twin = Agent.load(io.BytesIO(file.getvalue()))
    assert twin.parameters() == agent.parameters()
    assert "epsilon=ByVisits(100)" in repr(twin)
    assert snapshot(twin.learn(loops(), 500)) == snapshot(agent.learn(loops(), 500))
    assert parse_value("visits:100") == parse_value(repr(twin.epsilon)) == ByVisits(100)


@pytest.mark.parametrize("n0", [0, -1, np.inf, np.nan, "5"])
def test_n0_is_checked(n0):
    with pytest.raises(ValueError, match="n0 must be a number"):
        ByVisits(n0)


def test_other_settings_refuse_it():
    with pytest.raises(ValueError, match=r"c must be a number .* not ByVisits\(5\)"):
        UCB1(c=ByVisits(5))
