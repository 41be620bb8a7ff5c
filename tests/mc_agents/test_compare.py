import csv
import json
import os
import random
import subprocess
import sys
import threading
import time
from functools import cache, partial

import gymnasium as gym
import joblib
import numpy as np
import pytest
from scipy import stats
from support import Scripted, assert_within_errors, blackjack, chain, loops, stepped, stick_on_20

from gym_mc import FiniteMDPEnv, exact, tabulate
from mc_agents import MCUCB, UCB1, EpsilonGreedy, MCExploringStarts, MCPrediction, OnPolicyMC, QLearning
from mc_agents.experiments import compare, score
from mc_agents.experiments.fingerprint import fingerprint
from mc_agents.experiments.learners import factory_for

BLACKJACK = "BlackjackInfinite-v0"


@pytest.fixture
def sb3():
    return pytest.importorskip("stable_baselines3")


def assert_same_scores(one, other):
    assert list(one.scores) == list(other.scores)
    for label, scores in one.scores.items():
        np.testing.assert_array_equal(scores, other.scores[label])


def decaying(progress_remaining):
    return 0.05 + 0.5 * progress_remaining


def test_curves_are_exact_scores_of_what_one_learn_gives():
    result = compare(BLACKJACK, {"Q": QLearning(epsilon=decaying)}, 5000, seeds=[3, 7], points=4)
    alone = [QLearning(epsilon=decaying, seed=seed).learn(BLACKJACK, 5000) for seed in (3, 7)]
    assert result.timesteps.tolist() == [1250, 2500, 3750, 5000]
    assert result.scores["Q"].shape == (2, 4)
    assert result.scores["Q"][:, -1].tolist() == [exact.evaluate(BLACKJACK, a).mean_return for a in alone]
    assert (result.env_id, result.optimum) == (BLACKJACK, pytest.approx(-0.0431131, abs=1e-6))
    assert all(run.compiled and not run.sampled for run in result.runs["Q"])


@pytest.mark.parametrize("wrap", [lambda env: env, stepped], ids=["exact", "sampled"])
def test_the_number_of_points_does_not_change_what_is_learnt(wrap):
    agents = {"MC": OnPolicyMC(epsilon=decaying)}
    few, many = (compare(wrap(blackjack()), agents, 2000, 2, points=n, eval_episodes=50) for n in (2, 10))
    np.testing.assert_array_equal(few.scores["MC"], many.scores["MC"][:, [4, 9]])


def test_a_monte_carlo_agent_gets_no_steps_beyond_the_budget():
    made = []

    def factory(env, seed):
        made.append(OnPolicyMC(seed=seed))
        return made[-1]

    compare(chain(10), [factory], 25, seeds=1)
    assert (made[-1].num_timesteps, made[-1].num_episodes) == (25, 2)


def test_the_band_is_students_interval():
    result = compare(BLACKJACK, ["MCUCB"], 1000, seeds=4, points=2, confidence=0.9)
    scores = result.scores["MCUCB"]
    mean, low, high = result.band("MCUCB")
    np.testing.assert_allclose([low, high], stats.t.interval(0.9, 3, scores.mean(axis=0), stats.sem(scores)))
    np.testing.assert_allclose(mean, scores.mean(axis=0))
    assert "90% interval" in str(result)


def test_one_seed_has_no_interval():
    result = compare(BLACKJACK, "MCUCB", 3, seeds=1)
    assert result.timesteps.tolist() == [1, 2, 3]
    assert np.isnan(result.band("MCUCB")[1:]).all()
    assert "+/-" not in str(result)
    assert "nan" not in str(result)


def test_every_way_to_name_a_learner_gives_the_same_runs():
    trained = OnPolicyMC(seed=99).learn(BLACKJACK, 1000)
    learners = ["OnPolicyMC", OnPolicyMC, trained, lambda env, seed: OnPolicyMC(seed=seed)]
    scores = compare(BLACKJACK, dict(enumerate(learners)), 500, 2, points=2).scores
    assert all((each == scores["0"]).all() for each in scores.values())
    labels = compare(BLACKJACK, [OnPolicyMC(epsilon=0.3), partial(MCUCB, c=2), QLearning], 10, 1).scores
    assert list(labels) == ["OnPolicyMC epsilon=0.3", "MCUCB c=2", "QLearning"]


