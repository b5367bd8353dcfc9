"""Restless directions: those along which the features' relation to the label does not hold still.

Javed et al. (2020) ask this of each weight. Asking it of directions lets a cue be spread over any
number of features. ``StableReadout`` and PwB both rest on this module.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, stats
from scipy.sparse import csr_array

FEWEST_BLOCKS = 32  # half of them test a direction, and a t-test on fewer has little power
FOLDS = 16  # an environment's rows are dealt at random into this many blocks
_SHRINKAGE = 0.01  # added to each variance; full whitening would magnify the noise in a detector


class Blocks(NamedTuple):
    """Each block's rows of each class: their number, and the sum of their features.

    The shapes are (blocks, classes) and (blocks, classes, features).
    """

    counts: np.ndarray
    sums: np.ndarray

    def pick(self, which: slice) -> Self:
        return type(self)(self.counts[which], self.sums[which])

    def merged(self, factor: int) -> Self:
        """Longer blocks, each made of ``factor`` neighbours."""
        n = len(self.counts)
        members = csr_array((np.ones(n), (np.arange(n) // factor, np.arange(n))))
        sums = members @ self.sums.reshape(n, -1)
        return type(self)(members @ self.counts, sums.reshape(-1, *self.sums.shape[1:]))

    def deviations(self) -> np.ndarray:
        """z_b = C_b − V_b Δ, of shape (blocks, classes − 1, features).

        C_b sums (y − ȳ_b)(x − x̄_b)ᵀ over block b for the one-hot label y, and V_b sums
        (y − ȳ_b)(y − ȳ_b)ᵀ. Δ = (ΣV_b)⁺ ΣC_b is how the classes differ overall, so z_b is how far
        the block departs from that. Moving all classes alike, or their shares, leaves it at zero.
        The label is whitened, so chance gives z_b the covariance (n_b / n) · cov(x | y).
        """
        shares = self.counts / self.counts.sum(1, keepdims=True).clip(1)
        C = self.sums - shares[:, :, None] * self.sums.sum(1, keepdims=True)
        V = self.counts[:, :, None] * (np.eye(shares.shape[1]) - shares[:, None])
        sizes, axes = np.linalg.eigh(V.sum(0))
        known = sizes > 1e-6
        whiten = (axes[:, known] / np.sqrt(sizes[known])).T
        return whiten @ (C - V @ (whiten.T @ whiten @ C.sum(0)))


class Restless(NamedTuple):
    """The directions that were found, strongest first, each a row as long as the features.

    A cue moves the features along its row of ``directions``. Its row of ``detectors``, which is
    cov(x | y)⁻¹ times that, reads the cue off an example. ``factor`` blocks were merged to see it.
    """

    directions: np.ndarray
    detectors: np.ndarray
    p_values: np.ndarray
    factor: int


def _root(covariance: np.ndarray) -> np.ndarray:
    variances = np.where(covariance.diagonal() > 0, covariance.diagonal(), 1)
    return np.linalg.cholesky(covariance + np.diag(_SHRINKAGE * variances))


def _whitened(blocks: Blocks, root: np.ndarray) -> Blocks:
    flat = blocks.sums.reshape(-1, len(root))
    sums = linalg.solve_triangular(root, flat.T, lower=True, check_finite=False).T
    return Blocks(blocks.counts, sums.reshape(blocks.sums.shape))


def _leading(p_values: np.ndarray, alpha: float) -> np.ndarray:
    """The p-values up to the first that is not significant."""
    return p_values[: np.argmin(np.r_[p_values < alpha, False])]


def _persistent_axes(z: np.ndarray) -> np.ndarray:
    """Eigenvectors of Σ_b z_b z_{b+1}ᵀ + its transpose, as rows, from the largest eigenvalue down.

    Sampling noise is independent from block to block, so it cancels and leaves slow change.
    """
    flat, lag = z.reshape(-1, z.shape[2]), z.shape[1]
    if len(flat) < flat.shape[1]:  # the blocks span few directions, and it is quicker to stay there
        basis, coordinates = linalg.qr(flat.T, mode="economic", check_finite=False)
        return _persistent_axes(coordinates.T.reshape(len(z), lag, -1)) @ basis.T
    products = flat[:-lag].T @ flat[lag:]
    return np.linalg.eigh(products + products.T)[1].T[::-1]


def _persistence_p_values(trajectories: np.ndarray) -> np.ndarray:
    """A one-sided t-test that neighbours' products are positive; (blocks, classes − 1, axes)."""
    products = np.sum(trajectories[:-1] * trajectories[1:], axis=1)
    errors = products.std(0, ddof=1) / np.sqrt(len(products))
    return stats.t.sf(products.mean(0) / (errors + 1e-12), len(products) - 1)


