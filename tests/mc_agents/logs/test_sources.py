import json
import time
import uuid

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gym_mc.spaces import Labels
from mc_agents.logs.reading import read_log

COLUMNS = {"action": ["café", "thé", "thé"], "reward": [1, 0, 2.5], "propensity": [0.5, 0.25, 0.25]}
FRAME = pd.DataFrame(COLUMNS)
RECORDS = FRAME.to_dict("records")
SHEET = [list(COLUMNS), *FRAME.to_numpy().tolist()]


def assert_clean(log):
    assert (log.action_space, log.actions.tolist()) == (Labels(["café", "thé"]), [0, 1, 1])
    assert (log.rewards.tolist(), log.propensities.tolist()) == (COLUMNS["reward"], COLUMNS["propensity"])


@pytest.fixture
def json_lines(tmp_path):
    def read(records, **options):
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
        return read_log(tmp_path / "log.jsonl", **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    def read(sheets, **options):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "log.xlsx")
        return read_log(tmp_path / "log.xlsx", **options)

    return read


def test_columns_rows_and_streams():
    arrays = {name: np.array(values) for name, values in COLUMNS.items()}
    for source in (COLUMNS, arrays, RECORDS, pa.table(COLUMNS).to_reader(1)):
        assert_clean(read_log(source))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (COLUMNS | {"reward": [1]}, "differ in length"),
        (np.zeros((2, 3)), "this ndarray"),
        (COLUMNS | {"reward": 1}, "one value for each row"),
        (FRAME.assign(reward=pd.Timedelta("1s")), "is not a number"),
        ([], "no rows"),
    ],
)
def test_other_sources_are_refused(source, message):
    with pytest.raises(ValueError, match=message):
        read_log(source)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encodings(tmp_path, encoding):
    FRAME.to_csv(tmp_path / "log.txt", sep="\t", encoding=encoding)
    assert_clean(read_log(tmp_path / "log.txt", encoding=encoding))


def test_a_late_byte_of_another_encoding(tmp_path):
    (tmp_path / "log.csv").write_bytes(b"action,reward,propensity\n" + b"a,1,1\n" * 50_000 + b"\xe9,1,1\n")
    with pytest.raises(ValueError, match="encoding="):
        read_log(tmp_path / "log.csv")


def test_workbooks(workbook):
    assert_clean(workbook({"Notes": [["Made on Monday"]], "Log": [["March"], [], *SHEET]}))
    assert_clean(workbook({"A": SHEET[:2], "B": SHEET}, sheet="B"))
    with pytest.raises(ValueError, match=r"'A', 'B'.*sheet="):
        workbook({"A": SHEET[:2], "B": SHEET})


def test_several_files(tmp_path):
    FRAME[:1].to_parquet(tmp_path / "part-1.parquet")
    FRAME[1:2].rename(columns=str.title).to_csv(tmp_path / "part-2.csv")
    FRAME[:0].to_csv(tmp_path / "part-3.csv")
    FRAME[2:].to_json(tmp_path / "part-10.json", orient="records", indent=2)
    (tmp_path / "_SUCCESS").touch()
    names = ["part-1.parquet", "part-2.csv", "part-10.json"]
    for source in (tmp_path, tmp_path / "part-*", [tmp_path / name for name in names]):
        assert_clean(read_log(source))
    with pytest.raises(ValueError, match="twice"):
        read_log([tmp_path, tmp_path / "part-2.csv"])
    FRAME.drop(columns="reward").to_csv(tmp_path / "part-4.csv")
    with pytest.raises(ValueError, match=r"Data row 1 of .*part-4\.csv, column 'reward'.*missing"):
        read_log(tmp_path)


def test_a_partitioned_dataset(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["action"])
    assert_clean(read_log(tmp_path))


def test_files_that_each_number_their_episodes(tmp_path):
    for name in "ab":
        FRAME.assign(episode=[0, 0, 1]).to_csv(tmp_path / f"{name}.csv")
    with pytest.raises(ValueError, match="add 'file'"):
        read_log(tmp_path)
    assert read_log(tmp_path, episode=["file", "episode"]).offsets.tolist() == [0, 2, 3, 5, 6]


