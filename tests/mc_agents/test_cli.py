import json
import os
import signal
import subprocess
import sys
from importlib.metadata import entry_points, version
from pathlib import Path
from zipfile import ZipFile

import gymnasium as gym
import numpy as np
import pytest
from support import Scripted, every_agent, snapshot

from gym_mc import FiniteMDPEnv, exact
from mc_agents import Agent, OnPolicyMC, QLearning
from mc_agents.cli import main
from mc_agents.cli.options import parse_value

BLACKJACK = "BlackjackInfinite-v0"
COMMANDS = "demo", "train", "evaluate", "solve", "compare", "ope", "figures"


@pytest.fixture(autouse=True)
def plain_terminal_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")


@pytest.fixture
def run(capsys):
    """Run a command that must succeed. Gives its output, parsed if it is JSON."""

    def run(line):
        status, (out, err) = main(line.split()), capsys.readouterr()
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in line else out

    return run


@pytest.fixture
def register(monkeypatch):
    def register(make):
        spec = gym.envs.registration.EnvSpec("Own-v0", make, disable_env_checker=True)
        monkeypatch.setitem(gym.registry, "Own-v0", spec)

    return register


def test_the_script_is_installed_and_knows_its_version(run):
    (script,) = entry_points(group="console_scripts", name="gym-mc")
    assert script.load() is main
    assert run("--version") == f"gym-mc {version('gym-mc')}\n"
    assert all(command in run("") for command in COMMANDS)


def test_help_loads_nothing_heavy():
    script = f"""
import sys
from mc_agents.cli import main
assert not any(main([*command.split(), "--help"]) for command in ("", *{COMMANDS}))
assert not sys.modules.keys() & {{"numba", "numpy", "gymnasium"}}
"""
    text = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert all(f"gym-mc {command}".encode() in text for command in COMMANDS)


def test_the_demo_learns_blackjack_on_the_compiled_driver(run):
    result = run("demo --json")
    assert result["optimum"] == pytest.approx(-0.0431131, abs=1e-6)
    assert result["agents"]["Adaptive starts"]["mistakes"] == []
    for agent in result["agents"].values():
        assert agent["compiled"]
        assert agent["episodes_per_second"] > 0
        assert 0 <= result["optimum"] - agent["mean_return"] + 1e-12 < 0.003


