import subprocess
import sys
from dataclasses import replace
from functools import cache
from io import BytesIO

import gymnasium as gym
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from mpl_toolkits.mplot3d import Axes3D
from support import blackjack, chain, loops, stick_on_20

from gym_mc import FiniteMDPEnv, exact, load_env, save_env, tabulate
from mc_agents import UCB1, EpsilonGreedy, MCPrediction, OffPolicyMCPrediction, OnPolicyMC, ope, plots
from mc_agents.experiments import compare, testbed

OPTIMAL = exact.solve(blackjack())
HANDS = np.array(
    [[[(total, card, ace) for card in range(1, 11)] for total in range(12, 22)] for ace in (1, 0)]
)


def learnt(episodes):
    return OnPolicyMC(seed=0).learn(blackjack(), total_episodes=episodes)


def legend_of(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def band_of(ax, index=0):
    """The positions, and the band's low and high edges at each."""
    x, y = ax.collections[index].get_paths()[0].vertices.T
    return np.array([(each, y[x == each].min(), y[x == each].max()) for each in np.unique(x)]).T


def chart_of(figure):
    return np.ma.stack([mesh.get_array() for mesh in figure.axes[0].collections]).filled(np.nan)


@cache
def comparison(seeds=3):
    return compare(blackjack(), {"a": OnPolicyMC(), "b": OnPolicyMC(epsilon=0.5)}, 300, seeds, points=3)


def clicks_report(**options):
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=2000)
    log = ope.Log(
        actions=actions, rewards=1.0 * (rng.random(2000) < 0.2 + 0.4 * actions), propensities=[0.5] * 2000
    )
    return ope.evaluate(log, [0.25, 0.75], **options)


@pytest.fixture
def heights(monkeypatch):
    """The grids handed to Matplotlib's surfaces, which keep no public record of them."""
    grids, draw = [], Axes3D.plot_surface

    def record(ax, cards, totals, values, **style):
        grids.append((cards, totals, values))
        return draw(ax, cards, totals, values, **style)

    monkeypatch.setattr(Axes3D, "plot_surface", record)
    return grids


FLAT_PLOTS = {
    "strategy_chart": lambda **ax: plots.strategy_chart(learnt(300), OPTIMAL, **ax),
    "value_errors": lambda **ax: plots.value_errors(learnt(300), OPTIMAL, **ax),
    "learning_curves": lambda **ax: plots.learning_curves(comparison(), **ax),
    "bandit_curves": lambda **ax: plots.bandit_curves(testbed(UCB1(), 5, 20, seed=0), **ax),
    "regret_curves": lambda **ax: plots.regret_curves(testbed(UCB1(), 1, 20, seed=0), **ax),
    "off_policy_intervals": lambda **ax: plots.off_policy_intervals(clicks_report(), 0.5, **ax),
    "curve": lambda **ax: plots.curve([1, 2], [3, 4], **ax),
}
ALL_PLOTS = FLAT_PLOTS | {"value_surfaces": lambda: plots.value_surfaces(learnt(300))}


@pytest.mark.parametrize("name", ALL_PLOTS)
def test_a_plot_shows_in_a_notebook_and_leaves_matplotlib_as_it_was(name):
    before = dict(mpl.rcParams), plt.get_fignums()
    assert ALL_PLOTS[name]()._repr_png_().startswith(b"\x89PNG")
    assert (dict(mpl.rcParams), plt.get_fignums()) == before


@pytest.mark.parametrize("name", FLAT_PLOTS)
def test_a_plot_draws_in_the_axes_given_and_returns_the_whole_figure(name):
    figure = plots.new_figure()
    other, ax = (part.add_subplot() for part in figure.subfigures(2))
    assert FLAT_PLOTS[name](ax=ax) is figure
    assert ax.has_data()
    assert not other.has_data()