def test_default_agents_suit_the_environment_and_chosen_starts_are_marked():
    rows = str(compare(BLACKJACK, timesteps=100, seeds=1, points=1)).splitlines()
    assert {row.split(" *")[0] for row in rows if " * " in row} == {
        "MCExploringStarts",
        "MCExploringStarts starts=adaptive",
    }
    assert "Thompson" in compare("KArmedBandit-v0", timesteps=20, seeds=1, points=1).scores


def test_sampled_scores_agree_with_exact_ones():
    for env, policy, gamma in (blackjack(), stick_on_20, 1.0), (loops(5), [0.3, 0.7], 0.8):
        found = score(stepped(env), policy, 3000, gamma=gamma)
        assert (found.method, found.cut, found.episodes) == ("sampled", False, 3000)
        assert_within_errors(
            found.mean_return, score(env, policy, gamma=gamma).mean_return, found.standard_error
        )


@pytest.mark.parametrize("wrap", [lambda env: env, stepped], ids=["exact", "sampled"])
def test_a_policy_that_never_ends_is_cut_and_marked(wrap):
    env = wrap(gym.make("CliffWalking-v1"))
    result = compare(env, ["QLearning"], 1, seeds=1, eval_episodes=2, eval_max_steps=50)
    assert result.scores["QLearning"][0, 0] in (-50, -5000)  # against a wall, or over the cliff each time
    assert "QLearning !" in str(result)


def test_a_bandit_is_scored_on_its_greedy_arm_and_its_regret():
    env = gym.make("KArmedBandit-v0", means=[0.0, 1.0, 0.25], sigma=0.0)
    result = compare(env, {"UCB1": UCB1(c=1)}, 3, seeds=1)
    assert (result.scores["UCB1"][0, -1], result.regret["UCB1"][0, -1], result.optimum) == (1, 1.75, 1)
    assert "Regret" in str(result)


def test_regret_is_left_out_where_pulls_go_uncounted():
    result = compare(
        gym.make("KArmedBandit-v0", horizon=50), {"OnPolicyMC": OnPolicyMC(textbook=True)}, 100, 1
    )
    assert np.isnan(result.regret["OnPolicyMC"]).all()


def test_a_drifting_bandit_is_scored_on_its_arms_as_they_stand():
    env = gym.make("KArmedBandit-v0", drift=0.1)
    result = compare(env, {"a": EpsilonGreedy(step_size=0.1)}, 2000, seeds=[4], points=3)
    agent = EpsilonGreedy(step_size=0.1, seed=4).learn(env, 2000)
    assert result.scores["a"][0, -1] == env.unwrapped.means[agent.predict(0, deterministic=True)[0]]
    assert result.optimum is None


def test_all_runs_face_the_same_randomly_drawn_arms():
    env = gym.make("KArmedBandit-v0", arm_seed=None, sigma=0.0)
    assert (compare(env, ["UCB1"], 100, 3, points=1).scores["UCB1"] == env.unwrapped.means.max()).all()


def test_seconds_leave_out_scoring():
    class SlowToAsk(OnPolicyMC):
        def predict(self, *arguments, **options):
            time.sleep(0.3)
            return super().predict(*arguments, **options)

    seconds = compare(BLACKJACK, [SlowToAsk], 100, 1, points=2).seconds["SlowToAsk"][0]
    assert 0 < seconds[0] < seconds[1] < 0.3


def test_csv_has_every_point_and_no_formulas(tmp_path):
    result = compare(BLACKJACK, {"=1+1": MCUCB, "[/b], ε": MCExploringStarts}, 100, 2, points=3)
    result.to_csv(tmp_path / "new" / "curves.csv")
    rows = list(csv.DictReader((tmp_path / "new" / "curves.csv").read_text("utf-8").splitlines()))
    assert [row["agent"] for row in rows] == ["'=1+1"] * 6 + ["[/b], ε"] * 6
    assert [float(row["score"]) for row in rows[:6]] == result.scores["=1+1"].ravel().tolist()
    assert [rows[-1][key] for key in ("seed", "timesteps", "chosen_starts")] == ["1", "100", "True"]
    assert "[/b], ε *" in str(result)