def test_the_demo_marks_mistakes_on_a_narrow_ascii_terminal_without_torch(run):
    script = "import sys; from mc_agents.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, "demo", "--episodes", "1e4"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    text = subprocess.run(command, env=ascii_only, capture_output=True, check=True).stdout.decode("ascii")
    assert max(map(len, text.splitlines())) <= 80
    assert "?" not in text
    charts = text.split("\n\n")[:3]
    for chart, agent in zip(charts, run("demo --episodes 1e4 --json")["agents"].values(), strict=True):
        cells = [row.split() for row in chart.splitlines()[3:]]
        marked = [
            [int(row[0]), column % 11, column // 11]
            for row in cells
            for column, cell in enumerate(row)
            if cell.endswith("*")
        ]
        assert sorted(marked) == agent["mistakes"] != []
        assert f"{agent['mean_return']:.6f}" in text


def test_solve_prints_the_books_strategy(run):
    text = run(f"solve {BLACKJACK}")
    rows = {row.split()[0]: "".join(row.split()) for row in text.splitlines()}
    assert rows["12"] == "12HHHSSSHHHH12HHHHHHHHHH"
    assert rows["18"] == "18SSSSSSSSSS18HSSSSSSSHH"
    assert "-0.043113" in text


def test_solve_takes_options_and_lists_values(run):
    result = run(f"solve {BLACKJACK} -e sab=false -e natural=True --json")
    assert result["mean_return"] == pytest.approx(-0.0257292, abs=1e-6)
    (row,) = (row for row in result["values"] if row["observation"] == [12, 4, 0])
    assert (row["action"], row["action_values"]) == (0, pytest.approx([-0.211063, -0.213537], abs=1e-6))
    assert "time limit: 0.744190" in run("solve FrozenLake-v1")
    assert "0.1000  0.7000" in run("solve KArmedBandit-v0 -e means=0.1,0.7 --values")


def test_train_saves_what_the_library_would_learn(run):
    result = run(f"train {BLACKJACK} OnPolicyMC epsilon=0.2 --episodes 5e3 --seed 4 -o new/mc --json")
    expected = OnPolicyMC(epsilon=0.2, seed=4).learn(BLACKJACK, total_episodes=5000)
    assert snapshot(Agent.load(result["file"])) == snapshot(expected)
    assert (result["episodes"], result["compiled"], result["method"]) == (5000, True, "exact")
    assert result["mean_return"] == exact.evaluate(BLACKJACK, expected).mean_return
    assert run(f"evaluate {BLACKJACK} new/mc --json")["mean_return"] == result["mean_return"]
    assert "S*" in run(f"evaluate {BLACKJACK} new/mc.zip")
    exploring = run(f"evaluate {BLACKJACK} new/mc --stochastic --json")["mean_return"]
    assert exploring == exact.evaluate(BLACKJACK, expected.action_probabilities).mean_return


def test_a_schedule_spans_the_run(run):
    run("train FrozenLake-v1 QLearning epsilon=1..0 -e is_slippery=false --timesteps 3000")
    env = gym.make("FrozenLake-v1", is_slippery=False)
    assert snapshot(Agent.load("agent")) == snapshot(QLearning(epsilon=lambda p: p, seed=0).learn(env, 3000))


def test_train_replaces_a_file_only_when_told_to(run, capsys):
    line = f"train {BLACKJACK} OnPolicyMC --episodes 500"
    run(line)
    assert main(line.split()) == 1
    assert "agent.zip exists" in capsys.readouterr().err
    run(f"{line} --resume")
    straight = OnPolicyMC(seed=0).learn(BLACKJACK, total_episodes=1000)
    assert snapshot(Agent.load("agent")) == snapshot(straight)
    run(f"{line} --force")
    assert Agent.load("agent")._state.Q["count"].sum() < straight._state.Q["count"].sum()


def test_prediction_agents_take_a_policy(run, monkeypatch):
    Path("my_rules.py").write_text("def careful(hand):\n    return int(hand[0] < 20)\n")
    monkeypatch.syspath_prepend(Path.cwd())
    trained = run(f"train {BLACKJACK} OffPolicyMCPrediction policy=my_rules:careful behavior=0.4,0.6 --json")
    assert trained["mean_return"] == pytest.approx(-0.3501111, abs=1e-6)
    rows = run(f"evaluate {BLACKJACK} agent.zip --values --json")["values"]
    assert 0 < np.mean([abs(row["estimate"] - row["value"]) for row in rows]) < 0.05
    uniform = run(f"train {BLACKJACK} MCPrediction policy=uniform --timesteps 100 -o uniform --json")
    assert uniform["mean_return"] == pytest.approx(-0.3896868, abs=1e-6)


def test_evaluate_samples_where_there_is_no_model(run):
    line = "evaluate Taxi-v4 uniform -e fickle_passenger=true --eval-episodes 3 --json --seed"
    first, again, other = (run(f"{line} {seed}") for seed in (1, 1, 2))
    assert (first["method"], first["optimum"]) == ("sampled", None)
    assert first == again != other


def test_evaluate_says_when_it_cut_endless_episodes(run):
    text = run("evaluate CliffWalking-v1 0,0,0,1 --eval-max-steps 40")
    assert "-40.000000" in text
    assert "cut at 40 steps" in text
    assert run("evaluate CliffWalking-v1 optimal --json")["mean_return"] == pytest.approx(-13)


def test_compare_gives_a_table_csv_and_a_plot(run):
    line = f"compare {BLACKJACK} MCUCB OnPolicyMC epsilon=0.3 MCExploringStarts --timesteps 1e3 --points 2"
    text = run(f"{line} --seeds 2 --seed 5 -o runs --csv out/curves.csv --plot out/curves.png")
    result = run(f"{line} --seeds 1 --seed 6 -o runs --json")
    assert list(result["agents"]) == ["MCUCB", "OnPolicyMC epsilon=0.3", "MCExploringStarts"]
    assert result["agents"]["MCUCB"]["low"] == [None, None]
    assert "MCExploringStarts *" in text
    assert f"MCUCB,6,1000,{result['agents']['MCUCB']['mean'][-1]}," in Path("out/curves.csv").read_text()
    assert Path("out/curves.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(Path("runs").iterdir())) == 6


def test_compare_sets_sb3_beside_the_default_agents(run):
    pytest.importorskip("stable_baselines3")
    text = run("compare KArmedBandit-v0 -e k=3 defaults A2C n_steps=10 --timesteps 30 --seeds 2 --points 1")
    assert all(word in text for word in ("UCB1", "Thompson", "A2C n_steps=10", "Regret"))


def test_json_is_all_that_stdout_gets(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    assert main(f"train {BLACKJACK} QLearning verbose=1 --timesteps 100 --json".split()) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["timesteps"] == 100
    assert "100%" in err
    assert "time/fps" in err


def test_a_users_text_is_not_markup(run):
    assert "Saved to [/red]:smile:.zip" in run(f"train {BLACKJACK} MCUCB --timesteps 10 -o [/red]:smile:.zip")


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("FALSE", False), ("none", None), ("8x8", "8x8"), ("[1,2]", [1, 2]), ("../a", "../a")],
)
def test_values_are_read_as_python_would(text, value):
    assert parse_value(text) == value


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trian", "No such command"),
        ("solve", "Missing argument"),
        ("demo --seed x", "--seed"),
        ("demo --episodes 0.5", "--episodes"),
        ("solve Blakjack-v1", "Blakjack"),
        ("solve no_such_module:Game-v0", "no_such_module"),
        ("solve CartPole-v1", "no known model"),
        ("solve FrozenLake-v1 -e map_name=9x9", "9x9"),
        (f"solve {BLACKJACK} -e decks=6", "decks"),
        (f"solve {BLACKJACK} -e natural", "KEY=VALUE"),
        (f"train {BLACKJACK} PPO", "Choose from"),
        (f"train {BLACKJACK} MCUCB epsilon=0.1", "epsilon"),
        (f"train {BLACKJACK} QLearning eps=0.1", "QLearning has no option 'eps'. Choose from epsilon, gamma"),
        (f"compare {BLACKJACK} SARSA eps=0.1", "SARSA has no option 'eps'. Choose from epsilon, gamma"),
        ("solve FrozenLake-v1 -e is_slippery=nope", "is_slippery must be true or false"),
        (f"train {BLACKJACK} MCUCB c=1 c=2", "twice"),
        (f"train {BLACKJACK} MCUCB seed=1", "--seed"),
        (f"train {BLACKJACK} MCPrediction", "policy=uniform"),
        (f"train {BLACKJACK} MCPrediction policy=0.5,0.6", "sum to 1.1"),
        (f"train {BLACKJACK} MCUCB --timesteps 5 --episodes 5", "not both"),
        (f"train {BLACKJACK} MCUCB --resume", "agent.zip"),
        (f"train {BLACKJACK} MCUCB --timesteps 1e15 -o file/agent.zip", "Cannot write"),
        (f"train {BLACKJACK} MCUCB --timesteps 1e15 -o .", "folder"),
        ("train CartPole-v1 QLearning", "DiscretizeObservation"),
        (f"evaluate {BLACKJACK} missing.zip", "no file missing.zip"),
        (f"evaluate {BLACKJACK} file", "not a saved gym-mc agent"),
        (f"evaluate {BLACKJACK} json:nothing", "Cannot import json:nothing"),
        ("compare KArmedBandit-v0 k=3", "-e k=3"),
        (f"compare {BLACKJACK} MCUCB MCUCB", "label"),
        (f"compare {BLACKJACK} defaults c=1", "takes no options"),
        (f"compare {BLACKJACK} --timesteps 1e15 --csv file/curves.csv", "Cannot write"),
        (f"compare {BLACKJACK} --timesteps 1e15 --plot curves.doc", ".png"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(line, cause, capsys):
    Path("file").touch()
    assert main(line.split()) in (1, 2)
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert [path.name for path in Path().iterdir()] == ["file"]


@every_agent
def test_ctrl_c_saves_what_was_learnt(name, register, capsys):
    class Interrupted(Scripted):
        episodes = 0

        def reset(self, **options):
            self.episodes += 1
            if self.episodes > 20:
                raise KeyboardInterrupt
            return super().reset(**options)

    register(lambda: Interrupted([1.0]))
    assert main(["train", "Own-v0", name, *["policy=uniform"] * ("Prediction" in name)]) == 130
    assert "Saved to agent.zip" in capsys.readouterr().err
    assert Agent.load("agent").visit_counts(0).sum() == 20


def test_a_run_that_learns_nothing_leaves_the_old_file(register):
    register(lambda: Scripted([ValueError("broken")]))
    Path("agent.zip").write_text("old")
    assert main(["train", "Own-v0", "QLearning", "--force"]) == 1
    assert Path("agent.zip").read_text() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGINT to send.")
def test_ctrl_c_stops_the_compiled_driver_cleanly():
    script = """
import signal, sys
from mc_agents.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
sys.exit(main())
"""
    command = [sys.executable, "-c", script, *f"train {BLACKJACK} MCUCB verbose=1 --timesteps 1e9".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "time/fps" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        last_words = process.stderr.read()
    assert process.returncode == 130
    assert "Traceback" not in last_words
    assert exact.evaluate(BLACKJACK, Agent.load("agent")).mean_return > -0.05


def test_no_is_false_and_a_count_may_have_an_exponent(run):
    assert run("solve FrozenLake-v1 -e is_slippery=no -e max_episode_steps=1e3 --json")["best_return"] == 1
    assert [type(parse_value(text)) for text in ("1e4", "2.5e3", "1.0", "1e-3")] == [int, int, float, float]


def test_a_stable_baselines3_file_is_called_what_it_is(capsys):
    with ZipFile("ppo.zip", "w") as archive:
        archive.writestr("_stable_baselines3_version", "2.7.0")
    assert main(["evaluate", BLACKJACK, "ppo.zip"]) == 1
    assert "is a Stable-Baselines3 model" in capsys.readouterr().err


def test_a_random_map_is_the_same_in_every_command(run):
    solved = run("solve FrozenLake-v1 -e map_name=none --json")
    assert solved == run("solve FrozenLake-v1 -e map_name=none --json")
    evaluated = run("evaluate FrozenLake-v1 optimal -e map_name=none --seed 3 --json")
    assert evaluated["mean_return"] == pytest.approx(solved["mean_return"])


def test_every_command_can_tabulate(run, register, capsys):
    register(lambda: Scripted([1.0, 2.0]))
    assert main(["solve", "Own-v0"]) == 1
    assert "--tabulate" in capsys.readouterr().err
    for line in "solve Own-v0", "train Own-v0 QLearning --timesteps 50", "evaluate Own-v0 agent.zip":
        result = run(f"{line} --tabulate --json")
        assert (result["mean_return"], result.get("method", "exact")) == (3, "exact")
    assert run("compare Own-v0 QLearning --tabulate --timesteps 50 --seeds 1 --json")["optimum"] == 3


def test_commands_show_labels(run, register):
    table = {("a", 1): {"go": [(1.0, "end", 4.0, True)], "stop": [(1.0, "end", 1.0, True)]}, "end": {}}
    register(lambda: FiniteMDPEnv(table, {("a", 1): 1.0}))
    (row,) = run("solve Own-v0 --json")["values"]
    assert (row["observation"], row["action"], row["value"]) == (["a", 1], "go", 4)
    assert run("train Own-v0 QLearning --timesteps 500 --json")["mean_return"] == 4
    assert "go" in run("evaluate Own-v0 agent.zip --values")


def test_estimates_are_listed_beside_values_of_their_own_discount(run):
    run("train FrozenLake-v1 QLearning gamma=0.5 -e is_slippery=no --timesteps 1e5")
    first = run("evaluate FrozenLake-v1 agent.zip -e is_slippery=no --values --json")["values"][0]
    assert first["value"] == pytest.approx(0.5**5) == pytest.approx(first["estimate"], rel=0.05)


def test_evaluate_gives_an_interval_on_a_shoe(run):
    result = run("evaluate BlackjackCasino-v0 1,0,0,0,0 -e decks=6 --eval-episodes 200000 --json")
    low, high = result["interval"]
    assert low - 0.002 < exact.evaluate("BlackjackCasino-v0", [1, 0, 0, 0, 0]).mean_return < high + 0.002
    assert high - low < 0.01


def test_taxis_mask_is_obeyed_on_request(run):
    assert run("evaluate Taxi-v4 uniform --json")["mean_return"] < -700
    assert run("evaluate Taxi-v4 uniform --use-action-mask --json")["mean_return"] > -200