def test_plotting_never_loads_pyplot():
    script = (
        "import sys; from mc_agents import plots; plots.curve([1], [2])._repr_png_();"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_show_hands_the_figure_to_pyplot_once(monkeypatch):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append((plt.gcf(), len(plt.get_fignums()))))
    figure, others = plots.curve([1, 2], [3, 4]), len(plt.get_fignums())
    figure.show()
    figure.show()
    plt.close(figure)
    assert shown == [(figure, others + 1)] * 2


@pytest.mark.parametrize("form", ["array", "tuple"])
def test_surfaces_have_each_value_over_its_own_hand(heights, form):
    figure = plots.value_surfaces(exact.solve(blackjack(observation=form)))
    assert [ax.get_title() for ax in figure.axes] == ["Usable ace", "No usable ace"]
    for (cards, totals, values), ace in zip(heights, (1, 0), strict=True):
        hands = np.column_stack([totals.ravel(), cards.ravel(), [ace] * 100])
        assert len(np.unique(hands, axis=0)) == 100
        np.testing.assert_allclose(values.ravel(), OPTIMAL.state_value(hands))


def test_unvisited_states_are_holes_in_the_surface_and_grey_in_the_chart(heights):
    agent = learnt(300)
    unvisited = ~agent.visit_counts(HANDS.reshape(-1, 3)).any(axis=1).reshape(2, 10, 10)
    assert 0 < unvisited[0].sum() < 100
    assert f"({unvisited[0].sum()} unvisited)" in plots.value_surfaces(agent).axes[0].get_title()
    np.testing.assert_array_equal(np.isnan([values for *_, values in heights]), unvisited)
    chart = plots.strategy_chart(agent, OPTIMAL)
    np.testing.assert_array_equal(np.isnan(chart_of(chart)), unvisited)
    assert legend_of(chart)[2] == "Unvisited"
    assert legend_of(chart)[3].endswith(f"of {np.sum(~unvisited)}")


def test_an_untrained_agent_has_no_surface():
    ax = plots.value_surface(OnPolicyMC(env=blackjack())).axes[0]
    assert not ax.collections
    assert "100 unvisited" in ax.get_title()


def test_a_state_whose_returns_all_had_no_weight_is_no_estimate(heights):
    agent = OffPolicyMCPrediction(stick_on_20, seed=0).learn(blackjack(), total_episodes=300)
    plots.value_surface(agent)
    drawn = ~np.isnan(heights[0][2]).ravel()
    hands = HANDS[1].reshape(-1, 3)
    target_counts = agent.visit_counts(hands)[np.arange(100), [stick_on_20(hand) for hand in hands]]
    assert agent.visit_counts(hands)[~drawn].any()
    np.testing.assert_array_equal(drawn, target_counts > 0)


def test_the_optimal_chart_is_the_books():
    figure = plots.strategy_chart(OPTIMAL, OPTIMAL)
    lowest_total_to_stick_on = 12 + chart_of(figure).sum(axis=1)
    assert lowest_total_to_stick_on.tolist() == [[19, *[18] * 7, 19, 19], [17, 13, 13, 12, 12, 12, *[17] * 4]]
    assert legend_of(figure) == ["Stick", "Hit", "Not optimal: 0 of 200"]


def test_a_cross_marks_the_one_wrong_state():
    def policy(hand):
        return 0 if tuple(hand) == (16, 10, 0) else int(OPTIMAL.predict(hand)[0])

    ax = plots.strategy_chart(policy, OPTIMAL).axes[0]
    assert ax.lines[0].get_xydata().tolist() == [[ax.get_xticks()[-1], 16]]
    assert ax.get_xticklabels()[-1].get_text() == "10"


def test_gymnasiums_blackjack_is_charted_too():
    agent = MCPrediction(stick_on_20, env=gym.make("Blackjack-v1"))
    np.testing.assert_array_equal(chart_of(plots.strategy_chart(agent, OPTIMAL)), HANDS[..., 0] < 20)


