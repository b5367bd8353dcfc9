"""All that is added to a model's scores: a tracker for each score, on one link's scale."""

from copy import copy
from typing import Self

import numpy as np
import pandas as pd

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.terms import NARROW, NumberTerms
from causalbook.stability.tracking.blocks import ScoredRows
from causalbook.stability.tracking.links import FAMILIES
from causalbook.stability.tracking.tracker import Tracker

CLEAR_BENEFIT = 5  # in log-likelihood, which chance seldom gains: a χ² of 10, or about 3 sds
_SLOPE_ROWS = 20_000  # enough to draw a line through a model's scores, which have no noise
_RIDGE = 0.01  # a column's indicators add up to a constant, so their slopes need a penalty


def _straight_line(terms: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The intercept and slopes that best mimic a ``score``: ``(XᵀX + ridge · I)⁻¹ Xᵀ score``."""
    sample = evenly_spaced(len(score), _SLOPE_ROWS)
    X = np.column_stack([np.ones(len(sample)), terms[sample]])
    return np.linalg.solve(X.T @ X + _RIDGE * np.eye(X.shape[1]), X.T @ score[sample])


class Correction:
    """Trackers for rows whose ``y`` and ``offset`` have a column for each score.

    Attributes
    ----------
    sizes
        For each score, how to make it one more term, through which all effects can grow together.
        The list is empty if there is no such term.
    slopes
        For each score, the wrapped model as a straight line in the columns' terms. Shape (p,).
    """

    def __init__(
        self, first: ScoredRows, link: str, has_size: bool, is_frozen: bool, tracker: type[Tracker]
    ) -> None:
        self.link = link
        scores = first.offset.T
        self.sizes = [NumberTerms(pd.Series(score), NARROW) for score in scores] if has_size else []
        self.slopes = [_straight_line(first.terms, score) for score in scores]
        self.trackers = [
            tracker(self.rows_of(k, first, first.offset), link, is_frozen)
            for k in range(len(scores))
        ]

    def _terms_of(self, k: int, terms: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if not self.sizes:
            return terms
        size = self.sizes[k].of(pd.Series(scores[:, k]))[:, 0]
        return np.column_stack([terms, size])

    def rows_of(self, k: int, rows: ScoredRows, scores: np.ndarray) -> ScoredRows:
        """The rows as tracker ``k`` takes them. ``scores`` are the wrapped model's own."""
        terms = self._terms_of(k, rows.terms, scores)
        return rows._replace(terms=terms, y=rows.y[:, k], offset=rows.offset[:, k])

    def shifts(self, terms: np.ndarray, scores: np.ndarray, as_at_fit: bool = False) -> np.ndarray:
        """What to add to the wrapped model's ``scores``. Shape (rows, scores)."""
        shifts = np.empty(scores.shape)
        for k, tracker in enumerate(self.trackers):
            weights = tracker.first_correction if as_at_fit else tracker.correction
            shifts[:, k] = weights[0] + self._terms_of(k, terms, scores) @ weights[1:]
        return shifts

    def found_drift(self) -> bool:
        """Would the filters clearly have gained, on the rows so far?"""
        return sum(tracker.benefit for tracker in self.trackers) > CLEAR_BENEFIT

    def squared_errors(self, first: ScoredRows) -> np.ndarray:
        """Those of a quantity's ``first`` rows, each forecast from the block before. Weighted."""
        rows = self.rows_of(0, first, first.offset)
        forecasts = FAMILIES[self.link].mean(self.trackers[0].forecasts(rows))
        return rows.weight * (rows.y - forecasts) ** 2

    def widened(self, count: int) -> Self:
        """A copy to go on learning with, in which the columns have ``count`` terms."""
        widened = copy(self)
        widened.trackers = [copy(tracker) for tracker in self.trackers]
        known = len(self.slopes[0]) - 1
        if count > known:
            widened.slopes = [np.pad(slopes, (0, count - known)) for slopes in self.slopes]
            for tracker in widened.trackers:
                tracker.widen(known, count - known)
        return widened

    def learn(self, rows: ScoredRows, scores: np.ndarray) -> None:
        """Give every tracker these rows, which the wrapped model gave these ``scores``."""
        for k, tracker in enumerate(self.trackers):
            tracker.learn(self.rows_of(k, rows, scores))
