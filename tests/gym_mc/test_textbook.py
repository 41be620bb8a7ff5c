import gymnasium as gym
import numpy as np
import pytest

from gym_mc import exact


@pytest.mark.parametrize(("track", "best"), [("left", -11.832974), ("right", -8.908094)])
def test_the_racetracks_have_their_known_returns(track, best):
    assert exact.solve(gym.make("Racetrack-v0", track=track)).mean_return == pytest.approx(best, abs=1e-6)


def test_a_car_passes_between_corners_and_crashes_into_walls():
    env = gym.make("Racetrack-v0", track="#F\nS#", slip=0)
    env.reset(seed=0)
    assert env.step(7)[0].tolist() == [1, 0, 0, 0]
    observation, *outcome, _, _ = env.step(8)
    assert (observation.tolist(), outcome) == ([0, 1, 1, 1], [-1, True])


@pytest.mark.parametrize(
    ("settings", "gamma", "best"),
    [
        ({"layout": "windy"}, 1, -15),
        ({"layout": "windy", "moves": 8}, 1, -7),
        ({"layout": "cliff"}, 1, -13),
        ({}, 0.95, 0.95**13),
        ({"layout": "S.G", "rewards": {"goal": 5}}, 1, 4),
        ({"layout": "S.G", "slip": 0.5}, 1, -4),
    ],
)
def test_gridworlds_have_the_books_shortest_paths(settings, gamma, best):
    assert exact.solve(gym.make("GridWorld-v0", **settings), gamma).mean_return == pytest.approx(best)


def test_a_lakes_map_gives_the_lakes_value():
    rewards = {"step": 0, "hole": 0, "goal": 1}
    lake = gym.make("GridWorld-v0", layout=["SFFF", "FHFH", "FFFH", "HFFG"], slip=2 / 3, rewards=rewards)
    assert exact.solve(lake).mean_return == pytest.approx(14 / 17)


def test_the_random_walks_values_rise_evenly():
    assert exact.evaluate("RandomWalk-v0", [1]).state_value(np.arange(1, 6)) == pytest.approx(
        np.arange(1, 6) / 6
    )
    long = exact.solve(gym.make("RandomWalk-v0", n_states=19, left_reward=-1))
    assert long.state_value(np.arange(1, 20)) == pytest.approx(np.arange(-9, 10) / 10)


def test_the_gambler_does_as_well_as_bold_play():
    assert exact.solve("Gambler-v0").state_value([25, 50, 75]) == pytest.approx([0.16, 0.4, 0.64])
    env = gym.make("Gambler-v0", capital=97)
    assert np.flatnonzero(env.reset()[1]["action_mask"]).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "typed",
    [
        "\n    ##.G\n    S..#\n    ",
        "##.G\n        S..#",
        "\ufeff##.g  \r\n\r\ns..#\r\n",
        "# # . G\nS . . #",
        "#,#,.,G\nS,.,.,#",
        "#\t#\t.\tG\nS\t.\t.\t#",
        "XX G\nS  X",
        "\n  |XX G|\n  |S  X|",
        ["##.G ", "S..# "],
        "\n\t## G\n\tS  #\n",
        "  .G\nS..",
        "\n      .G\n    S..\n",
        ["##.G", "S..#"],
        [list("##.G"), list("S..#")],
        np.array([list("##.G"), list("S..#")]),
    ],
)
def test_a_map_may_be_typed_in_many_ways(typed):
    assert gym.make("GridWorld-v0", layout=typed).grid == ("##.G", "S..#")
    assert gym.make("Racetrack-v0", track=typed, max_speed=1).grid == ("##.F", "S..#")


def test_a_row_of_spaces_is_floor():
    assert gym.make("GridWorld-v0", layout=["S# ", "   ", " #G"]).grid == ("S#.", "...", ".#G")


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [
        ("GridWorld-v0", {"layout": "mase"}, "Give 'maze', 'windy'"),
        ("GridWorld-v0", {"layout": "S..\n.?G"}, r"Row 2 of the map, '.\?G', has '\?'"),
        ("GridWorld-v0", {"layout": "S..\n.G"}, "Row 2 of the map has 2 cells"),
        ("GridWorld-v0", {"layout": "S. \n# G"}, "could be wall or floor"),
        ("GridWorld-v0", {"layout": ""}, "no S"),
        ("GridWorld-v0", {"layout": "S.F"}, "no G"),
        ("GridWorld-v0", {"layout": [[0, 1]]}, "rows of letters"),
        ("GridWorld-v0", {"layout": "S#.G"}, "No goal can be reached"),
        ("GridWorld-v0", {"wind": [1]}, "each of the 9 columns"),
        ("GridWorld-v0", {"rewards": {"wall": -1}}, "not 'wall'"),
        ("GridWorld-v0", {"rewards": -1}, "rewards must be a dict"),
        ("GridWorld-v0", {"rewards": {"step": "a"}}, "reward for step must be a number"),
        ("Racetrack-v0", {"track": "F.S"}, "only up and to the right"),
        ("Racetrack-v0", {"slip": 10}, "slip must be a probability"),
        ("Gambler-v0", {"capital": 100}, "capital must be"),
        ("Gambler-v0", {"goal": 10**6}, "too large"),
    ],
)
def test_bad_settings_are_named(env_id, settings, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **settings)
