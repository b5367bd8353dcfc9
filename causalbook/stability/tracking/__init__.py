"""Estimators that keep a column whose effect drifts, and follow it."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, validation

from causalbook._stored import tracking as stored
from causalbook._support.checks import check_choice, check_count
from causalbook._support.validation import whole_or_nothing
from causalbook.stability.reading.table import refuse_disorder
from causalbook.stability.table import MAX_LEVELS
from causalbook.stability.tracking import courses, links
from causalbook.stability.tracking.batch import GivenRows
from causalbook.stability.tracking.blocks import ScoredRows
from causalbook.stability.tracking.clock import Clock
from causalbook.stability.tracking.constraints import constrained_places
from causalbook.stability.tracking.correction import CLEAR_BENEFIT, Correction
from causalbook.stability.tracking.schema import EMPTY, ColumnType
from causalbook.stability.tracking.storing import for_pickle, from_pickle
from causalbook.stability.tracking.tracked_terms import TrackedTerms
from causalbook.stability.tracking.tracker import FEWEST_BLOCKS, Tracker
from causalbook.stability.tracking.wrapped import Wrapped, blanks_named, known_classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Times = ArrayLike | None
# From a link's name to the correction on it, with the first rows as it scored them.
CorrectionOn = Callable[[str], tuple[Correction, ScoredRows]]
_PERIODS = 16  # values of the time column: two of the filter's blocks each
_FEWEST_TO_HOLD_OUT = 50  # rows; with fewer, folds would mostly measure their own loss of data
_MOST_PANELS = 24  # as in the audit's figure
_LARGEST_SEED = 2**32 - 1  # that scikit-learn takes


@dataclass(eq=False, repr=False)
class _Tracking(BaseEstimator):
    """score(x) = the wrapped model's score + terms(x) @ correction + the timed model's share."""

    _default: ClassVar[Any]
    _tracker = Tracker  # the benchmark's rivals put theirs here

    estimator: Any = None
    _: KW_ONLY
    columns: Sequence[Hashable] | None = None
    time_column: bool | str = "auto"
    encode: bool = False
    random_state: int | None = 0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        time: Times = None,
        sample_weight: Times = None,
        **options: Any,
    ) -> Self:
        """Start afresh on rows in time order, or with each row's ``time``, which may have ties.

        ``sample_weight`` and any other ``options`` go to the estimator's ``fit`` too. The model
        keeps none of the rows.
        """
        with whole_or_nothing(self):
            self._start(X, y, time, options | {"sample_weight": sample_weight})
            for tracker in self._correction.trackers:
                tracker.close()
        return self

    def _checked_estimator(self) -> Any:
        check_choice("time_column", self.time_column, ("auto", True, False))
        check_choice("encode", self.encode, (True, False))
        check_count("random_state", self.random_state or 0, 0, _LARGEST_SEED)
        estimator = self.estimator
        if estimator is None:
            return self._default(random_state=self.random_state)
        kind = get_tags(self).estimator_type
        if not isinstance(estimator, BaseEstimator) or get_tags(estimator).estimator_type != kind:
            raise ValueError(f"estimator must be a scikit-learn {kind}, not {estimator!r}.")
        if not isinstance(estimator, FrozenEstimator) and hasattr(estimator, "n_features_in_"):
            warnings.warn(
                "The estimator is fitted already, but a copy of it is fitted afresh. To track it "
                "as it stands, wrap it in sklearn.frozen.FrozenEstimator.",
                stacklevel=4,
            )
        return estimator

    def _in_order(
        self, batch: GivenRows, y: Any, time: Times, options: dict[str, Any]
    ) -> tuple[GivenRows, pd.Series | None]:
        """The rows with their labels and options, and their times, sorted by those."""
        y = validation.column_or_1d(y, dtype=None if is_classifier(self) else float, warn=True)
        validation.assert_all_finite(y, input_name="y")
        validation.check_consistent_length(batch.frame, y)
        given = {name: value for name, value in options.items() if value is not None}
        batch = batch._replace(y=y, options=given)
        if time is None:
            refuse_disorder(batch.frame)
            return batch, None
        when = self._clock.read(time, len(y)).sort_values(kind="stable")
        if when.index.is_monotonic_increasing:
            return batch, when
        return batch.rows(when.index.to_numpy()), when

    def _rows(self, batch: GivenRows, when: pd.Series | None, weight: np.ndarray) -> ScoredRows:
        """The batch as the trackers take it, but for its offsets. The clock moves past it."""
        return ScoredRows(
            terms=self._terms.of(batch.frame),
            y=links.as_targets(batch.y, self._model.classes),
            offset=np.empty(0),
            weight=weight,
            time=self._clock.advance(len(batch.y), when),
            is_untimed=np.full(len(batch.y), when is None),
        )

    def _places(self, names: list[Hashable]) -> list[int]:
        """Where the columns that the user wants tracked are, among these ``names``."""
        if self.columns is None:
            return list(range(len(names)))
        wanted = [self.columns] if isinstance(self.columns, str) else list(self.columns)
        for name in wanted:
            if name not in names:
                raise ValueError(f"{name!r} is not a column of X.")
        return [place for place, name in enumerate(names) if name in wanted]

    def _wrapped(
        self, estimator: Any, batch: GivenRows, period: np.ndarray | None = None
    ) -> tuple[Wrapped, GivenRows]:
        """The estimator fitted to the batch, and the batch in the form that it took."""
        wrapped = Wrapped(getattr(self, "classes_", None))
        is_ours = self.estimator is None  # then nothing that it keeps is the user's own choice
        encode = self.encode or is_ours
        return wrapped, wrapped.fit(estimator, batch, period, encode=encode, round_numbers=is_ours)

    def _start(self, X: Any, y: Any, time: Times, options: dict, classes: Any = None) -> None:
        """Fit the wrapped model, and run the filters through its residuals."""
        estimator = self._checked_estimator()
        self._clock = Clock()
        batch, when = self._in_order(GivenRows.of(self, X), y, time, options)
        self._types = batch.types()
        places = self._places(list(batch.frame.columns))
        estimator = self._estimator_for(estimator, batch.y, classes)
        self._model, inputs = self._wrapped(estimator, batch)
        self.estimator_ = self._model.model
        held = constrained_places(self._model.pipeline(), batch)
        self._terms = TrackedTerms(batch.frame, [place for place in places if place not in held])

        own = self._model.outputs(inputs.X)
        originals = batch.originals()
        held_out = own
        if len(batch.y) >= _FEWEST_TO_HOLD_OUT:
            held_out = self._model.held_out_outputs(inputs, own, originals, self.random_state)
        weight = batch.weights()
        self._usual_weight = weight[weight > 0].mean()
        copies = np.bincount(originals)[originals]  # which share the weight of one row
        rows = self._rows(batch, when, weight / self._usual_weight / copies)

        def correction_on(link: str) -> tuple[Correction, ScoredRows]:
            scored = rows._replace(offset=links.as_scores(link, held_out))
            has_size = self.columns is None and not held  # or it could turn a held effect round
            is_frozen = isinstance(estimator, FrozenEstimator)
            return Correction(scored, link, has_size, is_frozen, self._tracker), scored

        self._correction = self._first_correction(correction_on, inputs, own, held_out)
        self._timed = None if held else self._timed_model(estimator, batch, rows)
        if len(self._correction.trackers[0].lengths) < FEWEST_BLOCKS and not self._is_waiting():
            warnings.warn("There are too few rows or dates to learn any pace from.", stacklevel=3)

    def _estimator_for(self, estimator: Any, y: np.ndarray, classes: Any) -> Any:
        """The estimator to fit to these first labels."""
        return estimator

    def _first_correction(
        self, correction_on: CorrectionOn, inputs: GivenRows, own: np.ndarray, held_out: np.ndarray
    ) -> Correction:
        """The correction on the right link, given the model's outputs for the first rows."""
        raise NotImplementedError

    def _is_waiting(self) -> bool:
        """Is a constant standing in for the estimator, until the rows hold a second class?"""
        return False

    def _timed_model(self, estimator: Any, batch: GivenRows, rows: ScoredRows) -> Wrapped | None:
        """A second fit that has the time as a column, if one is wanted and drift was found."""
        is_auto = self.time_column == "auto"
        # The benchmark has measured a gain for the default kind of trees, and for no other model.
        is_wanted = isinstance(estimator, self._default) if is_auto else self.time_column
        is_frozen = isinstance(estimator, FrozenEstimator)
        if is_frozen or not (is_wanted and self._correction.found_drift()):
            return None
        starts = rows.date_starts()
        date_start = np.repeat(starts[:-1], np.diff(starts))
        period = date_start * _PERIODS // len(date_start)
        try:
            return self._wrapped(estimator, batch, period)[0]
        except ValueError:  # as when a setting has an entry for each column
            if is_auto:
                return None
            raise

    def _outputs(self, batch: GivenRows) -> tuple[Any, np.ndarray]:
        """The wrapped model's inputs and outputs for later rows."""
        with blanks_named(batch, self._types):
            inputs = self._model.inputs(batch)
            return inputs, self._model.outputs(inputs)

    def _timed_shifts(self, batch: GivenRows, terms: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Half the way from the scores as they were corrected at ``fit`` to the timed model's."""
        if self._timed is None:
            return np.zeros(scores.shape)
        timed_outputs = self._timed.outputs(self._timed.inputs(batch))
        timed = links.as_scores(self._correction.link, timed_outputs)
        tracked = scores + self._correction.shifts(terms, scores, as_at_fit=True)
        return (timed - tracked) / 2

    def _shifts(self, batch: GivenRows, outputs: np.ndarray) -> np.ndarray:
        """All that is added to the scores of the wrapped model's ``outputs``."""
        scores = links.as_scores(self._correction.link, outputs)
        terms = self._terms.of(batch.frame)
        return self._correction.shifts(terms, scores) + self._timed_shifts(batch, terms, scores)

    def _partial_fit(
        self, X: Any, y: Any, time: Times, sample_weight: Any, classes: Any = None
    ) -> Self:
        options = {"sample_weight": sample_weight}
        with whole_or_nothing(self):
            if not hasattr(self, "estimator_") or self._is_waiting():
                self._start(X, y, time, options, getattr(self, "classes_", classes))
                return self
            # Parts are replaced and not changed, so that a failure leaves the old ones whole.
            self._clock = copy(self._clock)
            batch, when = self._in_order(GivenRows.of(self, X, self._types), y, time, options)
            self._types = [
                ColumnType.of(batch.frame.iloc[:, place]) if known.kind == EMPTY else known
                for place, known in enumerate(self._types)
            ]
            self._terms = self._terms.grown(batch.frame)
            self._correction = self._correction.widened(self._terms.count())
            rows = self._rows(batch, when, batch.weights(self._usual_weight))
            scores = links.as_scores(self._correction.link, self._outputs(batch)[1])
            offset = scores + self._timed_shifts(batch, rows.terms, scores)
            self._correction.learn(rows._replace(offset=offset), scores)
        return self

    def _later_batch(self, X: Any) -> GivenRows:
        validation.check_is_fitted(self)
        return GivenRows.of(self, X, self._types)

    @property
    def pipeline_(self) -> Pipeline:
        """The wrapped model, behind any steps that encode its input."""
        validation.check_is_fitted(self)
        return self._model.pipeline()

    @property
    def pace_(self) -> pd.Series:
        """How far each column's weight moved, fastest first."""
        validation.check_is_fitted(self)
        return courses.paces(self._correction, self._terms)

    @property
    def weights_(self) -> pd.DataFrame:
        """Each term's weight in each block of time."""
        validation.check_is_fitted(self)
        when = self._clock.labels(self._correction.trackers[0].starts)
        each = courses.weights(self._correction, self._terms, when)
        return each[0] if len(each) == 1 else pd.concat(each, axis=1, keys=self.classes_)

    def plot(self, most: int = 6) -> "Figure":
        """The trajectory of the ``most`` weights that moved furthest."""
        from causalbook.stability.drawing import Panel, figure_of

        check_count("most", most, 1, _MOST_PANELS)
        panels = []
        for name, weight in courses.furthest(self.weights_, self._terms, most).items():
            title = ": ".join(map(str, name)) if isinstance(name, tuple) else name
            panels.append(Panel(title, weight.to_frame("weight"), pd.Series({"verdict": ""})))
        units = {"identity": "", "log": "logarithms", "logit": "log-odds"}
        return figure_of(panels, units[self._correction.link])

    def __copy__(self) -> Self:
        """Share the parts, which no method changes in place, and do not pack them as a pickle."""
        twin: Any = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return for_pickle(super().__getstate__(), stored.parts())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_pickle(stored.upgraded(state), stored.parts()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags


@dataclass(eq=False, repr=False)
class TrackingRegressor(RegressorMixin, _Tracking):
    """Fit any regressor to the past, and correct it for how each column's effect has drifted.

    Kalman filters follow a weight for each column in the model's residuals, at several speeds,
    and are trusted as far as their past forecasts paid. If nothing moves, the predictions are the
    wrapped model's.

    Parameters
    ----------
    estimator
        Any scikit-learn regressor; by default, boosted trees. It gets ``X`` as it is if it can be
        fitted to that, and otherwise through a pipeline that encodes it. A model that is already
        fitted goes in a ``sklearn.frozen.FrozenEstimator``.
    columns
        The columns to track; by default, all that the estimator does not constrain. With none, it
        tracks the intercept alone.
    time_column
        Whether, once drift is found, to average with a second fit that has the time as a column.
        That catches changes of shape. ``"auto"`` does so for scikit-learn's histogram boosting. A
        frozen or constrained model gets no second fit.
    encode
        Whether to encode ``X`` even if the estimator could take it, so that the estimator never
        sees a rare level, and takes blanks that first come later.
    random_state
        Seeds the default trees, and the folds that the residuals come from.
    link
        Whether corrections add, ``"identity"``, or multiply, ``"log"``. If the model's predictions
        are all positive, ``"auto"`` tries both, and keeps the predictions positive with either.

    Attributes
    ----------
    estimator_, pipeline_
        The wrapped model, fitted to the rows of ``fit``; and the same behind any steps that encode
        its input.
    link_ : str
        The link in use. With ``"log"``, the weights are in logarithms.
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

    _: KW_ONLY
    link: str = "auto"

    def _first_correction(
        self, correction_on: CorrectionOn, inputs: GivenRows, own: np.ndarray, held_out: np.ndarray
    ) -> Correction:
        check_choice("link", self.link, ("auto", "identity", "log"))
        if self.link == "log" and own.min() < 0:
            raise ValueError(f"link='log' needs positive predictions, but one is {own.min():.3g}.")
        self._stays_positive = self.link == "auto" and own.min() >= 0
        if self.link != "auto":
            return correction_on(self.link)[0]
        if min(own.min(), held_out.min()) <= 0 or inputs.y.min() < 0:
            return correction_on("identity")[0]

        # Weights in the target's own units are easier to read, so the log must clearly win.
        added, rows = correction_on("identity")
        if not added.found_drift():  # there are no forecasts to compare, so the noise must tell
            evidence = links.count_like_evidence(inputs.y, held_out[:, 0], rows.weight)
            return correction_on("log")[0] if evidence > CLEAR_BENEFIT else added
        multiplied, log_rows = correction_on("log")
        is_better = links.forecasts_better(
            multiplied.squared_errors(log_rows),
            added.squared_errors(rows),
            added.trackers[0].lengths,
        )
        return multiplied if is_better else added

    @property
    def link_(self) -> str:
        """The link in use."""
        validation.check_is_fitted(self)
        return self._correction.link

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, time: Times = None, sample_weight: Times = None
    ) -> Self:
        """Learn from more rows, without refitting the wrapped model. A first call fits it.

        Given their ``time``, rows may come late and out of order. The model then holds the terms
        and labels of the latest block's rows, and so does its pickle.
        """
        self._partial_fit(X, y, time, sample_weight)
        if self._stays_positive and np.asarray(y, float).min() < 0:
            warnings.warn(
                "y holds negative values, but the predictions are kept positive, as the wrapped "
                "model's all were. To lift that, fit with link='identity'.",
                stacklevel=2,
            )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict with the weights that hold now."""
        batch = self._later_batch(X)
        _, own = self._outputs(batch)
        scores = links.as_scores(self.link_, own) + self._shifts(batch, own)
        predicted = links.FAMILIES[self.link_].mean(scores)
        if self._stays_positive and self.link_ == "identity":
            predicted = links.kept_positive(own, predicted)
        return predicted[:, 0]


class TrackingClassifier(ClassifierMixin, _Tracking):
    """As :class:`TrackingRegressor`, for any classifier. The weights are in log-odds.

    With more than two classes, each is tracked against the rest, and ``weights_`` has a group of
    columns for each.

    Parameters
    ----------
    estimator, columns, time_column, encode, random_state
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

    def _estimator_for(self, estimator: Any, y: np.ndarray, classes: Any) -> Any:
        seen: Any = known_classes(estimator, y)
        self.classes_ = seen if classes is None else np.union1d(seen, classes)
        if not 1 < len(self.classes_) <= MAX_LEVELS:
            raise ValueError(f"y has {len(self.classes_)} class(es); it needs 2 to {MAX_LEVELS}.")
        self._has_one_class = len(seen) == 1
        return DummyClassifier() if self._has_one_class else estimator

    def _is_waiting(self) -> bool:
        return self._has_one_class

    def _first_correction(
        self, correction_on: CorrectionOn, inputs: GivenRows, own: np.ndarray, held_out: np.ndarray
    ) -> Correction:
        self._threshold = 0.0
        scores = links.as_scores("logit", own)
        if scores.shape[1] == 1:
            is_second = self.estimator_.predict(inputs.X) == self.classes_[1]
            self._threshold = _threshold(scores[:, 0], is_second)
        return correction_on("logit")[0]

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        time: Times = None,
        classes: ArrayLike | None = None,
        sample_weight: Times = None,
    ) -> Self:
        """Learn from more rows, as :meth:`TrackingRegressor.partial_fit` does.

        A first call may name ``classes`` that are yet to come. The model is fitted to the first
        rows that hold two.
        """
        return self._partial_fit(X, y, time, sample_weight, classes)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's chance, with the weights that hold now."""
        batch = self._later_batch(X)
        _, own = self._outputs(batch)
        return links.as_chances(links.corrected_log_odds(own, self._shifts(batch, own)))

    def _chosen(self, log_odds: np.ndarray) -> np.ndarray:
        """The place in ``classes_`` of the class that each row's ``log_odds`` favour."""
        if log_odds.shape[1] == 1:
            return np.where(log_odds[:, 0] > self._threshold, 1, 0)
        return log_odds.argmax(axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The wrapped model's class, by its own threshold, unless the correction crosses that."""
        batch = self._later_batch(X)
        inputs, own = self._outputs(batch)
        before = self._chosen(links.as_scores("logit", own))
        after = self._chosen(links.corrected_log_odds(own, self._shifts(batch, own)))
        return np.where(before == after, self.estimator_.predict(inputs), self.classes_[after])


def _threshold(scores: np.ndarray, is_second: np.ndarray) -> float:
    """The score nearest to 0 that parts the rows which a model puts in each of two classes."""
    highest_first = scores[~is_second].max(initial=-np.inf)
    lowest_second = scores[is_second].min(initial=np.inf)
    return float(np.clip(0, *sorted([highest_first, lowest_second])))
