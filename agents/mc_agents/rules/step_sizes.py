"""A step size for targets that move, as bootstrapped ones do, and that may be noisy too.

It falls like an average's while the errors cancel out, and rises again when they keep to one side. So a value
travels quickly down a long corridor, and still settles on a slippery lake. No reward scale comes into it.
"""

import math
from typing import Any

from gym_mc.jit import inline

# `age` is the number of targets that the estimate is taken to rest on. The sums are over recent errors.
DRIFT_FIELDS = [("age", "f8"), ("sum_errors", "f8"), ("sum_squared_errors", "f8")]


@inline
def adaptive_step_size(drift: Any, error: float, count: float) -> float:
    """2/(age + 1), which weights each target by its number. `drift` is a record of `DRIFT_FIELDS`."""
    drift.age += 1
    step_size: float = 2 / (drift.age + 1)
    kept = 1 - step_size / 2
    drift.sum_errors = kept * drift.sum_errors + error
    drift.sum_squared_errors = kept**2 * drift.sum_squared_errors + error**2
    if drift.sum_errors**2 > 9 * drift.sum_squared_errors:  # three standard deviations from 0
        # The floor makes the step size go to 0 even if rare outcomes keep looking like drift.
        drift.age = max(drift.age / 4, math.sqrt(count) / 5)
        drift.sum_errors, drift.sum_squared_errors = 0.0, drift.sum_squared_errors / 2
    return step_size
