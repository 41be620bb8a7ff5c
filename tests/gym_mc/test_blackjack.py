from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from gym_mc import BlackjackInfiniteEnv, exact
from gym_mc.envs.blackjack.model import final_hands, model_for
from gym_mc.envs.blackjack.rules import OBSERVATIONS, RANK_NAMES, RANK_VALUES, Rules, hand_of
from gym_mc.recognition import recognise

BOOK = Rules(sab=True, natural=False, dealer_hits_soft_17=False, auto_hit=True)


@pytest.mark.parametrize(
    ("sab", "natural", "player", "dealer", "reward"),
    [
        (True, False, (1, 10), (7, 7, 7), 1),
        (True, False, (1, 10), (1, 10), 0),
        (True, False, (7, 7, 7), (1, 10), 0),
        (False, False, (1, 10), (7, 7, 7), 0),
        (True, True, (1, 10), (7, 7, 7), 1.5),
        (False, True, (1, 10), (10, 10), 1.5),
        (True, True, (1, 5, 5), (10, 10), 1),
        (True, False, (10, 10, 2), (10, 6, 10), -1),
    ],
)
def test_payout(sab, natural, player, dealer, reward):
    assert Rules(sab, natural, False, True).payout(hand_of(*player), hand_of(*dealer)) == reward


@pytest.mark.parametrize(
    ("cards", "shown"), [((1, 10, 1), (12, False)), ((1, 2, 1), (14, True)), ((2, 9, 1), (12, False))]
)
def test_aces(cards, shown):
    assert hand_of(*cards)[:2] == shown


@given(st.lists(st.integers(1, 10), min_size=1, max_size=8))
def test_a_total_is_the_best_count_of_the_aces(cards):
    totals = [sum(cards) + 10 * elevens for elevens in range(cards.count(1) + 1)]
    assert hand_of(*cards).total == max((total for total in totals if total <= 21), default=totals[0])


def test_the_dealer_and_soft_totals():
    assert BOOK.dealer_hits(hand_of(2, 3, 1))
    assert not BOOK.dealer_hits(hand_of(2, 4, 1))
    casino = Rules(True, False, dealer_hits_soft_17=True, auto_hit=True)
    assert casino.dealer_hits(hand_of(2, 4, 1))
    assert not casino.dealer_hits(hand_of(10, 7))


def test_where_a_dealer_showing_six_ends():
    ends = Counter()
    for hand, probability in final_hands(hand_of(6), BOOK.dealer_hits).items():
        ends[min(hand.total, 22)] += probability
    expected = [0.165438, 0.106267, 0.106267, 0.101715, 0.097163, 0.423150]
    assert [ends[total] for total in range(17, 23)] == pytest.approx(expected, abs=1e-6)


def test_the_model_keeps_a_natural_apart_and_last():
    model = model_for(BOOK)
    states = np.flatnonzero(model.observation == OBSERVATIONS.index((21, 10, 1)))
    sticking = np.bincount(model.pair, model.probability * model.reward)[2 * states]
    assert sticking == pytest.approx([0.88858, 0.92308], abs=1e-5)


@pytest.mark.parametrize(("auto_hit", "count"), [(True, 200), (False, 280)])
def test_every_decision_is_a_possible_start(auto_hit, count):
    env = BlackjackInfiniteEnv(auto_hit=auto_hit, observation="tuple")
    observations = exact.solve(env).observations
    assert len(observations) == count
    assert [env.reset(options={"state": seen})[0] for seen in observations] == observations


@pytest.mark.parametrize("state", [(11, 2, 1), (22, 2, 0), (15, 0, 0), (3, 2, 0)])
def test_impossible_hands_are_refused(state):
    with pytest.raises(ValueError, match="no such hand"):
        BlackjackInfiniteEnv(auto_hit=False).reset(options={"state": state})


def test_a_low_start_needs_auto_hit_off():
    with pytest.raises(ValueError, match="auto_hit=False"):
        BlackjackInfiniteEnv().reset(options={"state": (8, 2, 0)})


