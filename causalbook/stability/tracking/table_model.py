"""Any estimator on a table's raw rows, with no tracking."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils.validation import check_is_fitted

from causalbook._support.pickling import packed, unpacked
from causalbook._support.validation import whole_or_nothing
from causalbook.stability.tracking.batch import Batch
from causalbook.stability.tracking.encoding import Encoding
from causalbook.stability.tracking.promises import prepares_its_input
from causalbook.stability.tracking.wrapped import PARTS, Wrapped, chances


@dataclass(eq=False, repr=False)
class TableModel(BaseEstimator):
    """Fit a classifier or a regressor to rows with text and blanks. With no column, a constant.

    Parameters
    ----------
    estimator
        Any scikit-learn estimator. It gets ``X`` as that of a tracking model does.
    time_column
        Whether it also gets each row's number, in time order. It then predicts for the last row's.
    """

    estimator: Any
    time_column: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike, **options: Any) -> Self:
        """Any ``options`` go to the estimator's ``fit``."""
        with whole_or_nothing(self):
            batch = Batch.of(self, X, reset=True)._replace(y=np.asarray(y), options=options)
            estimator, encoding = self.estimator, Encoding(batch.frame)
            self.classes_ = np.unique(batch.y) if is_classifier(estimator) else None
            if batch.frame.empty or not (encoding.columns or prepares_its_input(estimator)):
                estimator = DummyRegressor() if self.classes_ is None else DummyClassifier()
            time = np.linspace(0, 1, len(batch.y)) if self.time_column else None
            self._model = Wrapped(estimator, encoding, self.classes_).fit(batch, time)
        return self

    def _batch(self, X: ArrayLike) -> Batch:
        check_is_fitted(self)
        return Batch.of(self, X, reset=False)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The estimator's own predictions."""
        batch = self._batch(X)
        return self._model.predictions(batch)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """A classifier's chance for each of ``classes_``."""
        batch = self._batch(X)
        return chances(self._model.scores(batch))

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Accuracy for a classifier, and R² for a regressor."""
        kind: Any = ClassifierMixin if is_classifier(self.estimator) else RegressorMixin
        return kind.score(self, X, y)

    def __getstate__(self) -> dict[str, Any]:
        return packed(super().__getstate__(), PARTS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpacked(state, PARTS))
