import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from mc_agents import ope

N = 2000
# Action 1 pays the first feature and action 0 nothing, so the best policy earns the mean of max(x, 0).
BEST = 1 / np.sqrt(2 * np.pi)


def columns(seed=0, names=(0, 1)):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(N, 2))
    chances = np.where(features[:, 1] > 0, 0.7, 0.3)
    actions = (rng.random(N) < chances) * 1
    return {
        "actions": np.array(names)[actions],
        "rewards": actions * features[:, 0] + 3 * features[:, 1] + rng.normal(0, 0.1, N),
        "propensities": np.where(actions, chances, 1 - chances),
        "features": features,
    }


def best(features):
    return int(features[0] > 0)


def best_rows(features):
    return np.eye(2)[(features[:, 0] > 0) * 1]


def test_a_regressor_narrows_the_interval_and_keeps_its_coverage():
    logs = [ope.Log(**columns(seed)) for seed in range(40)]
    lifts = [ope.compare(log, best_rows, [1, 0], regressor=LinearRegression()) for log in logs]
    assert sum(low <= BEST <= high for low, high in (lift.interval for lift in lifts)) >= 36
    assert np.ptp(lifts[0].interval) < np.ptp(ope.compare(logs[0], best, [1, 0]).interval) / 2


def test_a_regressor_that_memorises_is_never_asked_about_its_own_rows():
    rng, tree = np.random.default_rng(0), DecisionTreeRegressor()
    log = ope.Log(rng.integers(2, size=N), rng.normal(size=N), 0.5, features=rng.normal(size=(N, 1)))
    report = ope.evaluate(log, [0, 1], regressor=tree)
    assert report.estimator == "weighted" and abs(report["doubly_robust"].value) < 4 * np.sqrt(3 / N)
    assert not hasattr(tree, "tree_")


def test_a_classifier_of_clicks_and_a_target_column():
    given = columns()
    clicks, matches = given["features"][:, 1] > 0, given["actions"] == 1
    log = ope.Log(**given | {"rewards": clicks}, target_probabilities=matches)
    report = ope.evaluate(log, regressor=LogisticRegression())
    assert report.estimator == "doubly_robust" and report.value == pytest.approx(clicks.mean(), abs=0.01)


@pytest.mark.parametrize("observations", [None, np.arange(N) % 3, np.array(["a", "b"] * (N // 2))])
def test_a_matrix_with_a_row_for_each_logged_row(observations):
    given = columns()
    matrix = best_rows(given.pop("features"))
    log = ope.Log(
        **given, observations=observations, target_probabilities=matrix[np.arange(N), given["actions"]]
    )
    for part in (log, log.split(0.3)[1]):
        for target in (matrix, ope.PerRow(matrix), ope.PerRow(log.target_probabilities)):
            assert ope.evaluate(part, target).interval == pytest.approx(ope.evaluate(part).interval)


def test_rows_follow_their_input_when_episodes_are_interleaved():
    rows = np.arange(6)
    log = ope.Log([0] * 6, rows, 1.0, episode_ids=rows % 2)
    assert ope.evaluate(log, ope.PerRow(1.0 * (rows % 2)))["weighted"].value == 1 + 3 + 5


def test_every_way_to_give_a_policy_of_features():
    given = columns(names=("wait", "act"))
    log, features = ope.Log(**given), given["features"]
    labels = np.where(features[:, 0] > 0, "act", "wait")
    classifier = DecisionTreeClassifier().fit(features, labels)
    expected = ope.evaluate(ope.Log(**columns()), best)["weighted"].value
    for target in (
        classifier,
        classifier.predict,
        classifier.predict_proba,
        lambda row: "act" if row[0] > 0 else "wait",
        lambda row: {"act" if row[0] > 0 else "wait": 1.0},
        ope.PerRow(best_rows, actions=["wait", "act"]),
        pd.DataFrame(best_rows(features), columns=["wait", "act"]),
    ):
        assert ope.evaluate(log, target)["weighted"].value == pytest.approx(expected)


def test_a_column_for_an_action_that_was_never_logged_is_a_gap():
    assert "such as the action 2" in ope.evaluate(ope.Log(**columns()), np.full((N, 3), 1 / 3)).verdict


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"observations": np.arange(N) // 2}, {}, "PerRow.*observation_space="),
        ({"observations": np.arange(N) % 2}, {"policy": np.full((N + 1, 2), 0.5)}, "PerRow"),
        ({}, {"policy": np.full((N - 1, 2), 0.5)}, "the log has 2,000 rows"),
        ({}, {"policy": np.full((N, 2), 0.6)}, "At row 0.*sum to 1"),
        ({}, {"policy": ope.PerRow(np.full((N, 2), 0.5), [0, 1, 2])}, "2 columns"),
        ({}, {"policy": lambda _, rng=np.random.default_rng(0): rng.integers(2)}, "not a draw"),  # noqa: B008
        ({"actions": ["a", "b"] * (N // 2)}, {}, "actions="),
        ({}, {"policy": pd.Series(np.full(N, 0.5))}, "PerRow"),
        ({}, {"policy": pd.DataFrame(np.full((N, 2), 0.5), columns=["p0", "p1"])}, "name no action"),
        ({"episode_ids": np.arange(N) % 7}, {}, "either order"),
        ({"features": None}, {"policy": ope.PerRow(best)}, "features="),
        ({"features": None}, {"regressor": LinearRegression()}, "features="),
        ({}, {"regressor": LinearRegression}, "fit and predict"),
    ],
)
def test_what_could_be_misread_is_refused(changes, options, message):
    with pytest.raises(ValueError, match=message):
        ope.evaluate(ope.Log(**columns() | changes), **{"policy": np.full((N, 2), 0.5)} | options)