def test_errors_are_drawn_against_their_sample_counts():
    agent = MCPrediction([1, 0], seed=0).learn(chain(3, last_reward=1.0), total_episodes=7)
    truth = exact.evaluate(chain(3, last_reward=0.75), [1, 0])
    ax = plots.value_errors(agent, truth).axes[0]
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [[7, 0.25]] * 3)
    assert ax.get_title() == "RMS error 0.25 over 3 state values"
    ax = plots.value_errors(agent, truth, per_action=True).axes[0]
    assert ax.get_title() == "RMS error 0.25 over 3 action values (3 unvisited)"


def test_learning_curves_show_means_bands_and_the_optimum():
    figure = plots.learning_curves(comparison())
    ax = figure.axes[0]
    assert legend_of(figure) == ["a", "b", "Optimum, by dynamic programming"]
    for index, label in enumerate("ab"):
        mean, low, high = comparison().band(label)
        np.testing.assert_array_equal(ax.lines[index].get_ydata(), mean)
        np.testing.assert_allclose(band_of(ax, index), [[100, 200, 300], low, high])
    np.testing.assert_allclose(ax.lines[2].get_ydata(), -0.0431131, atol=1e-7)


def test_one_seed_has_no_band_and_an_unknown_optimum_no_line():
    figure = plots.learning_curves(replace(comparison(seeds=1), optimum=None))
    assert legend_of(figure) == ["a", "b"]
    assert not any(len(path) for band in figure.axes[0].collections for path in band.get_paths())


@pytest.mark.parametrize("measure", ["reward", "optimal_action", "regret"])
def test_bandit_curves_have_95_percent_bands(measure):
    results = [testbed(agent, 30, 40, seed=0) for agent in (UCB1(), EpsilonGreedy())]
    figure = plots.regret_curves(results) if measure == "regret" else plots.bandit_curves(results, measure)
    assert legend_of(figure) == [result.agent for result in results]
    for index, result in enumerate(results):
        mean, margin = getattr(result, measure), 1.96 * getattr(result, f"{measure}_error")
        np.testing.assert_array_equal(figure.axes[0].lines[index].get_ydata(), mean)
        np.testing.assert_allclose(
            band_of(figure.axes[0], index), [result.steps, mean - margin, mean + margin]
        )


def test_labels_are_plain_text():
    labels = [r"$\nonsense{$", "_private", "from $1 to $2"]
    figure = plots.bandit_curves(dict.fromkeys(labels, testbed(UCB1(), 2, 5, seed=0)))
    figure.savefig(BytesIO())
    assert legend_of(figure) == labels


def test_many_curves_all_look_different():
    ax = plots.new_figure().add_subplot()
    for height in range(20):
        plots.curve([0, 1], height, ax=ax)
    assert len({(line.get_color(), line.get_linestyle()) for line in ax.lines}) == 20


def test_a_million_points_are_thinned_but_keep_their_start_ends_and_spikes():
    x, y = np.arange(1, 1_000_001), np.random.default_rng(0).random(1_000_000)
    y[[123_456, 777_777]] = 9, -9
    ax = plots.curve(x, y, (y - 1, y + 1)).axes[0]
    kept, heights = ax.lines[0].get_data()
    assert len(kept) <= 4000
    assert len(ax.collections[0].get_paths()[0]) <= 8010
    assert {*range(1, 101), 123_457, 777_778, 1_000_000} <= set(kept)
    np.testing.assert_array_equal(heights, y[kept.astype(int) - 1])


def test_intervals_are_the_reports():
    report = clicks_report(return_bounds=(0, 1))
    ax = plots.off_policy_intervals(report, truth=0.5).axes[0]
    assert [text.get_text().replace(" ", "_") for text in ax.get_yticklabels()] == [
        each.name for each in report.estimates
    ]
    assert list(ax.lines[0].get_xdata()) == [each.value for each in report.estimates]
    ends = [tuple(segment[:, 0]) for segment in ax.collections[0].get_segments()]
    assert ends == [each.interval for each in report.estimates]
    assert list(ax.lines[-1].get_xdata()) == [0.5, 0.5]
    assert "trusted" not in ax.get_title()


