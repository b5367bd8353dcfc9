"""Sums of the rows' scores by date, which show how far dates depend on each other.

A row's score is its centred terms times its residual: its part of the gradient in the weights.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats


class DateSums(NamedTuple):
    """For each of p terms, how the dates' summed scores S move.

    ``steps`` is half the sum of (S[t] - S[t-1])², and ``variance`` what that would be if dates were
    independent. A slow change in the relation hardly adds to either. ``squares`` sums the squares
    of the variance's parts, and ``slow`` (cosines, p) holds the slowest cosine components of S.
    ``ends`` has S and its variance on the first and last dates, to join blocks by.
    """

    count: int  # type: ignore[assignment]
    steps: np.ndarray
    variance: np.ndarray
    squares: np.ndarray
    slow: np.ndarray
    ends: np.ndarray

    @classmethod
    def joined(cls, blocks: list["DateSums"]) -> "DateSums":
        ends = np.array([block.ends for block in blocks])  # block, end, (S, variance), term
        before, after = ends[:-1, 1], ends[1:, 0]
        steps = (after[:, 0] - before[:, 0]) ** 2 / 2
        variance = (after[:, 1] + before[:, 1]) / 2
        return cls(
            sum(block.count for block in blocks),
            sum(block.steps for block in blocks) + steps.sum(0),
            sum(block.variance for block in blocks) + variance.sum(0) + 1e-100,
            sum(block.squares for block in blocks) + (variance**2).sum(0) + 1e-200,
            np.concatenate([block.slow for block in blocks]),
            np.array([ends[0, 0], ends[-1, 1]]),
        )

    @property
    def memory(self) -> np.ndarray:
        """(1 + ρ) / (1 - ρ), where ρ = 1 - steps / variance is the correlation of neighbours."""
        correlation = np.clip(1 - self.steps / self.variance, 0, 1 - 1e-9)
        return np.where(self.variance > 1e-9, (1 + correlation) / (1 - correlation), 1)

    def persistence(self, terms: np.ndarray) -> tuple[float, bool]:
        """ρ for a column's terms together, and whether it is clearly above zero."""
        variance = self.variance[terms].sum()
        ratio = self.steps[terms].sum() / variance
        # Overlapping differences hold two thirds of a degree of freedom each.
        freedom = 2 / 3 * variance**2 / np.sqrt(self.squares[terms]).sum() ** 2
        return max(0.0, 1 - ratio), bool(stats.chi2.cdf(ratio * freedom, freedom) < 0.002)


def sum_by_date(
    centred: np.ndarray, residual: np.ndarray, dates: np.ndarray, cosines: int
) -> DateSums:
    """One block's sums. ``dates`` holds each date's first row, and then the number of rows."""
    sizes, starts, sums = np.diff(dates)[:, None], dates[:-1], centred * residual[:, None]
    if len(starts) == len(residual):
        variance = sums**2
    else:
        # What a date's rows share counts once, however many they are.
        means = np.add.reduceat(centred, starts) / sizes
        shared = means * np.add.reduceat(residual, starts)[:, None]
        own = (centred - np.repeat(means, sizes[:, 0], axis=0)) * residual[:, None]
        sums, variance = np.add.reduceat(sums, starts), shared**2 + np.add.reduceat(own**2, starts)
    pairs = (variance[1:] + variance[:-1]) / 2
    # A short block has fewer cosines to offer, and repeats them.
    orders = np.arange(cosines) % max(1, len(starts) - 1) + 1
    phase = np.outer(orders, np.arange(len(starts)) + 0.5) / len(starts)
    slow = np.sqrt(2) * np.cos(np.pi * phase) @ (sums - sizes / len(residual) * sums.sum(0))
    return DateSums(
        len(starts),
        np.sum(np.diff(sums, axis=0) ** 2, axis=0) / 2,
        pairs.sum(0),
        np.sum(pairs**2, axis=0),
        slow,
        np.array([[sums[0], variance[0]], [sums[-1], variance[-1]]]),
    )
