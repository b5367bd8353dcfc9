"""One regression's drifting weights, kept up to date as rows arrive in time order."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from causalbook._support.progress import progress
from causalbook.stability.regression import LINEAR, LOGISTIC, POISSON, Family
from causalbook.stability.tracking.drift import LONGEST_HORIZON, BlockSums, Filters

FEWEST_BLOCKS, MOST_BLOCKS = 4, 32
_FEWEST_IN_A_BLOCK = 20  # rows; with fewer, a block's own noise level is a poor estimate
_WILDEST = 8  # sds from a block's median, beyond which a residual counts for no more
_MOST_STEPS, _SETTLED = 12, 0.05  # of Newton's method; the root mean square change in the scores


class ScoredRows(NamedTuple):
    """``terms`` is (n, p - 1), without the intercept. ``is_first`` marks each date's first row."""

    terms: np.ndarray
    y: np.ndarray
    offset: np.ndarray
    is_first: np.ndarray
    weight: np.ndarray


class Block(NamedTuple):
    """Consecutive rows, whose score is ``offset + weights[0] + X @ weights[1:]``."""

    X: np.ndarray
    y: np.ndarray
    offset: np.ndarray
    family: Family
    weight: np.ndarray


def block_sums(block: Block, weights: np.ndarray) -> BlockSums:
    """The log-likelihood as a quadratic. For classes, that holds only near these ``weights``."""
    terms, rows = np.c_[np.ones(len(block.y)), block.X], len(block.y)
    fitted = block.family.mean(block.offset + terms @ weights)
    variance, residual = block.family.variance(fitted), block.y - fitted
    noise = 1.0
    if block.family is not LOGISTIC:
        # A quantity comes scaled to a noise of 1, which steadies a short block's own estimate.
        sds = np.sqrt(variance)
        middle = np.median(residual / sds)
        standard = (residual / sds).clip(middle - _WILDEST, middle + _WILDEST)
        squares = block.weight @ standard**2 + _FEWEST_IN_A_BLOCK
        residual, noise = standard * sds, squares / (block.weight.sum() + _FEWEST_IN_A_BLOCK)
    scaled = terms * np.sqrt(block.weight * variance)[:, None]
    hessian, gradient = scaled.T @ scaled, (block.weight * residual) @ terms
    return BlockSums(hessian / noise, (gradient + hessian @ weights) / noise, rows)


