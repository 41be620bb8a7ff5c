import copy
import pickle
from collections import Counter
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from gym_mc import BlackjackCasinoEnv, exact, rollouts
from gym_mc.envs.blackjack.rules import RANK_NAMES, RANK_VALUES
from gym_mc.envs.casino.rules import DOUBLE, HIT, SPLIT, STAND, SURRENDER

ID = "BlackjackCasino-v0"
CHANCES = {value: RANK_VALUES.count(value) / 13 for value in range(1, 11)}

house_rules = st.fixed_dictionaries(
    {
        "dealer_hits_soft_17": st.booleans(),
        "blackjack_pays": st.sampled_from([1, 1.2, 1.5, 2]),
        "double_after_split": st.booleans(),
        "max_hands": st.integers(1, 5),
        "surrender": st.booleans(),
    }
)


@cache
def basic_strategy():
    return exact.solve(ID)


def total(cards):
    return sum(cards) + 10 * (1 in cards and sum(cards) <= 11)


def reckless(observation):
    """Probabilities that reach every corner of the game, by splitting whenever they can."""
    return [0.02, 0.01, 0.01, 0.959, 0.001] if observation[0] > 11 else [0.001, 0.02, 0.02, 0.958, 0.001]


def play_round(env, rng, **reset):
    """The observations, rewards and infos of one reckless round, with no reward before the first step."""
    observation, info = env.reset(**reset)
    steps, done = [(observation, 0.0, info)], False
    while not done:
        chances = np.cumsum(reckless(observation) * info["action_mask"])
        observation, reward, done, _, info = env.step(int(chances.searchsorted(rng.random() * chances[-1])))
        steps.append((observation, reward, info))
    return steps


def table(env):
    """The card values and the remarks of each rendered hand, the dealer's first."""
    rows = [line.split(": ")[1].split("(") for line in env.render().splitlines() if "(" in line]
    values = dict(zip(RANK_NAMES, RANK_VALUES, strict=True))
    return [([values[name] for name in cards.split() if name != "?"], remarks) for cards, remarks in rows]


def by_recursion(dealer_hits_soft_17, blackjack_pays, double_after_split, max_hands, surrender):
    """The optimal return, from nothing that the package defines. A hand is (sum of cards, has an ace)."""

    def mean(value_of, without=None):
        chances = {card: chance for card, chance in CHANCES.items() if card != without}
        return sum(chance * value_of(card) for card, chance in chances.items()) / sum(chances.values())

    def points(hard, ace):
        return hard + 10 * (ace and hard <= 11)

    @cache
    def against(mine, hard, ace):
        his = points(hard, ace)
        if his < 17 or (dealer_hits_soft_17 and his == 17 != hard):
            return mean(lambda card: against(mine, hard + card, ace or card == 1))
        return 1 if his > 21 else np.sign(mine - his)

    @cache
    def stand(hard, ace, up):
        natural_with = {1: 10, 10: 1}.get(up)
        mine = points(hard, ace)
        return -1 if hard > 21 else mean(lambda card: against(mine, up + card, 1 in (up, card)), natural_with)

    @cache
    def best(hard, ace, up, may_double=False):
        if hard > 21:
            return -1
        hit = mean(lambda card: best(hard + card, ace or card == 1, up))
        double = 2 * mean(lambda card: stand(hard + card, ace or card == 1, up)) if may_double else -9
        return max(stand(hard, ace, up), hit, double)

    @cache
    def split(first, up, unplayed, hands):
        def dealt(card):
            if first == 1:
                return stand(1 + card, True, up) + split(first, up, unplayed - 1, hands)
            keep = best(first + card, card == 1, up, double_after_split) + split(
                first, up, unplayed - 1, hands
            )
            return (
                max(keep, split(first, up, unplayed + 1, hands + 1))
                if card == first and hands < max_hands
                else keep
            )

        return mean(dealt) if unplayed else 0

    def dealt(first, second, up):
        peek = {1: CHANCES[10], 10: CHANCES[1]}.get(up, 0)
        if total([first, second]) == 21:
            return (1 - peek) * blackjack_pays
        value = max(best(first + second, 1 in (first, second), up, True), -0.5 if surrender else -9)
        if first == second and max_hands > 1:
            value = max(value, split(first, up, 2, 2))
        return (1 - peek) * value - peek

    return mean(lambda first: mean(lambda second: mean(lambda up: dealt(first, second, up))))


