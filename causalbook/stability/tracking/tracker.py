"""One regression's drifting weights, kept up to date as labelled rows arrive."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from causalbook._support.progress import progress
from causalbook.stability.tracking.blocks import (
    FEWEST_IN_A_BLOCK,
    WILDEST,
    Block,
    ScoredRows,
    settled_sums,
)
from causalbook.stability.tracking.drift import LONGEST_HORIZON, BlockSums, Filters
from causalbook.stability.tracking.links import FAMILIES

FEWEST_BLOCKS = 4  # with fewer, hardly any change has been tried on a later block
MOST_BLOCKS = 32  # that a batch is cut into. A round value: each block costs terms³
_TYPICAL = 0.9  # the quantile of the residuals' sizes that wild labels are measured by; arbitrary
_PRODUCTS_A_CELL = 100  # a rough rate of exchange, which only decides whether progress is shown


class PastBlock(NamedTuple):
    """What is kept of a block: its first row's time, its sums, and the filters' means after it."""

    start: Any
    sums: BlockSums
    means: np.ndarray  # (M, p)


def _scatter(residual: np.ndarray) -> float:
    """The sd of the residuals, with the wildest capped; or 1 if there is no scatter."""
    wildest = WILDEST * np.quantile(np.abs(residual), _TYPICAL) or np.inf
    return float(residual.clip(-wildest, wildest).std()) or 1.0


def _thinned(blocks: list[PastBlock]) -> list[PastBlock]:
    """Join the shortest neighbours in the older half, so that an endless stream costs no more."""
    if len(blocks) <= 2 * MOST_BLOCKS:
        return blocks
    rows = np.array([block.sums.rows for block in blocks[:MOST_BLOCKS]])
    place = int(np.argmin(rows[:-1] + rows[1:]))
    first, second = blocks[place : place + 2]
    joined = PastBlock(first.start, first.sums.plus(second.sums), second.means)
    return [*blocks[:place], joined, *blocks[place + 2 :]]


class Tracker:
    """Follows ``score = offset + intercept + terms @ weights``, from its ``first`` rows on.

    The latest block stays *open*: its rows are kept, so that more can join them. Of the ``closed``
    blocks only the sums are kept. Methods replace attributes and change none in place, so a shallow
    copy stays as it was.

    Attributes
    ----------
    correction
        What to add to the intercept and the weights for the next rows. Shape (p,).
    trajectory, starts, lengths
        The same after each block, (blocks, p); and each block's first time and number of rows.
    benefit
        The log-likelihood that the best filter would have gained so far.
    """

    # Each filter's memory in blocks, for the intercept and for the other weights. One that
    # remembers L rows has Q = 1 / L² a row, in units of the noise. They were set by hand.
    memories = np.array([(np.inf, np.inf), (1, 1), (5, 5), (0.1, 0.1), (3, np.inf), (0.3, np.inf)])

    def __init__(self, first: ScoredRows, link: str, is_frozen: bool = False) -> None:
        """``is_frozen`` says that the offsets' model was not fitted to the ``first`` rows."""
        self.link = link
        self.unit = 1.0
        self.count_unit = 1.0
        fitted = FAMILIES[link].mean(first.offset)
        scatter = _scatter((first.y - fitted)[first.weight > 0])
        if link == "identity":
            self.unit = scatter
        if link == "log":  # in these units, y has the variance of a Poisson count
            self.count_unit = scatter**2 / fitted.mean()

        p = 1 + first.terms.shape[1]
        self.block_rows = max(FEWEST_IN_A_BLOCK, 2 * p, ceil(len(first.y) / MOST_BLOCKS))
        self.filters = Filters.start(len(self.memories), p)  # after the closed blocks
        self.closed: list[PastBlock] = []
        self.closed_until: Any = None  # the time of their last row
        self.open = first.take(np.arange(0))
        self.is_frozen = is_frozen
        self.first_pooled: np.ndarray | None = None
        self.learn(first)
        self.first_correction = self.correction

    def as_block(self, rows: ScoredRows) -> Block:
        """The rows in units of their noise."""
        y = rows.y / self.unit / self.count_unit
        offset = rows.offset / self.unit - np.log(self.count_unit)
        return Block(rows.terms, y, offset, FAMILIES[self.link], rows.weight)

    def _later(self, rows: int) -> Filters:
        """The filters once this many ``rows`` have passed: Q = rows / memory²."""
        p = self.filters.means.shape[1]
        memory_rows = self.block_rows * self.memories.repeat([1, p - 1], axis=1)
        return self.filters.later(rows / memory_rows**2)

    def _filtered(
        self, rows: ScoredRows, earlier: PastBlock | None = None
    ) -> tuple[Filters, PastBlock]:
        """The filters after one more block: these ``rows``, and any ``earlier`` ones they join."""
        filters = self._later(len(rows.y) + (earlier.sums.rows if earlier else 0))
        if earlier is None:
            sums = settled_sums(self.as_block(rows), filters)
        elif len(rows.y):
            sums = settled_sums(self.as_block(rows), filters).plus(earlier.sums)
        else:
            sums = earlier.sums
        filters = filters.updated(sums)
        start = earlier.start if earlier else rows.time[0]
        return filters, PastBlock(start, sums, filters.means)

    def _close(self, rows: ScoredRows, earlier: PastBlock | None = None) -> None:
        self.filters, block = self._filtered(rows, earlier)
        self.closed = _thinned([*self.closed, block])

    def _learn_late(self, late: ScoredRows, block_rows: int) -> None:
        """Put rows among the closed blocks where their times belong, and filter all blocks again.

        A few rows join the block of their time. Enough for blocks of their own come just after it.
        """
        blocks = self.closed
        starts = np.array([block.start for block in blocks])
        homes = starts.searchsorted(late.time, side="right") - 1
        self.closed = []
        self.filters = Filters.start(*self.filters.means.shape)
        for before_all in late.take(homes < 0).cut(block_rows):
            self._close(before_all)
        for place, block in enumerate(blocks):
            rows = late.take(homes == place)
            if len(rows.y) < block_rows:
                self._close(rows, block)
                continue
            self._close(rows.take(slice(0)), block)
            for own_block in rows.cut(block_rows):
                self._close(own_block)

    def learn(self, new: ScoredRows) -> None:
        """Take more rows, which are in time order among themselves."""
        # A long batch gets long blocks, so that it costs no more than a first one.
        block_rows = max(self.block_rows, ceil(len(new.y) / MOST_BLOCKS))
        late_rows = new.time.searchsorted(self.closed_until) if self.closed else 0
        if late_rows:
            self._learn_late(new.take(slice(late_rows)), block_rows)
        rows = self.open.joined(new.take(slice(late_rows, None)))
        blocks = rows.cut(block_rows)
        work = rows.terms.size * rows.terms.shape[1] // _PRODUCTS_A_CELL
        for block in progress(blocks[:-1], "Tracking", work):
            self._close(block)
            self.closed_until = block.time[-1]
        if blocks:  # a copy, since a view would keep the whole batch alive
            self.open = blocks[-1].take(np.arange(len(blocks[-1].y)))
        # The next labels are expected after about as many rows as came this time.
        self._forecast(horizon=ceil(len(new.y) / self.block_rows))

    def _forecast(self, horizon: int) -> None:
        """The correction is ``lasting + Σ share · (a filter's weights - the pooled weights)``."""
        filters = self.filters
        blocks = self.closed
        if len(self.open.y):
            filters, last = self._filtered(self.open)
            blocks = [*blocks, last]
        pooled = filters.means[0]
        if self.first_pooled is None:
            self.first_pooled = pooled
        # A model that was fitted to the first rows has had its chance at their pooled weights.
        lasting = filters.shrunken_pooled() if self.is_frozen else pooled - self.first_pooled
        shares, self.benefit = self._shares(filters, min(horizon, LONGEST_HORIZON))
        self.correction = self.unit * (lasting + shares @ (filters.means - pooled))

        next_shares, _ = self._shares(filters, 1)
        changes = np.array([block.means for block in blocks]) - pooled
        self.trajectory = self.unit * (lasting + next_shares @ changes)
        self.starts = np.array([block.start for block in blocks])
        self.lengths = np.array([block.sums.rows for block in blocks])

    def _shares(self, filters: Filters, horizon: int) -> tuple[np.ndarray, float]:
        return filters.shares(horizon)

    def close(self) -> None:
        """Close the open block, and forget its rows."""
        self._close(self.open)
        self.closed_until = self.open.time[-1]
        self.open = self.open.take(np.arange(0))

    def widen(self, place: int, count: int) -> None:
        """Insert ``count`` terms at ``place``, which were 0 in all the rows so far."""
        places = np.full(count, 1 + place)  # the intercept's weight comes first
        self.open = self.open._replace(terms=np.insert(self.open.terms, places - 1, 0, axis=1))
        self.filters = self.filters.widened(places)
        self.closed = [
            PastBlock(start, sums.widened(places), np.insert(means, places, 0, axis=1))
            for start, sums, means in self.closed
        ]
        self.first_correction = np.insert(self.first_correction, places, 0)
        if self.first_pooled is not None:
            self.first_pooled = np.insert(self.first_pooled, places, 0)

    def forecasts(self, first: ScoredRows) -> np.ndarray:
        """The scores of the ``first`` rows, each block corrected as after the one before it."""
        scores = first.offset.copy()
        edges = np.cumsum(self.lengths)
        for weights, start, end in zip(self.trajectory, edges, edges[1:], strict=False):
            scores[start:end] += weights[0] + first.terms[start:end] @ weights[1:]
        return scores

    def step_variances(self, trajectory: np.ndarray) -> np.ndarray:
        """The variance of each weight's step from row to row, if its ``trajectory`` is a walk.

        A random walk of T steps has a variance, about its own mean, of T / 6 times a step's.
        """
        return 6 * trajectory.var(axis=0) / self.lengths.sum()
