"""Weights that take a random walk, and what to forecast of them. ``kalman`` follows them.

This is a dynamic linear model. In block k the p weights are

    w[k] = w[k - 1] + a step of variance gap[k] · Q,    u[k] = w[k] + a shock of variance R,

and the block's rows see u[k]. A step lasts, and a shock passes. Q and R are diagonal. As in
Sutton's (1992) per-weight step sizes, a larger process noise Q makes a weight learn faster.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

PRIOR_VARIANCE = 0.25  # the weights correct a model that is already fitted, so they are small
_LUCK = 2  # the log-likelihood that chance alone may gain


class Sums(NamedTuple):
    """All that is kept of a block: its log-likelihood is ``linear @ u - u @ hessian @ u / 2``."""

    hessian: np.ndarray
    linear: np.ndarray
    rows: int


class Variances(NamedTuple):
    """For each of p weights, the diagonals of Q, over one row, and of R."""

    step: np.ndarray
    shock: np.ndarray


class Forecast(NamedTuple):
    """``change`` is the weights now, less the pooled ones, and ``shrinkage`` the share to use.

    ``benefit`` is the log-likelihood that such forecasts would have gained in the past.
    """

    change: np.ndarray
    pooled: np.ndarray
    shrinkage: float
    benefit: float


def forecast(blocks: Sequence[Sums], filtered: Sequence[np.ndarray], horizon: int) -> Forecast:
    """Try each past block's change d on the next ``horizon`` blocks; use as much as paid.

    Using λ d gains λ · slope - λ² · curvature / 2, so the best λ is slope / curvature. It is small
    when weights swing back, as with the seasons. The latest change counts as having been right, so
    that the quiet years before it cannot outvote a sudden step.
    """
    hessian, linear = np.eye(len(blocks[0].linear)) / PRIOR_VARIANCE, 0 * blocks[0].linear
    slope = curvature = 0.0
    for k, (block, weights) in enumerate(zip(blocks, filtered, strict=True)):
        hessian, linear = hessian + block.hessian, linear + block.linear
        pooled = np.linalg.solve(hessian, linear)
        change = weights - pooled
        for later in blocks[k + 1 : k + 1 + horizon]:
            slope += change @ (later.linear - later.hessian @ pooled)
            curvature += change @ later.hessian @ change
    latest = horizon / len(blocks) * (change @ hessian @ change) + 1e-12
    shrinkage = float(np.clip((slope + latest - _LUCK * horizon) / (curvature + latest), 0, 1))
    gained = shrinkage * slope - shrinkage**2 * curvature / 2
    return Forecast(change, pooled, shrinkage, gained / horizon)
