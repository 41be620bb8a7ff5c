import json
from functools import cache

import numpy as np
import pytest

from gym_mc import BlackjackCasinoEnv, exact
from gym_mc.counting import edge_by_count
from gym_mc.envs.casino.card import strategy_card
from gym_mc.envs.casino.rules import HIT, STAND
from mc_agents import MCExploringStarts, OffPolicyMC, plots
from mc_agents.cli import main
from mc_agents.cli.chart import card_text


@cache
def solved(**rules):
    return exact.solve(BlackjackCasinoEnv(**rules))


def rows_of(panels):
    return {
        hand: " ".join(row) for panel in panels for hand, row in zip(panel.hands, panel.letters, strict=True)
    }


def departures_of(panels):
    return {(panel.hands[row], column) for panel in panels for row, column in np.argwhere(panel.departures)}


def legend_of(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_the_optimal_card_is_basic_strategy():
    optimal = solved(surrender=True)
    rows = rows_of(strategy_card(optimal, optimal))
    assert rows["12"] == "H H S S S H H H H H"
    assert rows["16"] == "S S S S S H H R R R"
    assert rows["A,7"] == "S Ds Ds Ds Ds S S H H H"
    assert rows["9,9"] == "P P P P P S P P S S"
    assert not departures_of(strategy_card(optimal, optimal))


def test_departures_are_marked_in_the_plot_and_the_text():
    panels = strategy_card(solved(), solved(surrender=True))
    assert departures_of(panels) == {("15", 8), ("16", 7), ("16", 8), ("16", 9)}
    assert "   16  S  S  S  S  S  H  H  H* H* H* " in card_text(panels).plain
    assert max(map(len, card_text(panels).plain.splitlines())) <= 80
    figure = plots.strategy_chart(solved(), solved(surrender=True))
    assert len(figure.axes[0].patches) == 4
    assert legend_of(figure)[-1] == "Not optimal: 4 of 330"


def test_a_function_is_charted_by_the_game_of_the_solution():
    def mimic_the_dealer(observation):
        return HIT if observation[0] < 17 else STAND

    panels = strategy_card(mimic_the_dealer, solved(max_hands=1))
    assert [panel.name for panel in panels] == ["Hard", "Soft"]
    assert rows_of(panels)["16"] == " ".join("H" * 10)
    assert "D  Double" not in legend_of(plots.strategy_chart(mimic_the_dealer, solved(max_hands=1)))


def test_a_counting_agent_has_a_card_for_each_count():
    env = BlackjackCasinoEnv(decks=1, count="hi-lo")
    agent = OffPolicyMC(seed=0).learn(env, total_episodes=200_000)
    assert agent.compiled
    assert strategy_card(agent)[0].letters[-1, 4] == "S"
    for true_count in (-2, 3):
        hard = strategy_card(agent, solved(), true_count)[0]
        assert tuple(hard.observations[11, 8]) == env.observation_of((10, 6), 10, true_count)
    assert "Unvisited" in legend_of(plots.strategy_chart(agent, true_count=9))
    with pytest.raises(ValueError, match="sees no true count"):
        plots.strategy_chart(solved(), true_count=3)


def test_the_edge_rises_with_the_count_as_published():
    edges = edge_by_count(BlackjackCasinoEnv(decks=6, count="hi-lo"), solved(), 10_000_000, seed=0)
    assert edges.rounds.sum() == 10_000_000
    at = edges.counts.searchsorted([-2, 0, 2, 4])
    assert all(abs(edges.edges[at] - [-0.0146, -0.0038, 0.0059, 0.0146]) < 4 * edges.standard_errors[at])
    assert edges.standard_errors[at] * np.sqrt(edges.rounds[at]) == pytest.approx(1.15, abs=0.03)
    drawn = plots.count_edges(edges).axes[0].containers[0][0]
    assert dict(drawn.get_xydata())[2] == edges.edges[at[2]]
    with pytest.raises(ValueError, match='count="hi-lo"'):
        edge_by_count(BlackjackCasinoEnv(decks=6), solved(), 10)


def test_the_command_learns_a_card_for_the_house_rules(capsys, tmp_path):
    line = f"blackjack --h17 --surrender --max-hands 2 --blackjack-pays 6:5 --plot {tmp_path / 'card.png'}"
    assert main([*line.split(), "--decks", "8", "--rounds", "3e6", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    optimal = solved(dealer_hits_soft_17=True, surrender=True, max_hands=2, blackjack_pays=1.2)
    assert result["optimal_house_edge"] == -optimal.mean_return
    assert 0 <= result["house_edge"] - result["optimal_house_edge"] < 0.001
    assert (
        abs(result["shoe"]["house_edge"] - result["house_edge"])
        < 4 * result["shoe"]["standard_error"] + 0.001
    )
    assert (result["card"]["16"]["A"], result["card"]["A,A"]["6"]) == ("R", "P")
    assert (tmp_path / "card.png").stat().st_size > 10_000

    assert main(["blackjack", "--blackjack-pays", "3:0"]) == 1
    assert "odds such as 3:2" in capsys.readouterr().err
    assert main(["solve", "BlackjackCasino-v0"]) == 0
    assert "8,8  P  P  P  P  P  P  P  P  P  P" in capsys.readouterr().out


def test_adaptive_starts_favour_the_hands_that_play_reaches():
    env = BlackjackCasinoEnv()
    agent = MCExploringStarts(starts="adaptive", seed=0).learn(env, total_episodes=1_000_000)
    hands = np.array(env.start_states)
    visits, is_split = agent.visit_counts(hands).sum(axis=1), hands[:, 4] > 0
    assert visits[~is_split].mean() > 2 * visits[is_split].mean()
    assert visits.min() > 0
