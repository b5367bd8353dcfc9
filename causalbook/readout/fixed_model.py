"""Does a fixed, curved model of the label leave a direction's weight restless?

A restless gap need not mean a cue. If the label follows one fixed law, and the features that are
fed to it change, then the gap moves too. Such a law is rarely straight, so the test allows it a
curve. It works on the history's even sample of the rows. The chapter on real features derives it.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import softmax

from causalbook.readout.discriminant import Moments, discriminant
from causalbook.readout.history import HeldRows, History, block_sums
from causalbook.readout.restless import Blocks, Drift, fast, p_value, waves

# The curve's inputs and its ridge were chosen on the benchmark of real features.
_CURVED_COMPONENTS = 6  # principal components, in which a change of domain shows
_COMPONENTS = 12  # with those that enter alone, so that a narrow table is covered whole
_MOVERS = 2  # features whose means move most, which may be too small to show in any of those
_RIDGE = 0.03  # of each term's variance, so that the curve cannot read the time off tiny offsets
_NEGLIGIBLE = 1e-12  # keeps what is constant or empty from dividing by zero


class Share(NamedTuple):
    """How much of a cue's move is left in the weight, and the standard error of that."""

    value: float
    error: float


class FixedModel:
    """The plain readout on a sample of the rows, ready to be given a curve along any direction."""

    def __init__(self, history: History, moments: Moments) -> None:
        self.persistence = history.persistence()
        self.blocks = history.blocks.merged(self.persistence)
        self.rows = history.sample._replace(X=history.sample.X.astype(float))
        self.block = history.block_of(history.sample) // self.persistence
        self.moments = moments
        self.plain = discriminant(moments, np.empty((0, len(moments.within))))
        largest_first = np.linalg.eigh(moments.within).eigenvectors[:, ::-1]
        self.components = largest_first[:, :_COMPONENTS]

    def share_left(self, drift: Drift) -> Share:
        """The move of the direction's weight under the curved model, as a share of a cue's.

        A row with reading r, one-hot label y and class chances p pulls on the weight by
        q = (y − p) r. The curve is the part of q that a fixed function of the row predicts. With t
        for the gap's trajectory, and m for the move that a cue would give the weight,

            share = Σ t · (q − curve) / Σ t · h m,    where h = mean r² (diag p − p pᵀ).

        The sums are over rows, and q, t and m have an entry for each class.
        """
        X, y, weight, _ = self.rows
        p = softmax(self._scores(X), axis=1)
        # About the doubtful rows' mean, a reading feels no pull from a change of base rate.
        doubt = weight * np.sum(p * (1 - p), axis=1)
        r = X @ drift.detector
        r -= np.average(r, weights=doubt + _NEGLIGIBLE)
        q = (np.eye(p.shape[1])[y] - p) * (weight * r)[:, None]
        weighted = p * (weight * r**2)[:, None]
        h = (np.diag(weighted.sum(0)) - weighted.T @ p) / len(y)

        t, m = self._trajectory_and_moves(drift)
        left = np.sum(t[self.block] * _ridge_residuals(q, self._terms(X, drift)), axis=1)
        of_a_cue = max(np.sum((t * (m @ h))[self.block]), _NEGLIGIBLE)
        error = np.sqrt(self.persistence * np.sum(left**2))
        return Share(left.sum() / of_a_cue, error / of_a_cue)

    def steady_features_p_value(self, drift: Drift) -> float:
        """The chance that the curve's terms drift so much, if the classes only move apart.

        Each row keeps its own scatter, and the move that all the classes in its block share.
        """
        X, y, _, _ = self.rows
        departures = X - self.moments.means[y]
        counts, sums = self._sums(departures)
        moves = sums / counts.clip(1)[:, :, None]  # of each class in each block
        without_gap = departures - moves[self.block, y] + moves.mean(1)[self.block]
        by_wave = self._waves(self._terms(without_gap, drift))
        energies = np.sum(by_wave**2, axis=1)
        variances = np.linalg.svd(fast(by_wave), compute_uv=False) ** 2 + _NEGLIGIBLE
        return p_value(energies[: len(drift.trajectory)], fast(energies), variances)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return X @ self.plain.coef.T + self.plain.intercept

    def _sums(self, values: np.ndarray) -> Blocks:
        """The unweighted sums of ``values``, which has a row for each row of the sample."""
        rows = HeldRows(values, self.rows.y, np.ones(len(values)), self.rows.place)
        return block_sums(rows, self.block, self.blocks.counts.shape)

    def _waves(self, centred: np.ndarray) -> np.ndarray:
        """The waves of each column's sums by block, which are first scaled to equal noise."""
        counts, sums = self._sums(centred)
        sizes = counts.sum(1)
        is_used = sizes > 0
        return waves(sums.sum(1)[is_used] / np.sqrt(sizes[is_used])[:, None])

    def _terms(self, X: np.ndarray, drift: Drift) -> np.ndarray:
        """The curve's terms, (rows, terms): a few summaries of a row, and their products in pairs.

        The summaries are the row's reading, the readout's score, its distance from the mean and its
        largest principal components. Further components enter alone, as do the features whose
        means move most.
        """
        scores = self._scores(X)
        score = scores[:, -1] - scores[:, 0]
        if scores[:, 1:-1].size:  # more than two classes, so take the confidence in the best
            score = scores.max(1) - scores.mean(1)
        standard = (X - X.mean(0)) / self.plain.sd
        distance = np.log(np.sum(standard**2, axis=1) + _NEGLIGIBLE)
        slow_waves = self._waves(standard)[: len(drift.trajectory)]
        movers = np.argsort(-np.sum(slow_waves**2, axis=0))[:_MOVERS]
        large, small = np.hsplit(X @ self.components, [_CURVED_COMPONENTS])
        summaries = np.column_stack([X @ drift.detector, score, distance, large])
        return _standardised(np.hstack([_quadratic_terms(summaries), small, X[:, movers]]))

    def _trajectory_and_moves(self, drift: Drift) -> tuple[np.ndarray, np.ndarray]:
        """The gap's trajectory t and a cue's move m of the weight, both (blocks, classes).

        If a class moves by δ along a direction, and nothing else changes, its weight moves by
        m = δ / var(r | y). The trajectory is the slow part of those departures, over all the rows.
        """
        counts, sums = self.blocks
        C, V = Blocks(counts, sums @ drift.detector[:, None]).covariances()
        gap = np.linalg.pinv(V.sum(0), _NEGLIGIBLE, hermitian=True) @ C.sum(0)
        departures = (C - V @ gap)[:, :, 0]
        sizes = counts.sum(1, keepdims=True).clip(_NEGLIGIBLE)
        variance = drift.detector @ self.moments.within @ drift.detector
        m = departures / (sizes * self.moments.shares.clip(_NEGLIGIBLE) * variance)

        t = np.zeros_like(departures)
        is_mixed = self.blocks.is_mixed()
        equally_noisy = (departures / np.sqrt(sizes))[is_mixed]
        t[is_mixed] = _smoothed_by_others(equally_noisy, len(drift.trajectory))
        return t, m


