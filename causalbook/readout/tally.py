"""Running sums (sufficient statistics): all that ``StableReadout`` remembers of a stream."""

from collections.abc import Hashable
from copy import copy, deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from causalbook._support.progress import progress
from causalbook._support.substreams import Substream
from causalbook.readout.balancing import balancing_weights, round_off
from causalbook.readout.cues import Rule, find_cues
from causalbook.readout.discriminant import ClassSums
from causalbook.readout.history import MOST_CELLS, HeldRows, History, chunk_rows
from causalbook.readout.restless import FOLDS, Restless

_GROWTH = 2  # between looks, so that their number grows with the logarithm of the rows
_CAUTION = 1e-3  # it looks many times, and a false alarm would balance away a sound feature
_DISCOUNT = 0.1  # of earlier rows' weight, when a new cue shows that they were unbalanced
_PRODUCTS_A_CELL = 10_000  # take about as long as a cell of a table, by which progress is judged


def dense(X: Any) -> np.ndarray:
    """A sparse matrix as an array. An array is returned as it is."""
    return X.toarray() if issparse(X) else X


class Findings(NamedTuple):
    """What all the rows so far show: the cues, why the search stopped, and the sums to fit."""

    history: History
    cues: Restless
    objection: str | None
    plain: ClassSums
    balanced: ClassSums


class Tally:
    """The history and sums of products of the finished chunks, and the rows of the next chunk.

    Whenever the stream has doubled it looks for cues, and each chunk is balanced against the
    latest that were found. Its public methods return a new tally, and no array is written to
    once it is made. So an update that is interrupted leaves the old tally whole, at no cost.
    """

    def __init__(self, origin: np.ndarray, classes: int, by_environment: bool, seed: int) -> None:
        # Sums are taken about a typical value, so that a large mean costs no precision.
        self.origin = origin
        self.by_environment = by_environment
        self.rng = np.random.default_rng([seed, Substream.RANDOM_FOLDS.value])
        empty = ClassSums.empty(classes, len(origin))
        self._begin(Restless.nothing(len(origin)), empty, empty)

    def restarted(self, known: Restless, plain: ClassSums, balanced: ClassSums) -> Self:
        """A tally that has forgotten the rows and their order, but has these cues and sums."""
        tally = copy(self)
        tally._begin(known, plain, balanced)
        return tally

    def _begin(self, known: Restless, plain: ClassSums, balanced: ClassSums) -> None:
        self.known = known
        self.plain = plain  # lacks the chunks between looks once there is a cue, to save time
        self.balanced = balanced
        self.earlier_mass = plain.mass.sum()  # of the rows that the history does not cover
        self.history = History.empty(len(plain.mass), self.origin, self.by_environment)
        self.environments: dict[Hashable, int] = {}
        self.waiting: tuple[HeldRows, ...] = ()  # the pieces of the unfinished chunk
        self.rows = 0
        self.detectors = known.detectors
        self.most_found = len(known.detectors)
        self.next_look = 0

    def plus(self, X: Any, y: np.ndarray, weight: np.ndarray, environment: Any, rule: Rule) -> Self:
        """A tally that has these rows too. Their labels ``y`` count from 0."""
        tally = copy(self)
        tally._add(X, y, weight, environment, rule)
        return tally

    def _add(self, X: Any, y: np.ndarray, weight: np.ndarray, environment: Any, rule: Rule) -> None:
        if self.by_environment:
            self.rng = deepcopy(self.rng)
            rows = HeldRows(X, y, weight, self._folds(environment))
            # The order means nothing, and mixing environments shows their differences early.
            order = self.rng.permutation(len(y))
        else:
            rows = HeldRows(X, y, weight, self.rows + np.arange(len(y)))
            order = np.arange(len(y))

        width = len(self.origin)
        chunk = chunk_rows(width)
        ends = range(chunk - self.rows % chunk, len(y), chunk)
        work = len(y) * width**2 // _PRODUCTS_A_CELL
        for part in progress(np.split(order, ends), "Reading rows", work):
            piece = rows.pick(part)
            centred = (dense(piece.X) - self.origin).astype(self.origin.dtype, copy=False)
            self.waiting = (*self.waiting, piece._replace(X=centred))
            self.rows += len(part)
            if self.rows % chunk == 0:
                self._finish_chunk(rule)

    def _folds(self, environment: np.ndarray) -> np.ndarray:
        """Each row's block: one of its environment's random folds."""
        names, codes = np.unique(environment, return_inverse=True)
        numbers = dict(self.environments)
        for name in names.tolist():
            numbers.setdefault(name, len(numbers))
        most = MOST_CELLS // (FOLDS * self.plain.first.size)
        if len(numbers) > most:
            raise ValueError(f"These features allow {most:,} environments, not {len(numbers):,}.")
        self.environments = numbers
        first_folds = FOLDS * np.array([numbers[name] for name in names.tolist()])
        return first_folds[codes] + self.rng.integers(FOLDS, size=len(codes))

    def _unfinished(self) -> HeldRows:
        if len(self.waiting) == 1:
            return self.waiting[0]
        no_rows = self.history.sample.pick(np.s_[:0])
        return HeldRows.joined([no_rows, *self.waiting])

    def _finish_chunk(self, rule: Rule) -> None:
        chunk = self._unfinished()
        self.waiting = ()
        self.history = self.history.plus(chunk, FOLDS * len(self.environments))
        is_due = self.rows >= self.next_look
        earlier = self.plain
        if is_due or not len(self.detectors):
            self.plain = earlier.plus(chunk.X, chunk.y, chunk.weight)
        if is_due and rule.balance:
            self.next_look = _GROWTH * self.rows
            cues, _ = find_cues(self.history, self.plain.moments(), self.known, rule, _CAUTION)
            self.detectors = cues.detectors
        if len(self.detectors):
            self.balanced = self._balanced(chunk, self.detectors, earlier)
            self.most_found = max(self.most_found, len(self.detectors))

    def _balanced(self, rows: HeldRows, detectors: np.ndarray, plain: ClassSums) -> ClassSums:
        """The balanced sums with ``rows`` too. Before the first cue, the ``plain`` ones serve."""
        earlier = self.balanced if self.most_found else plain
        if not len(rows.y):
            return earlier
        if len(detectors) > self.most_found:
            earlier = earlier.scaled(_DISCOUNT)
        readings = rows.X @ detectors.T.astype(rows.X.dtype)
        by = balancing_weights(readings, rows.y, rows.weight)
        if self.rows > chunk_rows(len(self.origin)):
            # Light rows add little for their cost. Keep some of them, and make those heavier.
            floor = by.mean() / 2
            is_kept = round_off((by / floor).clip(max=1))
            rows = rows.pick(is_kept)
            by = by[is_kept].clip(floor)
        return earlier.plus(rows.X, rows.y, rows.weight, by)

    def findings(self, rule: Rule) -> Findings:
        """Look at all the rows so far, those of the unfinished chunk too."""
        rest = self._unfinished()
        history = self.history.plus(rest, FOLDS * len(self.environments))
        plain = self.plain.plus(rest.X, rest.y, rest.weight)
        cues, objection = find_cues(history, plain.moments(), self.known, rule)
        balanced = plain
        if rule.balance and len(cues.detectors):
            detectors = self.detectors if len(self.detectors) else cues.detectors
            balanced = self._balanced(rest, detectors, self.plain)
        return Findings(history, cues, objection, plain, balanced)
