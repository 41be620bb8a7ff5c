import gzip
import json
import sys
import warnings

import gymnasium as gym
import minari
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from minari.data_collector import EpisodeBuffer

from gym_mc.spaces import Labels
from mc_agents import ope

HEADER = "episode,action,reward,propensity\n"
ROWS = "b,no,1.5,0.25\na,yes,0,0.75\nb,yes,-2,0.75\n"
CLEAN = HEADER + ROWS
FRAME = pd.DataFrame(
    {
        "episode": ["b", "a", "b"],
        "action": ["no", "yes", "yes"],
        "reward": [1.5, 0, -2],
        "propensity": [0.25, 0.75, 0.75],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ope.read_log(tmp_path / name, **options)

    return read


def assert_clean(log):
    assert log.offsets.tolist() == [0, 1, 3]
    assert log.rewards.tolist() == [0, 1.5, -2]
    assert log.propensities.tolist() == [0.75, 0.25, 0.75]
    assert (log.action_space, log.actions.tolist()) == (Labels(["no", "yes"]), [1, 0, 1])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        " Episode,ACTION ,Reward,Propensity\n" + ROWS,
        CLEAN.replace("0.25\n", "0.25\n\n,,,\n") + "\n",
        "Clicks in March\n" + CLEAN,
        FRAME.to_csv(),
        CLEAN.replace("0.25\n", "0.25\r\n  \n").replace("0,0.75\n", "0,0.75\r"),
        "Weekly export,,,\n\nRows:,3\n" + CLEAN,
        HEADER + ROWS.replace("\n", ",\n"),
        HEADER.replace("\n", ",\n") + ROWS,
        "sep=|\n" + CLEAN.replace(",", "|"),
        CLEAN.replace("0.25", "25%").replace("0.75", "75 %").replace("-2", "−2"),
        CLEAN.replace(",no", ', "no"').replace("-2", "(2)"),
    ],
)
def test_csv_as_people_save_it(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.parquet", FRAME.to_parquet()),
        ("log.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("log.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("it's [1] {a}*.csv", CLEAN),
    ],
    ids=["parquet", "jsonl", "gzip", "odd name"],
)
def test_formats_and_file_names(read, name, content):
    assert_clean(read(content, name))


@pytest.mark.parametrize("frame", [FRAME, FRAME.astype({"action": "category"}), pa.table(FRAME)])
def test_data_frames(frame):
    assert_clean(ope.read_log(frame))


def test_numbered_columns_and_integer_actions():
    frame = pd.DataFrame([[5, 0, 1, 0.5], [7, 1, 0, 0.5]])
    log = ope.read_log(frame, observation=0, action=1, reward=2, propensity=3)
    assert (log.observation_space, log.action_space) == (Labels([5, 7]), gym.spaces.Discrete(2))


def test_column_names_stay_text(read):
    name = """a"; SELECT 1; --'"""
    assert_clean(read(FRAME.rename(columns={"reward": name}).to_parquet(), "log.parquet", reward=name))


def test_whatever_is_skipped_is_reported(read):
    report = ope.evaluate(read("Clicks in March\n" + CLEAN + ",,,\n"), "uniform")
    assert "Skipped lines above the header: 1\nSkipped empty rows: 1" in str(report)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["10", "8", "8.0"], [8, 10]),
        (["1e-07", "2.5", "2.5"], [1e-7, 2.5]),
        (['"(13, 2, True)"', "[13  2  1]", "[9 2 0]"], [(9, 2, 0), (13, 2, 1)]),
        (["007", "7", "7"], ["007", "7"]),
        (["1.1", "1.10", "2"], ["1.1", "1.10", "2"]),
        (["#1", "#2", "#2"], ["#1", "#2"]),
        (["True", "FALSE", "true"], [False, True]),
    ],
)
def test_labels(read, cells, labels):
    log = read("action,reward,propensity\n" + "".join(f"{cell},1,0.5\n" for cell in cells))
    assert (len(log), log.action_space) == (3, Labels(labels))


