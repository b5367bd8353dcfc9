"""The truncated gradient, against automatic differentiation."""

import numpy as np
import pytest
import torch

from causalbook import truncation
from causalbook.experiments._jobs.linear import truncated


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("K", [1, 5, 30])
def test_the_gradient_is_autograds(K, restart, rng):
    X = rng.integers(2, size=(30, 4)).astype(float)
    y = rng.normal(size=30)
    start = rng.random((3, 4))
    a, w, u = torch.tensor(start)
    a.requires_grad_()
    total = 0 * a.sum()
    for step, (x, target) in enumerate(zip(torch.tensor(X), y, strict=True)):
        if step % K == 0:
            w = w.detach()
            u = w if restart else u.detach()
        error = x @ w - target
        gap = x * (w - u)
        total = total + error**2 / 2 + truncation.V_WEIGHT * gap @ gap
        u = u + (1 - truncation.ALPHA) * gap
        w = w - truncation.RATE * (a * x * error + truncation.RIDGE * w)
    total.backward()
    np.testing.assert_allclose(truncation.gate_gradient(X, y, *start, K, restart), a.grad, 1e-9)
    np.testing.assert_allclose(start[1], w.detach())


def test_colour_goes_only_if_it_drifts():
    assert truncated(50, 1000, 10_000, False).unseen[0] > 60
    assert truncated(50, 1000, np.inf, False).unseen[0] < 15