@pytest.mark.parametrize(
    ("rules", "percent"),
    [
        ({}, -0.511734),
        ({"dealer_hits_soft_17": True}, -0.731096),
        ({"surrender": True}, -0.426223),
        ({"double_after_split": False}, -0.652538),
        ({"blackjack_pays": 1.2}, -1.864627),
        ({"max_hands": 2}, -0.570388),
    ],
)
def test_published_returns(rules, percent):
    assert 100 * exact.solve(gym.make(ID, **rules)).mean_return == pytest.approx(percent, abs=1e-6)


@pytest.mark.parametrize(
    ("cards", "up", "values"),
    [
        ((8, 8), 10, [-0.540430, -0.539826, -1.079653, -0.480686]),
        ((1, 1), 6, [-0.153699, 0.185954, 0.179748, 0.667380]),
        ((1, 7), 2, [0.121742, 0.062905, 0.119750]),
        ((9, 9), 7, [0.399554, -0.591144, -1.182288, 0.370004]),
    ],
)
def test_action_values_after_the_peek(cards, up, values):
    found = basic_strategy().action_values(BlackjackCasinoEnv().observation_of(cards, up))
    assert found[: len(values)] == pytest.approx(values, abs=1e-6)


@settings(max_examples=4, deadline=None)
@given(house_rules)
def test_any_mix_of_rules_agrees_with_a_plain_recursion(rules):
    assert exact.solve(gym.make(ID, **rules)).mean_return == pytest.approx(by_recursion(**rules), abs=1e-10)


@settings(max_examples=4, deadline=None)
@given(house_rules, st.sampled_from([None, 1, 6]), st.integers(0, 99))
def test_a_round_pays_exactly_what_the_cards_on_the_table_win(rules, decks, seed):
    env, rng = BlackjackCasinoEnv(decks, 1.0, render_mode="ansi", **rules), np.random.default_rng(seed)
    env.reset(seed=seed)
    for _ in range(400):
        rewards = [reward for _, reward, _ in play_round(env, rng)]
        (dealer, _), *hands = table(env)
        due, his, is_live = 0, total(dealer), False
        for cards, remarks in hands:
            mine, is_natural = total(cards), total(cards) == 21 and len(cards) == 2 and len(hands) == 1
            if his == 21 and len(dealer) == 2:
                due -= not is_natural
            elif is_natural or "surrendered" in remarks:
                due += rules["blackjack_pays"] if is_natural else -0.5
            else:
                won = -1 if mine > 21 else 1 if his > 21 else np.sign(mine - his)
                due, is_live = due + won * (1 + ("doubled" in remarks)), is_live or mine <= 21
        assert sum(rewards) == due
        assert len(hands) <= rules["max_hands"]
        assert his >= 17 if is_live else len(dealer) == 2


def test_rewards_give_nothing_away_before_the_dealer_plays():
    env = BlackjackCasinoEnv()
    start = (18, 6, 0, 1, env.splits.index((1, 8, 2)))
    rewards = set()
    for seed in range(30):
        env.reset(seed=seed, options={"state": start})
        rewards.add(env.step(STAND)[1])
    assert list(rewards) == [pytest.approx(0.283444, abs=1e-5)]


def test_returns_from_every_observation_agree_with_the_model():
    env = gym.make(ID, surrender=True, dealer_hits_soft_17=True)
    chunks = list(rollouts.play(env, reckless, 1_500_000, seed=0, keep_steps=True))
    lengths = np.concatenate([episodes.lengths for episodes, _ in chunks])
    seen, _, rewards, _ = map(np.concatenate, zip(*(steps for _, steps in chunks), strict=True))
    so_far = rewards.cumsum()
    returns = so_far[lengths.cumsum() - 1].repeat(lengths) - so_far + rewards
    counts = np.bincount(seen)
    common = np.flatnonzero(counts >= 100)
    means, squares = (np.bincount(seen, returns**power)[common] / counts[common] for power in (1, 2))
    observations = np.column_stack(np.unravel_index(common, env.observation_space.nvec))
    errors = means - exact.evaluate(env, reckless).state_value(observations)
    varies = squares - means**2 > 1e-6
    z = errors[varies] / np.sqrt((squares - means**2) / counts[common])[varies]
    assert np.count_nonzero(observations[varies, 4] > 3) > 500  # hands with others waiting
    assert abs(errors[~varies]).max() < 1e-6
    assert np.mean(z**2) == pytest.approx(1, abs=0.15)
    assert abs(z).max() < 5