def _nothing(width: int) -> Restless:
    return Restless(np.empty((0, width)), np.empty((0, width)), np.empty(0), 1)


def _found(axes: np.ndarray, root: np.ndarray, p_values: np.ndarray, factor: int) -> Restless:
    axes = axes[: len(p_values)]
    detectors = linalg.solve_triangular(root.T, axes.T, check_finite=False).T
    return Restless(axes @ root.T, detectors, p_values, factor)


def over_time(blocks: Blocks, covariance: np.ndarray, alpha: float) -> Restless:
    """Find directions on the even blocks, and keep those that persist on the odd ones too.

    That is tried with ever longer blocks, and the p-values are multiplied by the number of tries.
    Neighbours in either half are a block apart, so brief dependence between rows raises no alarm.
    ``covariance`` is the features' within classes.
    """
    factors = [4**k for k in range(8) if len(blocks.counts) >= FEWEST_BLOCKS * 4**k]
    root = _root(covariance)
    white, tries = _whitened(blocks, root), []
    for factor in factors:
        merged = white.merged(factor)
        even, odd = (merged.pick(np.s_[start::2]).deviations() for start in (0, 1))
        if even.size and odd.size:
            trajectories = np.tensordot(odd, _persistent_axes(even), (2, 1))
            p_values = len(factors) * _persistence_p_values(trajectories)
            tries.append((_leading(p_values, alpha), factor))
    if not any(len(p_values) for p_values, _ in tries):
        return _nothing(len(root))
    p_values, factor = max(tries, key=lambda each: (len(each[0]), -each[0].sum()))
    return _found(_persistent_axes(white.merged(factor).deviations()), root, p_values, factor)


def _by_environment(blocks: Blocks, folds: int) -> np.ndarray:
    """Deviations of equal noise, of shape (environments, folds, classes − 1, features)."""
    sizes = blocks.counts.sum(1).reshape(-1, folds).mean(1).clip(1)
    z = blocks.deviations()
    return z.reshape(len(sizes), folds, *z.shape[1:]) / np.sqrt(sizes)[:, None, None, None]


def _differing_axes(z: np.ndarray) -> np.ndarray:
    """The axes along which the environments' mean deviations differ, as rows, largest first."""
    axes = np.linalg.svd(z.mean(1).reshape(-1, z.shape[3]), full_matrices=False)[2]
    return axes[: (len(z) - 1) * z.shape[2]]


def over_environments(blocks: Blocks, covariance: np.ndarray, alpha: float) -> Restless:
    """The same for environments, each of which is ``FOLDS`` consecutive blocks: random folds.

    Directions come from the even folds. On the odd ones, an F-test asks if the environments differ
    along each by more than their own folds do. This is close to ISR-Mean (Wang et al., 2022).
    """
    root = _root(covariance)
    white, half = _whitened(blocks, root), FOLDS // 2
    even, odd = (_by_environment(white.pick(np.s_[start::2]), half) for start in (0, 1))
    if len(odd) < 2 or not (even.size and odd.size):
        return _nothing(len(root))
    trajectories = odd @ _differing_axes(even).T
    environments, _, contrasts, _ = trajectories.shape
    freedom = (environments - 1) * contrasts, environments * contrasts * (half - 1)
    between = half * np.sum(trajectories.mean(1) ** 2, axis=(0, 1)) / freedom[0]
    within = trajectories.var(1, ddof=1).mean((0, 1))
    p_values = _leading(stats.f.sf(between / (within + 1e-24), *freedom), alpha)
    return _found(_differing_axes(_by_environment(white, FOLDS)), root, p_values, FOLDS)