class Tracker:
    """Follows ``score = offset + intercept + terms @ weights``, from its ``first`` rows on.

    A block is closed once it is long enough and its last date is over. Only the open block's rows
    are kept. ``correction`` is what to add to the intercept and the weights for the next rows, and
    ``trajectory`` has the same after each block, between the ``edges``.
    """

    first_pooled: np.ndarray
    # Each filter's memory in blocks, for the intercept and for the other weights. One that
    # remembers L rows has Q = 1 / L² a row, in units of the noise.
    memories = np.array([(np.inf, np.inf), (1, 1), (5, 5), (0.1, 0.1), (3, np.inf), (0.3, np.inf)])

    def __init__(self, first: ScoredRows, logistic: bool, is_log: bool) -> None:
        self.logistic, self.is_log, p = logistic, is_log, 1 + first.terms.shape[1]
        residual = (first.y - (np.exp(first.offset) if is_log else first.offset))[first.weight > 0]
        wildest = _WILDEST * np.quantile(np.abs(residual), 0.9) or np.inf
        scatter = float(residual.clip(-wildest, wildest).std()) or 1.0
        self.unit = 1.0 if logistic or is_log else scatter
        # A count is measured in units that give it the variance of a Poisson count.
        self.count_unit = scatter**2 / np.exp(first.offset).mean() if is_log else 1.0
        self.block_rows = max(_FEWEST_IN_A_BLOCK, 2 * p, -(-len(first.y) // MOST_BLOCKS))
        self.open = ScoredRows(*(part[:0] for part in first))
        self.filters = tuple(Filters.start(len(self.memories), p))  # before the open block
        self.history: list[tuple[int, np.ndarray]] = []  # each closed block's end, and the means
        self.learn(first)

    def _as_block(self, rows: ScoredRows) -> Block:
        family = LOGISTIC if self.logistic else POISSON if self.is_log else LINEAR
        offset = rows.offset / self.unit - np.log(self.count_unit)
        return Block(rows.terms, rows.y / self.unit / self.count_unit, offset, family, rows.weight)

    def _later(self, filters: Filters, rows: int) -> Filters:
        memories = self.memories.repeat([1, filters.means.shape[1] - 1], axis=1)
        return filters.later(rows / (self.block_rows * memories) ** 2)

    def learn(self, new: ScoredRows) -> None:
        """Take the next rows. Nothing is changed in place, so a shallow copy stays as it was."""
        rows = ScoredRows(*map(np.concatenate, zip(self.open, new, strict=True)))
        # A long batch gets long blocks, so that it costs no more than a first one.
        may_begin = np.r_[np.zeros(len(self.open.y), bool), new.is_first]
        edges = _edges(may_begin, max(self.block_rows, -(-len(new.y) // MOST_BLOCKS)))
        filters, history = Filters(*self.filters), [*self.history]
        before = history[-1][0] if history else 0
        work = rows.terms.size * rows.terms.shape[1] // 100
        for a, b in progress([*pairwise(edges)], "Tracking", work):
            self.filters, self.open = (
                tuple(filters),
                ScoredRows(*(part[a:b].copy() for part in rows)),
            )
            filters = self._later(filters, b - a)
            filters = filters.updated(_settled(self._as_block(self.open), filters))
            history.append((before + b, filters.means))
        self.history, self.with_open = _thinned(history[:-1]), (tuple(filters), history[-1])
        vars(self).setdefault("first_pooled", filters.means[0])  # what the offset's model saw
        # The next labels are expected after about as many rows as came this time.
        shares, self.benefit = self._shares(filters, -(-len(new.y) // self.block_rows))
        ends, means = map(np.array, zip(*self.history, history[-1], strict=True))
        pooled = filters.means[0]
        learnt = pooled - self.first_pooled
        self.correction = self.unit * (learnt + shares @ (filters.means - pooled))
        self.trajectory = self.unit * (learnt + self._shares(filters, 1)[0] @ (means - pooled))
        self.edges, self.stored_steps = np.r_[0, ends], None

    def _shares(self, filters: Filters, horizon: int) -> tuple[np.ndarray, float]:
        return filters.shares(min(horizon, LONGEST_HORIZON))

    def close(self) -> None:
        """Close the open block, and forget its rows."""
        self.filters, last = self.with_open
        self.history, self.open = (
            [*self.history, last],
            ScoredRows(*(a[:0].copy() for a in self.open)),
        )


def _edges(is_first: np.ndarray, rows: int) -> list[int]:
    dates, edges = np.r_[np.flatnonzero(is_first), len(is_first)], [0]
    while edges[-1] < len(is_first):
        edges.append(dates[min(dates.searchsorted(edges[-1] + rows), len(dates) - 1)])
    return edges


def _settled(block: Block, filters: Filters) -> BlockSums:
    """The block's sums at the weights that it gives the second filter, by Newton's method."""
    mean, P = filters.means[1], filters.covariances[1]
    weights = mean
    for _ in range(_MOST_STEPS):
        H, g, _ = sums = block_sums(block, weights)
        step = mean + P @ np.linalg.solve(np.eye(len(g)) + H @ P, g - H @ mean) - weights
        size = np.sqrt(np.mean((step[0] + block.X @ step[1:]) ** 2))
        if size < _SETTLED:
            break
        weights = weights + step / max(1, size)  # a whole step overshoots a confident, wrong offset
    return sums


def _thinned(history: list[tuple[int, np.ndarray]]) -> list[tuple[int, np.ndarray]]:
    """Join the shortest neighbours in the older half, so that an endless stream costs no more."""
    while len(history) > 2 * MOST_BLOCKS:
        ends = np.array([0, *(end for end, _ in history[:MOST_BLOCKS])])
        del history[np.argmin(ends[2:] - ends[:-2])]
    return history
