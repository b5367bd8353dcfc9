"""The simulated tables and streams follow the formulas that their docstrings state."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causalbook.worlds import linear_tests
from causalbook.worlds._draws import autoregressive
from causalbook.worlds.drifting import with_weight
from causalbook.worlds.streams import _tile_code


@given(st.floats(0, 0.999), st.integers(0, 2**32))
def test_the_filter_is_the_autoregressive_recursion(correlation, seed):
    noise = np.random.default_rng(seed).normal(size=(30, 2))
    state = np.zeros(2)
    expected = []
    for shock in noise:
        state = correlation * state + np.sqrt(1 - correlation**2) * shock
        expected.append(state)
    np.testing.assert_allclose(autoregressive(noise, correlation), expected, atol=1e-12)


def test_a_drifting_target_is_its_score_plus_standard_noise():
    weight = np.linspace(2, -2, 20_000)
    table = with_weight(weight)
    steady = (table.x1 + table.x2 + table.x3 + table.x4) / 2
    noise = table.y - (weight * table.x0 + 0.5 * table.x1.abs() + steady)
    assert noise.mean() == pytest.approx(0, abs=0.03)
    assert noise.std() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("dimensions", [1, 2])
def test_each_tiling_flags_one_cell_even_in_the_corners(rng, dimensions):
    places = np.vstack([np.zeros(dimensions), np.ones(dimensions), rng.random((50, dimensions))])
    by_tiling = _tile_code(places, tilings=3).reshape(len(places), 3, -1)
    assert (by_tiling.sum(axis=2) == 1).all()
    assert not (by_tiling[0] & by_tiling[1]).any()


def test_the_background_matches_the_animal_in_training_alone():
    def share_matching(sample):
        background_is_grass = sample.X[:, 5:].sum(axis=1) > 0
        matches = background_is_grass == sample.y
        return matches[sample.environment == 1].mean()  # where half the animals are cows

    train, test = linear_tests.problem("2", environments=3)
    assert share_matching(train) == pytest.approx(0.97, abs=0.01)
    assert share_matching(test) == pytest.approx(0.5, abs=0.02)
