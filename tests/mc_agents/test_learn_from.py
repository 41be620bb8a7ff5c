import gymnasium as gym
import numpy as np
import pytest
from support import assert_within_errors, blackjack, leaning_to_stick, loops, snapshot, stick_on_20

import mc_agents
from gym_mc import exact
from mc_agents import Agent, MCPrediction, OffPolicyMC, OffPolicyMCPrediction, QLearning, ope, plots
from mc_agents.cli import main

STATES = np.arange(3)
UNIFORM = [0.5, 0.5]


@pytest.mark.parametrize(
    ("agent", "logger"),
    [
        (MCPrediction(leaning_to_stick, gamma=0.8), leaning_to_stick),
        (OffPolicyMCPrediction(leaning_to_stick, gamma=0.8), UNIFORM),
        (OffPolicyMCPrediction(leaning_to_stick, gamma=0.8, weighted=False), [0.6, 0.4]),
    ],
)
def test_values_from_a_log_with_loops_discounting_and_truncation(agent, logger):
    log = ope.collect(loops(4), logger, 50_000, seed=0)
    agent.learn_from(log)
    truth = exact.evaluate(loops(), leaning_to_stick, gamma=0.8)
    assert_within_errors(
        agent.state_value(STATES), truth.state_value(STATES), agent.state_value_error(STATES)
    )
    assert (agent.num_timesteps, agent.num_episodes) == (len(log), 50_000)


def test_a_blackjack_policy_and_values_from_a_log_alone():
    env, log = blackjack(), ope.collect(blackjack(), UNIFORM, 1_500_000, seed=0)
    learnt = exact.evaluate(env, OffPolicyMC(seed=0).learn_from(log)).mean_return
    assert learnt > exact.solve(env).mean_return - 0.002
    agent, hand = OffPolicyMCPrediction(stick_on_20).learn_from(log), (13, 2, 1)
    assert_within_errors(agent.state_value(hand), -0.2772042, agent.state_value_error(hand))


@pytest.mark.parametrize(("weighted", "value"), [(False, 0.6667), (True, 0.8333)])
def test_three_rows_worked_by_hand(weighted, value):
    log = ope.Log(actions=[0, 1, 1], rewards=[1, 0, 1], propensities=[0.5] * 3)
    agent = OffPolicyMCPrediction([0.8, 0.2], weighted=weighted).learn_from(log)
    assert agent.state_value(0) == pytest.approx(value, abs=1e-4)


def test_labels_are_learnt_predicted_and_saved(tmp_path):
    log = ope.Log(
        observations=["rain", "rain", "sun", "sun"],
        actions=["coat", "hat", "coat", "hat"],
        rewards=[-1, -3, -2, 0],
        propensities=[0.5] * 4,
    )
    OffPolicyMC().learn_from(log).save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent")
    assert agent.predict("rain", deterministic=True)[0] == "coat"
    assert isinstance(agent.predict("rain")[0], str)
    assert agent.predict(["sun", "rain"], deterministic=True)[0].tolist() == ["hat", "coat"]
    assert agent.state_value("rain") == -1


@pytest.mark.parametrize(
    ("make", "columns", "message"),
    [
        (MCPrediction, {"propensities": [0.5, 0.5]}, "Use OffPolicyMCPrediction"),
        (OffPolicyMCPrediction, {"propensities": [1, 1]}, "never takes action 1 at observation 0"),
        (OffPolicyMCPrediction, {"observations": [0, 7]}, "7"),
        (OffPolicyMCPrediction, {"terminated": [True, False]}, "does not say where it stopped"),
    ],
)
def test_a_log_that_cannot_teach_is_refused_whole(make, columns, message):
    agent = make(leaning_to_stick, seed=0).learn(loops(), 50)
    before = snapshot(agent)
    valid = {"observations": [0, 0], "actions": [0, 0], "rewards": [1, 1], "propensities": [0.75, 0.75]}
    with pytest.raises(ValueError, match=message):
        agent.learn_from(ope.Log(**valid | columns))
    assert snapshot(agent) == before


