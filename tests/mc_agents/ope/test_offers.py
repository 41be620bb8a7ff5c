import numpy as np
import pytest

from gym_mc.spaces import Labels
from mc_agents import EpsilonGreedy, ope

ITEMS = Labels(["tea", "cake", "soup"])


def shop(n=6000, seed=0):
    """Cake pays 2, soup 1 and tea nothing. Cake is in stock on half the days."""
    rng = np.random.default_rng(seed)
    offered = np.ones((n, 3), bool)
    offered[:, 1] = np.arange(n) % 2
    codes = (rng.random((n, 3)) * offered).argmax(axis=1)
    columns = np.array(ITEMS.labels)[codes], np.array([0, 2, 1])[codes], 1 / offered.sum(axis=1)
    return ope.Log(*columns, offered=offered, action_space=ITEMS)


def test_targets_choose_among_what_was_offered():
    train, held_out = shop().split()
    for target, truth in (("uniform", 0.75), (EpsilonGreedy().learn_from(train), 1.5), ({"soup": 1.0}, 1)):
        report = ope.evaluate(held_out, target)
        assert report.trustworthy and report.value == pytest.approx(truth, abs=0.06)
    with pytest.raises(ValueError, match=r"Row 0 .*none of the actions offered"):
        ope.evaluate(shop(), {"cake": 1.0})


def test_an_agent_that_knows_other_actions_in_another_order():
    agent = EpsilonGreedy().learn_from(ope.Log(["soup", "cake", "pie"], [1, 2, 3], 1 / 3))
    assert ope.evaluate(shop(), agent).value == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offered": [[1, 1, 1]]}, "action_space="),
        ({"offered": [[1, 1]], "action_space": ITEMS}, "3 values"),
        ({"offered": [[1, 1, 1]] * 2, "action_space": ITEMS}, "2 rows of offered"),
        ({"offered": [[0, 1, 1]], "action_space": ITEMS}, "not among those offered"),
    ],
)
def test_offers_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ope.Log(["tea"], [0], [0.5], **options)
