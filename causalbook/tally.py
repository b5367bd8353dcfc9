"""Running sums (sufficient statistics): all that ``StableReadout`` remembers of a stream."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from causalbook import restless
from causalbook._support.substreams import Substream
from causalbook.balancing import balancing_weights, round_off
from causalbook.restless import FOLDS, Blocks, Restless

_MOST_BLOCKS, _MOST_CELLS = 2048, 2**25  # at most 270 MB of block sums
_SHORTEST_BLOCK = 16  # rows; a shorter block would often lack a class
_CHUNK = 8192  # rows that are balanced together
_GROWTH = 1.5  # between looks, so that their number grows with the logarithm of the rows
_CAUTION = 1e-3  # it looks many times, and a false alarm would balance away a sound feature
_LIGHT, _FEWEST_KEPT = 0.25, 1024  # rows of less weight are thinned, but not to fewer than this
_DISCOUNT = 0.1  # of earlier rows' weight, when a new cue shows that they were unbalanced


class Moments(NamedTuple):
    """Weighted rows' class shares, class means and covariance within classes.

    ``rows`` is the number of unweighted rows that would be as informative.
    """

    shares: np.ndarray
    means: np.ndarray
    within: np.ndarray
    rows: float


class _Sums(NamedTuple):
    """Σw and Σwx for each class, Σwxxᵀ and Σw², over rows x of weight w."""

    mass: np.ndarray
    first: np.ndarray
    second: np.ndarray
    squared_weights: float

    def plus(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> "_Sums":
        members = (np.arange(len(self.mass))[:, None] == y) * weights
        scaled = X * np.sqrt(weights).astype(X.dtype)[:, None]
        new = members.sum(1), members.astype(X.dtype) @ X, scaled.T @ scaled, weights @ weights
        return _Sums(*(old + more for old, more in zip(self, new, strict=True)))

    def scaled(self, by: float) -> "_Sums":
        return _Sums(
            by * self.mass, by * self.first, by * self.second, by**2 * self.squared_weights
        )

    def moments(self) -> Moments:
        mass, means = self.mass.sum(), self.first / self.mass.clip(1e-300)[:, None]
        within = (self.second - self.first.T @ means) / mass
        # A feature that the label fixes has no variance left, which rounding may put below zero.
        np.fill_diagonal(
            within, np.maximum(within.diagonal(), 1e-4 * self.second.diagonal() / mass)
        )
        return Moments(self.mass / mass, means, within, mass**2 / self.squared_weights)


class Tally:
    """Sums by block, weighted sums of products, and the rows of one unfinished chunk.

    Whenever the stream has grown by half it looks for restless directions, and each chunk is
    balanced against the latest that were found. When the blocks run out, they merge in pairs.
    """

    def __init__(
        self, first: np.ndarray, classes: int, by_environment: bool, balance: bool, seed: int
    ) -> None:
        width = first.shape[1]
        # Sums are taken about a row of the data, so that a large mean costs no precision.
        self.origin, self.by_environment = first[0].copy(), by_environment
        room = 0 if by_environment else min(_MOST_BLOCKS, _MOST_CELLS // (2 * classes * width) * 2)
        self._blocks = Blocks(np.zeros((room, classes)), np.zeros((room, classes, width)))
        self.block_length, self.rows = _SHORTEST_BLOCK, 0
        self.environments: dict[Hashable, int] = {}
        self._sums = _Sums(
            np.zeros(classes), np.zeros((classes, width)), np.zeros((width, width)), 0
        )
        self._unweighted = self._sums  # of the chunks at which it looked, which is plenty to whiten
        self._squares = np.zeros(width)  # of every row
        self._piece, self._labels = np.zeros((_CHUNK, width), first.dtype), np.zeros(_CHUNK, int)
        self._detectors, self._most_found, self._next_look = np.empty((0, width)), 0, 0.0
        self._balance, self._rng = balance, np.random.default_rng([seed, Substream.RANDOM_FOLDS])

    @property
    def blocks(self) -> Blocks:
        """The blocks that hold rows; by environment, ``FOLDS`` for each."""
        used = None if self.by_environment else -(-self.rows // self.block_length)
        return self._blocks.pick(slice(used))

    def add(
        self, X: np.ndarray, y: np.ndarray, environment: np.ndarray | None, alpha: float
    ) -> None:
        """Take in rows, whose labels ``y`` count from 0."""
        places = None if environment is None else self._places(environment)
        # With environments the order means nothing, and mixing them shows their differences early.
        order = None if places is None else self._rng.permutation(len(y))
        start = 0
        while start < len(y):
            filled = self.rows % _CHUNK
            count = min(len(y) - start, _CHUNK - filled)
            rows = slice(start, start + count) if order is None else order[start : start + count]
            new = np.subtract(X[rows], self.origin, out=self._piece[filled : filled + count])
            self._labels[filled : filled + count] = y[rows]
            self._add_to_blocks(new, y[rows], None if places is None else places[rows])
            self.rows, start = self.rows + count, start + count
            if filled + count == _CHUNK:
                self._finish_chunk(alpha)

    def _places(self, environment: np.ndarray) -> np.ndarray:
        """Each row's block: one of its environment's random folds."""
        names, codes = np.unique(environment, return_inverse=True)
        new = [name for name in names.tolist() if name not in self.environments]
        total = len(self.environments) + len(new)
        if total > (most := _MOST_CELLS // (FOLDS * self._sums.first.size)):
            raise ValueError(f"These features allow {most:,} environments, not {total:,}.")
        if new:
            self.environments |= {name: len(self.environments) + i for i, name in enumerate(new)}
            self._blocks = _padded(self._blocks, FOLDS * total)
        numbers = np.array([self.environments[name] for name in names.tolist()])
        return FOLDS * numbers[codes] + self._rng.integers(FOLDS, size=len(codes))

    def _add_to_blocks(self, X: np.ndarray, y: np.ndarray, places: np.ndarray | None) -> None:
        room, classes = self._blocks.counts.shape
        if places is None:
            while self.rows + len(y) > room * self.block_length:
                self._blocks = _padded(self._blocks.merged(2), room)
                self.block_length *= 2
            places = (self.rows + np.arange(len(y))) // self.block_length
        cells, cell = np.unique(classes * places + y, return_inverse=True)
        members = csr_array((np.ones(len(y), X.dtype), (cell, np.arange(len(y)))))
        where = np.divmod(cells, classes)
        self._blocks.counts[where] += np.bincount(cell)
        self._blocks.sums[where] += members @ X
        self._squares += np.einsum("ij,ij->j", X, X)

    def _finish_chunk(self, alpha: float) -> None:
        if self.rows >= self._next_look:
            self._unweighted = self._unweighted.plus(self._piece, self._labels, np.ones(_CHUNK))
            self._next_look = _GROWTH * self.rows
            if self._balance:
                self._detectors = self.restless(_CAUTION * alpha).detectors
        self._sums = self._with_chunk(_CHUNK, self._detectors)
        self._most_found = max(self._most_found, len(self._detectors))

    def _with_chunk(self, count: int, detectors: np.ndarray) -> _Sums:
        if not count:
            return self._sums
        X, y = self._piece[:count], self._labels[:count]
        earlier = self._sums.scaled(_DISCOUNT) if len(detectors) > self._most_found else self._sums
        if not len(detectors):
            return earlier.plus(X, y, np.ones(count))
        weights = balancing_weights(X @ detectors.T.astype(X.dtype), y)
        # Light rows add little for their cost, so one stands for several.
        floor = min(_LIGHT, weights.sum() / min(count, _FEWEST_KEPT))
        kept = round_off((weights / floor).clip(max=1))
        return earlier.plus(X[kept], y[kept], weights[kept].clip(floor))

    def restless(self, alpha: float) -> Restless:
        """The restless directions of all the rows so far."""
        sums = self._unweighted
        if self.rows < _CHUNK:
            sums = self._with_chunk(self.rows, self._detectors)
        within = sums.moments().within
        counts, totals = (part.sum(0) for part in self.blocks)
        # A feature that was quiet in those chunks would be magnified until it hid everything else.
        variances = (self._squares - (1 / counts.clip(1)) @ totals**2) / self.rows
        np.fill_diagonal(within, np.maximum(within.diagonal(), variances))
        find = restless.over_environments if self.by_environment else restless.over_time
        return find(self.blocks, within, alpha)

    def moments(self, detectors: np.ndarray) -> Moments:
        """Of all the rows so far. ``detectors`` balance an unfinished first chunk."""
        known = detectors if self._balance and self.rows < _CHUNK else self._detectors
        moments = self._with_chunk(self.rows % _CHUNK, known).moments()
        return moments._replace(means=moments.means + self.origin)


def _padded(blocks: Blocks, room: int) -> Blocks:
    """The same blocks, followed by empty ones."""
    extra = room - len(blocks.counts)
    return Blocks(*(np.concatenate([a, np.zeros((extra, *a.shape[1:]))]) for a in blocks))