def test_nested_columns(json_lines):
    rows = [
        {"decision": {"arm": arm, "p": p}, "reward": reward, "observation": {"y": 1, "x": "a"}}
        for arm, reward, p in SHEET[1:]
    ]
    names = {"action": "decision.arm", "propensity": "decision.p"}
    frames = (pd.DataFrame(rows), pa.Table.from_pylist(rows))
    for log in (json_lines(rows, **names), *(read_log(frame, **names) for frame in frames)):
        assert_clean(log)
        assert log.observation_space == Labels([("a", 1)])


def test_wide_and_sparse_json(json_lines):
    wide = {f"key{index}": index for index in range(500)}
    assert_clean(json_lines([wide | record for record in RECORDS]))
    sparse = [RECORDS[0] | {f"key{index}": "x"} for index in range(5000)]
    assert len(json_lines([*sparse, {}, {"action": None}])) == 5000


@pytest.mark.parametrize(
    "labels",
    [
        ["09:00", "10:00"],
        ["2024-03-01", "2024-03-01T00:00"],
        [str(uuid.UUID(int=number)).upper() for number in (10, 11)],
        [2**70, 2**70 + 1],
        [0.5, 2**53 + 1],
    ],
)
def test_labels_are_kept_exactly(json_lines, labels):
    rows = [{"action": label, "episode": label, "reward": 0} for label in labels]
    for log in (json_lines(rows, propensity=0.5), read_log(pd.DataFrame(rows, dtype=object), propensity=0.5)):
        assert (log.action_space.labels if isinstance(log.action_space, Labels) else None) == tuple(labels)
        assert log.n_episodes == 2


def test_no_type_is_guessed_from_a_sample(json_lines):
    rewards = np.zeros(100_000, dtype=object)
    rewards[37::1000] = 0.4
    frame = pd.DataFrame({"action": 0, "reward": rewards})
    assert read_log(frame, propensity=1.0).rewards.sum() == pytest.approx(40)
    # Long enough that JSON is parsed in several parts, which disagree on the type.
    rows = [{"action": 7, "reward": 1, "note": "x" * 100_000}] * 50 + [{"action": "a", "reward": 0.5}]
    log = json_lines(rows, propensity=1.0)
    assert (log.action_space, log.rewards.sum()) == (Labels(["7", "a"]), 50.5)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="The time zone cannot be set here.")
def test_times_do_not_take_the_machines_zone(monkeypatch):
    steps = ["2024-03-10 03:10", "2024-03-10 02:30", "2024-03-10 01:00"]
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        log = read_log(FRAME.assign(episode=1, step=steps))
    time.tzset()
    assert log.rewards.tolist() == [2.5, 0, 1]
    with pytest.raises(ValueError, match=r"Data row 3.*without a zone"):
        read_log(FRAME.assign(episode=1, step=[*steps[:2], "2024-03-10 01:00Z"]))


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1), st.sampled_from(["{!r}", "{:e}", "{:,.2f}"]), st.booleans()
)
def test_written_numbers_read_back(rewards, form, decimal_comma):
    texts = [form.format(reward) for reward in rewards]
    marks = str.maketrans(",.", ".,") if decimal_comma else {}
    columns = {"reward": texts, "propensity": ["0.5"] * len(texts), "action": ["a"] * len(texts)}
    log = read_log({name: [text.translate(marks) for text in cells] for name, cells in columns.items()})
    assert log.rewards.tolist() == [float(text.replace(",", "")) for text in texts]


def test_binned_observations_and_a_matrix_of_features():
    log = read_log(COLUMNS | {"observation": pd.cut([1, 5, 9], [0, 5, 10]), "x": np.eye(3)}, features="x")
    assert (log.observation_space, log.features.tolist()) == (
        Labels(["(0, 5]", "(5, 10]"]),
        np.eye(3).tolist(),
    )


def test_a_constant_propensity():
    assert read_log(FRAME, propensity="1/4").propensities.tolist() == [0.25] * 3
    with pytest.raises(ValueError, match="all the propensities must be a probability"):
        read_log(FRAME, propensity=25)


def test_features():
    frame = FRAME.assign(age=[30, 40, 50], member=[True, False, True], place=[[0.5, 1], [1.5, 2], [2.5, 3]])
    log = read_log(frame.assign(episode=[2, 1, 2]), features=["Age", "member", "place"])
    assert log.features.tolist() == [[40, 0, 1.5, 2], [30, 1, 0.5, 1], [50, 1, 2.5, 3]]
    with pytest.raises(ValueError, match="Data row 1, column 'action': 'café' is not a number"):
        read_log(frame, features="action")
