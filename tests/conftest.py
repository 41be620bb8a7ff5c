import os

import gymnasium as gym
import pytest
from hypothesis import settings

from mc_agents import AGENTS

os.environ["MPLBACKEND"] = "Agg"
# Test workers already fill the cores, and torch's own threads would only fight them.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Older Gymnasiums have these tasks under the id before.
for today, before in ("Taxi-v4", "Taxi-v3"), ("CliffWalking-v1", "CliffWalking-v0"):
    if today not in gym.registry:
        gym.register(
            today, gym.spec(before).entry_point, max_episode_steps=gym.spec(before).max_episode_steps
        )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Most of the time goes on compiling, so the tests of one agent share a worker."""
    for item in items:
        values = getattr(getattr(item, "callspec", None), "params", {}).values()
        names = [getattr(value, "__name__", value) for value in values]
        agents = [name for name in names if isinstance(name, str) and name in AGENTS]
        item.add_marker(pytest.mark.xdist_group(agents[0] if agents else item.path.stem))
