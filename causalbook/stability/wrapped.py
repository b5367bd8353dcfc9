"""A user's estimator, seen as scores: log-odds for classes, and predictions for a quantity."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from causalbook.stability.cross_fitting import FOLDS, out_of_fold
from causalbook.stability.encoding import Encoding, Number

BOOSTED_TREES = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
_SUREST = 1e-4  # a forest's chance of 0 would be an infinite score
_PERIOD = "(period)"


class Wrapped:
    """Fits a copy of ``estimator``. ``classes`` is ``None`` for a quantity.

    Scores are (rows, classes), each class against the rest, or (rows, 1) for two or a quantity.
    """

    def __init__(self, estimator: Any, encoding: Encoding, classes: np.ndarray | None) -> None:
        self.model, self.encoding, self.classes = clone(estimator), encoding, classes
        # Trees that were told which columns are categorical expect those columns.
        finds_levels = str(getattr(estimator, "categorical_features", "")) == "from_dtype"
        self.form = "trees" if isinstance(estimator, BOOSTED_TREES) and finds_levels else "given"
        self.last_period: int | None = None

    def _input(self, frame: pd.DataFrame, period: np.ndarray | int | None = None) -> Any:
        if self.form == "trees":
            frame = self.encoding.for_trees(frame)
        elif self.form == "terms":
            frame = pd.DataFrame(self.encoding.terms(frame))
        if period is None:
            return frame
        is_named = all(isinstance(name, str) for name in frame.columns)
        return pd.concat(
            [frame, pd.DataFrame({_PERIOD if is_named else -1: period}, frame.index)], axis=1
        )

    def fit(self, frame: pd.DataFrame, y: np.ndarray, period: np.ndarray | None = None) -> Self:
        """Given each row's ``period`` as one more column, it will predict for the last of them."""
        self.last_period = None if period is None else period[-1]
        try:
            self.model.fit(self._input(frame, period), y)
        except (ValueError, TypeError):
            columns = self.encoding.columns.values()
            is_plain = sum(isinstance(c, Number) and not c.has_blanks for c in columns)
            if self.form != "given" or is_plain == frame.shape[1]:
                raise
            # No tag says whether a pipeline takes levels or blanks, so it was asked.
            self.form = "terms"
            self.model.fit(self._input(frame, period), y)
        return self

    def _scores(self, model: Any, inputs: Any) -> np.ndarray:
        if self.classes is None:
            return np.asarray(model.predict(inputs), float).reshape(-1, 1)
        if hasattr(model, "predict_proba"):
            known = model.predict_proba(inputs)
        elif (margin := model.decision_function(inputs)).ndim == 1:
            known = expit(np.column_stack([-margin, margin]))
        else:
            known = softmax(margin, axis=1)
        chances = np.zeros((len(known), len(self.classes)))
        chances[:, np.searchsorted(self.classes, model.classes_)] = known
        scores = logit(chances.clip(_SUREST, 1 - _SUREST))
        return scores[:, 1:] if len(self.classes) == 2 else scores

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        return self._scores(self.model, self._input(frame, self.last_period))

    def honest_scores(self, frame: pd.DataFrame, y: np.ndarray, seed: int) -> np.ndarray:
        """Scores of the training rows, each from a fit that did not see it.

        A model that has memorised its rows leaves no residuals to track. Trees that stopped early
        have not, and are spared the extra fits.
        """
        kind = np.zeros(len(y), int) if self.classes is None else pd.factorize(y)[0]
        if getattr(self.model, "do_early_stopping_", False) or np.bincount(kind).min() < 2:
            return self.scores(frame)
        inputs, fold = self._input(frame), np.zeros(len(y), int)
        dealt = np.lexsort([np.random.default_rng(seed).random(len(y)), kind])
        fold[dealt] = np.arange(len(y)) % FOLDS

        def fit_and_score(learn: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return self._scores(clone(self.model).fit(inputs[learn], y[learn]), inputs[rows])

        return out_of_fold(fold, fit_and_score, frame.size)
