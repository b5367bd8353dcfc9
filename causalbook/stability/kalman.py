"""The Kalman filter and smoother for the drifting weights of :mod:`causalbook.stability.drift`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from causalbook.stability.drift import PRIOR_VARIANCE, Sums, Variances


class Update(NamedTuple):
    """What the filter expected of a block, N(``mean``, ``covariance``), and its innovation.

    With ŵ = H⁻¹ linear the block's own estimate, ``precision`` is (covariance + R + H⁻¹)⁻¹, and
    ``innovation`` is precision · (ŵ - mean).
    """

    gap: float
    mean: np.ndarray
    covariance: np.ndarray
    precision: np.ndarray
    innovation: np.ndarray
    gain: np.ndarray

    @property
    def filtered(self) -> np.ndarray:
        """The weights, given this block and those before it."""
        return self.mean + self.covariance @ self.innovation


def kalman_filter(blocks: Sequence[Sums], variances: Variances) -> Iterator[Update]:
    """One :class:`Update` a block. H is never inverted, as a block may lack a level altogether."""
    identity, shocks = np.eye(len(variances.step)), np.diag(variances.shock)
    mean, covariance, rows_before = np.zeros(len(identity)), PRIOR_VARIANCE * identity, 0
    for hessian, linear, rows in blocks:
        gap = (rows_before + rows) / 2  # from the middle of one block to that of the next
        covariance = covariance + gap * np.diag(variances.step)
        solved = np.linalg.solve(
            identity + hessian @ (covariance + shocks),
            np.column_stack([hessian, linear - hessian @ mean]),
        )
        precision, innovation = solved[:, :-1], solved[:, -1]
        update = Update(gap, mean, covariance, precision, innovation, covariance @ precision)
        yield update
        covariance = covariance - update.gain @ covariance
        mean, covariance, rows_before = update.filtered, (covariance + covariance.T) / 2, rows


class Smoothed(NamedTuple):
    """Each block's weights w and u, both (K, p), given all K blocks.

    The slope of the log marginal likelihood in each variance is (observed - expected) / 2.
    """

    lasting: np.ndarray
    with_shocks: np.ndarray
    observed: Variances
    expected: Variances


def smooth(updates: Sequence[Update], variances: Variances) -> Smoothed:
    """The disturbance smoother, from the last block back.

    r sums the innovations of a block and all later ones, and N is its variance. With the filter's
    gain K, precision F, innovation i, mean m and covariance P, and r = N = 0 after the last block,

        e = i - Kᵀ r        D = F + Kᵀ N K
        r ← r + e           N ← F + (I - K)ᵀ N (I - K)
        w = m + P r         u = w + R e

    The likelihood's slope in Q is Σ gap (r² - diag N) / 2, and in R it is Σ (e² - diag D) / 2.
    """
    p = len(variances.step)
    r, N, w, u = np.zeros(p), np.zeros((p, p)), [], []
    observed, expected = np.zeros((2, 2, p))
    for gap, m, P, F, i, K in reversed(updates):
        e = i - K.T @ r
        diagonal_of_D = F.diagonal() + np.sum(K * (N @ K), axis=0)
        r, N = r + e, F + (np.eye(p) - K).T @ N @ (np.eye(p) - K)
        w.append(m + P @ r)
        u.append(w[-1] + variances.shock * e)
        observed += [gap * r**2, e**2]
        expected += [gap * N.diagonal(), diagonal_of_D]
    return Smoothed(
        np.array(w[::-1]), np.array(u[::-1]), Variances(*observed), Variances(*expected)
    )


def reestimated(variances: Variances, smoothed: Smoothed, column: np.ndarray) -> Variances:
    """One step up the marginal likelihood: each variance times observed over expected.

    The weights of one ``column`` share their variances. Chance alone would give many a steady
    column some process noise, so Q is discounted: by 2 while it is 0, and less as it grows.
    """

    def by_column(values: np.ndarray) -> np.ndarray:
        return np.bincount(column, values.clip(0))[column] + 1e-12

    observed, expected = (Variances(*map(by_column, v)) for v in smoothed[2:])
    discount = 1 + 1 / (1 + variances.step * expected.step)
    return Variances(
        variances.step * observed.step / (discount * expected.step),
        variances.shock * observed.shock / expected.shock,
    )
