"""Kalman filters for weights that take a random walk, and how far to trust each of them.

From one block of rows to the next, the p weights take a step whose covariance Q is diagonal. Nobody
knows its size, so M filters run side by side. The first has Q = 0, and pools all rows. Each other
one's *change* is its weights less the pooled ones, and is tried on the blocks that follow. The
chapter "Drop it or track it?" derives this, and has a plain version.
"""

from typing import NamedTuple, Self

import numpy as np

PRIOR_VARIANCE = 1.0  # of a weight: a standardised term may be worth about one sd of the noise
LONGEST_HORIZON = 5  # blocks: about the tenth of a table that a backtest looks ahead
_LUCK = 2  # the log-likelihood that chance alone may gain: half of a χ² of 4, or 2 sds
_FADING = 0.97  # a block, so that a long quiet past cannot outvote a change. Set by hand
_TINY = 1e-12  # keeps 0 / 0 at 0


class BlockSums(NamedTuple):
    """All that is needed of a block: its log-likelihood is ``linear @ w - w @ hessian @ w / 2``."""

    hessian: np.ndarray  # (p, p)
    linear: np.ndarray  # (p,)
    rows: int

    def plus(self, other: Self) -> Self:
        """The sums of both blocks' rows together."""
        hessian = self.hessian + other.hessian
        return type(self)(hessian, self.linear + other.linear, self.rows + other.rows)

    def widened(self, places: np.ndarray) -> Self:
        """With weights inserted at ``places``, for terms that were 0 in these rows."""
        hessian = np.insert(np.insert(self.hessian, places, 0, axis=0), places, 0, axis=1)
        return type(self)(hessian, np.insert(self.linear, places, 0), self.rows)


class Filters(NamedTuple):
    """M filters of p weights. ``recent`` has their means after the latest blocks, newest first.

    Adding λ times a filter's change, h + 1 blocks later, has so far gained the log-likelihood
    λ · slope[h] - λ² · curvature[h] / 2.
    """

    recent: np.ndarray  # (horizons, M, p)
    covariances: np.ndarray  # (M, p, p)
    slope: np.ndarray  # (horizons, M)
    curvature: np.ndarray  # (horizons, M)
    latest: np.ndarray  # (M,): the curvature of the newest change, on its own block

    @classmethod
    def start(cls, count: int, p: int) -> Self:
        """``count`` filters that have seen no row."""
        return cls(
            recent=np.zeros((LONGEST_HORIZON, count, p)),
            covariances=np.tile(PRIOR_VARIANCE * np.eye(p), (count, 1, 1)),
            slope=np.zeros((LONGEST_HORIZON, count)),
            curvature=np.zeros((LONGEST_HORIZON, count)),
            latest=np.zeros(count),
        )

    @property
    def means(self) -> np.ndarray:
        """Each filter's weights now. Shape (M, p)."""
        return self.recent[0]

    def later(self, steps: np.ndarray) -> Self:
        """Time passes: P ← P + Q, where ``steps`` (M, p) has the diagonal of each filter's Q."""
        identity = np.eye(steps.shape[1])
        return self._replace(covariances=self.covariances + steps[:, None] * identity)

    def updated(self, block: BlockSums) -> Self:
        """The Kalman update: P ← (I + P H)⁻¹ P, and m ← m + P (g - H m).

        H and g are the block's sums. H may be singular, and is never inverted.
        """
        H = block.hessian
        g = block.linear
        P = np.linalg.solve(np.eye(len(g)) + self.covariances @ H, self.covariances)
        means = self.means + np.einsum("mij,mj->mi", P, g - self.means @ H)

        # Adding λ d to the pooled weights w gains λ d·(g - H w) - λ² d·H d / 2 on this block.
        pooled = self.recent[:, :1]
        changes = self.recent - pooled
        slope = np.sum(changes * (g - pooled @ H), axis=-1)
        curvature = np.sum(changes * (changes @ H), axis=-1)
        newest = means - means[0]
        return type(self)(
            recent=np.concatenate([means[None], self.recent[:-1]]),
            covariances=(P + P.mT) / 2,  # rounding would otherwise make it lopsided
            slope=_FADING * self.slope + slope,
            curvature=_FADING * self.curvature + curvature,
            latest=np.sum(newest * (newest @ H), axis=-1),
        )

    def shares(self, horizon: int) -> tuple[np.ndarray, float]:
        """How much of each filter's change to use, (M,), and the most that any would have gained.

        A filter's shrinkage factor is the λ that would have done best over ``horizon`` blocks. It
        is small when weights swing back, as with the seasons. The newest change counts as having
        been right. The filters then share in proportion to their gains.
        """
        slope = self.slope[:horizon].mean(0) + self.latest - _LUCK
        curvature = self.curvature[:horizon].mean(0) + self.latest + _TINY
        shrinkage = np.clip(slope / curvature, 0, 1)
        gain = shrinkage * slope - shrinkage**2 * curvature / 2
        return shrinkage * gain / (gain.sum() + _TINY), gain.max()

    def shrunken_pooled(self) -> np.ndarray:
        """The James–Stein estimate of the pooled weights m: ``max(0, 1 - p / χ²) · m``.

        ``χ² = m·P⁻¹ m`` is about p when the true weights are 0, so noise alone is shrunk away.
        """
        pooled = self.means[0]
        chi_squared = pooled @ np.linalg.solve(self.covariances[0], pooled)
        return max(0, 1 - len(pooled) / (chi_squared + _TINY)) * pooled

    def widened(self, places: np.ndarray) -> Self:
        """With weights inserted at ``places``, of which nothing is known yet."""
        is_new = np.insert(np.zeros(self.means.shape[1]), places, 1)
        known = np.insert(np.insert(self.covariances, places, 0, axis=1), places, 0, axis=2)
        return self._replace(
            recent=np.insert(self.recent, places, 0, axis=2),
            covariances=known + PRIOR_VARIANCE * np.diag(is_new),
        )
