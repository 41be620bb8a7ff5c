"""The two ways for a target to reach past the next step: n-step returns and eligibility traces."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mc_agents.agent import Agent
from mc_agents.settings import setting


@dataclass(kw_only=True, eq=False, repr=False)
class LookAheadAgent(Agent):
    """It has the settings that `rules.n_step` and `rules.traces` read."""

    n: int = setting(1, low=1, high=1_000_000, whole=True, fixed=True)
    trace_decay: float = setting(0.0, high=1, fixed=True)

    @property
    def _traced_cells(self) -> NDArray[Any]:
        """The cells that have traces, by state and action."""
        return self._state.Q

    def _change_setting(self, name: str, value: Any) -> None:
        wanted = {"n": 1, "trace_decay": 0} | vars(self) | {name: value}
        if wanted["n"] != 1 and wanted["trace_decay"] != 0:
            raise ValueError("n and trace_decay are two ways to look further ahead: give only one of them.")
        super()._change_setting(name, value)

    def _after_loading(self) -> None:
        """A cell keeps the place of its trace in a field that is not saved."""
        super()._after_loading()
        point = self._state.resume_point
        if point and "memory.traces" in point.arrays:
            traces = point.arrays["memory.traces"][: point.arrays["memory.fade"]["size"][0]]
            self._traced_cells["first_visit"][traces["state"], traces["action"]] = np.arange(len(traces))
