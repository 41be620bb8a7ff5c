"""Tell the wrappers that record episodes about those on the tape, as if they had seen each step."""

import time
from typing import Any

from gymnasium.wrappers import RecordEpisodeStatistics
from numpy.typing import NDArray

from gym_mc.recognition import RecognisedEnv, time_limit
from gym_mc.wrapping import is_monitor


def can_be_fed(recognised: RecognisedEnv) -> bool:
    """Whether each of its recorders wants no more than the return and length of every episode."""
    return all(
        time_limit(recorder) == recognised.time_limit
        and (
            type(recorder) is RecordEpisodeStatistics
            or (is_monitor(recorder) and not recorder.info_keywords and not recorder.reset_keywords)
        )
        for recorder in recognised.recorders
    )


def feed(recorder: Any, returns: NDArray[Any], lengths: NDArray[Any], steps: int, seconds: float) -> None:
    """Record these episodes, which came in a chunk of so many steps and seconds."""
    count = len(returns)
    if not is_monitor(recorder):
        kept = slice(-(recorder.return_queue.maxlen or count), None)
        recorder.return_queue.extend(returns[kept].tolist())
        recorder.length_queue.extend(lengths[kept].tolist())
        recorder.time_queue.extend((lengths[kept] * (seconds / max(steps, 1))).round(6).tolist())
        recorder.episode_count += count
        return
    # SB3's plots sort the rows by time, so each needs one of its own.
    times = time.time() - recorder.t_start - seconds * (1 - lengths.cumsum() / max(lengths.sum(), 1))
    recorder.episode_returns += returns.tolist()
    recorder.episode_lengths += lengths.tolist()
    recorder.episode_times += times.tolist()
    recorder.total_steps += steps
    if writer := recorder.results_writer:
        rows = zip(returns.round(6).tolist(), lengths.tolist(), times.round(9).tolist(), strict=True)
        writer.logger.writer.writerows(rows)
        writer.file_handler.flush()