@pytest.mark.parametrize(
    ("policy", "value"),
    [("uniform", 2 / 3), ({"z": 0.8, "a": 0.2}, 5 / 6), (lambda _: {"z": 0.8, "a": 0.2, "new": 0}, 5 / 6)],
)
def test_the_targets_of_evaluate_are_learnt_and_saved(policy, value, tmp_path):
    log = ope.Log(["z", "a", "a"], [1, 0, 1], [0.5] * 3)
    OffPolicyMCPrediction(policy).learn_from(log).save(tmp_path / "agent")
    assert Agent.load(tmp_path / "agent").learn_from(log).state_value(0) == pytest.approx(value)


@pytest.mark.parametrize(
    ("policy", "message"), [([0.8, 0.2], "Give a dict"), ({"z": 0.8, "A": 0.2}, "never takes action 'A'")]
)
def test_a_target_must_fit_the_labels(policy, message):
    with pytest.raises(ValueError, match=message):
        OffPolicyMCPrediction(policy).learn_from(ope.Log(["z", "a"], [1, 0], [0.5] * 2))


def test_spaces_taken_from_a_log_are_refused_with_a_remedy_that_works(tmp_path, capsys):
    def hands(total, **spaces):
        return ope.Log([0, 1], [1, 0], [0.5] * 2, [(total, 2, 0)] * 2, **spaces)

    def command(agent):
        agent.save(tmp_path / "agent")
        return main(["evaluate", "BlackjackInfinite-v0", str(tmp_path / "agent")])

    narrow = OffPolicyMC().learn_from(hands(13))
    assert command(narrow) == 1 and "observation_space=" in capsys.readouterr().err
    uses = (
        plots.strategy_chart,
        plots.value_surfaces,
    )
    for use in uses:
        with pytest.raises(ValueError, match=r"env=.*observation_space="):
            use(narrow)
    for wide in (
        OffPolicyMC(env=blackjack()).learn_from(hands(13)),
        OffPolicyMC().learn_from(hands(13, observation_space=blackjack().observation_space)),
    ):
        assert command(wide) == 0 and all(use(wide) for use in uses)


@pytest.mark.parametrize(
    ("name", "episodes", "tolerance"),
    [("CliffWalking-v1", 20, 0), ("FrozenLake-v1", 30_000, 0.05), ("Taxi-v4", 500, 0.1)],
)
def test_q_learning_gets_what_a_small_log_has_to_give(name, episodes, tolerance):
    env = gym.make(name)
    log = ope.collect(env, "uniform", episodes, seed=0)
    learnt = exact.evaluate(env, QLearning(seed=0).learn_from(log)).mean_return
    assert learnt >= exact.solve(env).mean_return - tolerance - 1e-9


def test_batch_values_are_those_of_the_logs_own_frequencies():
    # Sutton & Barto's Example 6.4: A leads to B, which pays 1 in six episodes of eight.
    log = ope.Log([0] * 9, [0, 0] + [1] * 6 + [0], 1.0, ["A"] + ["B"] * 8, [0, *range(8)])
    agent = QLearning().learn_from(log)
    assert agent.state_value(["A", "B"]) == pytest.approx([0.75, 0.75])
    assert agent.visit_counts("B") == 8 and agent.num_timesteps == 9
    assert agent.learn_from(ope.Log([0] * 4, [0] * 4, 1.0, ["B"] * 4)).state_value("B") == pytest.approx(0.5)
    assert QLearning(step_size=0.5).learn_from(log, passes=1).state_value("A") == 0


def test_an_untried_action_does_not_flatter_the_way_to_it():
    # From 0, action 0 costs 2 and ends. Action 1 leads to 1, where the only action tried costs 5.
    log = ope.Log([0, 1, 0], [-2, 0, -5], 0.5, [0, 0, 1], [0, 1, 1])
    assert QLearning().learn_from(log).action_values(0) == pytest.approx([-2, -5])


def confounded(n=20_000):
    """Arm 0 is the worse, but it was shown mostly to those who click on anything."""
    rng = np.random.default_rng(0)
    keen = rng.random(n) < 0.5
    chances = np.where(keen, 0.1, 0.9)
    arms = (rng.random(n) < chances) * 1
    return ope.Log(arms, rng.random(n) < 0.1 + 0.4 * keen + 0.1 * arms, np.where(arms, chances, 1 - chances))


