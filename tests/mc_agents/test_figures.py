"""The figures' lines against the book, whose values were read from its pictures by eye."""

import re
import subprocess
import sys
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest
import typer
from joblib import parallel_config
from support import assert_within_errors
from typer.testing import CliRunner

from gym_mc import exact
from mc_agents import plots
from mc_agents.cli.figures import figures
from mc_agents.figures import FIGURES

HANDS = [(total, card, ace) for total in range(12, 22) for card in range(1, 11) for ace in (0, 1)]
# The standard error of the difference between two sets of 2,000 runs, the book's and ours. The best arm's
# mean has a standard deviation of 0.6 over runs, and whether a run finds that arm one of at most 0.5.
REWARD_ERROR, SHARE_ERROR = 0.6 * np.sqrt(2 / 2000), 0.5 * np.sqrt(2 / 2000)


def lines_of(name, **sizes):
    return [line.get_xydata().T for line in FIGURES[name](**sizes).axes[0].lines]


def final(ax):
    return [line.get_ydata()[-20:].mean() for line in ax.lines]


@pytest.fixture
def surfaces(monkeypatch):
    """The values of `HANDS` in each pair of surfaces that a figure draws."""
    drawn, draw = [], plots.value_surfaces

    def record(source, ax):
        drawn.append(source.state_value(HANDS))
        return draw(source, ax)

    monkeypatch.setattr(plots, "value_surfaces", record)
    return drawn


def test_figure_2_2():
    rewards, shares = map(final, FIGURES["2.2"]().axes)
    assert_within_errors(rewards, [1.41, 1.31, 1.05], REWARD_ERROR)
    assert_within_errors(shares, [0.82, 0.54, 0.36], SHARE_ERROR)


@pytest.mark.parametrize(("name", "shares"), [("2.3", [0.86, 0.74]), ("2.5", [0.85, 0.74, 0.48, 0.28])])
def test_figures_2_3_and_2_5(name, shares):
    assert_within_errors(final(FIGURES[name]().axes[0]), shares, SHARE_ERROR)


def test_figure_2_4_spikes_at_step_11():
    (steps, ucb), (_, greedy) = lines_of("2.4")
    assert steps[ucb[:15].argmax()] == 11
    assert_within_errors(ucb[-20:].mean(), 1.48, REWARD_ERROR)
    assert ucb[100:].mean() > greedy[100:].mean()


def test_figure_2_6_peaks_where_the_book_does():
    lines = lines_of("2.6", runs=500)
    peaks = [parameters[rewards.argmax()] for parameters, rewards in lines]
    assert np.abs(np.log2(peaks) - np.log2([1 / 16, 1 / 4, 1 / 2, 1])).max() <= 1
    assert_within_errors(
        [rewards.max() for _, rewards in lines], [1.32, 1.38, 1.47, 1.44], 0.6 / np.sqrt(500)
    )


def test_figure_4_3_sweeps_up_to_the_values_of_bold_play_and_has_the_books_spikes():
    values, stakes = FIGURES["4.3"]().axes
    first, second, third, last, truth = (line.get_ydata() for line in values.lines)
    np.testing.assert_allclose(first[[48, 49, 73, 74]], [0, 0.4, 0.4, 0.64])
    assert [np.flatnonzero(sweep)[0] + 1 for sweep in (first, second, third)] == [50, 25, 13]
    np.testing.assert_allclose(truth[[24, 49, 74]], [0.16, 0.4, 0.64])
    np.testing.assert_allclose(last, truth, atol=1e-9)
    smallest = dict(stakes.lines[1].get_xydata())
    assert [smallest[capital] for capital in (12, 24, 25, 49, 50, 51, 75)] == [12, 1, 25, 1, 50, 1, 25]
    assert [51, 49] in stakes.lines[0].get_xydata().tolist()


def test_figure_5_1_closes_in_on_the_exact_values(surfaces):
    titles = [ax.get_title() for ax in FIGURES["5.1"]().axes[3:]]
    assert [title.split(", ")[1] for title in titles] == [
        "after 10,000 episodes",
        "after 500,000 episodes",
        "exact",
    ]
    early, late, truth = surfaces
    assert truth[HANDS.index((13, 2, 1))] == pytest.approx(-0.2772042)
    # The rarest hand, a soft 12, starts one episode in 13³. Returns vary by at most 1.
    assert_within_errors(late, truth, np.sqrt(13**3 / 500_000))
    assert np.std(early - truth) > 3 * np.std(late - truth)


