import re

import numpy as np
import pandas as pd
import pytest

from gym_mc.spaces import Labels
from mc_agents.logs.log import Log
from mc_agents.logs.reading import read_log

ROWS = np.arange(60)
# Twenty episodes of three steps, each of which is rewarded with its episode's number.
FRAME = pd.DataFrame({"action": ROWS % 2, "reward": ROWS // 3, "propensity": 0.5})
IS_LAST, TIMES_OUT = ROWS % 3 == 2, ROWS // 3 % 4 > 0
INTERLEAVED = np.lexsort((ROWS, ROWS % 3, ROWS // 12))


def read_as_advised(frame, **options):
    try:
        return read_log(frame, **options)
    except ValueError as error:
        advice = dict(re.findall(r"(\w+)='([^']+)'", str(error)))
        assert advice.keys() - options.keys(), error
        return read_as_advised(frame, **options | advice)


def assert_episodes(log):
    assert sorted(log.rewards.reshape(-1, 3).tolist()) == [[number] * 3 for number in range(20)]
    assert np.diff(log.offsets).tolist() == [3] * 20


@pytest.mark.parametrize("start", [{}, {"terminated": "terminals"}, {"truncated": "timeouts"}])
def test_advice_keeps_time_outs(start):
    frame = FRAME.assign(terminals=IS_LAST & ~TIMES_OUT, timeouts=IS_LAST & TIMES_OUT)
    log = read_as_advised(frame, **start)
    assert_episodes(log)
    assert log.truncated.sum() == 15


@pytest.mark.parametrize("start", [{}, {"terminated": "dones"}, {"episode": "reward"}])
def test_done_includes_time_outs(start):
    log = read_as_advised(FRAME.assign(dones=IS_LAST, timeouts=IS_LAST & TIMES_OUT), **start)
    assert log.truncated.sum() == 15


@pytest.mark.parametrize("start", [{}, {"terminated": "done"}])
@pytest.mark.parametrize(
    "ids", [{"session_id": ROWS // 3}, {"Basket": [f"b{row // 3}" for row in ROWS]}, {"env": ROWS // 3 % 4}]
)
def test_advice_keeps_interleaved_episodes_apart(ids, start):
    assert_episodes(read_as_advised(FRAME.assign(done=IS_LAST, **ids).iloc[INTERLEAVED], **start))


@pytest.mark.parametrize(("step", "start"), [(ROWS, {}), (ROWS % 3, {"terminated": "done"})])
def test_a_player_may_play_several_episodes(step, start):
    frame = FRAME.assign(user=ROWS // 3 % 4, done=IS_LAST, step=step).iloc[INTERLEAVED]
    assert_episodes(read_as_advised(frame, episode="user", **start))


def test_other_columns_are_no_signs():
    rng = np.random.default_rng(0)
    others = {"event_id": ROWS, "item_id": rng.integers(5, size=60), "timeout": 30, "step": ROWS % 3}
    frame = FRAME.assign(terminated=IS_LAST, session=ROWS // 6, score=np.where(IS_LAST, ROWS, 0), **others)
    assert_episodes(read_log(frame))


def test_steps_that_start_again_show_an_unmarked_end():
    with pytest.raises(ValueError, match=r"Data row 6, column 'step'.*another episode"):
        read_log(FRAME.assign(terminated=IS_LAST & ~TIMES_OUT, step=ROWS % 3))


def test_several_columns_make_an_id():
    frame = FRAME.assign(day=ROWS // 12, name=[f"u{row // 3 % 4}" for row in ROWS]).iloc[INTERLEAVED]
    assert_episodes(read_log(frame, episode=["day", "name"]))
    assert_episodes(Log(frame.action, frame.reward, 0.5, episode_ids=frame[["day", "name"]]))


def test_next_observations_show_where_episodes_stopped():
    columns = {"action": [0] * 3, "reward": [0] * 3, "propensity": [1] * 3, "episode": [1, 2, 1]}
    columns |= {"observation": ["a", "b", "b"], "next_observation": ["b", None, "c"], "terminated": [0, 1, 0]}
    made = Log(
        *list(columns.values())[:3],
        ["a", "b", "b"],
        [1, 2, 1],
        terminated=[0, 1, 0],
        next_observations=["b", None, "c"],
    )
    for log in (read_log(columns), made):
        assert (log.observation_space, log.final_observations.tolist()) == (Labels("abc"), [2, -1])
        assert log.observations.tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match=r"Data row 1, column 'next_observation'.*rows are missing"):
        read_log(columns | {"next_observation": ["a", None, "c"]})
