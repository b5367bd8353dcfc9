"""Kalman filters for weights that take a random walk, and how far to trust each of them.

From one block of rows to the next, the p weights take a step whose covariance Q is diagonal. Nobody
knows its size, so several filters run side by side. The first has Q = 0, and pools all rows. Each
other one's *change* is its weights less the pooled ones, and is tried on the blocks that follow.
"""

from typing import NamedTuple, Self

import numpy as np

PRIOR_VARIANCE = 1.0
LONGEST_HORIZON = 5  # blocks: about the tenth of a table that a backtest looks ahead
_LUCK = 2  # the log-likelihood that chance alone may gain
_FADING = 0.97  # a block, so that a long quiet past cannot outvote a change


class BlockSums(NamedTuple):
    """All that is needed of a block: its log-likelihood is ``linear @ w - w @ hessian @ w / 2``."""

    hessian: np.ndarray
    linear: np.ndarray
    rows: int


class Filters(NamedTuple):
    """M filters of p weights. ``recent`` has their means after the latest blocks, newest first.

    Adding λ times a filter's change, h + 1 blocks later, has so far gained the log-likelihood
    λ · slope[h] - λ² · curvature[h] / 2.
    """

    recent: np.ndarray  # (horizons, M, p)
    covariances: np.ndarray  # (M, p, p)
    slope: np.ndarray  # (horizons, M)
    curvature: np.ndarray
    latest: np.ndarray  # (M,): the curvature of the newest change, on its own block

    @classmethod
    def start(cls, count: int, p: int) -> Self:
        prior = np.tile(PRIOR_VARIANCE * np.eye(p), (count, 1, 1))
        nothing = np.zeros((LONGEST_HORIZON, count))
        return cls(np.zeros((LONGEST_HORIZON, count, p)), prior, nothing, nothing, nothing[0])

    @property
    def means(self) -> np.ndarray:
        return self.recent[0]

    def later(self, steps: np.ndarray) -> Self:
        """Time passes: P ← P + Q, where ``steps`` has the diagonal of each filter's Q."""
        identity = np.eye(steps.shape[1])
        return self._replace(covariances=self.covariances + steps[:, None] * identity)

    def updated(self, block: BlockSums) -> Self:
        """P ← (I + P H)⁻¹ P, and m ← m + P (g - H m). H may be singular, and is never inverted."""
        H, g, P = block.hessian, block.linear, self.covariances
        P = np.linalg.solve(np.eye(len(g)) + P @ H, P)
        means = self.means + np.einsum("mij,mj->mi", P, g - self.means @ H)
        pooled, newest = self.recent[:, :1], means - means[0]
        changes = self.recent - pooled
        return type(self)(
            np.concatenate([means[None], self.recent[:-1]]),
            (P + P.mT) / 2,
            _FADING * self.slope + np.sum(changes * (g - pooled @ H), axis=-1),
            _FADING * self.curvature + np.sum(changes * (changes @ H), axis=-1),
            np.sum(newest * (newest @ H), axis=-1),
        )

    def shares(self, horizon: int) -> tuple[np.ndarray, float]:
        """How much of each filter's change to use, and the most that any would have gained.

        A filter's shrinkage factor is the λ that would have done best over ``horizon`` blocks. It
        is small when weights swing back, as with the seasons. The newest change counts as having
        been right. The filters then share in proportion to their gains.
        """
        slope = self.slope[:horizon].mean(0) + self.latest - _LUCK
        curvature = self.curvature[:horizon].mean(0) + self.latest + 1e-12
        shrinkage = np.clip(slope / curvature, 0, 1)
        gain = shrinkage * slope - shrinkage**2 * curvature / 2
        return shrinkage * gain / (gain.sum() + 1e-12), gain.max()