def test_an_unbounded_interval_ends_in_arrows_under_a_warning():
    report = ope.evaluate(
        ope.Log(actions=[0, 1, 1], rewards=[1, 0, 1], propensities=[0.001, 0.5, 0.5]), [0.8, 0.2]
    )
    assert report.interval == (-np.inf, np.inf)
    ax = plots.off_policy_intervals(report).axes[0]
    arrows = {line.get_marker(): line.get_xdata()[0] for line in ax.lines[1:]}
    assert (arrows["<"], arrows[">"]) == ax.get_xlim()
    assert "cannot be trusted" in ax.get_title()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plots.value_surface(OnPolicyMC), TypeError, "not the class OnPolicyMC"),
        (lambda: plots.value_surface(OnPolicyMC()), ValueError, "knows no spaces"),
        (lambda: plots.value_surface(exact.solve(loops())), ValueError, "for Blackjack"),
        (lambda: plots.value_surface(OPTIMAL, ax=plots.new_figure().gca()), TypeError, 'projection="3d"'),
        (lambda: plots.value_surfaces(OPTIMAL, ax=plots.new_figure().gca()), TypeError, "two axes"),
        (lambda: plots.strategy_chart(OnPolicyMC(env=loops())), ValueError, "for Blackjack"),
        (lambda: plots.strategy_chart("basic"), ValueError, "only policy with a name"),
        (lambda: plots.strategy_chart(OPTIMAL, blackjack()), TypeError, "exact.solve"),
        (lambda: plots.strategy_chart(OPTIMAL, exact.solve(loops())), ValueError, "for Blackjack"),
        (lambda: plots.value_errors(OPTIMAL, learnt(1)), TypeError, "an agent and an exact solution"),
        (lambda: plots.value_errors(learnt(1), exact.solve(loops())), ValueError, "observation space"),
        (lambda: plots.value_errors(learnt(1), exact.solve(blackjack(), 0.9)), ValueError, "gamma"),
        (lambda: plots.value_errors(OnPolicyMC(env=blackjack()), OPTIMAL), ValueError, "call learn"),
        (lambda: plots.learning_curves(OPTIMAL), TypeError, "experiments.compare"),
        (lambda: plots.regret_curves(UCB1()), TypeError, "experiments.testbed"),
        (lambda: plots.regret_curves({}), ValueError, "no results"),
        (lambda: plots.bandit_curves([], "loss"), ValueError, "one of 'reward'"),
        (lambda: plots.off_policy_intervals(OPTIMAL), TypeError, "ope.evaluate"),
        (lambda: plots.curve([1, 2], [1, 2, 3]), ValueError, "one length"),
        (lambda: plots.curve([1], [1], ax=plots.new_figure()), TypeError, "Axes, not"),
    ],
)
def test_the_wrong_input_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("episodes", [3, 300, 3000, 30_000])
def test_the_labels_of_sample_counts_do_not_overlap(episodes):
    agent = MCPrediction(stick_on_20, seed=0).learn(blackjack(), total_episodes=episodes)
    figure = plots.value_errors(agent, exact.evaluate(blackjack(), stick_on_20))
    figure.draw_without_rendering()
    (ax,) = figure.axes
    low, high = ax.get_xlim()
    labels = [each for each in ax.get_xticklabels(which="both") if low <= each.get_position()[0] <= high]
    boxes = [label.get_window_extent().padded(4) for label in labels if label.get_text()]
    assert len(boxes) >= 2
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert not any(label.get_text() for label in ax.get_xticklabels(minor=True))


def arrows_of(figure):
    """For each cell with an arrow, the sign of its change in row and column."""
    (quiver,) = (each for each in figure.axes[0].collections if hasattr(each, "U"))
    cells = zip(quiver.Y.round(), quiver.X.round(), np.sign(quiver.V), np.sign(quiver.U), strict=True)
    return {(row, column): (down, right) for row, column, down, right in cells}