def _standardised(columns: np.ndarray) -> np.ndarray:
    return (columns - columns.mean(0)) / (columns.std(0) + _NEGLIGIBLE)


def _quadratic_terms(summaries: np.ndarray) -> np.ndarray:
    """Each summary, and the product of each pair. tanh keeps a far row from ruling the fit."""
    bounded = np.tanh(_standardised(summaries) / 2).T
    products = [one * other for one, other in combinations_with_replacement(bounded, 2)]
    return np.array([*bounded, *products]).T


def _ridge_residuals(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """What a ridge regression on standardised ``terms`` leaves of each column of ``values``."""
    centred = values - values.mean(0)
    penalty = _RIDGE * len(terms) * np.eye(terms.shape[1])
    return centred - terms @ np.linalg.solve(terms.T @ terms + penalty, terms.T @ centred)


def _smoothed_by_others(series: np.ndarray, slow: int) -> np.ndarray:
    """The ``slow`` slowest waves of each column, less each block's own part in them.

    That part is slow / blocks on average. If it stayed, a block's noise would count as drift.
    """
    amplitudes = fft.dct(series, axis=0, norm="ortho")
    amplitudes[slow + 1 :] = 0
    smooth = fft.idct(amplitudes, axis=0, norm="ortho") - series * slow / len(series)
    return smooth - smooth.mean(0)
