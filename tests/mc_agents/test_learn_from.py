import numpy as np
import pytest
from support import assert_within_errors, blackjack, leaning_to_stick, loops, snapshot, stick_on_20

from gym_mc import exact
from mc_agents import Agent, MCPrediction, OffPolicyMC, OffPolicyMCPrediction, ope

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
