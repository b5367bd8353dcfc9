"""What ``StableReadout`` remembers of the rows' order: sums by block, and an even sample."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from causalbook.readout.restless import NEARLY_ZERO, Blocks

MOST_CELLS = 2**25  # numbers, or 270 MB, each for the blocks, the sample and a chunk
_MOST_BLOCKS = 2048  # which bounds the time of a search for directions
_MOST_ROWS = 16384  # of a chunk, whose rows are balanced together, and of the sample
_SHORTEST_BLOCK = 16  # rows; a shorter block would often lack a class


def room(most: int, cells_each: int) -> int:
    """How many things of ``cells_each`` numbers to hold. It is even, so that it can be halved."""
    return min(most, MOST_CELLS // (2 * cells_each) * 2)


def chunk_rows(width: int) -> int:
    """The rows of a chunk, and the most in the sample, for ``width`` features."""
    return room(_MOST_ROWS, width)


class HeldRows(NamedTuple):
    """Rows of the stream. ``place`` is a row's number in it or, with environments, its block."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    place: np.ndarray

    @classmethod
    def joined(cls, pieces: Sequence["HeldRows"]) -> Self:
        """A copy of the ``pieces``, one after another."""
        return cls(*(np.concatenate(column) for column in zip(*pieces, strict=True)))

    def pick(self, which: Any) -> Self:
        """The rows that an index, a slice or a mask selects."""
        return type(self)(*(column[which] for column in self))


class History(NamedTuple):
    """Sums by block, every ``stride``-th row, and each feature's sum of ``squares``.

    When the blocks run out they merge in pairs, and when the sample is full it loses every second
    row. With environments, the blocks are their random folds, and never merge.
    """

    by_environment: bool
    rows: int
    blocks: Blocks
    block_length: int
    sample: HeldRows
    stride: int
    squares: np.ndarray

    @classmethod
    def empty(cls, classes: int, origin: np.ndarray, by_environment: bool) -> Self:
        """No rows yet, of the width and precision of ``origin``."""
        width = len(origin)
        blocks = Blocks(np.zeros((0, classes)), np.zeros((0, classes, width)))
        no_integers = np.zeros(0, int)
        sample = HeldRows(np.zeros((0, width), origin.dtype), no_integers, np.zeros(0), no_integers)
        return cls(by_environment, 0, blocks, _SHORTEST_BLOCK, sample, 1, np.zeros(width))

    def block_of(self, rows: HeldRows) -> np.ndarray:
        """The block that each of some rows is in."""
        return rows.place if self.by_environment else rows.place // self.block_length

    def plus(self, new: HeldRows, folds: int) -> Self:
        """A new history, with further rows. ``folds`` counts the environments' blocks, if any."""
        grown = self._with_room_for(len(new.y), folds)
        more = block_sums(new, grown.block_of(new), grown.blocks.counts.shape)
        due = new.pick(np.s_[-self.rows % grown.stride :: grown.stride])
        return grown._replace(
            rows=self.rows + len(new.y),
            blocks=Blocks(grown.blocks.counts + more.counts, grown.blocks.sums + more.sums),
            sample=HeldRows.joined([grown.sample, due]),
            squares=self.squares + sums_of_squares(new),
        )

    def _with_room_for(self, new_rows: int, folds: int) -> Self:
        rows = self.rows + new_rows
        _, classes, width = self.blocks.sums.shape
        blocks = self.blocks
        length = self.block_length
        while not self.by_environment and rows > length * room(_MOST_BLOCKS, classes * width):
            blocks = blocks.merged(2)
            length *= 2
        blocks = _padded(blocks, folds if self.by_environment else math.ceil(rows / length))

        sample = self.sample
        stride = self.stride
        while rows > stride * chunk_rows(width):
            sample = sample.pick(np.s_[::2])
            stride *= 2
        return self._replace(blocks=blocks, block_length=length, sample=sample, stride=stride)

    def persistence(self) -> int:
        """How many times longer a label lasts in the sample than it would in a shuffled one.

        So many neighbours, such as the frames of a clip, may be no more evidence than one row.
        """
        if self.by_environment:
            return 1
        y = self.sample.y
        changes_by_chance = len(y) - np.sum(np.bincount(y) ** 2) / len(y)
        changes = max(1, int(np.count_nonzero(np.diff(y))))
        return max(1, round(float(changes_by_chance / changes)))

    def variances(self) -> np.ndarray:
        """Each feature's variance within a class, over every row."""
        mass = self.blocks.counts.sum(0)
        of_the_means = (1 / mass.clip(NEARLY_ZERO)) @ self.blocks.sums.sum(0) ** 2
        return (self.squares - of_the_means) / mass.sum()


def block_sums(rows: HeldRows, block: np.ndarray, shape: tuple[int, ...]) -> Blocks:
    """The sums of ``rows``, each in its ``block``. ``shape`` is (blocks, classes)."""
    blocks, classes = shape
    cell = classes * block + rows.y
    places = (cell, np.arange(len(cell)))
    members = csr_array((rows.weight.astype(rows.X.dtype), places), (blocks * classes, len(cell)))
    counts = np.bincount(cell, rows.weight, blocks * classes)
    return Blocks(counts.reshape(shape), (members @ rows.X).reshape(*shape, rows.X.shape[1]))


def sums_of_squares(rows: HeldRows) -> np.ndarray:
    """Σ weight · x², for each feature."""
    return np.einsum("i,ij,ij->j", rows.weight, rows.X, rows.X)


def _padded(blocks: Blocks, count: int) -> Blocks:
    """The same blocks, and then empty ones, up to ``count``."""
    extra = (0, count - len(blocks.counts))
    no_more = (0, 0)
    counts = np.pad(blocks.counts, [extra, no_more])
    return Blocks(counts, np.pad(blocks.sums, [extra, no_more, no_more]))
