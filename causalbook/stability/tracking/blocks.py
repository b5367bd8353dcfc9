"""Rows that the wrapped model has scored: cut into blocks of time, and summed for the filters."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from causalbook.stability.regression import LOGISTIC, Family
from causalbook.stability.tracking.drift import BlockSums, Filters

FEWEST_IN_A_BLOCK = 20  # rows; with fewer, a block's own noise level is a poor estimate
WILDEST = 8  # sds from a block's median, beyond which a residual counts for no more. Set by hand
# Newton's method stops after this many steps, or once a step moves the scores by this root mean
# square. Both are round values; a step that small is well within a block's own noise.
_MOST_STEPS = 12
_SETTLED = 0.05


class ScoredRows(NamedTuple):
    """Rows, with the wrapped model's score as ``offset``. ``terms`` is (rows, p - 1).

    Rows with one ``time`` are a *date*, which no cut splits. A row that came with no time
    ``is_untimed``, and is a date by itself.
    """

    terms: np.ndarray
    y: np.ndarray
    offset: np.ndarray
    weight: np.ndarray
    time: np.ndarray
    is_untimed: np.ndarray

    def take(self, which: slice | np.ndarray) -> Self:
        """Some of the rows. A slice gives a view of them, and anything else a copy."""
        return type(self)(*(part[which] for part in self))

    def joined(self, other: Self) -> Self:
        """These rows and the ``other`` ones, in time order."""
        rows = type(self)(*map(np.concatenate, zip(self, other, strict=True)))
        if np.all(rows.time[:-1] <= rows.time[1:]):
            return rows
        return rows.take(np.argsort(rows.time, kind="stable"))

    def date_starts(self) -> np.ndarray:
        """The number of each date's first row, and then the number of rows."""
        begins_a_date = (self.time[1:] != self.time[:-1]) | self.is_untimed[1:]
        return np.r_[0, 1 + np.flatnonzero(begins_a_date), len(self.y)]

    def cut(self, rows: int) -> list[Self]:
        """Blocks of whole dates, each of at least this many ``rows``, but for the last."""
        starts = self.date_starts()
        edges = [0]
        while edges[-1] < len(self.y):
            wanted = min(edges[-1] + rows, len(self.y))
            edges.append(starts[starts.searchsorted(wanted)])
        return [self.take(slice(first, last)) for first, last in pairwise(edges)]


class Block(NamedTuple):
    """Rows in units of their noise, whose score is ``offset + weights[0] + X @ weights[1:]``."""

    X: np.ndarray
    y: np.ndarray
    offset: np.ndarray
    family: Family
    weight: np.ndarray


def _tamed(residual: np.ndarray, sds: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """The residuals with the wildest capped, and their variance in units of ``sds``².

    The variance is ``(Σ weight · z² + k) / (Σ weight + k)``, where z is a residual over its sd. The
    k imagined rows of variance 1 steady the estimate of a short block.
    """
    standard = residual / sds
    middle = np.median(standard)
    standard = standard.clip(middle - WILDEST, middle + WILDEST)
    noise = (weight @ standard**2 + FEWEST_IN_A_BLOCK) / (weight.sum() + FEWEST_IN_A_BLOCK)
    return standard * sds, noise


def block_sums(block: Block, weights: np.ndarray) -> BlockSums:
    """The log-likelihood as a quadratic, which for classes and counts holds near ``weights``.

    With the terms X (rows, p), each row's weight w, residual r and variance v, the Hessian is
    ``H = Xᵀ diag(w v) X / noise``, and the linear part is ``Xᵀ (w r) / noise + H @ weights``.
    """
    terms = np.column_stack([np.ones(len(block.y)), block.X])
    fitted = block.family.mean(block.offset + terms @ weights)
    variance = block.family.variance(fitted)
    residual = block.y - fitted
    noise = 1.0
    if block.family is not LOGISTIC:
        residual, noise = _tamed(residual, np.sqrt(variance), block.weight)
    scaled = terms * np.sqrt(block.weight * variance)[:, None]
    hessian = scaled.T @ scaled
    gradient = (block.weight * residual) @ terms
    return BlockSums(hessian / noise, (gradient + hessian @ weights) / noise, len(block.y))


def settled_sums(block: Block, filters: Filters) -> BlockSums:
    """The block's sums at the weights that it gives the second filter, by Newton's method.

    This is the iterated Kalman update: from the belief (m, P), sums (H, g) lead to the weights
    ``m + P (I + H P)⁻¹ (g - H m)``, where the sums are then taken again.
    """
    mean = filters.means[1]
    P = filters.covariances[1]
    weights = mean
    for _ in range(_MOST_STEPS):
        sums = block_sums(block, weights)
        H = sums.hessian
        goal = mean + P @ np.linalg.solve(np.eye(len(H)) + H @ P, sums.linear - H @ mean)
        step = goal - weights
        size = np.sqrt(np.mean((step[0] + block.X @ step[1:]) ** 2))
        if size < _SETTLED:
            break
        weights = weights + step / max(1, size)  # a whole step overshoots a confident, wrong offset
    return sums
