"""Any estimator on a table's raw rows, with no tracking."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from causalbook._stored import tracking as stored
from causalbook._support.validation import whole_or_nothing
from causalbook.stability.tracking.batch import GivenRows
from causalbook.stability.tracking.clock import Clock
from causalbook.stability.tracking.storing import for_pickle, from_pickle
from causalbook.stability.tracking.wrapped import Wrapped, blanks_named, known_classes


@dataclass(eq=False, repr=False)
class TableModel(BaseEstimator):
    """Fit a classifier or a regressor to rows with text and blanks. With no column, a constant.

    It is a classifier if its estimator is one.

    Parameters
    ----------
    estimator
        Any scikit-learn estimator. It gets ``X`` as that of a tracking model does.
    time_column
        Whether it also gets each row's place in time. It then predicts for the latest.
    encode
        As for :class:`causalbook.TrackingRegressor`.

    Attributes
    ----------
    estimator_, pipeline_
        The fitted estimator; and the same behind any steps that encode its input.
    """

    estimator: Any
    time_column: bool = False
    _: KW_ONLY
    encode: bool = False

    def fit(
        self, X: ArrayLike, y: ArrayLike, time: ArrayLike | None = None, **options: Any
    ) -> Self:
        """Fit to rows in time order, or with their ``time``. ``options`` go to the estimator."""
        with whole_or_nothing(self):
            has_several_targets = np.asarray(y).ndim > 1 and np.shape(y)[1] > 1
            y = np.asarray(y) if has_several_targets else column_or_1d(y, warn=True)
            batch = GivenRows.of(self, X)._replace(y=y, options=options)
            check_consistent_length(batch.frame, batch.y)
            self._types = batch.types()
            self._model = Wrapped(known_classes(self.estimator, batch.y))
            if is_classifier(self):
                self.classes_ = self._model.classes
            period = _shares_of_rows(len(batch.y), time) if self.time_column else None
            self._model.fit(self.estimator, batch, period, encode=self.encode)
            self.estimator_ = self._model.model
        return self

    @property
    def pipeline_(self) -> Pipeline:
        """The fitted estimator, behind any steps that encode its input."""
        check_is_fitted(self)
        return self._model.pipeline()

    def _batch(self, X: ArrayLike) -> GivenRows:
        check_is_fitted(self)
        return GivenRows.of(self, X, self._types)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The estimator's own predictions."""
        batch = self._batch(X)
        with blanks_named(batch, self._types):
            return self._model.model.predict(self._model.inputs(batch))

    @available_if(is_classifier)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """A classifier's chance for each of ``classes_``."""
        batch = self._batch(X)
        with blanks_named(batch, self._types):
            return self._model.outputs(self._model.inputs(batch))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy for a classifier, and R² for a regressor."""
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def __getstate__(self) -> dict[str, Any]:
        return for_pickle(super().__getstate__(), stored.parts())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_pickle(stored.upgraded(state), stored.parts()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        own = get_tags(self.estimator)
        tags.estimator_type = own.estimator_type
        tags.classifier_tags = own.classifier_tags
        tags.regressor_tags = own.regressor_tags
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = own.input_tags.sparse
        return tags


def _shares_of_rows(rows: int, time: ArrayLike | None) -> np.ndarray:
    """Each row's place in time: the share of all rows that there are by the end of its date."""
    if time is None:
        return np.arange(1, rows + 1) / rows
    return Clock().read(time, rows).rank(method="max").to_numpy(float) / rows