def test_observations_span_columns_or_are_lists(read):
    rows = [{"x": x, "y": 5, "both": [x, 5], "action": 0, "reward": 1, "propensity": 1} for x in (10, 9, 10)]
    for observation in (["x", "y"], "both"):
        log = read("\n".join(map(json.dumps, rows)), "log.jsonl", observation=observation)
        assert (log.observation_space, log.observations.tolist()) == (Labels([(9, 5), (10, 5)]), [1, 0, 1])


@pytest.mark.parametrize(
    "steps", [("10", "9"), ("1.5", "0.5"), ("2024-03-01 12:00Z", "2024-03-01T13:00:00+02:00")]
)
def test_steps_and_flags(read, steps):
    text = "episode,step,action,reward,propensity,terminated\n1,{},0,1,1,True\n1,{},0,2,1,False\n"
    log = read(text.format(*steps))
    assert (log.rewards.tolist(), log.truncated.tolist()) == ([2, 1], [False])


def test_a_default_column_can_be_left_unused(read):
    assert read(CLEAN, episode="").n_episodes == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-2", "n/a"), "Data row 3, column 'reward': 'n/a' is not a number"),
        (CLEAN.replace("-2", '"1,234"'), "Data row 3, column 'reward'"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("-2", "1.234"), "Data row 3.*decimal comma"),
        (CLEAN.replace("0.25", "25"), "Data row 1, column 'propensity': 25.0 is not a probability"),
        (CLEAN.replace("no", " "), "Data row 1, column 'action': the value is missing"),
        (CLEAN.replace("a,yes", ",yes"), "Data row 2, column 'episode': the value is missing"),
        (CLEAN.replace("propensity", "p"), "no column 'propensity'.*'reward', 'p'"),
        (CLEAN + "c,no,1,5,0.25\n" + ROWS, "Line 5 must have as many fields.*Found: 5"),
        (CLEAN + "c,no,1,5,0.25\n", "Line 5 must have as many fields"),
        (CLEAN + "c,no", "Line 5 must have as many fields.*Found: 2"),
        ("b,no,1.5,0.25\n" + CLEAN, "data stands above the header"),
        ("Title\n\n" + CLEAN + "\nc,no\n", "Line 8 must have as many fields"),
        (CLEAN + "c,Total,-0.5,1\n", "Data row 4.*totals"),
        (CLEAN.replace("0.25", "0.25.1"), "Data row 1.*not a number"),
        (CLEAN.encode("utf-16"), "encoding="),
        (CLEAN + 'c,"no,1,1\nc,15",1,1\n', "Data row 4, column 'action': a quote"),
        (FRAME.assign(note=["", "<", ">"]).to_csv().translate({60: '"', 62: 'x"'}), "row 2, column 'note'"),
        (HEADER + ROWS * 9 + (HEADER + ROWS * 20).replace("\n", ",x\n"), "Line 29 must have as many"),
        (HEADER + ROWS * 9000 + "c,no\n", "Line 27002"),
        (CLEAN.replace("no", "né").encode("latin-1"), "utf-8.*encoding="),
        (HEADER, "no rows"),
        ("", "empty"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message) as raised:
        read(content)
    assert "\n" not in str(raised.value)


def test_a_late_fraction_in_json_is_not_rounded(read):
    line = '{{"action": 0, "reward": {}, "propensity": 1}}\n'.format
    assert read(line(1) * 30_000 + line(0.5), "log.jsonl").rewards[-1] == 0.5


def test_missing_file_and_missing_extra(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError):
        ope.read_log(tmp_path / "*.csv")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="logs extra"):
        ope.read_log(FRAME)


