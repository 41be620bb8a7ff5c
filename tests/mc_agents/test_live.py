import copy
import io
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import assert_within_errors, snapshot

from mc_agents import UCB1, Agent, EpsilonGreedy, GradientBandit, Thompson, ope

ARMS = ["red", "green", "blue"]
CHANCES = {"red": 0.2, "green": 0.6, "blue": 0.4}


def saved(agent):
    agent.save(file := io.BytesIO())
    return file


def reloaded(agent, **options):
    return Agent.load(saved(agent), **options)


def serve(agent, n, seed=0, observations=(None,)):
    rng, choices, rewards = np.random.default_rng(seed), [], []
    for request in range(n):
        choices.append(agent.choose(observations[request % len(observations)]))
        rewards.append(float(rng.random() < CHANCES.get(choices[-1].arm, 0.5)))
        agent.update(choices[-1], rewards[-1])
    return choices, rewards


@pytest.mark.parametrize("make", [Thompson, EpsilonGreedy, GradientBandit])
def test_propensities_are_true_among_the_arms_offered(make):
    agent, n = make(arms=ARMS, seed=0), 40_000
    serve(agent, 40)
    batch = agent.choose(among=["blue", "red"], size=n)
    assert set(batch.arm) == {"red", "blue"}
    for arm in ("red", "blue"):
        (propensity,) = set(batch.propensity[batch.arm == arm])
        assert_within_errors(
            np.mean(batch.arm == arm), propensity, np.sqrt(propensity * (1 - propensity) / n)
        )
    assert agent.choose(among=["red"]).propensity == 1
    assert agent.action_probabilities()[1] > 0


def test_each_request_of_a_batch_has_its_own_observation_and_arms():
    agent = UCB1(arms=ARMS, c=0, seed=0)
    agent.update(ARMS * 2, [3, 2, 1, 1, 2, 3], ["day"] * 3 + ["night"] * 3)
    assert agent.choose(["night", "day", "night"]).arm.tolist() == ["blue", "red", "blue"]
    batch = agent.choose(["day", "night"], among=[["green", "blue"], ["red"]])
    assert [(each.arm, each.observation) for each in batch] == [("green", "day"), ("red", "night")]


def test_a_removed_arm_is_never_chosen_and_still_learns():
    agent = Thompson(arms=ARMS, seed=0)
    late = agent.choose(among=["red"])
    agent.remove_arm("red")
    agent.update(late, 5.0)
    agent = reloaded(agent)
    assert agent.arms == ["green", "blue"]
    assert set(agent.choose(size=200).arm) == set(agent.choose(among=ARMS, size=200).arm) == {"green", "blue"}
    assert agent.predict(deterministic=True)[0] != "red"
    agent.add_arm("black")
    agent.add_arm("red")
    assert dict(zip(agent.arms, agent.action_values(), strict=True)) == {
        "green": 0,
        "blue": 0,
        "black": 0,
        "red": 5,
    }


def test_numbered_arms_can_change_too():
    agent = EpsilonGreedy(n_arms=2, epsilon=1, seed=0)
    agent.add_arm()
    assert reloaded(agent).n_arms == 3
    agent.remove_arm(0)
    assert set(reloaded(agent).choose(size=100).arm) == {1, 2}
    with pytest.raises(ValueError, match="0 has been removed"):
        agent.learn("KArmedBandit-v0", 10)


def test_labels_need_no_declaring():
    agent, labels = EpsilonGreedy(arms=ARMS, initial_value=7), [*range(1, 3000), "tablet", ("fr", 2)]
    agent.remove_arm("blue")
    for reward, label in enumerate(labels):
        agent.update("red", reward, label)
    twin = copy.deepcopy(reloaded(agent))
    assert twin.action_values(labels)[:, 0].tolist() == list(range(len(labels)))
    assert twin.action_values("new").tolist() == [7, 7, 7]
    assert twin.action_probabilities("newer").tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda agent: agent.update("pink", 1, "new"), "arm 'pink' is not in"),
        (lambda agent: agent.update(["red", "blue"], [1, np.nan], ["day", "new"]), "but got nan"),
        (lambda agent: agent.update(["red", "blue"], [1, 0], ["new"]), "batch of 2 cannot take 1"),
        (lambda agent: agent.update("red", 1), "needs observation="),
        (lambda agent: agent.choose("new", among=[]), "no arm to choose"),
        (lambda agent: agent.choose("new", among=["pink"]), "arm 'pink' is not in"),
        (lambda agent: agent.choose("new", among="red"), "must be a list"),
        (lambda agent: agent.choose([0.3, 1.7]), "Use LinUCB"),
        (lambda agent: agent.choose(np.nan), "must be a name"),
        (lambda agent: agent.add_arm("red"), "already has"),
        (lambda agent: agent.add_arm("pink", prior=(1, 1)), "needs rewards="),
        (lambda agent: agent.remove_arm("pink"), "is not in"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, message):
    agent = Thompson(arms=ARMS, seed=0)
    serve(agent, 20, observations=["day"])
    twin = copy.deepcopy(agent)
    with pytest.raises(ValueError, match=message):
        mistake(agent)
    assert (snapshot(agent), agent.arms) == (snapshot(twin), ARMS)
    assert agent.choose("day", size=30).arm.tolist() == twin.choose("day", size=30).arm.tolist()