@pytest.mark.parametrize("vector", [False, True])
def test_a_chosen_soft_21_is_a_natural_as_often_as_a_dealt_one(vector):
    n, start, model = 4000, {"state": (21, 2, 1)}, model_for(BOOK)
    drawn, natural = model.initial[model.observation == OBSERVATIONS.index(start["state"])]
    if vector:
        envs = gym.make_vec("BlackjackInfinite-v0", n, natural=True)
        envs.reset(seed=0, options=start)
        rewards = envs.step(np.zeros(n, int))[1].tolist()
    else:
        env, rewards = BlackjackInfiniteEnv(natural=True), []
        for seed in range(n):
            env.reset(seed=seed, options=start)
            rewards.append(env.step(0)[1])
    assert rewards.count(1.5) / n == pytest.approx(natural / (natural + drawn), abs=4 * 0.35 / n**0.5)


@pytest.mark.parametrize("settings", [{"sab": "no"}, {"observation": "dict"}, {"render_mode": "human"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be one of"):
        BlackjackInfiniteEnv(**settings)


def endings_in(model):
    """The probability of each final (observation, reward) when hitting below 17."""
    actions = OBSERVATIONS.elements(model.observation)[:, 0] < 17
    source = model.pair // 2
    taken = model.pair % 2 == actions[source]
    endings, mass = Counter(), model.initial
    while mass.any():
        flow = mass[source] * model.probability * taken
        for outcome in np.flatnonzero(flow * model.terminated):
            endings[model.observation[model.next_state[outcome]], model.reward[outcome]] += flow[outcome]
        mass = np.bincount(model.next_state, flow * ~model.terminated, model.n_states)
    return endings


@pytest.mark.parametrize(
    ("env_id", "settings", "episodes"),
    [
        ("BlackjackInfinite-v0", {}, 60_000),
        ("BlackjackInfinite-v0", {"sab": False, "natural": True, "auto_hit": False}, 60_000),
        ("BlackjackInfinite-v0", {"dealer_hits_soft_17": True, "natural": True}, 60_000),
        ("Blackjack-v1", {"sab": True, "natural": True}, 12_000),
        ("Blackjack-v1", {"sab": False, "natural": True}, 12_000),
    ],
)
def test_play_card_by_card_ends_as_the_model_says(env_id, settings, episodes):
    env = gym.make(env_id, **settings)
    env.reset(seed=0)
    counts = Counter()
    for _ in range(episodes):
        (seen, _), done = env.reset(), False
        while not done:
            seen, reward, done, _, _ = env.step(int(seen[0] < 17))
        counts[OBSERVATIONS.index(seen), reward] += 1
    endings = endings_in(recognise(env).model)
    assert counts.keys() <= endings.keys()
    assert chisquare([counts[key] for key in endings], episodes * np.array([*endings.values()])).pvalue > 1e-3


def test_gymnasiums_game_is_ours_without_auto_hit():
    ours = gym.make("BlackjackInfinite-v0", auto_hit=False)
    assert recognise(gym.make("Blackjack-v1")).model is recognise(ours).model


@pytest.mark.parametrize("bit_generator", [np.random.PCG64, np.random.MT19937])
def test_cards_are_fair_with_any_generator(bit_generator):
    env = BlackjackInfiniteEnv()
    env.np_random = np.random.Generator(bit_generator(0))
    counts = np.bincount([env.reset()[0][1] for _ in range(13_000)])[1:]
    assert chisquare(counts, [1000] * 9 + [4000]).pvalue > 1e-3


def test_editing_an_observation_does_not_affect_later_ones():
    env = BlackjackInfiniteEnv()
    env.reset(options={"state": (13, 2, 1)})[0][:] = 0
    assert env.reset(options={"state": (13, 2, 1)})[0].tolist() == [13, 2, 1]


def test_the_text_shows_the_cards_that_were_played():
    env = BlackjackInfiniteEnv(render_mode="ansi")
    for seed in range(100):
        (seen, _), done = env.reset(seed=seed), False
        assert "?" in env.render()
        while not done:
            seen, reward, done, _, _ = env.step(int(seen[0] < 17))
        *rows, result = env.render().splitlines()
        dealer, player = (
            [RANK_VALUES[RANK_NAMES.index(name)] for name in row.split("(")[0].split()[1:] if name != "?"]
            for row in rows
        )
        assert [hand_of(*player).total, dealer[0]] == seen[:2].tolist()
        assert float(result.split()[1]) == reward == BOOK.payout(hand_of(*player), hand_of(*dealer))
