import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import mc_agents
from mc_agents.cli.ope import ope

LOG = "arm,[b]Click,p,new\n0,1,0.5,0.8\n1,0,0.5,0.2\n1,1,0.5,0.2\n"
COLUMNS = ["--action", "arm", "--reward", "[b]Click", "--propensity", "p"]


@pytest.fixture
def run(tmp_path):
    app = typer.Typer()
    app.command()(ope)
    (tmp_path / "log.csv").write_text(LOG)
    arguments = [str(tmp_path / "log.csv"), *COLUMNS]
    return lambda *more: CliRunner().invoke(app, [*arguments, *more], catch_exceptions=False).stdout


def weighted(output):
    return json.loads(output)["estimates"]["weighted"]["value"]


def test_the_default_target_is_uniform(run):
    assert "0.666667" in run() and "cannot be trusted" in run()


def test_a_column_as_the_target(run):
    output = run("--target", "new", "--return-bounds", "-1", "1", "--json")
    assert weighted(output) == pytest.approx(5 / 6)
    assert json.loads(output)["return_bounds"] == [-1, 1]


def test_a_saved_agent_as_the_target(run, tmp_path):
    agent = mc_agents.UCB1(n_arms=3)
    for arm, reward in enumerate([0.0, 1.0, 0.0]):
        agent.update(arm, reward)
    agent.save(tmp_path / "agent")
    assert weighted(run("--agent", str(tmp_path / "agent.zip"), "--json")) == 0.5


def test_two_targets_are_refused(run):
    with pytest.raises(ValueError, match="not both"):
        run("--agent", "agent.zip", "--target", "new")


def test_a_prediction_agent_stands_for_its_policy(run, tmp_path):
    (tmp_path / "log.csv").write_text(LOG.replace("\n0,", "\nz,").replace("\n1,", "\na,"))
    log = mc_agents.ope.Log(["z", "a"], [0, 0], [0.5, 0.5])
    mc_agents.OffPolicyMCPrediction({"z": 0.8, "a": 0.2}).learn_from(log).save(tmp_path / "agent")
    assert weighted(run("--agent", str(tmp_path / "agent.zip"), "--json")) == pytest.approx(5 / 6)


def test_an_agent_may_explore(run, tmp_path):
    agent = mc_agents.EpsilonGreedy(n_arms=2, epsilon=0.4)
    for arm, reward in enumerate([1.0, 0.0]):
        agent.update(arm, reward)
    agent.save(tmp_path / "agent")
    assert weighted(run("--agent", str(tmp_path / "agent"), "--stochastic", "--json")) == pytest.approx(5 / 6)
    with pytest.raises(ValueError, match="give --agent"):
        run("--stochastic")


def test_a_minari_folder_takes_no_columns(tmp_path):
    (tmp_path / "metadata.json").write_text("{}")
    with pytest.raises(ValueError, match="--reward names a column"):
        ope([tmp_path], reward="click")


@pytest.mark.parametrize(
    ("baseline", "value"), [("logged", 5 / 6 - 2 / 3), ("uniform", 5 / 6 - 2 / 3), ("new", 0)]
)
def test_a_baseline_makes_it_a_comparison(run, baseline, value):
    arguments = "--target", "new", "--baseline", baseline
    assert json.loads(run(*arguments, "--json"))["value"] == pytest.approx(value)
    assert "The comparison cannot be trusted" in run(*arguments)


def test_a_saved_baseline_and_a_regressor(run, tmp_path):
    rng = np.random.default_rng(0)
    arms, spend = rng.integers(2, size=400), rng.normal(size=400)
    rows = "".join(f"{arm},{10 * x + arm},0.5,{x}\n" for arm, x in zip(arms, spend, strict=True))
    (tmp_path / "log.csv").write_text("arm,[b]Click,p,spend\n" + rows)
    agent = mc_agents.UCB1(n_arms=2)
    agent.update([0, 1], [0.0, 1.0])
    agent.save(tmp_path / "agent")
    model = "--feature", "spend", "--regressor", "sklearn.linear_model:LinearRegression"
    answer = json.loads(run("--baseline", str(tmp_path / "agent"), *model, "--json"))
    assert answer["value"] == pytest.approx(-0.5) and answer["estimator"] == "doubly_robust"