def test_step_the_vector_env_and_compiled_play_deal_alike():
    env, rng = BlackjackCasinoEnv(), np.random.default_rng(0)
    env.reset(seed=0)
    stepped = [sum(reward for _, reward, _ in play_round(env, rng)) for _ in range(10_000)]
    compiled = np.concatenate([part.returns for part, _ in rollouts.play(env, reckless, 100_000, seed=0)])

    envs = gym.make_vec(ID, 20_000)
    observations, info = envs.reset(seed=0)
    together, playing = np.zeros(20_000), np.ones(20_000, bool)
    while playing.any():
        chances = np.where(observations[:, :1] > 11, reckless([12]), reckless([4])) * info["action_mask"]
        actions = (chances / rng.exponential(size=chances.shape)).argmax(axis=1)
        observations, rewards, ended, _, info = envs.step(actions)
        together += rewards * playing
        playing &= ~ended
    counts = [
        np.bincount((2 * np.clip(each, -3, 3) + 6).astype(int)) for each in (stepped, compiled, together)
    ]
    assert chi2_contingency(np.array(counts)[:, counts[1] > 0]).pvalue > 1e-3


def test_masks_follow_the_rules():
    def allowed(state, *actions, **rules):
        env = BlackjackCasinoEnv(**rules)
        info = env.reset(seed=1, options={"state": state})[1]
        for action in actions:
            info = env.step(action)[4]
        assert np.array_equal(info["action_mask"], env.action_masks())
        return np.flatnonzero(env.action_masks()).tolist()

    assert allowed((16, 10, 0, 2, 0), surrender=True) == [STAND, HIT, DOUBLE, SPLIT, SURRENDER]
    assert allowed((5, 10, 0, 1, 0)) == [STAND, HIT, DOUBLE]
    assert allowed((5, 10, 0, 1, 0), HIT, surrender=True) == [STAND, HIT]
    assert allowed((21, 10, 1, 1, 0)) == allowed((11, 0, 0, 1, 0)) == [STAND]
    assert allowed((4, 5, 0, 2, 0), SPLIT, max_hands=2, surrender=True) == [STAND, HIT, DOUBLE]
    assert allowed((4, 5, 0, 2, 0), SPLIT, max_hands=2, double_after_split=False) == [STAND, HIT]


@pytest.mark.parametrize(
    ("state", "action"), [((15, 9, 0, 1, 0), SPLIT), ((15, 9, 0, 0, 0), DOUBLE), ((11, 0, 0, 1, 0), DOUBLE)]
)
def test_an_action_that_is_not_allowed_stands(state, action):
    env = BlackjackCasinoEnv()
    env.reset(seed=0, options={"state": state})
    assert data_equivalence(copy.deepcopy(env).step(action), env.step(STAND), exact=True)


def test_every_decision_is_a_possible_start_and_can_be_shown():
    env, rng = BlackjackCasinoEnv(max_hands=3, render_mode="ansi"), np.random.default_rng(0)
    assert env.start_states == [tuple(each) for each in exact.solve(env).observations]
    for state in env.start_states[::53]:
        assert tuple(env.reset(seed=0, options={"state": state})[0]) == state
        assert total(table(env)[1][0]) == state[0]
        final = play_round(env, rng, options={"state": state})[-1][0]
        assert min(total(table(env)[-1][0]), 22) == final[0]


@pytest.mark.parametrize("penetration", [0, 0.5, 0.9])
def test_the_count_is_that_of_the_cards_seen_since_the_shuffle(penetration):
    env = BlackjackCasinoEnv(4, penetration, "hi-lo", render_mode="ansi")

    def true_count(cards):
        running = sum((2 <= card <= 6) - (card in (1, 10)) for card in cards)
        return np.clip(np.floor(running * 52 / (208 - len(cards)) + 0.5), -10, 10)

    earlier, shuffles = [], 0
    for round_number in range(500):
        if len(earlier) >= 208 * penetration - 0.5:
            earlier, shuffles = [], shuffles + 1
        (observation, info), done = env.reset(seed=None if round_number else 0), False
        while True:
            seen = earlier + [card for cards, _ in table(env) for card in cards]
            assert (observation[5] - 10, info["betting_count"]) == (true_count(seen), true_count(earlier))
            if done:
                break
            observation, _, done, _, info = env.step(
                SPLIT if observation[3] == 2 else int(observation[0] < 15)
            )
        earlier = seen
        assert all(number <= 16 * RANK_VALUES.count(card) for card, number in Counter(seen).items())
    assert shuffles > 10


