"""Equations 2 and 3."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from causalbook.variance import VarianceTracker


def equations_2_and_3(u, v, w, f, alpha, beta):
    new_u = alpha * u + (1 - alpha) * w * f + (1 - alpha) * (1 - f) * u
    return new_u, beta * v + (1 - beta) * (w - new_u) * (w - u) * f + (1 - beta) * (1 - f) * v


@given(st.integers(0, 2**32), st.floats(0.1, 0.999), st.floats(0.1, 0.999))
def test_tracker_follows_the_printed_equations_with_adams_correction(seed, alpha, beta):
    rng = np.random.default_rng(seed)
    weights, active = rng.normal(size=(50, 3)), rng.integers(2, size=(50, 3))
    active[0] = 1
    raw_u = u = raw_v = np.zeros(3)
    for w, f, n in zip(weights, active, active.cumsum(0), strict=True):
        raw_u = np.where(f, alpha * raw_u + (1 - alpha) * w, raw_u)
        previous, u = u, raw_u / (1 - alpha**n)
        raw_v = np.where(f, beta * raw_v + (1 - beta) * (w - u) * (w - previous), raw_v)
    v = raw_v / (1 - beta**n)
    tracker = (
        VarianceTracker(3, alpha, beta)
        .update(weights[0], active[0])
        .update(weights[1:], active[1:])
    )
    np.testing.assert_allclose([tracker.u, tracker.v], [u, v], atol=1e-9)


def test_a_large_steady_weight_is_calmer_than_a_small_one_that_moves():
    v = VarianceTracker(2).update([[100, 0.01 * (-1) ** step] for step in range(10)]).v
    assert v[0] == pytest.approx(0, abs=1e-9) and v[1] > 1e-5


def test_a_layer_of_several_classes_is_one_step():
    layer, by_shape, flat = torch.nn.Linear(4, 3), VarianceTracker((3, 4)), VarianceTracker(12)
    for _ in range(5):
        layer.reset_parameters()
        by_shape.update(layer.weight, active=[1, 1, 0, 1])
        flat.update(layer.weight.ravel(), active=[1, 1, 0, 1] * 3)
    assert np.array_equal(by_shape.v.ravel(), flat.v)
    assert (by_shape.v > 0).sum(0).tolist() == [3, 3, 0, 3]
    with pytest.raises(ValueError, match=r"shape \(3, 4\)"):
        VarianceTracker(4).update(layer.weight)


@pytest.mark.parametrize("active", [[3], [1], [0, 1, 2, 3], [0.5] * 4])
def test_active_must_be_flags(active):
    with pytest.raises(ValueError, match="flag"):
        VarianceTracker(4).update(np.ones(4), active)