def test_minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episodes = [
        EpisodeBuffer(
            id=index,
            observations=(np.array([1, 2, 3]), np.array([0, 1, 0])),
            actions=np.array([0, 1]),
            rewards=[0.0, 2.0],
            terminations=[False, ends],
            truncations=[False, not ends],
            infos={"propensity": np.array([0.0, 0.25, 0.75])},
        )
        for index, ends in enumerate([True, False])
    ]
    space = gym.spaces.Tuple([gym.spaces.Discrete(4), gym.spaces.Discrete(2)])
    with warnings.catch_warnings(action="ignore"):  # about the author's name and other metadata
        dataset = minari.create_dataset_from_buffers(
            "toy-v0", episodes, observation_space=space, action_space=gym.spaces.Discrete(2)
        )
    for log in map(ope.read_minari, (dataset, "toy-v0", tmp_path / "toy-v0")):
        assert log.observations.tolist() == [2, 5, 2, 5]
        assert log.propensities.tolist() == [0.25, 0.75] * 2
        assert (log.truncated.tolist(), log.final_observations[1]) == ([False, True], 6)
    assert ope.read_minari(dataset, [0.4, 0.6]).propensities.tolist() == [0.4, 0.6] * 2
    with pytest.raises(ValueError, match="no 'p'"):
        ope.read_minari(dataset, propensity="p")
    with pytest.raises(FileNotFoundError):
        ope.read_minari("absent-v0")


def test_a_damaged_minari_folder(tmp_path):
    (tmp_path / "main_data.hdf5").touch()
    (tmp_path / "metadata.json").write_text("{}")
    with pytest.raises(ValueError, match=r"Cannot read the Minari dataset .*metadata\.json is missing"):
        ope.read_minari(tmp_path)


def test_a_space_may_stand_before_a_quote(read):
    log = read('\ufeff"action", "reward", "propensity"\n"a", 1, 1\n "b, c", "0", 1\n')
    assert (log.action_space, log.rewards.tolist()) == (Labels(["a", "b, c"]), [1, 0])


def test_an_apostrophe_is_no_quote(read):
    log = read(HEADER + "a,'s-Hertogenbosch,1,1\n" + ROWS + "a,Kids',1,1\n")
    assert (len(log), log.action_space) == (5, Labels(["'s-Hertogenbosch", "Kids'", "no", "yes"]))


def test_quotes_may_come_late_and_span_lines(read):
    log = read(HEADER + ROWS * 10_000 + 'c,"no",1,1\nc,"a, ""b""\nc",1,1\n')
    assert (len(log), log.action_space) == (30_002, Labels(['a, "b"\nc', "no", "yes"]))


@pytest.mark.parametrize(
    ("column", "advice"),
    [("Episode ID", "episode='Episode ID'"), ("done", "terminated='done'"), ("step", "ids as episode=")],
)
def test_signs_of_episodes_are_not_ignored(column, advice):
    frame = FRAME.drop(columns="episode").assign(**{column: [0, 1, 1]})
    with pytest.raises(ValueError, match=f'{advice}.*episode=""'):
        ope.read_log(frame)
    assert ope.read_log(frame, episode="").n_episodes == 3


def test_endings_need_no_ids():
    frame = FRAME.drop(columns="episode").assign(step=[0, 1, 0], done=[0, 1, 1], eps=0.1)
    log = ope.read_log(frame, terminated="done")
    assert log.offsets.tolist() == [0, 2, 3]
    assert "Each row" not in str(ope.evaluate(log, "uniform"))


def test_a_named_index_is_a_column():
    for drop in (True, False):
        assert_clean(ope.read_log(FRAME.set_index("episode", drop=drop)))


@pytest.mark.parametrize(
    ("texts", "labels"),
    [(["1", "2", "2"], ["1", "2"]), (["true"] * 3, ["true"]), (["(1, True)"] * 3, [(1, True)])],
)
def test_sources_with_types_keep_their_text(read, texts, labels):
    frame = FRAME.assign(action=texts)
    for log in (
        *map(ope.read_log, (frame, frame.astype({"action": "category"}), pa.table(frame))),
        read(frame.to_parquet(), "log.parquet"),
        read(frame.to_json(orient="records", lines=True), "log.jsonl"),
    ):
        assert log.action_space == Labels(labels)


def test_an_unused_target_column_is_mentioned():
    assert "'target' is not used" in str(ope.evaluate(ope.read_log(FRAME.assign(target=1)), "uniform"))
