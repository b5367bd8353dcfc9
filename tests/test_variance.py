"""Equations 2 and 3."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from causalbook.variance import VarianceTracker


def equations_2_and_3(u, v, w, f, alpha, beta):
    new_u = alpha * u + (1 - alpha) * w * f + (1 - alpha) * (1 - f) * u
    return new_u, beta * v + (1 - beta) * (w - new_u) * (w - u) * f + (1 - beta) * (1 - f) * v


@given(st.integers(0, 2**32), st.floats(0.1, 0.999), st.floats(0.1, 0.999))
def test_tracker_follows_the_printed_equations(seed, alpha, beta):
    rng = np.random.default_rng(seed)
    weights, active = rng.normal(size=(50, 3)), rng.integers(2, size=(50, 3))
    u = v = np.zeros(3)
    for w, f in zip(weights, active, strict=True):
        u, v = equations_2_and_3(u, v, w, f, alpha, beta)
    tracker = (
        VarianceTracker(3, alpha, beta)
        .update(weights[0], active[0])
        .update(weights[1:], active[1:])
    )
    np.testing.assert_allclose([tracker.u, tracker.v], [u, v], atol=1e-12)
