"""Estimators that keep a column whose effect drifts, and follow it."""

import warnings
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils import get_tags, validation
from sklearn.utils.multiclass import check_classification_targets

from causalbook._stored import tracking as stored
from causalbook._support.checks import check_choice, check_count
from causalbook._support.pickling import packed, unpacked
from causalbook._support.validation import whole_or_nothing
from causalbook.stability.reading.table import refuse_disorder
from causalbook.stability.table import MAX_LEVELS
from causalbook.stability.tracking import courses, promises
from causalbook.stability.tracking.batch import Batch
from causalbook.stability.tracking.clock import Clock
from causalbook.stability.tracking.encoding import Encoding, Number
from causalbook.stability.tracking.tracker import FEWEST_BLOCKS, ScoredRows, Tracker
from causalbook.stability.tracking.wrapped import PARTS, Wrapped, chances

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Times = ArrayLike | None
_PERIODS = 16  # values of the time column: two of the filter's blocks each
_CLEAR_BENEFIT = 5  # in log-likelihood, which chance seldom gains; a second fit must be earned
_FEWEST_TO_HOLD_OUT = 50  # rows; with fewer, folds would mostly measure their own loss of data
_PARTS = PARTS | {
    "clock": Clock,
    "layout": courses.Layout,
    "slopes": courses.Slopes,
    "scored rows": ScoredRows,
    "tracker": Tracker,
}