@pytest.mark.parametrize("name", ["5.2", "on-policy", "off-policy"])
def test_control_figures_show_nearly_optimal_values_and_count_their_mistakes(name, surfaces):
    figure, optimal = FIGURES[name](episodes=10_000_000), exact.solve("BlackjackInfinite-v0")
    errors = surfaces[0] - optimal.state_value(HANDS)
    # No more than half of the rarest hand's episodes go to waste on the worse action.
    assert np.sqrt(np.mean(errors**2)) < np.sqrt(2 * 13**3 / 10_000_000)
    chart = figure.axes[2]
    drawn, best = (
        np.array([mesh.get_array() for mesh in ax.collections])
        for ax in (chart, plots.strategy_chart(optimal).axes[0])
    )
    assert len(chart.lines[0].get_xdata()) == np.sum(drawn != best) < 15
    assert "the optimum is −0.04311" in figure.get_suptitle()


def test_figure_5_3_has_the_known_errors():
    runs = 400
    (episodes, ordinary), (_, weighted) = lines_of("5.3", runs=runs, episodes=100)
    at = np.searchsorted(episodes, [1, 10, 100])
    # No squared error of the weighted estimate exceeds 1.28², which bounds its variance.
    expected = np.array([0.25, 0.55, 0.11])
    assert_within_errors(weighted[at], expected, np.sqrt(expected * (1.28**2 - expected) / runs), z=3)
    # ρ·G has a kurtosis near 125, so the square of a mean of 100 has a relative spread of 1.8.
    assert_within_errors(ordinary[-1], 10.156 / 100, 1.8 * 10.156 / 100 / np.sqrt(runs))


def test_figure_5_4_creeps_up_from_below_and_jumps():
    *runs, (_, truth) = lines_of("5.4", episodes=100_000)
    estimates = np.array([values for _, values in runs])
    np.testing.assert_allclose(truth, 1)
    assert len(np.unique(estimates[:, -1])) == 10
    # So many episodes show runs of up to about 12 lefts, which hold 1 - 0.9¹² = 0.72 of the value.
    assert 0.65 < np.median(estimates[:, -1]) < 1
    assert np.diff(estimates[:, runs[0][0] > 1000]).max() > 0.3


def test_every_car_drives_from_the_start_to_the_finish():
    left, right = FIGURES["racetrack"](timesteps=10_000_000).axes
    for ax, cars, start_row, finish_column, best in ((left, 3, 31, 16, 11.83), (right, 4, 29, 31, 8.91)):
        paths = [line.get_xydata().round() for line in ax.lines if line.get_marker() == "o"]
        assert [(path[0, 1], path[-1, 0]) for path in paths] == [(start_row, finish_column)] * cars
        learnt, optimum = map(float, re.findall(r"\d+\.\d+", ax.get_title()))
        assert best == optimum <= learnt < 1.5 * best


def test_example_6_2_has_td_ahead_of_monte_carlo():
    estimates, errors = ([line.get_ydata() for line in ax.lines] for ax in FIGURES["example-6.2"]().axes)
    assert sorted(abs(estimates[1] - estimates[0])) == pytest.approx([0, 0, 0, 0, 0.05])
    np.testing.assert_allclose(estimates[-1], np.arange(1, 6) / 6)
    td, monte_carlo = np.split(np.array(errors), [3])
    np.testing.assert_allclose(np.array(errors)[:, 0], np.sqrt(1 / 18))
    assert np.all(td[:, 10:].max(axis=0) < monte_carlo[:, 10:].min(axis=0) + 0.02)
    # A run's error varies by less than half its size.
    book = np.array([0.036, 0.054, 0.07, 0.095])
    assert_within_errors([*td[:, -1], monte_carlo[0, -1]], book, book / 2 / np.sqrt(100))


def test_example_6_5_finishes_episodes_ever_faster():
    curve, _, shortest = FIGURES["example-6.5"]().axes
    steps, episodes = curve.lines[0].get_xydata().T
    assert_within_errors(episodes[-1], 170, 11)  # the deviation between seeds
    assert np.all(np.diff(np.interp([0, 2000, 4000, 6000, 8000], steps, episodes), 2) > 0)
    assert 15 <= np.median(np.diff(steps)[-30:]) < 25
    assert shortest.get_title().endswith("15 steps")


def test_a_greedy_path_with_a_loop_is_called_so():
    assert FIGURES["example-6.5"](timesteps=10).axes[1].get_title().endswith("it never arrives")


def test_example_6_6_has_sarsa_earn_more_and_q_learning_walk_the_edge():
    earned, sarsa, q_learning = FIGURES["example-6.6"](runs=5).axes
    # A fall costs 100, so returns vary by about 70. Each mean is of 5 runs of 200 episodes.
    assert_within_errors(final(earned), [-25, -48], 70 / np.sqrt(5 * 200))
    assert q_learning.get_title().endswith("13 steps")
    assert sarsa.lines[0].get_ydata().min() < q_learning.lines[0].get_ydata().min() == 2


