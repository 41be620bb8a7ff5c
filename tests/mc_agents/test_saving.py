import errno
import io
import json
import os
import pickle
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import blackjack, both_drivers, every_agent, loops, make_agent, snapshot, stepped, stick_on_20

from gym_mc.jit import inline
from mc_agents import UCB1, Agent, MCExploringStarts, MCPrediction, OnPolicyMC, QLearning, Thompson
from mc_agents.rules.actions import EPSILON_GREEDY, epsilon_greedy_value
from mc_agents.rules.base import NO_ACTION, Rules
from mc_agents.rules.estimates import move_toward
from mc_agents.settings import setting

# Files written by released versions. They are never rewritten.
RELEASED = Path(__file__).parent / "saved"
# Thompson's propensities are integrals, and format 1's release took them to this accuracy.
QUADRATURE = 3e-4


def as_bytes(agent):
    agent.save(file := io.BytesIO())
    return file.getvalue()


def reloaded(agent, **options):
    return type(agent).load(io.BytesIO(as_bytes(agent)), **options)


def tampered(agent, change):
    with zipfile.ZipFile(io.BytesIO(as_bytes(agent))) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(entries.pop("agent.json"))
    change(header, entries)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {"agent.json": json.dumps(header), **entries}.items():
            archive.writestr(name, data)
    return file


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@every_agent
@both_drivers
def test_resuming_equals_not_having_stopped(name, wrap):
    straight = make_agent(name).learn(wrap(blackjack()), total_episodes=1000)
    resumed = reloaded(make_agent(name).learn(wrap(blackjack()), total_episodes=500))
    resumed.learn(wrap(blackjack()), total_episodes=500, reset_num_timesteps=False)
    assert snapshot(resumed) == snapshot(straight)
    assert (resumed.num_timesteps, resumed.ep_info_buffer) == (
        straight.num_timesteps,
        straight.ep_info_buffer,
    )


@pytest.mark.parametrize("name", ["QLearning", "SARSA", "UCB1"])
def test_resuming_in_the_middle_of_an_episode(name):
    for env in (
        gym.make("Taxi-v4"),
        gym.make("KArmedBandit-v0", horizon=50, drift=0.1),
        stepped(gym.make("Taxi-v4")),
    ):
        resumed = reloaded(make_agent(name).learn(env, 333)).learn(env, 667, reset_num_timesteps=False)
        assert snapshot(resumed) == snapshot(make_agent(name).learn(env, 1000))


def test_a_live_agent_resumes_with_the_same_draws():
    agent = Thompson(n_arms=3, rewards="bernoulli", seed=0)
    agent.update([0, 1, 2], [1, 0, 1])
    assert reloaded(agent).predict([0] * 50)[0].tolist() == agent.predict([0] * 50)[0].tolist()


def test_a_new_seed_branches_and_no_seed_never_repeats_its_predictions():
    agent = OnPolicyMC(seed=0).learn(loops(), 100)
    assert len({str(snapshot(reloaded(agent, seed=seed).learn(loops(), 100))) for seed in (1, 1, 2)}) == 2
    live = Thompson(n_arms=10)
    assert reloaded(live).predict([0] * 50)[0].tolist() != reloaded(live).predict([0] * 50)[0].tolist()


def test_an_agent_saved_during_a_pause_resumes_exactly():
    agent = QLearning(seed=0)
    resumed, _ = (reloaded(agent) for _ in agent.learn_in_stages("Taxi-v4", [1050, 2000]))
    assert snapshot(resumed.learn("Taxi-v4", 950)) == snapshot(agent)


def test_a_schedule_is_kept_as_a_table():
    agent = OnPolicyMC(epsilon=lambda remaining: remaining**2, seed=0).learn(loops(), 500)
    twin = reloaded(agent, env=loops())
    assert twin.action_probabilities(0).tolist() == agent.action_probabilities(0).tolist()
    assert snapshot(twin.learn(200_001)) == snapshot(agent.learn(200_001))


