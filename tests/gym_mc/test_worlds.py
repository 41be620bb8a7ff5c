import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gym_mc import FiniteMDPEnv
from gym_mc.worlds.table import table_world

weights = st.lists(st.one_of(st.floats(1e-9, 1), st.sampled_from([0.25, 1.0])), min_size=1, max_size=12)


@given(st.lists(weights, min_size=1, max_size=4))
def test_alias_tables_hold_exactly_the_models_probabilities(rows):
    outcomes = [[(weight / sum(row), 0, index, True) for index, weight in enumerate(row)] for row in rows]
    model = FiniteMDPEnv([outcomes], [1.0]).model
    sampler = table_world(model).data
    width = np.repeat(sampler.rows["width"], sampler.rows["width"])
    own = sampler.slots["threshold"] / 2.0**64
    probability = own / width + np.bincount(sampler.slots["alias"], (1 - own) / width, len(own))
    np.testing.assert_allclose(probability, [*model.probability, 1], rtol=1e-6, atol=1e-14)