@dataclass(eq=False, repr=False)
class _Tracking(BaseEstimator):
    """score(x) = the wrapped model's score + terms(x) @ correction + the timed model's share."""

    _default: ClassVar[Any]
    _tracker = Tracker
    _is_waiting = False  # for a second class, without which nothing can be fitted
    _usual_weight = 1.0

    estimator: Any = None
    _: KW_ONLY
    columns: Sequence[Hashable] | None = None
    time_column: bool | str = "auto"
    random_state: int | None = 0

    def _in_order(
        self, batch: Batch, y: Any, time: Times, options: dict[str, Any]
    ) -> tuple[Batch, pd.Series | None]:
        y = validation.column_or_1d(y, dtype=None if is_classifier(self) else float, warn=True)
        validation.assert_all_finite(y, input_name="y")
        validation.check_consistent_length(batch.frame, y)
        batch = batch._replace(y=y, options={k: v for k, v in options.items() if v is not None})
        if time is None:
            refuse_disorder(batch.frame)
            return batch, None
        if np.ndim(time) != 1 or len(when := pd.Series(time)) != len(y):
            raise ValueError("time must hold one value for each row, such as table['date'].")
        when = self._clock.read(when.reset_index(drop=True).rename(when.name or "time"))
        if when.isna().any():
            raise ValueError(f"time is blank in {when.isna().sum():,} rows; drop or fill them.")
        when = when.sort_values(kind="stable")
        is_sorted = when.index.is_monotonic_increasing
        return batch if is_sorted else batch.rows(when.index.to_numpy()), when

    def _targets(self, y: np.ndarray) -> np.ndarray:
        """A column for each of the model's scores."""
        classes = self._model.classes
        if classes is None:
            return y[:, None]
        if len(unknown := np.setdiff1d(y, classes)):
            raise ValueError(f"y holds the class {unknown[0]}, which the first rows lacked.")
        return (y[:, None] == classes[int(len(classes) == 2) :]).astype(float)

    def _terms(self, frame: pd.DataFrame, scores: np.ndarray) -> list[np.ndarray]:
        """The terms of each score. Its own size is one, so that all effects can grow together."""
        terms = self._model.encoding.terms(frame, self._places)
        if not self._sizes:
            return [terms] * scores.shape[1]
        return [
            np.column_stack([terms, *size.terms(pd.Series(score))]).astype(np.float32)
            for size, score in zip(self._sizes, scores.T, strict=True)
        ]

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        time: Times = None,
        sample_weight: Times = None,
        **options: Any,
    ) -> Self:
        """Start afresh on rows in time order, or with each row's ``time``, which may have ties.

        ``sample_weight`` and any other ``options`` go to the estimator's ``fit`` too.
        """
        with whole_or_nothing(self):
            self._fit(X, y, time, options | {"sample_weight": sample_weight}, None)
            for tracker in self._trackers:
                tracker.close()
        return self

    def _fit(self, X: Any, y: Any, time: Times, options: dict, classes: Any) -> None:
        check_choice("time_column", self.time_column, ("auto", True, False))
        check_count("random_state", self.random_state or 0, 0, 2**32 - 1)
        estimator = self.estimator
        if estimator is None:
            estimator = self._default(random_state=self.random_state)
        is_same_kind = is_classifier if is_classifier(self) else is_regressor
        if not isinstance(estimator, BaseEstimator) or not is_same_kind(estimator):
            kind = "classifier" if is_classifier(self) else "regressor"
            raise ValueError(f"estimator must be a scikit-learn {kind}, not {estimator!r}.")
        self._start(estimator, X, y, time, options, classes)
        if len(self._trackers[0].edges) <= FEWEST_BLOCKS and not self._is_waiting:
            warnings.warn("There are too few rows or dates to learn any pace from.", stacklevel=3)

    def _tracked_places(self, estimator: Any, encoding: Encoding) -> tuple[list[int], bool]:
        """The columns to track, and whether the estimator has any constraint to keep."""
        held = promises.constrained(estimator, encoding.names)
        if held is None and self.columns is None:
            raise ValueError(
                "Tracking could break the estimator's monotonic constraints, and cannot tell which "
                "columns have them. Name the others as columns."
            )
        places = encoding.places(self.columns)
        return [p for p in places if encoding.names[p] not in (held or [])], held != []

    def _start(
        self, estimator: Any, X: Any, y: Any, time: Times, options: dict, classes: Any
    ) -> None:
        self._clock = Clock()
        batch, when = self._in_order(Batch.of(self, X, reset=True), y, time, options)
        frame, y, known = batch.frame, batch.y, None
        if is_classifier(self):
            check_classification_targets(y)
            self.classes_ = known = np.unique(y if classes is None else np.append(y, classes))
            if not 2 <= len(known) <= MAX_LEVELS:
                raise ValueError(f"y has {len(known)} class(es); it needs 2 to {MAX_LEVELS}.")
            self._is_waiting = len(np.unique(y)) == 1
            estimator = DummyClassifier() if self._is_waiting else estimator
        encoding, weights, originals = Encoding(frame), batch.weights(), batch.originals()
        self._places, is_constrained = self._tracked_places(estimator, encoding)
        # Trees keep some cells as their split points, so our own get no row's exact value.
        form = "rounded" if self.estimator is None else ""
        self._model = Wrapped(estimator, encoding, known, form).fit(batch)
        self.estimator_ = self._model.model
        if known is not None and len(known) == 2:
            self._model.learn_threshold(batch)
        if len(y) < _FEWEST_TO_HOLD_OUT:
            scores = self._model.scores(batch)
        else:
            scores = self._model.honest_scores(batch, originals, self.random_state)
        has_size = self.columns is None and not is_constrained
        self._sizes = [Number(pd.Series(score)) for score in scores.T] if has_size else []
        self._layout = courses.layout(encoding, self._places, with_score=has_size)
        is_first, terms = self._clock.dates(len(y), when), self._terms(frame, scores)
        self._usual_weight = weights[weights > 0].mean()
        weights /= self._usual_weight * np.bincount(originals)[originals]  # copies count once
        link = is_classifier(self), self._model.is_log
        self._trackers = [
            self._tracker(ScoredRows._make([*each, is_first, weights]), *link)
            for each in zip(terms, self._targets(y).T, scores.T, strict=True)
        ]
        self._clock.advance(len(y), when, self._trackers[0].edges)
        self._slopes = [
            courses.slopes(own, scores[:, k], self._sizes[k] if self._sizes else None)
            for k, own in enumerate(terms)
        ]
        self._timed: Wrapped | None = None
        self._first_corrections = [tracker.correction for tracker in self._trackers]
        suits_time = isinstance(estimator, promises.BOOSTED_TREES) and not is_constrained
        suits_time = suits_time and not promises.prepares_its_input(estimator)
        is_timed = suits_time if self.time_column == "auto" else self.time_column
        if is_timed and sum(t.benefit for t in self._trackers) > _CLEAR_BENEFIT:
            date_start = np.maximum.accumulate(is_first * np.arange(len(y)))
            period = date_start * _PERIODS // len(y)
            self._timed = Wrapped(estimator, encoding, known, form).fit(batch, period)

    def _offsets(self, batch: Batch, scores: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """From the wrapped model's scores, all that was fixed by ``fit``; and the terms."""
        terms = self._terms(batch.frame, scores)
        if self._timed is not None:
            # With the first correction added, this is the mean of the two models.
            tracked = scores + _corrected(terms, self._first_corrections)
            scores = scores + (self._timed.scores(batch) - tracked) / 2
        return scores, terms

    def _partial_fit(self, X: Any, y: Any, time: Times, sample_weight: Any, classes: Any) -> Self:
        options = {"sample_weight": sample_weight}
        with whole_or_nothing(self):
            if self._is_waiting or not hasattr(self, "estimator_"):
                self._fit(X, y, time, options, getattr(self, "classes_", classes))
                return self
            self._trackers, self._clock = [*map(copy, self._trackers)], copy(self._clock)
            batch, when = self._in_order(Batch.of(self, X, reset=False), y, time, options)
            is_first, targets = self._clock.dates(len(batch.y), when), self._targets(batch.y)
            offsets, terms = self._offsets(batch, self._model.scores(batch))
            for tracker, *each in zip(self._trackers, terms, targets.T, offsets.T, strict=True):
                tracker.learn(
                    ScoredRows._make([*each, is_first, batch.weights(self._usual_weight)])
                )
            self._clock.advance(len(batch.y), when, self._trackers[0].edges)
        return self

    def _scores(self, X: Any) -> tuple[Batch, np.ndarray, np.ndarray]:
        """The rows, the wrapped model's scores, and the corrected ones."""
        validation.check_is_fitted(self)
        own = self._model.scores(batch := Batch.of(self, X, reset=False))
        offsets, terms = self._offsets(batch, own)
        return batch, own, offsets + _corrected(terms, [t.correction for t in self._trackers])

    @property
    def pace_(self) -> pd.Series:
        validation.check_is_fitted(self)
        return courses.paces(self._trackers, self._layout, self._slopes)

    @property
    def weights_(self) -> pd.DataFrame:
        validation.check_is_fitted(self)
        each = [
            courses.weights(tracker, self._layout, slopes, self._clock)
            for tracker, slopes in zip(self._trackers, self._slopes, strict=True)
        ]
        return each[0] if len(each) == 1 else pd.concat(each, axis=1, keys=self.classes_)

    def plot(self, most: int = 6) -> "Figure":
        """The trajectory of the ``most`` weights that moved furthest."""
        from causalbook.stability.drawing import Panel, figure_of

        weights = courses.furthest(self.weights_, self._layout, check_count("most", most, 1, 24))
        shown = []
        for name, weight in weights.items():
            title = ": ".join(map(str, name)) if isinstance(name, tuple) else name
            shown.append(Panel(title, weight.to_frame("weight"), pd.Series({"verdict": ""})))
        return figure_of(shown, "log-odds" if is_classifier(self) else "")

    def __getstate__(self) -> dict[str, Any]:
        return packed(super().__getstate__(), _PARTS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpacked(stored.upgraded(state), _PARTS))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = (
            self.estimator is not None and get_tags(self.estimator).input_tags.sparse
        )
        return tags


def _corrected(terms: list[np.ndarray], corrections: list[np.ndarray]) -> np.ndarray:
    return np.column_stack([w[0] + x @ w[1:] for x, w in zip(terms, corrections, strict=True)])


class TrackingRegressor(RegressorMixin, _Tracking):
    """Fit any regressor to the past, and correct it for how each column's effect has drifted.

    Kalman filters follow a weight for each column in the model's residuals, at several speeds,
    and are trusted as far as their past forecasts paid. If nothing moves, the predictions are the
    wrapped model's.

    Parameters
    ----------
    estimator
        Any scikit-learn regressor; by default, boosted trees. It gets ``X`` as it is, unless it is
        no pipeline and would refuse its text or blanks. A model of counts is corrected in logs.
    columns
        The columns to track; by default, all that the estimator does not constrain. With none, it
        tracks the intercept alone.
    time_column
        Whether, once drift is found, to average with a second fit that has the time as a column.
        That catches changes of shape. ``"auto"`` does so for scikit-learn's histogram boosting.
    random_state
        Seeds the default trees, and the folds that the residuals come from.

    Attributes
    ----------
    estimator_
        The wrapped model, fitted to the rows of ``fit``.
    pace_ : Series
        For each column, fastest first, how far its weight moved, as the sd of a random walk over
        1,000 rows. ``(intercept)`` is the base level's, and ``(all effects)`` their common size's.
    weights_ : DataFrame
        Each term's weight in each block of time, per sd of a number or for having a level.

    Examples
    --------
    >>> from causalbook import TrackingRegressor
    >>> from causalbook.worlds.drifting import drifting
    >>> table = drifting("step", rows=4000)
    >>> X, y = table.drop(columns="y"), table.y
    >>> model = TrackingRegressor().fit(X[:3000], y[:3000])
    >>> model.pace_.idxmax()
    'x0'
    >>> model.partial_fit(X[3000:3500], y[3000:3500]).predict(X[3500:]).shape
    (500,)
    """

    _default = HistGradientBoostingRegressor

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, time: Times = None, sample_weight: Times = None
    ) -> Self:
        """Learn from later rows, without refitting the wrapped model. A first call fits it.

        The model then holds the latest block's rows, and so does its pickle.
        """
        return self._partial_fit(X, y, time, sample_weight, None)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict with the weights that hold now."""
        scores = self._scores(X)[-1][:, 0]
        return np.exp(scores) if self._model.is_log else scores


class TrackingClassifier(ClassifierMixin, _Tracking):
    """As :class:`TrackingRegressor`, for any classifier. The weights are in log-odds.

    With more than two classes, each is tracked against the rest, and ``weights_`` has a group of
    columns for each.

    Parameters
    ----------
    estimator, columns, time_column, random_state
        As for the regressor. A classifier without chances is read through its decision function.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from causalbook import TrackingClassifier
    >>> from causalbook.worlds.drifting import drifting
    >>> table = drifting("step", rows=4000, classes=True)
    >>> model = TrackingClassifier(LogisticRegression()).fit(table.drop(columns="y"), table.y)
    >>> model.pace_.idxmax()
    'x0'
    """

    _default = HistGradientBoostingClassifier

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        time: Times = None,
        classes: ArrayLike | None = None,
        sample_weight: Times = None,
    ) -> Self:
        """Learn from later rows, without refitting the wrapped model.

        A first call may name ``classes`` that are yet to come. The model is fitted to the first
        rows that hold two. It then holds the latest block's rows, and so does its pickle.
        """
        return self._partial_fit(X, y, time, sample_weight, classes)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's chance, with the weights that hold now."""
        return chances(self._scores(X)[-1])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted class, by the wrapped model's own threshold if it has one."""
        batch, own, corrected = self._scores(X)
        return self._model.decided(batch, own, corrected)