def test_a_change_of_family_changes_the_rewards_allowed():
    agent = Thompson(arms=ARMS)
    agent.update("red", 0.5)
    agent.rewards = "bernoulli"
    with pytest.raises(ValueError, match="from 0 to 1"):
        agent.update("red", 2.0)


def test_beta_priors_worked_by_hand():
    agent = Thompson(arms=["a", "b"], rewards="bernoulli", prior={"a": (3, 1), "b": (0.5, 1)}, seed=0)
    # Beta(a, 1) beats Beta(b, 1) with probability a / (a + b).
    assert reloaded(agent).action_probabilities() == pytest.approx([6 / 7, 1 / 7], abs=1e-4)
    agent.add_arm("c", prior=(1.5, 1))
    agent.update("a", 1, "day")
    expected = np.array([4, 0.5, 1.5]) / 6
    assert reloaded(agent).action_probabilities("day") == pytest.approx(expected, abs=1e-4)
    drawn = agent.predict(["day"] * 20_000)[0]
    assert_within_errors([np.mean(drawn == arm) for arm in "abc"], expected, np.sqrt(expected / 20_000))


def test_gaussian_priors_worked_by_hand():
    agent = Thompson(n_arms=2, rewards="gaussian", sigma=2, prior=(0, 2))
    agent.update(0, 3.0)  # its posterior is N(1.5, 2)
    assert agent.action_probabilities()[0] == pytest.approx(stats.norm.cdf(1.5 / np.sqrt(6)), abs=1e-4)


@pytest.mark.parametrize("make", [EpsilonGreedy, UCB1])
def test_a_reward_counts_half_after_a_half_life(make):
    agent = make(n_arms=2, half_life=10)
    agent.update([0] + [1] * 9 + [0], [3.0] + [0.0] * 10)
    assert agent.action_values()[0] == pytest.approx(3 * 0.5 / 1.5)


def test_forgetting_follows_a_change_of_best_arm():
    agent, rng = Thompson(n_arms=2, rewards="bernoulli", half_life=500, seed=0), np.random.default_rng(0)
    for chances in [(0.6, 0.3)] * 200 + [(0.6, 0.9)] * 60:
        batch = agent.choose(size=50)
        agent.update(batch, rng.random(50) < np.take(chances, batch.arm))
    assert agent.action_probabilities()[1] > 0.9


def test_choices_make_a_log_that_warms_up_another_agent():
    agent = EpsilonGreedy(arms=ARMS, epsilon=0.6, seed=0)
    choices, rewards = serve(agent, 3000, observations=["day", "night"])
    log = agent.log(choices, rewards)
    assert log.propensities.tolist() == [choice.propensity for choice in choices]
    student = Thompson(arms=["green", "blue"]).learn_from(log)
    assert student.arms == ["green", "blue"]
    assert student.action_values("night")[:2] == pytest.approx(agent.action_values("night")[1:])
    assert ope.evaluate(log, student).value == pytest.approx(0.6, abs=0.04)


def test_a_log_knows_what_was_offered():
    agent = EpsilonGreedy(arms=ARMS)
    log = agent.log([agent.choose(among=["red"]), agent.choose(size=2)], [1.0, [0.0, 1.0]])
    assert log.offered.tolist() == [[True, False, False], [True] * 3, [True] * 3]


def test_loads_of_one_file_explore_differently_unless_seeded():
    file = saved(Thompson(n_arms=50, seed=0))
    assert len({tuple(Thompson.load(file).choose(size=9).arm) for _ in range(10)}) == 10
    assert len({tuple(Thompson.load(file, seed=1).choose(size=9).arm) for _ in range(3)}) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forked_workers_explore_differently():
    agent, context = Thompson(n_arms=50, seed=0), multiprocessing.get_context("fork")
    agent.choose()
    results = context.SimpleQueue()
    for _ in range(2):
        (child := context.Process(target=lambda: results.put(agent.choose(size=9).arm.tolist()))).start()
        child.join()
    assert results.get() != results.get()