def test_a_function_is_kept_as_a_table_even_for_states_not_yet_seen():
    def partial(hand):
        assert 12 <= hand[0] <= 21
        return stick_on_20(hand)

    agent = reloaded(MCPrediction(partial).learn(stepped(blackjack()), 1))
    assert agent.predict([(19, 3, 1), (20, 3, 1)])[0].tolist() == [1, 0]
    with pytest.raises(ValueError, match="invalid at observation"):
        agent.predict((5, 3, 0))


@pytest.mark.parametrize("name", sorted(path.stem for path in RELEASED.glob("1/*.zip")))
def test_files_of_released_versions_open_whole(name):
    expected = json.loads((RELEASED / "1" / "expected.json").read_text())[name]
    agent, states = Agent.load(RELEASED / "1" / name), [0, 1, 2]
    assert all(setting in repr(agent) for setting in re.findall(r"\w+=[^,)]+", expected["repr"]))
    assert agent.num_timesteps == expected["num_timesteps"]
    for accessor in "state_value", "action_values", "visit_counts", "action_probabilities":
        np.testing.assert_allclose(
            getattr(agent, accessor)(states),
            expected[accessor],
            atol=1e-9 if (name, accessor) != ("Thompson", "action_probabilities") else QUADRATURE,
        )
    assert agent.learn(loops(), 100).visit_counts(states).sum() > np.sum(expected["visit_counts"])


CASES = json.loads((RELEASED / "1" / "cases" / "expected.json").read_text())


@inline
def expected_sarsa(agent, state, action, reward, next_state, terminated):
    expected = 0.0 if terminated else epsilon_greedy_value(agent, next_state)
    move_toward(agent.Q[state, action], reward + expected, agent.settings.step_size)
    return NO_ACTION


@pytest.fixture
def own_class():
    """The first release's example of an agent of one's own."""

    @dataclass(kw_only=True, eq=False, repr=False)
    class ExpectedSARSA(Agent):
        epsilon: float = setting(0.1, high=1, schedulable=True)
        step_size: float = setting(0.5, high=1, schedulable=True)

        rules = Rules(EPSILON_GREEDY, after_step=expected_sarsa)

    return ExpectedSARSA


@pytest.mark.parametrize("case", CASES)
def test_released_files_of_every_kind_open_whole_and_save_again(case, own_class):
    expected, opened = CASES[case], Agent.load(RELEASED / "1" / "cases" / case)
    assert (type(opened) is own_class) == (case == "own_class")
    for agent in opened, reloaded(opened):
        assert agent.num_timesteps == expected["num_timesteps"]
        for accessor in "state_value", "action_values", "visit_counts", "action_probabilities":
            answer = getattr(agent, accessor)(expected["observations"])
            np.testing.assert_allclose(
                answer, expected[accessor], atol=QUADRATURE if case == "live" else 1e-9
            )


@pytest.mark.parametrize(
    ("case", "env"),
    [("mid_episode", gym.make("CliffWalking-v1")), ("mid_horizon", gym.make("KArmedBandit-v0", horizon=50))],
)
def test_a_released_file_goes_on_with_its_episode_as_its_release_would(case, env):
    agent = Agent.load(RELEASED / "1" / "cases" / case).learn(env, 667, reset_num_timesteps=False)
    np.testing.assert_allclose(
        agent.action_values(CASES[case]["observations"]), CASES[case]["action_values_667_steps_later"]
    )


def test_a_class_that_is_defined_again_replaces_the_old_one(own_class):
    content = as_bytes(own_class(env=loops()))
    again = dataclass(kw_only=True, eq=False, repr=False)(
        type("ExpectedSARSA", (own_class,), {"__module__": __name__, "cell_fields": (("added", "f8"),)})
    )
    assert type(Agent.load(io.BytesIO(content))) is again


@pytest.mark.skipif(os.name != "posix", reason="It has no modes.")
def test_saving_again_keeps_a_files_mode(tmp_path):
    (path := tmp_path / "agent.zip").touch(0o600)
    UCB1(n_arms=2).save(path)
    assert path.stat().st_mode & 0o777 == 0o600


SECOND = json.loads((RELEASED / "2" / "expected.json").read_text())