def test_a_round_that_empties_the_shoe_goes_on_with_the_discards():
    env, rng = BlackjackCasinoEnv(1, 1.0, "hi-lo", render_mode="ansi"), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(1000):
        play_round(env, rng)
        assert max(Counter(env.render().split()).get(name, 0) for name in "AJQK") <= 4
        casino = env.world().data
        assert np.bincount(casino.cards).tolist() == [0] + [4] * 13
        assert casino.running_count[casino.shoe[0]] == casino.tags[casino.cards[casino.shoe[0] :]].sum()


def test_one_deck_off_the_top_favours_the_player():
    # Playing by the exact cards earns +0.18%, and by totals a little less. An infinite deck gives -0.51%.
    chunks = rollouts.play(gym.make(ID, decks=1, penetration=0), basic_strategy(), 10_000_000, seed=0)
    assert np.concatenate([part.returns for part, _ in chunks]).mean() == pytest.approx(0.0012, abs=0.0014)


@pytest.mark.parametrize("shoe", [{}, {"decks": 2, "count": "hi-lo"}])
def test_seeds_copies_and_checkers(shoe, recwarn):
    def rounds(env, **reset):
        rng = np.random.default_rng(0)
        return [play_round(env, rng, **reset), *(play_round(env, rng) for _ in range(40))]

    env = gym.make(ID, **shoe)
    assert data_equivalence(rounds(env, seed=1), rounds(env, seed=1), exact=True)
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    later = rounds(env)
    assert all(data_equivalence(later, rounds(twin), exact=True) for twin in twins)
    check_env(env.unwrapped)
    assert not recwarn.list


def test_a_shoe_refuses_what_needs_a_table():
    env = gym.make(ID, decks=6)
    with pytest.raises(exact.UnknownEnvironment, match="A shoe has no table"):
        exact.solve(env)
    with pytest.raises(ValueError, match="cannot start from a chosen hand"):
        env.reset(options={"state": (16, 10, 0, 1, 0)})


def test_vector_copies_have_a_shoe_each():
    observations, info = gym.make_vec(ID, 3, decks=1, count="hi-lo").reset(seed=5)
    assert np.array_equal(observations[2], gym.make(ID, decks=1, count="hi-lo").reset(seed=7)[0])
    assert info["action_mask"].shape == (3, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"decks": 0}, "decks must be"),
        ({"decks": 6, "penetration": 75}, "penetration must be"),
        ({"count": "hi-lo"}, "nothing to count"),
        ({"decks": 6, "count": "ko"}, "count must be"),
        ({"blackjack_pays": "3:2"}, "blackjack_pays must be"),
        ({"max_hands": 100}, "max_hands must be"),
        ({"surrender": "early"}, "surrender must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        BlackjackCasinoEnv(**arguments)


def test_ppo_trains_with_masks_and_without():
    ppo, masked = pytest.importorskip("stable_baselines3").PPO, pytest.importorskip("sb3_contrib").MaskablePPO
    for algorithm, shoe in ((ppo, {"decks": 2, "count": "hi-lo"}), (masked, {})):
        model = algorithm("MlpPolicy", gym.make(ID, **shoe), n_steps=64, n_epochs=1, seed=0, device="cpu")
        before = model.policy.parameters_to_vector()
        assert np.any(model.learn(64).policy.parameters_to_vector() != before)
    taken = model.rollout_buffer.actions.astype(int)
    assert np.take_along_axis(model.rollout_buffer.action_masks, taken, axis=1).all()


@pytest.mark.parametrize("max_hands", [1, 2, 3, 4])
def test_a_split_has_the_same_number_under_any_limit_of_hands(max_hands):
    fewer, more = (BlackjackCasinoEnv(max_hands=n).splits for n in (max_hands, max_hands + 1))
    assert fewer == more[: len(fewer)]
