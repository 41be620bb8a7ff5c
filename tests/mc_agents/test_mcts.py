import pickle

import gymnasium as gym
import numpy as np
import pytest
from support import LOOPS, blackjack, loops, stepped

from gym_mc import FiniteMDPEnv, exact
from gym_mc.envs.table import TableEnv
from gym_mc.model import Model, outcome_arrays
from mc_agents import MCTS, Agent, plots
from mc_agents.cli import main


def test_blackjack_needs_no_training():
    agent = MCTS(blackjack(), 20_000, seed=0)
    assert exact.evaluate(blackjack(), agent).mean_return > exact.solve(blackjack()).mean_return - 0.002


@pytest.mark.parametrize("env", ["FrozenLake-v1", "CliffWalking-v1"])
def test_defaults_cope_with_loops(env):
    best = exact.solve(env).best_return
    assert exact.evaluate(env, MCTS(env, 5000, seed=0)).mean_return > best - 0.05 * abs(best)


def test_values_approach_the_optimal_ones():
    values = MCTS(loops(), 100_000, gamma=0.9, seed=0).action_values([0, 1, 2])
    np.testing.assert_allclose(values, exact.solve(loops(), 0.9).action_values([0, 1, 2]), atol=0.1)


def test_a_search_depends_only_on_the_observation_and_the_seed(tmp_path):
    first, second = MCTS(loops(), 50, seed=3), MCTS(loops(), 50, seed=3)
    expected = first.action_values([0, 1, 2]).tolist()
    assert [second.action_values(each).tolist() for each in (2, 1, 0)] == expected[::-1]
    second.seed = 4
    assert second.action_values([0, 1, 2]).tolist() != expected
    unseeded = MCTS(loops(), 50, rollout_policy=lambda observation: 1)
    unseeded.save(tmp_path / "mcts.zip")
    copies = unseeded, Agent.load(tmp_path / "mcts.zip", loops()), pickle.loads(pickle.dumps(MCTS(loops())))
    assert copies[0].action_values(1).tolist() == copies[1].action_values(1).tolist()
    assert copies[2].visit_counts(0).sum() >= 10_000
    with pytest.raises(ValueError, match="needs an environment"):
        Agent.load(tmp_path / "mcts.zip").predict(0)


def test_the_scale_of_rewards_changes_nothing():
    def counts(scale):
        P = [[[(p, s, r * scale, end) for p, s, r, end in row[a]] for a in row] for row in LOOPS.values()]
        return MCTS(FiniteMDPEnv(P, [1, 0, 0]), 500, seed=0).visit_counts(0).tolist()

    assert counts(2.0**-40) == counts(1) == counts(2.0**40)


@pytest.mark.parametrize(("limit", "action"), [(4, 0), (5, 1)])
def test_a_reward_past_the_time_limit_does_not_count(limit, action):
    P = [[[(1, 0, 1.0 * (s == 0), True)], [(1, (s + 1) % 5, 9.0 * (s == 4), s == 4)]] for s in range(5)]
    env = gym.wrappers.TimeLimit(FiniteMDPEnv(P, np.eye(5)[0]), limit)
    assert MCTS(env, 500, seed=0).predict(0)[0] == action


def test_only_legal_actions_are_searched():
    env = FiniteMDPEnv({"a": {"x": [(1, "b", -1, False)]}, "b": {"y": [(1, "b", -2, True)]}}, {"a": 1})
    agent = MCTS(env, 100, seed=0)
    assert sorted(agent.visit_counts("a")) == [0, 100]
    assert (agent.predict("a")[0], agent.state_value("a")) == ("x", -3)


def test_it_does_not_peek_behind_look_alike_doors():
    """After action 1, a hidden coin that favours door 1 picks the door that pays. Action 0 pays 0.8."""
    pairs = [[(1, 0, 0.8, True)], [(0.3, 1, 0, False), (0.7, 2, 0, False)]]
    pairs += [[(1, 0, float(door == coin), True)] for coin in (0, 1) for door in (0, 1)]
    model = Model(2, np.array([0, 1, 1]), np.eye(3)[0], *outcome_arrays(pairs))
    agent = MCTS(TableEnv(model, gym.spaces.Discrete(2), gym.spaces.Discrete(2)), seed=0)
    assert agent.predict([0, 1])[0].tolist() == [0, 1]
    assert agent.state_value(1) == pytest.approx(0.7, abs=0.025)


def test_the_rollout_policy_values_new_nodes():
    P = [[[(1, (s + 1) % 9, float(a), s == 8)] for a in (0, 1)] for s in range(9)]
    for action in 0, 1:
        agent = MCTS(FiniteMDPEnv(P, np.eye(9)[0]), 1, rollout_policy=np.eye(2)[action])
        assert agent.state_value(0) - agent.predict(0)[0] == 8 * action


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MCTS(stepped(loops())), "needs a model"),
        (lambda: MCTS("CartPole-v1"), "needs a model"),
        (lambda: MCTS(gym.make("BlackjackCasino-v0", decks=1)), "earlier episodes"),
        (lambda: MCTS(loops()).learn(100), "nothing to learn"),
        (lambda: MCTS(loops(), 0), "simulations"),
    ],
)
def test_what_has_no_meaning_is_refused(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_the_command_compares_it_and_saves_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "FrozenLake-v1", "MCTS", "simulations=200"]) == 0
    assert "needs no training" in capsys.readouterr().out
    assert main(["evaluate", "FrozenLake-v1", "agent.zip"]) == 0
    assert main(["compare", "FrozenLake-v1", "MCTS", "--seeds", "2", "--timesteps", "100"]) == 0
    assert "MCTS" in capsys.readouterr().out


def test_the_plot_shows_the_roots_counts():
    agent = MCTS(blackjack(), 1000, seed=0)
    texts = plots.search_tree(agent, (12, 10, 0), action_names=["stick", "hit"]).axes[0].texts
    value, count = agent.action_values((12, 10, 0))[1], agent.visit_counts((12, 10, 0))[1]
    assert f"hit  Q={value:.3g}  n={count:,}" in [text.get_text() for text in texts]
