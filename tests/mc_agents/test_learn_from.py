import numpy as np
import pytest
from support import assert_within_errors, blackjack, leaning_to_stick, loops, snapshot, stick_on_20

from gym_mc import exact
from mc_agents import Agent, MCPrediction, OffPolicyMC, OffPolicyMCPrediction, ope, plots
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
        lambda agent: agent.learn_from(hands(14)),
        lambda agent: ope.evaluate(hands(14), agent),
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
