import os

import gymnasium as gym
from hypothesis import settings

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