@pytest.mark.parametrize("name", SECOND)
def test_files_of_version_2_open_whole(name):
    agent, expected = Agent.load(RELEASED / "2" / name), SECOND[name]
    assert all(setting in repr(agent) for setting in re.findall(r"\w+=[^,)]+", expected["repr"]))
    assert agent.num_timesteps == expected["num_timesteps"]
    for accessor in "action_values", "visit_counts":
        np.testing.assert_allclose(getattr(agent, accessor)(expected["observations"]), expected[accessor])


def test_paths_are_named_as_in_sb3(tmp_path):
    agent = UCB1(n_arms=2, c=3)
    agent.save(tmp_path / "new" / "plain")
    agent.save(str(tmp_path / "new" / "dotted.v2"))
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["dotted.v2", "plain.zip"]
    assert [UCB1.load(tmp_path / "new" / name).c for name in ("plain", "plain.zip", "dotted.v2")] == [3, 3, 3]
    assert UCB1.load(tmp_path / "new" / "plain", c=1).c == 1
    with pytest.raises(FileNotFoundError):
        UCB1.load(tmp_path / "missing")


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_keeps_the_old_file(failure, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    UCB1(n_arms=2, c=3).save(tmp_path / "agent")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        UCB1(n_arms=2, c=4).save(tmp_path / "agent")
    assert UCB1.load(tmp_path / "agent").c == 3
    assert len(list(tmp_path.iterdir())) == 1


class Trap:
    def __reduce__(self):
        return pytest.fail, ("code from the file ran",)


@pytest.mark.parametrize("content", [b"", b"action,reward\n", pickle.dumps(Trap()), npy([1.0])])
def test_foreign_files_are_refused(content):
    with pytest.raises(ValueError, match="not a saved gym-mc agent"):
        Agent.load(io.BytesIO(content))


def test_our_class_does_not_open_the_file_of_a_users_class_of_its_name():
    file = tampered(QLearning(env=loops()), lambda header, _: header.update(module="their_agents"))
    with pytest.raises(ValueError, match="define or import it first"):
        Agent.load(file)


def test_another_agents_file_is_refused():
    with pytest.raises(ValueError, match="holds a UCB1"):
        QLearning.load(io.BytesIO(as_bytes(UCB1(n_arms=2))))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=3), "Upgrade gym-mc"),
        (lambda header, _: header.update(padding=" " * 2**26), "header is too large"),
        (lambda header, _: header["observation_space"].update(n=10**12), "too large for a table"),
        (lambda header, _: header["observation_space"].update(n=10**7), "that its spaces call for"),
        (
            lambda header, _: header.update(observation_space={"type": "MultiBinary", "n": 10**12}),
            "too large",
        ),
        (lambda header, _: header["parameters"].update(env="antigravity:Trap-v0"), "do not fit"),
        (lambda header, _: header["parameters"].update(gamma=7), "gamma must be"),
        (
            lambda header, _: header["resume_point"].update(
                cursor={"observation": 0, "action": 9, "length": 0}
            ),
            "out of range",
        ),
        (lambda _, files: files.update({"deck.npy": npy(np.full(7, 99))}), "out of range"),
        (lambda _, files: files.update({"Q.blocked.npy": npy(np.ones((3, 2), bool))}), "out of range"),
        (lambda _, files: files.update({"Q.value.npy": npy(np.full((3, 2), np.nan))}), "finite"),
        (lambda _, files: files.update({"Q.value.npy": npy(np.full((3, 2), Trap()))}), "shape and type"),
        (lambda _, files: files.update({"Q.value.npy": npy(np.zeros(10**6))}), "shape and type"),
        (lambda _, files: files.pop("V.count.npy"), "damaged"),
    ],
)
def test_altered_files_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Agent.load(tampered(MCExploringStarts().learn(loops(), 50), change))


@given(st.data())
def test_a_cut_or_a_changed_byte_never_loads_as_something_else(data):
    agent = QLearning(seed=0).learn(loops(), 50)
    content = bytearray(as_bytes(agent))
    position = data.draw(st.integers(0, len(content) - 1))
    with pytest.raises(ValueError, match="cut off"):
        Agent.load(io.BytesIO(content[:position]))
    content[position] ^= data.draw(st.integers(1, 255))
    try:
        assert snapshot(Agent.load(io.BytesIO(content))) == snapshot(agent)
    except ValueError as error:
        assert "damaged" in str(error) or "cut off" in str(error)
