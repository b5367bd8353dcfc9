"""Running sums (sufficient statistics): all that ``StableReadout`` remembers of a stream."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from causalbook._support.progress import progress
from causalbook._support.substreams import Substream
from causalbook.readout.balancing import balancing_weights, round_off
from causalbook.readout.discriminant import ClassSums, Moments, discriminant
from causalbook.readout.objections import Spread, objection
from causalbook.readout.restless import FOLDS, Blocks, Restless, drifts

_MOST_BLOCKS, _MOST_CELLS = 2048, 2**25  # at most 270 MB each for the blocks, chunk and sample
_SHORTEST_BLOCK = 16  # rows; a shorter block would often lack a class
_CHUNK = 16384  # rows that are balanced together, and rows in the sample
_GROWTH = 2  # between looks, so that their number grows with the logarithm of the rows
_CAUTION = 1e-3  # it looks many times, and a false alarm would balance away a sound feature
_DISCOUNT = 0.1  # of earlier rows' weight, when a new cue shows that they were unbalanced


class Rule(NamedTuple):
    """``StableReadout``'s settings."""

    alpha: float
    balance: bool
    remove: str


class HeldRows(NamedTuple):
    """``place`` is a row's number in the stream or, with environments, its block."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    place: np.ndarray

    def pick(self, which: Any) -> "HeldRows":
        return HeldRows(*(column[which] for column in self))

    def put(self, start: int, rows: "HeldRows") -> None:
        for column, new in zip(self, rows, strict=True):
            column[start : start + len(new)] = new


def dense(X: Any) -> np.ndarray:
    return X.toarray() if issparse(X) else X


class Tally:
    """Sums by block, sums of products, one unfinished chunk of rows, and an even sample of them.

    Whenever the stream has doubled it looks for cues, and each chunk is balanced against
    the latest that were found. When the blocks run out they merge in pairs, and when the sample
    is full it loses every second row.
    """

    def __init__(self, origin: np.ndarray, classes: int, by_environment: bool, seed: int) -> None:
        width = len(origin)
        # Sums are taken about a typical value, so that a large mean costs no precision.
        self.origin, self.by_environment = origin, by_environment
        self._rng = np.random.default_rng([seed, Substream.RANDOM_FOLDS.value])
        empty = ClassSums(
            np.zeros(classes), np.zeros((classes, width)), np.zeros((width, width)), 0
        )
        self.restart(Restless.nothing(width), empty, empty)

    def restart(self, known: Restless, plain: ClassSums, balanced: ClassSums) -> None:
        """Forget the rows and their order, and go on from these cues and sums of products."""
        # The plain sums lack the balanced chunks between looks, which spares half the work.
        self.plain, self.balanced = plain, balanced
        self.known, self._detectors, self._most_found = known, known.detectors, len(known.detectors)
        self.rows, self.block_length, self._stride, self._next_look = 0, _SHORTEST_BLOCK, 1, 0.0
        self.environments: dict[Hashable, int] = {}
        self._squares = np.zeros(len(self.origin))  # of every row
        self._make_room(0, 0)

    def _make_room(self, blocks: int, rows: int) -> None:
        classes, width = self.plain.first.shape
        self._blocks = Blocks(np.zeros((blocks, classes)), np.zeros((blocks, classes, width)))
        shapes = ((rows, width), self.origin.dtype), (rows, int), (rows, float), (rows, int)
        self._chunk, self._sample = (
            HeldRows(*(np.zeros(*each) for each in shapes)) for _ in range(2)
        )

    @property
    def blocks(self) -> Blocks:
        """The blocks that hold rows; by environment, ``FOLDS`` for each."""
        used = None if self.by_environment else -(-self.rows // self.block_length)
        return Blocks(*(part[:used] for part in self._blocks))

    @property
    def sample(self) -> HeldRows:
        return self._sample.pick(np.s_[: -(-self.rows // self._stride)])

    @property
    def persistence(self) -> int:
        """How many times longer a label lasts in the sample than it would in a shuffled one.

        So many neighbours, such as the frames of a clip, may be no more evidence than one row.
        """
        y = self.sample.y
        by_chance = len(y) - np.sum(np.bincount(y) ** 2) / len(y)
        changes = max(1, np.count_nonzero(np.diff(y)))
        return 1 if self.by_environment else max(1, round(by_chance / changes))  # type: ignore

    def add(self, X: Any, y: np.ndarray, weight: np.ndarray, environment: Any, rule: Rule) -> None:
        """Take in rows, whose labels ``y`` count from 0."""
        if not self.rows:
            blocks = min(_MOST_BLOCKS, _MOST_CELLS // (2 * self.plain.first.size) * 2)
            rows = min(_CHUNK, _MOST_CELLS // (2 * len(self.origin)) * 2)
            self._make_room(0 if self.by_environment else blocks, rows)
        places = self._folds(environment) if self.by_environment else self.rows + np.arange(len(y))
        # With environments the order means nothing, and mixing them shows their differences early.
        order = self._rng.permutation(len(y)) if self.by_environment else np.arange(len(y))
        room = len(self._chunk.y)
        parts = np.split(order, range(room - self.rows % room, len(y), room))
        for part in progress(parts, "Reading rows", len(y) * len(self.origin) ** 2 // 10_000):
            new = HeldRows(X, y, weight, places).pick(
                part if self.by_environment else slice(part[0], part[-1] + 1)
            )
            new = new._replace(X=dense(new.X) - self.origin)
            self._chunk.put(self.rows % room, new)
            self._add_to_blocks(new)
            self._add_to_sample(new)
            self.rows += len(part)
            if self.rows % room == 0:
                self._finish_chunk(rule)

    def _folds(self, environment: np.ndarray) -> np.ndarray:
        """Each row's block: one of its environment's random folds."""
        names, codes = np.unique(environment, return_inverse=True)
        new = [name for name in names.tolist() if name not in self.environments]
        total = len(self.environments) + len(new)
        if total > (most := _MOST_CELLS // (FOLDS * self.plain.first.size)):
            raise ValueError(f"These features allow {most:,} environments, not {total:,}.")
        if new:
            self.environments |= {name: len(self.environments) + i for i, name in enumerate(new)}
            self._blocks = _padded(self._blocks, FOLDS * total)
        numbers = np.array([self.environments[name] for name in names.tolist()])
        return FOLDS * numbers[codes] + self._rng.integers(FOLDS, size=len(codes))

    def _block_of(self, rows: HeldRows) -> np.ndarray:
        return rows.place if self.by_environment else rows.place // self.block_length

    def _add_to_blocks(self, new: HeldRows) -> None:
        room, classes = self._blocks.counts.shape
        while self._block_of(new)[-1] >= room:
            self._blocks = _padded(self._blocks.merged(2), room)
            self.block_length *= 2
        cells, cell = np.unique(classes * self._block_of(new) + new.y, return_inverse=True)
        members = csr_array((new.weight.astype(new.X.dtype), (cell, np.arange(len(cell)))))
        where = np.divmod(cells, classes)
        self._blocks.counts[where] += np.bincount(cell, new.weight)
        self._blocks.sums[where] += members @ new.X
        self._squares += np.einsum("i,ij,ij->j", new.weight, new.X, new.X)

    def _add_to_sample(self, new: HeldRows) -> None:
        while self.rows + len(new.y) > len(self._sample.y) * self._stride:
            self._sample.put(0, self._sample.pick(np.s_[::2]))
            self._stride *= 2
        due = new.pick(np.s_[-self.rows % self._stride :: self._stride])
        self._sample.put(-(-self.rows // self._stride), due)

    def _finish_chunk(self, rule: Rule) -> None:
        is_due = self.rows >= self._next_look
        earlier = self.plain
        if is_due or not len(self._detectors):
            self.plain = earlier.plus(*self._chunk[:3])
        if is_due and rule.balance:
            self._next_look = _GROWTH * self.rows
            self._detectors = self._look(self.plain, rule, _CAUTION)[0].detectors
        if len(self._detectors):
            self.balanced = self._balanced(self._chunk, self._detectors, earlier)
            self._most_found = max(self._most_found, len(self._detectors))

    def _balanced(self, rows: HeldRows, detectors: np.ndarray, plain: ClassSums) -> ClassSums:
        """The balanced sums with ``rows`` too. Before the first cue, the ``plain`` ones serve."""
        earlier = self.balanced if self._most_found else plain
        if not len(rows.y):
            return earlier
        if len(detectors) > self._most_found:
            earlier = earlier.scaled(_DISCOUNT)
        by = balancing_weights(rows.X @ detectors.T.astype(rows.X.dtype), rows.y, rows.weight)
        if self.rows > len(self._chunk.y):  # light rows add little for their cost: thin them
            floor = by.mean() / 2
            kept = round_off((by / floor).clip(max=1))
            rows, by = rows.pick(kept), by[kept].clip(floor)
        return earlier.plus(*rows[:3], by)

    def _look(
        self, plain: ClassSums, rule: Rule, caution: float = 1
    ) -> tuple[Restless, str | None]:
        """The cues in all the rows so far, up to the first direction that meets an objection."""
        moments, found, spread = plain.moments(), self.known, None
        # A feature that was quiet in the plain chunks would be magnified until it hid all else.
        (mass, totals), within = (part.sum(0) for part in self.blocks), moments.within.copy()
        variances = (self._squares - (1 / mass.clip(1e-300)) @ totals**2) / mass.sum()
        np.fill_diagonal(within, np.maximum(within.diagonal(), variances))
        rows, lag = self.sample, self.persistence
        blocks = self.blocks.merged(lag)
        for drift in drifts(blocks, within, caution * rule.alpha, self.known):
            if spread is None:
                coef = discriminant(moments, found.directions[:0]).coef
                spread = Spread(rows.X, rows.y, self._block_of(rows) // lag, blocks, coef, lag)
            if rule.remove == "cues" and (reason := objection(drift, spread, rule.alpha)):
                return found, reason
            found = found.plus(drift)
        return found, None

    def conclude(self, rule: Rule) -> tuple[Restless, str | None, ClassSums, ClassSums]:
        """Look at all the rows so far: the cues, any objection, and plain and balanced sums."""
        rest = self._chunk.pick(np.s_[: self.rows % len(self._chunk.y)])
        plain = self.plain.plus(*rest[:3])
        found, reason = self._look(plain, rule)
        if not (rule.balance and len(found.detectors)):
            return found, reason, plain, plain
        detectors = self._detectors if len(self._detectors) else found.detectors
        return found, reason, plain, self._balanced(rest, detectors, self.plain)

    def moments(self, sums: ClassSums) -> Moments:
        moments = sums.moments()
        return moments._replace(means=moments.means + self.origin)


def _padded(blocks: Blocks, room: int) -> Blocks:
    """The same blocks, followed by empty ones."""
    extra = room - len(blocks.counts)
    return Blocks(*(np.concatenate([a, np.zeros((extra, *a.shape[1:]))]) for a in blocks))
