"""Reasons to leave a restless direction alone. On real features, most drift is harmless."""

import numpy as np
from scipy import stats
from scipy.sparse import csr_array

from causalbook.readout.restless import Blocks, Drift, fast, p_value, waves

WEIGHTS_HOLD = "the features' spread changes with it, so that the weights need not"
NEW_DOMAIN = "the features themselves change too, as they do from one domain to another"
NOTHING_ELSE = "nothing else is shown to predict the label"
_CLEAR = 0.25  # a share nearer 0 than this is taken for none


class Spread:
    """How the features scatter within a class, block by block, from a sample of the rows.

    The step from a row to the one ``lag`` later in its class has twice that scatter, wherever the
    mean may be. ``coef`` has the plain readout's weights, in a row for each class.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        places: np.ndarray,
        blocks: Blocks,
        coef: np.ndarray,
        lag: int,
    ) -> None:
        order = np.lexsort([places, y])
        is_step = y[order[:-lag]] == y[order[lag:]]
        before, after = order[:-lag][is_step], order[lag:][is_step]
        self.steps = (X[after] - X[before]).astype(float) / np.sqrt(2)
        self.scores, self.blocks = self.steps @ coef.T, blocks
        shares = 1 / np.bincount(places[after])[places[after]]
        shape = len(blocks.counts), len(after)
        self._average = csr_array((shares, (places[after], np.arange(len(after)))), shape)

    def _by_block(self, values: np.ndarray) -> np.ndarray:
        return self._average @ (values - values.mean(0))

    def explained(self, drift: Drift) -> tuple[float, float]:
        """The share of a drift that fixed weights account for, and its standard error.

        The weights are w = cov(x | y)⁻¹ Δ. If they hold still, a block's gap is its own covariance
        times w, and the share is 1. If the classes only move apart, it is 0. If rows of two kinds
        pair with the label more strictly, the classes tighten as they part, and it is negative.
        """
        counts, t = self.blocks.counts, drift.trajectory
        means = self._by_block((self.steps @ drift.detector)[:, None] * self.scores)
        predicted, seen = (
            waves(Blocks(counts, sums[..., None]).deviations()[0][..., 0])
            for sums in (counts * means, self.blocks.sums @ drift.detector)
        )
        size = np.sum(t * seen[: len(t)])
        return np.sum(t * predicted[: len(t)]) / size, fast(predicted).std() / abs(size)

    def p_value(self, drift: Drift) -> float:
        """The chance that the features' own scatter keeps so well in step with a drift."""
        sizes, t = np.abs(self.steps), np.linalg.svd(drift.trajectory, full_matrices=False).U[:, 0]
        c = waves(self._by_block(sizes / sizes.std(0).clip(1e-300))[self.blocks.is_mixed()])
        in_step = np.sum((t @ c[: len(t)]) ** 2, keepdims=True)
        return p_value(in_step, np.sum(fast(c) ** 2, axis=1), np.ones(c.shape[1]))


def objection(drift: Drift, spread: Spread, alpha: float) -> str | None:
    """Why a restless direction may not be a cue, or ``None`` if it is to be taken for one."""
    share, error = spread.explained(drift)
    is_clear = abs(share) > max(_CLEAR, stats.norm.isf(alpha) * error)
    if is_clear and share > 0:
        return WEIGHTS_HOLD
    if not is_clear and spread.p_value(drift) < alpha:
        return NEW_DOMAIN
    return NOTHING_ELSE if drift.is_all else None
