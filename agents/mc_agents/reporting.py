"""An agent's counters, and what Stable-Baselines3's callbacks and logger expect to find on it."""

import time
from typing import TYPE_CHECKING, Any

from mc_agents.parameters import Parameters
from mc_agents.settings import settings_of

if TYPE_CHECKING:
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import VecEnv

_STATS_WINDOW = 100


class Reporting(Parameters):
    """The part of `Agent` that tells others how learning is going. Only using SB3 imports it."""

    _custom_logger: "Logger | None" = None
    _run_logger: "Logger | None" = None
    _vec_env: "tuple[Any, VecEnv] | None" = None
    _start = (0.0, 0)

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves behind the loggers, which hold open files."""
        return vars(self) | {"_custom_logger": None, "_run_logger": None, "_vec_env": None}

    @property
    def num_timesteps(self) -> int:
        """Steps taken since the counters were last reset."""
        return self._state.counters["timesteps"].item() if self._is_bound else 0

    @property
    def num_episodes(self) -> int:
        """Episodes finished since the counters were last reset."""
        return self._state.counters["episodes"].item() if self._is_bound else 0

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The undiscounted return "r" and length "l" of the last 100 episodes."""
        if not self._is_bound:
            return []
        returns, lengths, _ = self._state.latest_episodes(_STATS_WINDOW)
        return [
            {"r": total, "l": length}
            for total, length in zip(returns.tolist(), lengths.tolist(), strict=True)
        ]

    def get_env(self) -> "VecEnv | None":
        """The environment as an SB3 `VecEnv`. Learning does not go through this wrapper."""
        if self.env is None:
            return None
        if self._vec_env is None or self._vec_env[0] is not self.env:
            from mc_agents.sb3 import as_vec_env

            self._vec_env = self.env, as_vec_env(self.env)
        return self._vec_env[1]

    def get_vec_normalize_env(self) -> None:
        """None: a table has no use for normalised observations."""

    @property
    def logger(self) -> "Logger":
        """SB3's logger."""
        if self._custom_logger is not None:
            return self._custom_logger
        if self._run_logger is None:
            from mc_agents.sb3 import new_logger

            self._run_logger = new_logger(self.verbose)
        return self._run_logger

    def set_logger(self, logger: "Logger") -> None:
        """Log to this SB3 logger, whatever `verbose` and `tensorboard_log` say."""
        self._custom_logger = logger

    def _start_logs(self, name: str, fresh_run: bool) -> bool:
        """Begin a run's log. Returns whether anything would read it."""
        self._start = time.perf_counter(), self.num_timesteps
        if self._run_logger is not None:
            self._run_logger.close()
        self._run_logger = None
        if self.tensorboard_log is not None and self._custom_logger is None:
            from mc_agents.sb3 import new_logger

            self._run_logger = new_logger(self.verbose, str(self.tensorboard_log), name, fresh_run)
        return bool(self.verbose or self._run_logger or self._custom_logger)

    def dump_logs(self) -> None:
        """Write one log entry, under SB3's names."""
        seconds = max(time.perf_counter() - self._start[0], 1e-9)
        entry: dict[str, float] = {
            "time/total_timesteps": self.num_timesteps,
            "time/episodes": self.num_episodes,
            "time/fps": int((self.num_timesteps - self._start[1]) / seconds),
            "time/time_elapsed": int(seconds),
        }
        if recent := self.ep_info_buffer:
            entry["rollout/ep_rew_mean"] = sum(episode["r"] for episode in recent) / len(recent)
            entry["rollout/ep_len_mean"] = sum(episode["l"] for episode in recent) / len(recent)
        for name, declared in settings_of(type(self)).items():
            # None has no number to log, and neither has a rate that goes by visits.
            if declared.schedulable and self._settings[name][0] >= declared.low:
                entry[f"train/{name}"] = float(self._settings[name][0])

        if self._custom_logger is None and self._run_logger is None:
            # Printing a line is no reason to need torch.
            if self.verbose:
                print("  ".join(f"{key}={round(value, 4)}" for key, value in entry.items()))
            return
        for key, value in entry.items():
            self.logger.record(key, value)
        self.logger.dump(self.num_timesteps)
