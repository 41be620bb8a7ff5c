import math

import numpy as np
import pytest
from scipy import stats

from gym_mc import random
from gym_mc.jit import Kernel
from gym_mc.random import beta, fill_normal, integer, new_rng, normal, uniform

N = 2_000_000


@pytest.fixture(scope="module")
def draws():
    @Kernel
    def fill(rng, out):
        for row in range(len(out)):
            out[row, 0], out[row, 1], out[row, 2] = uniform(rng), normal(rng), integer(rng, 7)
            out[row, 3], out[row, 4] = beta(rng, 1.0, 3.5), beta(rng, 400.0, 9000.0)

    fill(new_rng(0), out := np.empty((N, 5)))
    return out.T


@pytest.mark.parametrize(
    ("row", "distribution"),
    [(0, stats.uniform()), (1, stats.norm()), (3, stats.beta(1, 3.5)), (4, stats.beta(400, 9000))],
)
def test_draws_have_their_distribution(draws, row, distribution):
    # The outer bins check the tails, which the ziggurat samples by another method.
    quantiles = np.array(
        [0, 1e-5, 2.7e-5, 1e-3, *np.linspace(0.01, 0.99, 99), 1 - 1e-3, 1 - 2.7e-5, 1 - 1e-5, 1]
    )
    counts = np.bincount(distribution.ppf(quantiles[1:-1]).searchsorted(draws[row]))
    assert stats.chisquare(counts, N * np.diff(quantiles)).pvalue > 1e-3


def test_filling_a_row_gives_the_same_draws_as_one_at_a_time():
    @Kernel
    def fill(rng, twin, rows, singles):
        for row in range(len(rows)):
            fill_normal(rng, rows[row])
            for column in range(rows.shape[1]):
                singles[row, column] = normal(twin)

    fill(new_rng(0), new_rng(0), rows := np.empty((1000, 10)), singles := np.empty((1000, 10)))
    assert rows.tolist() == singles.tolist()


def test_integers_are_equally_likely(draws):
    counts = np.bincount(draws[2].astype(int))
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > 1e-3


def test_neighbouring_draws_are_uncorrelated(draws):
    correlations = np.corrcoef([*draws[:, 1:], draws[0, :-1]]) - np.eye(6)
    assert np.abs(correlations).max() < 4.5 / math.sqrt(N)


def test_the_ziggurats_top_layer_has_the_same_area_as_the_others():
    areas = random._EDGES[1:-1] * np.diff(random._HEIGHTS[1:])
    assert areas == pytest.approx(areas[0], rel=1e-8)
