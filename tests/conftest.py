import os

from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
# Test workers already fill the cores, and torch's own threads would only fight them.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