def test_figure_6_5_has_only_q_learning_misled():
    runs = 500
    q_learning, double, optimal = (shares for _, shares in lines_of("6.5", runs=runs))
    shares = [q_learning[0], q_learning[20], q_learning[-1], double[0], double[-1]]
    book = np.array([0.5, 0.95, 0.12, 0.5, 0.07])
    assert_within_errors(shares, book, np.sqrt(book * (1 - book) / runs))
    assert double.max() < 0.6
    np.testing.assert_allclose(optimal, 0.05)


def test_figure_7_2_is_best_at_a_middling_n():
    step_sizes = (0.05, 0.2, 0.4, 0.8)
    errors = np.array([line for _, line in lines_of("7.2", runs=30, step_sizes=step_sizes)])
    n_1, n_4, n_8, n_64 = errors[[0, 2, 3, 6]]
    assert [step_sizes[line.argmin()] for line in (n_1, n_4, n_8, n_64)] == [0.8, 0.4, 0.2, 0.05]
    # A run's error varies by about 0.06.
    assert_within_errors([n_1.min(), n_4.min(), n_64.min()], [0.35, 0.27, 0.41], 0.06 / np.sqrt(30))
    assert 2 ** errors.min(axis=1).argmin() in (2, 4, 8)


def test_figure_8_2_solves_the_maze_sooner_with_more_planning():
    lines = lines_of("8.2")
    # The book's agents need about 25, 5 and 3 episodes.
    none, some, much = (episodes[np.argmax(steps < 25)] for episodes, steps in lines)
    assert much == 3 < some <= 7 < 20 <= none <= 32
    assert all(14 < steps[-10:].mean() < 20 for _, steps in lines)


@pytest.mark.parametrize(("name", "backend"), [("5.4", "loky"), ("5.4", "threading"), ("6.5", "threading")])
def test_a_seed_gives_one_figure_for_any_number_of_jobs(name, backend):
    draw = partial(lines_of, name, runs=6, episodes=1000)
    with parallel_config(backend, n_jobs=2):
        spread = draw(seed=1)
    np.testing.assert_array_equal(spread, draw(seed=1))
    assert not np.array_equal(spread, draw(seed=2))


def test_ucb1s_regret_lies_between_the_two_theories():
    (_, regret), (_, bound), (_, rate) = lines_of("ucb1-regret", runs=20, steps=10_000)
    gaps = np.array([0.1, 0.2, 0.3, 0.4])
    assert bound[-1] == pytest.approx(8 * np.sum(np.log(10_000) / gaps) + 1 + np.pi**2 / 3)
    assert rate[-1] < regret[-1] < bound[-1]


def test_every_method_climbs_toward_the_optimum_of_dynamic_programming():
    figure = FIGURES["mc-td-dp"](runs=2, timesteps=100_000)
    for ax, optimum in zip(figure.axes, (-0.0431131, 0.744190), strict=True):
        *curves, line = (line.get_ydata() for line in ax.lines)
        np.testing.assert_allclose(line, optimum, atol=1e-6)
        assert len(curves) == 4
        assert all(curve[0] < curve[-1] <= optimum for curve in curves)


def run_command(*arguments):
    app = typer.Typer()
    app.command()(figures)
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).output


def test_the_command_writes_the_named_figures_and_keeps_none_open(tmp_path):
    before, folder = plt.get_fignums(), tmp_path / "new"
    printed = run_command("2.3", "2.4", "2.3", "--output", folder)
    paths = [folder / "figure-2.3.png", folder / "figure-2.4.png"]
    assert printed.splitlines() == list(map(str, paths))
    assert sorted(folder.iterdir()) == paths
    assert plt.get_fignums() == before
    run_command("2.3", "--output", tmp_path, "--seed", 1)
    assert not np.array_equal(plt.imread(paths[0]), plt.imread(tmp_path / "figure-2.3.png"))


def test_the_command_draws_all_by_default(tmp_path, monkeypatch):
    for name in FIGURES:
        monkeypatch.setitem(FIGURES, name, lambda seed: plots.new_figure(1, 1))
    run_command("--output", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {f"figure-{name}.png" for name in FIGURES}


def test_the_command_lists_each_figure_with_a_description():
    listed = dict(line.split(maxsplit=1) for line in run_command("--list").splitlines())
    assert list(listed) == list(FIGURES)
    assert listed["2.3"] == "Optimistic initial values."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["2.3", "9.9"], "no figure '9.9'. Choose from 2.2"),
        (["--seed", -1], "--seed"),
        (["--jobs", 0], "--jobs"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        run_command(*arguments, "--output", tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_output_that_is_not_a_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="Cannot write"):
        run_command("--output", tmp_path / "file")


def test_importing_the_command_loads_nothing_heavy():
    script = "import sys, mc_agents.cli.figures; assert not {'numba', 'matplotlib'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