@pytest.mark.parametrize(
    "env",
    [
        gym.make("FrozenLake-v1", map_name="8x8", is_slippery=False),
        gym.make("CliffWalking-v1"),
        gym.make("GridWorld-v0", moves=8),
    ],
)
def test_a_grid_shows_each_value_in_its_cell_and_arrows_that_point_where_the_action_goes(env):
    optimal = exact.solve(env, 0.9)
    figure = plots.grid_values(env, optimal)
    table, arrows = figure.axes[0].images[1].get_array(), arrows_of(figure)
    assert arrows == arrows_of(plots.grid_policy(env, optimal))
    state, ended = env.reset(seed=0)[0], False
    while not ended:
        cell = divmod(state, table.shape[1])
        assert table[cell] == optimal.state_value(state)
        state, _, ended, *_ = env.step(int(optimal.predict(state)[0]))
        assert divmod(state, table.shape[1]) == tuple(np.add(cell, arrows[cell]))


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "GridWorld-v0"])
def test_a_tabulated_grid_keeps_its_map_even_in_a_file(name, tmp_path):
    def picture(env):
        figure = plots.grid_values(env, optimal)
        return arrows_of(figure), [image.get_array().tolist() for image in figure.axes[0].images]

    optimal = exact.solve(env := gym.make(name), 0.9)
    save_env(table := tabulate(env), tmp_path / "table")
    assert picture(env) == picture(table) == picture(gym.make(load_env(tmp_path / "table").spec))


def test_a_users_grid_needs_only_its_moves():
    table = {(0, 0): {"e": [(1.0, (0, 1), 0.0, False)]}, (0, 1): {"s": [(1.0, "end", 2.0, True)]}, "end": {}}
    env = FiniteMDPEnv(table, {(0, 0): 1.0})
    figure = plots.grid_values(env, exact.solve(env, 0.5), moves=[(0, 1), (1, 0)])
    assert figure.axes[0].images[1].get_array().tolist() == [[1, 2]]
    assert arrows_of(figure) == {(0, 0): (0, 1), (0, 1): (1, 0)}
    with pytest.raises(ValueError, match=r"grid=\(height, width"):
        plots.grid_values(loops(), exact.solve(loops()))
    with pytest.raises(ValueError, match="does not fit 3 observations"):
        plots.grid_values(loops(), exact.solve(loops()), grid=(2, 2))


def test_an_untrained_agent_leaves_the_grid_empty():
    env = gym.make("FrozenLake-v1")
    figure = plots.grid_values(env, OnPolicyMC(env=env))
    assert figure.axes[0].images[1].get_array().mask.all()
    assert figure._repr_png_()


def test_a_trajectory_runs_from_its_start_to_the_finish_and_breaks_at_a_crash():
    env = gym.make("Racetrack-v0", track="...F\n....\nS..#", slip=0)
    optimal = exact.solve(env)
    (path,) = plots.trajectories(env, optimal, starts=[(2, 0, 0, 0)]).axes[0].lines
    assert path.get_xydata()[[0, -1]].tolist() == [[0, 2], [3, 0]]
    assert len(path.get_xydata()) == 1 - optimal.mean_return
    path, crosses = plots.trajectories(env, np.eye(9)[5], 1, max_steps=2).axes[0].lines
    np.testing.assert_array_equal(path.get_xdata(), [0, 1, np.nan, 0])
    assert crosses.get_xydata().tolist() == [[1, 2]]


def test_a_legend_of_27_entries_is_whole_and_clear_of_the_plot():
    ax = plots.new_figure().add_subplot()
    for height in range(27):
        figure = plots.curve(
            [0, 1], height, label=f"QLearning gamma=0.99 step_size=0.1 epsilon={height}", ax=ax
        )
    figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert not box.overlaps(ax.bbox)
    assert all(figure.bbox.contains(*corner) for corner in box.corners())
    assert ax.bbox.width > 5 * figure.dpi