@pytest.mark.parametrize("name", ["EpsilonGreedy", "GradientBandit", "QLearning", "OffPolicyMC"])
def test_a_context_that_only_the_logger_saw_does_not_mislead(name):
    agent = getattr(mc_agents, name)(seed=0).learn_from(confounded())
    assert agent.action_values(0) == pytest.approx([0.3, 0.4], abs=0.03)
    assert agent.predict(0, deterministic=True)[0] == 1 and agent.action_probabilities(0)[1] > 0.5


def test_a_bandit_keeps_every_pull_of_a_fair_log_and_needs_no_endings():
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.1, 0.9, 3000)
    arms, rewards = (rng.random(3000) < chances) * 1, rng.normal(size=3000)
    columns = np.where(arms, chances, 1 - chances), rng.integers(5, size=3000), np.arange(3000) // 10
    log = ope.Log(arms, rewards, *columns, terminated=np.zeros(3000))
    from_log, live = (mc_agents.EpsilonGreedy(n_arms=2) for _ in range(2))
    for agent in (from_log, live):
        agent.update(0, 1.0)  # an agent that began without observations goes on without them
    from_log.learn_from(log)
    live.update(arms, rewards)
    assert np.array_equal(from_log.action_values(0), live.action_values(0))
    assert ope.evaluate(ope.Log(arms, -rewards, *columns[:2]), from_log).trustworthy


def test_a_gradient_bandit_prefers_the_best_arm_and_not_the_most_logged():
    rng, chances = np.random.default_rng(0), np.array([0.3, 0.68, 0.02])
    arms = rng.choice(3, 50_000, p=chances)
    log = ope.Log(arms, rng.normal(np.array([0, 1, 1.5])[arms]), chances[arms])
    assert mc_agents.GradientBandit().learn_from(log).action_probabilities(0).argmax() == 2


@pytest.mark.parametrize("name", ["QLearning", "OffPolicyMC", "EpsilonGreedy"])
@pytest.mark.parametrize("seen", [("a", "b", "new"), (3, 4, 9), ((1, "x"), (2, "x"), (2, "y"))], ids=str)
def test_an_observation_never_seen_gets_the_action_that_did_best_overall(name, seen, tmp_path):
    first, second, new = seen
    log = ope.Log(["p", "q", "r"] * 2, [1, 0.9, 0, 10, 11, 11.1], 1 / 3, [first] * 3 + [second] * 3)
    getattr(mc_agents, name)().learn_from(log).save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent")
    assert agent.predict(new, deterministic=True)[0] == "q" and agent.predict(new)[0] in "pqr"
    assert agent.predict([first, new, second], deterministic=True)[0].tolist() == ["p", "q", "r"]
    assert agent.predict(new, deterministic=True, action_masks=np.array([True, False, True]))[0] == "r"
    assert agent.action_probabilities([new, first]).sum(axis=1) == pytest.approx(1)
    with pytest.raises(ValueError, match=r"is not in|needs observation="):
        agent.predict(None)

    later = ope.Log(["q", "s"], [5, 7], 0.5, [new] * 2)
    assert ope.evaluate(later, agent)["weighted"].value == 5
    assert agent.learn_from(later).predict([new, first], deterministic=True)[0].tolist() == ["s", "p"]


def test_an_observation_that_only_the_held_out_part_has():
    log = ope.Log([0, 1], [0, 1], 0.5, [0, 0], observation_space=gym.spaces.Discrete(2))
    agent = QLearning().learn_from(log)
    assert agent.predict(1, deterministic=True)[0] == 1
    with pytest.raises(ValueError, match="is not in"):
        agent.predict(2)


@pytest.mark.parametrize("name", ["QLearning", "OffPolicyMC", "EpsilonGreedy"])
def test_the_verdict_knows_what_an_agent_learnt_from(name, tmp_path):
    def read():
        rng = np.random.default_rng(0)
        return ope.Log(rng.integers(2, size=4000), rng.random(4000) < 0.3, 0.5, rng.integers(50, size=4000))

    getattr(mc_agents, name)().learn_from(read().split()[0]).save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent")
    train, held_out = read().split()
    for policy in (
        agent,
        agent.action_probabilities,
        lambda seen: agent.predict(seen, deterministic=True)[0],
    ):
        assert ope.evaluate(held_out, policy).trustworthy
        for log in (train, read(), read().split(seed=1)[1]):
            assert "learnt from episodes of this log" in ope.evaluate(log, policy).verdict
    assert ope.compare(train, agent).winner is None