@pytest.mark.parametrize(
    "agent",
    [Thompson(arms=ARMS, half_life=80), GradientBandit(arms=ARMS), EpsilonGreedy(arms=ARMS, step_size=0.2)],
    ids=repr,
)
def test_merging_equals_having_had_every_update(agent):
    serve(agent, 30)
    direct, first, second = (reloaded(agent) for _ in range(3))
    second.add_arm("black")
    one, two = serve(first, 50, 1, ["day"]), serve(second, 50, 2, ["night", "day"])
    first.remove_arm("red")
    agent.merge(saved(first), second).merge(first)
    more = serve(second, 10, 3, ["day"])
    agent.merge(second, second)
    direct.update(*one)
    direct.add_arm("black")
    direct.update(*two)
    direct.update(*more)
    assert (agent.arms, agent.num_timesteps) == ([*ARMS, "black"], 140)
    for accessor in "action_values", "action_probabilities", "standard_errors":
        np.testing.assert_array_equal(
            *(getattr(each, accessor)([0, "day", "night"]) for each in (agent, direct))
        )


def test_merging_refuses_to_lose_updates():
    base = UCB1(arms=ARMS)
    earlier, sound = reloaded(base), reloaded(base)
    serve(earlier, 5)
    serve(sound, 7)
    restarted = reloaded(earlier)
    serve(restarted, 3)
    with pytest.raises(ValueError, match="Worker 1 has learnt 5 rewards"):
        base.merge(sound, restarted)
    assert base.num_timesteps == 0
    assert base.merge(earlier, restarted).num_timesteps == 8
    with pytest.raises(ValueError, match="not an agent like"):
        base.merge(Thompson(arms=ARMS))


def test_threads_lose_no_update():
    agent, interval = Thompson(arms=ARMS), sys.getswitchinterval()

    def work(thread):
        for turn in range(10):
            agent.add_arm(arm := f"{thread}-{turn}")
            serve(agent, 30, observations=[turn, "shared"])
            agent.remove_arm(arm)
            saved(agent)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert agent.visit_counts([*range(10), "shared"]).sum() == 1200
    assert agent.arms == ARMS


@pytest.mark.parametrize("step_size", [None, 0.1])
@pytest.mark.parametrize("offset", [-100, 100])
def test_epsilon_greedy_gives_an_untried_arm_an_even_share_whatever_the_rewards_sign(offset, step_size):
    agent = EpsilonGreedy(arms=ARMS, epsilon=0.2, step_size=step_size, seed=0)
    agent.update(ARMS, np.add([0, 2, 1], offset))
    agent.add_arm("black")
    agent = reloaded(agent)
    np.testing.assert_allclose(agent.action_probabilities(), [0.0375, 0.6375, 0.0375, 0.2875])
    drawn = agent.predict([0] * 4000)[0] == "black"
    assert drawn.mean() == pytest.approx(0.2875, abs=0.03)
    agent.update("black", offset - 1)
    np.testing.assert_allclose(agent.action_probabilities(), [0.05, 0.85, 0.05, 0.05])


@pytest.mark.parametrize("initial_value", [0, -1])
def test_a_given_initial_value_is_an_untried_arms_estimate(initial_value):
    agent = reloaded(EpsilonGreedy(n_arms=2, epsilon=0, initial_value=initial_value))
    agent.update(0, -100)
    assert agent.action_probabilities().tolist() == [0, 1]


def test_merging_refuses_an_agent_that_was_made_separately():
    agent, other = Thompson(arms=ARMS), Thompson(arms=ARMS)
    agent.update(ARMS, [1, 0, 0])
    other.update("blue", 1)
    for worker in other, saved(other):
        with pytest.raises(ValueError, match="has learnt 1 rewards"):
            agent.merge(worker)


def test_workers_of_a_released_file_merge():
    agent, worker = (Agent.load(Path(__file__).parent / "saved/1/UCB1.zip") for _ in range(2))
    before = agent.visit_counts(0).sum()
    worker.update(0, 1.0, 0)
    assert agent.merge(worker).visit_counts(0).sum() == before + 1


@pytest.mark.parametrize("mask", [[True, False, True], np.array([0, 1, 1], np.int8), [False, True]])
def test_a_mask_is_not_taken_for_arms_0_and_1(mask):
    with pytest.raises(ValueError, match="is a mask"):
        Thompson(n_arms=len(mask)).choose(among=mask)
    assert Thompson(n_arms=2).choose(among=[1, 0]).among == [1, 0]