def test_the_plot_draws_the_mean():
    from matplotlib.figure import Figure

    result, ax = compare(BLACKJACK, ["MCUCB"], 100, 2, points=3), Figure().add_subplot()
    assert result.plot(ax) is ax.figure
    np.testing.assert_allclose(ax.lines[0].get_ydata(), result.band("MCUCB")[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agents": ["MCUBC"]}, "no agent 'MCUBC'"),
        ({"agents": ["MCUCB", MCUCB]}, "label 'MCUCB'"),
        ({"agents": []}, "no agents"),
        ({"agents": [3]}, "from this int"),
        ({"agents": [lambda env, seed: None]}, "must return an agent"),
        ({"agents": [MCPrediction(stick_on_20)]}, "learns no policy"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"seeds": 0}, "seeds must be"),
        ({"timesteps": 0}, "timesteps must be"),
        ({"confidence": 95}, "confidence must be"),
        ({"gamma": 2}, "gamma must be"),
        ({"env": "CartPole-v1"}, "DiscretizeObservation"),
        ({"env": 3}, "Expected an id"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(**{"env": BLACKJACK, "agents": ["MCUCB"], "timesteps": 1e15} | arguments)


def test_a_later_agents_fault_or_a_bad_folder_is_found_before_any_run(tmp_path):
    with pytest.raises(ValueError, match="epsilon"):
        compare(BLACKJACK, [MCUCB, partial(OnPolicyMC, epsilon=2)], 1e15)
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="Cannot write"):
        compare(BLACKJACK, [MCUCB], 1e15, output=tmp_path / "file")


def test_finished_runs_survive_a_crash_and_are_not_repeated(tmp_path):
    def crashing(env, seed):
        return OnPolicyMC(seed=seed) if seed == 0 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        compare(BLACKJACK, [MCUCB, crashing], 500, 2, points=2, output=tmp_path)
    kept = [json.loads(path.read_text()) for path in tmp_path.iterdir()]
    assert sorted((run["label"], run["seed"]) for run in kept) == [
        ("MCUCB", 0),
        ("MCUCB", 1),
        ("crashing", 0),
    ]
    resumed = compare(BLACKJACK, {"renamed": MCUCB}, 500, 3, points=2, output=tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    assert resumed.runs["renamed"][1].seconds in [run["run"]["seconds"] for run in kept]
    assert_same_scores(resumed, compare(BLACKJACK, {"renamed": MCUCB}, 500, 3, points=2))


@pytest.mark.parametrize("damage", [b"", b"[]", b"\x80\x04", b'{"run": {"scores": [1]}}'])
def test_a_damaged_run_is_made_again(tmp_path, damage):
    run = partial(compare, BLACKJACK, [MCUCB], 200, 1, points=1, output=tmp_path)
    first = run()
    next(tmp_path.iterdir()).write_bytes(damage)
    assert_same_scores(run(), first)


def test_a_run_with_other_settings_is_never_reused(tmp_path):
    def fixed(epsilon):
        return lambda progress_remaining: epsilon

    def from_file(env, seed):
        return OnPolicyMC(epsilon=float(path.read_text()), seed=seed)

    path, folder = tmp_path / "epsilon.txt", tmp_path / "runs"
    base = {"env": BLACKJACK, "agents": {"a": OnPolicyMC}, "timesteps": 100, "seeds": [0], "points": 2}
    agents = [
        OnPolicyMC(epsilon=rate) for rate in (0.2, lambda p: p, lambda p: p / 2, fixed(0.2), fixed(0.3))
    ]
    changes = [
        *({}, {"seeds": [1]}, {"timesteps": 200}, {"points": 1}, {"gamma": 0.9}, {"eval_episodes": 7}),
        *({"env": blackjack(natural=True)}, {"env": blackjack(max_episode_steps=1)}),
        *({"agents": {"a": agent}} for agent in agents),
    ]
    for change in changes * 2:
        compare(**base | change, output=folder)
    for text in ("0.2", "0.3"):
        path.write_text(text)
        compare(**base | {"agents": {"a": from_file}}, output=folder)
    assert len(list(folder.iterdir())) == len(changes) + 2


def test_the_fingerprint_follows_a_users_code():
    source = """
RATE = {rate}
@cache
def helper(): return [RATE * {factor} for _ in range(1)] or helper()
class Schedule:
    @property
    def floor(self): return {floor}
    def __call__(self, progress): return helper()[0] + self.floor
"""

    def hashed(**numbers):
        names = {"__name__": "experiment", "cache": cache}
        exec(source.format(**{"rate": 1, "factor": 2, "floor": 3} | numbers), names)
        return fingerprint(names["Schedule"]())

    assert hashed() == hashed()
    assert len({hashed(), hashed(rate=5), hashed(factor=5), hashed(floor=5)}) == 4
    with pytest.raises(TypeError, match="cannot be kept"):
        fingerprint(threading.Lock())


def test_another_process_reuses_runs_without_loading_torch(tmp_path):
    script = """
import sys
from mc_agents import OnPolicyMC, experiments
agents = ["MCUCB", OnPolicyMC(epsilon=lambda progress: {epsilon})]
for env in "BlackjackInfinite-v0", "FrozenLake-v1":
    print(experiments.compare(env, agents, 100, 1, points=1, output=sys.argv[1]))
assert "torch" not in sys.modules
"""
    for epsilon in "0.2", "0.3":
        subprocess.run([sys.executable, "-c", script.format(epsilon=epsilon), tmp_path], check=True)
    assert len(list(tmp_path.iterdir())) == 6


def test_an_environment_that_cannot_be_copied_can_be_made_by_a_function():
    def make_env():
        env = Scripted([1.0, 2.0])
        env.lock = threading.Lock()
        return env

    with pytest.raises(TypeError, match="Give a function"):
        compare(make_env(), ["QLearning"], 10)
    assert compare(make_env, ["QLearning"], 10, 1, points=1).scores["QLearning"].tolist() == [[3.0]]


MIXED = {"MC": OnPolicyMC(epsilon=lambda progress: 0.1 + progress / 2), "starts": MCExploringStarts}


def test_worker_processes_give_the_same_result():
    run = partial(compare, BLACKJACK, MIXED, 2000, 3, points=2)
    assert_same_scores(run(n_jobs=2), run())


def test_a_dask_cluster_gives_the_same_result(tmp_path):
    distributed = pytest.importorskip("distributed")
    run = partial(compare, BLACKJACK, MIXED, 2000, 3, points=2)
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        spread = run(output=tmp_path)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(executed) == 2
    assert sum(executed.values()) >= 6
    assert len(list(tmp_path.iterdir())) == 6
    assert_same_scores(spread, run())


def test_ppo_is_scored_on_whole_rollouts_within_each_point(sb3):
    factory = partial(sb3.PPO, "MlpPolicy", n_steps=64, n_epochs=2, device="cpu")
    scores = compare(BLACKJACK, {"PPO": factory}, 160, [1], points=5).scores["PPO"][0]
    alone = [factory(env=blackjack(), seed=1).learn(steps) for steps in (0, 64, 128)]
    untrained, once, twice = (exact.evaluate(BLACKJACK, model).mean_return for model in alone)
    assert len({untrained, once, twice}) == 3
    assert scores.tolist() == [untrained, once, once, twice, twice]


def test_dqns_schedule_spans_the_whole_budget(sb3):
    result = compare(BLACKJACK, [sb3.DQN], 400, [2], points=4)
    alone = sb3.DQN("MlpPolicy", blackjack(), seed=2, device="cpu").learn(400)
    assert result.scores["DQN"][0, -1] == exact.evaluate(BLACKJACK, alone).mean_return


def test_sb3_has_a_regret_and_its_runs_are_kept(sb3, tmp_path):
    env = gym.make("KArmedBandit-v0", means=[0.0, 1.0])
    first, again = (compare(env, ["A2C"], 52, 1, points=2, output=tmp_path) for _ in range(2))
    infos = []
    sb3.A2C("MlpPolicy", env, seed=0, device="cpu").learn(
        52, lambda local, _: infos.extend(local["infos"]) or True
    )
    regret = np.cumsum([info["regret"] for info in infos])
    assert first.regret["A2C"].tolist() == [[regret[25], regret[51]]]
    assert first.runs == again.runs


def test_sb3_gives_the_same_result_in_threads(sb3):
    run = partial(compare, BLACKJACK, ["A2C"], 100, 3, points=2)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        threaded = run()
    assert_same_scores(threaded, run())


def test_sb3_learns_where_there_is_no_model_and_refuses_clearly(sb3):
    result = compare("CartPole-v1", ["A2C"], 20, 1, points=1, eval_episodes=2)
    assert 8 <= result.scores["A2C"][0, 0] <= 500
    assert "sampled" in str(result)
    with pytest.raises(ValueError, match="SAC cannot learn here"):
        compare(BLACKJACK, ["SAC"])
    with pytest.raises(TypeError, match="fresh learner"):
        compare(BLACKJACK, [sb3.A2C("MlpPolicy", blackjack(), device="cpu")])


def now_or_later():
    """1 at once, or 2 after two more steps: the better choice depends on the discount."""
    table = {
        "start": {"now": [(1.0, "end", 1.0, True)], "later": [(1.0, "wait", 0.0, False)]},
        "wait": {"later": [(1.0, "last", 0.0, False)]},
        "last": {"later": [(1.0, "end", 2.0, True)]},
        "end": {},
    }
    return FiniteMDPEnv(table, {"start": 1.0})


def test_learners_train_with_the_discount_of_the_scores_unless_given_their_own():
    agents = {
        "name": "QLearning",
        "agent": QLearning(epsilon=0.3),
        "function": lambda env, seed: QLearning(seed=seed),
        "own": QLearning(gamma=1, epsilon=0.3),
    }
    result = compare(now_or_later(), agents, 2000, 1, points=1, gamma=0.5)
    assert [scores[0, 0] for scores in result.scores.values()] == [1, 1, 1, 0.5]


def test_sb3_trains_with_that_discount_too(sb3):
    made = []

    def factory(env, seed):
        made.append(sb3.A2C("MlpPolicy", env, seed=seed, device="cpu"))
        return made[-1]

    agents = {"function": factory, "name": "DQN", "own": partial(sb3.A2C, "MlpPolicy", gamma=0.99)}
    result = compare(BLACKJACK, agents, 5, 1, points=1, gamma=0.5)
    assert (made[-1].gamma, made[-1].rollout_buffer.gamma) == (0.5, 0.5)
    assert [each["gamma"] for each in result.parameters.values()] == [0.5, 0.5, 0.99]


def test_the_multiprocessing_backend_gives_the_same_result(tmp_path):
    run = partial(compare, BLACKJACK, MIXED, 2000, 3, points=2)
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        spread = run(output=tmp_path)
    assert len(list(tmp_path.iterdir())) == 6
    assert_same_scores(spread, run())


def test_a_random_map_is_the_same_for_every_run_and_its_optimum():
    maps = []

    def make_env():
        maps.append(gym.make("FrozenLake-v1", map_name=None))
        return maps[-1]

    compare(make_env, ["QLearning"], 10, 2, points=1)
    assert len(maps) > 1
    assert len({env.unwrapped.desc.tobytes() for env in maps}) == 1
    assert np.random.default_rng().random() != np.random.default_rng().random()


def test_runs_repeat_where_the_environment_uses_the_global_generators():
    env, before = gym.wrappers.TransformReward(chain(2), lambda _: random.random()), random.getstate()
    few, many = (compare(env, ["QLearning"], 40, 2, points=n, eval_episodes=5) for n in (1, 4))
    assert few.summary("QLearning", "earned") == pytest.approx(many.summary("QLearning", "earned"))
    assert few.scores["QLearning"][0, 0] != few.scores["QLearning"][1, 0]
    assert random.getstate() == before


def test_earned_is_the_mean_return_of_the_episodes_between_points():
    env = gym.wrappers.RecordEpisodeStatistics(blackjack(), buffer_length=6000)
    QLearning(seed=0).learn(env, total_episodes=6000)
    result = compare(BLACKJACK, ["QLearning"], seeds=1, episodes=6000, points=3)
    np.testing.assert_allclose(
        result.earned["QLearning"][0], np.reshape(env.return_queue, (3, -1)).mean(axis=1)
    )
    assert result.summary("QLearning", "earned")[0] == pytest.approx(np.mean(env.return_queue))
    assert result.timesteps[-1] == sum(env.length_queue)
    assert "6,000 episodes" in str(result)


def test_sb3_earns_too_and_no_ended_episode_is_no_figure(sb3):
    result = compare(chain(4, last_reward=3.0), ["A2C", "QLearning"], 8, 1, points=4)
    for earned in result.earned.values():
        np.testing.assert_array_equal(earned, [[np.nan, 3, np.nan, 3]])


def test_a_sweep_keeps_its_parameters(tmp_path):
    agents = [
        QLearning(epsilon=rate, step_size=size) for rate in np.linspace(0.1, 0.3, 3) for size in (0.5, 1)
    ]
    result = compare(BLACKJACK, agents, 100, 2, points=1)
    assert sorted(result.varying) == ["epsilon", "step_size"]
    result.to_csv(tmp_path / "sweep.csv")
    rows = list(csv.DictReader((tmp_path / "sweep.csv").read_text().splitlines()))
    assert [row["epsilon"] for row in rows[::4]] == ["0.1", "0.2", "0.3"]
    part = result.select("QLearning", epsilon=[0.1, 0.1 + 0.2], step_size=1)
    assert list(part.scores) == ["QLearning step_size=1 epsilon=0.1", "QLearning step_size=1 epsilon=0.3"]
    (line, _) = part.plot(against="epsilon").axes[0].lines
    assert line.get_xydata().T.tolist() == [[0.1, 0.3], [each.mean() for each in part.scores.values()]]
    for wrong, message in (
        ({"epsilon": 0.4}, "one of 0.1, 0.2, 0.3"),
        ({"alpha": 1}, "no.* parameter 'alpha'"),
    ):
        with pytest.raises(ValueError, match=f"(?i){message}"):
            result.select(**wrong)


def test_a_label_keeps_a_default_that_the_sweep_varies():
    labels = compare("KArmedBandit-v0", [EpsilonGreedy(epsilon=rate) for rate in (0.1, 0.2)], 10, 1).scores
    assert list(labels) == ["EpsilonGreedy epsilon=0.1", "EpsilonGreedy epsilon=0.2"]


def test_a_run_in_the_first_format_is_made_again(tmp_path):
    run = partial(compare, BLACKJACK, ["QLearning"], 200, 1, points=1, output=tmp_path)
    first, (path,) = run(), tmp_path.iterdir()
    old = {"scores": [9.0], "regret": [0.0], "seconds": [1.0]}
    path.write_text(json.dumps({"format": "gym-mc run", "version": 1, "key": path.stem, "run": old}))
    assert_same_scores(run(), first)


def test_a_set_in_a_users_code_has_one_fingerprint_in_every_process():
    script = "from mc_agents.experiments.fingerprint import fingerprint as f; print(f(lambda x: x in {%s}))"
    command = [sys.executable, "-c", script % ", ".join(map(repr, "abcdefgh"))]
    assert len({subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": n}) for n in "12"}) == 1


@pytest.mark.parametrize("wrap", [lambda env: env, stepped], ids=["model", "stepped"])
def test_maskable_ppo_and_our_agents_are_trained_and_scored_with_masks(sb3, wrap):
    pytest.importorskip("sb3_contrib")
    agents = {"PPO": factory_for("MaskablePPO", n_steps=64, n_epochs=1), "Q": QLearning}
    result = compare(
        wrap(gym.make("Taxi-v4", max_episode_steps=20)), agents, 65, 1, points=1, eval_episodes=5
    )
    for label in agents:  # only an action that the mask forbids costs more than 1
        assert min(result.scores[label][0, 0], result.earned[label][0, 0]) >= -20 - 1e-9


def test_the_interval_on_a_shoe_covers_the_truth():
    shoe, policy = gym.make("BlackjackCasino-v0", decks=1), exact.solve("BlackjackCasino-v0")
    truth = score(shoe, policy, 5_000_000, seed=100).mean_return
    intervals = [score(shoe, policy, 10_000, seed=seed).interval for seed in range(100)]
    assert 88 <= sum(low < truth < high for low, high in intervals) < 100


def test_compare_runs_on_a_shoe_and_on_a_tabulated_environment():
    (run,) = compare(gym.make("BlackjackCasino-v0", decks=2), ["QLearning"], 100_000, 1, points=1).runs[
        "QLearning"
    ]
    assert run.compiled
    assert run.sampled
    assert -0.1 < run.scores[0] < 0.02
    (run,) = compare(tabulate(stepped(chain(3))), ["QLearning"], 10, 1, points=1).runs["QLearning"]
    assert (run.compiled, run.sampled, run.scores) == (True, False, [1])


def test_a_policy_that_never_ends_is_played_up_to_the_default_cut():
    found = score("CliffWalking-v1", [0, 0, 0, 1])
    assert (found.mean_return, found.cut) == (-100_000, True)


def test_a_contextual_bandit_is_scored_on_its_mean_rewards():
    linear = gym.make("ContextualBandit-v0", weights=[[1.0], [-1.0]])
    best = score(linear, lambda context: int(context[0] < 0), 5000)
    assert_within_errors(best.mean_return, np.sqrt(2 / np.pi), best.standard_error)
    table = gym.make("ContextualBandit-v0", features=[[0.0], [1.0], [1.0], [1.0]], labels=list("abbb"))
    assert score(table, [0.0, 1.0])[:3] == (0.75, 0, "exact")
    result = compare(table, ["LinUCB"], 300, 1, points=1)
    assert (result.scores["LinUCB"][0, 0], result.optimum) == (1, 1)
    assert result.regret["LinUCB"][0, 0] == pytest.approx(300 * (1 - result.earned["LinUCB"][0, 0]))


def test_a_tabulated_environment_keeps_its_name():
    assert compare(tabulate("FrozenLake-v1"), [QLearning()], 10, 1).env_id == "FrozenLake-v1"
