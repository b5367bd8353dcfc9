"""A user's estimator, seen as scores: log-odds, the logarithm of a count, or a prediction."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, log_softmax, logit, softmax
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from causalbook.stability.cross_fitting import FOLDS, out_of_fold
from causalbook.stability.tracking import promises
from causalbook.stability.tracking.batch import Batch
from causalbook.stability.tracking.encoding import Encoding, Levels, Number

_SUREST = 1e-4  # a forest's chance of 0 would be an infinite score
_PERIOD = "(period)"


def _form(estimator: Any, encoding: Encoding, frame: pd.DataFrame) -> str:
    """``"given"``, unless X would be refused; then as for ``"trees"``, or ``"in full"``."""
    tags, has_categories = get_tags(estimator).input_tags, promises.takes_categories(estimator)
    if promises.prepares_its_input(estimator):
        return "given"

    def is_taken(place: int, dtype: Any) -> bool:
        if isinstance(column := encoding.columns.get(place), Number):
            return dtype.kind in "biuf" and (tags.allow_nan or not column.has_blanks)
        is_plain_levels = isinstance(column, Levels) and column.latest < 0
        return is_plain_levels and has_categories and dtype == "category"

    if all(is_taken(*each) for each in enumerate(frame.dtypes)):
        return "given"
    return "trees" if has_categories else "in full"


def chances(scores: np.ndarray) -> np.ndarray:
    """Each class's chance, from its log-odds against the rest."""
    return softmax(log_expit(np.c_[-scores, scores] if scores.shape[1] == 1 else scores), axis=1)


def _margins(model: Any, inputs: Any) -> np.ndarray:
    margins = model.decision_function(inputs)
    return np.column_stack([0 * margins, margins]) if margins.ndim == 1 else margins


def _to_log_odds(margins: np.ndarray, is_class: np.ndarray) -> float:
    """The multiple of the margins with the least log loss. A correction is in those units."""
    targets = 0.98 * is_class + 0.02 / is_class.shape[1]  # or separable rows would have no least

    def loss(power: float) -> float:
        return -np.sum(targets * log_softmax(np.exp(power) * margins, axis=1))

    return float(np.exp(minimize_scalar(loss, bounds=(-15, 15)).x))


class Wrapped:
    """Fits a copy of ``estimator``. ``classes`` is ``None`` for a quantity.

    Scores are (rows, classes), each class against the rest, or (rows, 1) for two or a quantity.
    """

    is_log, threshold, scale = False, 0.0, 1.0
    kinds: tuple[str, ...] = ()  # of the columns' dtypes

    def __init__(
        self, estimator: Any, encoding: Encoding, classes: np.ndarray | None, form: str = ""
    ) -> None:
        self.model, self.encoding, self.classes = clone(estimator), encoding, classes
        self.form = form
        self.last_period: int | None = None

    def _conformed(self, batch: Batch) -> Any:
        """X, once any column that has changed its kind of dtype is converted or refused."""
        X = batch.X
        for place, kind in enumerate(self.kinds):
            cells = batch.frame.iloc[:, place]
            column, is_number = self.encoding.columns.get(place), cells.dtype.kind in "biuf"
            if isinstance(column, Number) and kind in "biuf" and not is_number:
                X = (batch.frame if X is batch.X else X).copy()
                X.isetitem(place, column.for_trees(cells))
            was_text = isinstance(column, Levels) and column.categories.inferred_type == "string"
            if was_text and is_number and cells.notna().any():
                raise ValueError(f"Column {cells.name!r} held text, and now holds numbers.")
        return X

    def _input(self, batch: Batch, period: np.ndarray | int | None = None) -> Any:
        if self.form == "given":
            X = self._conformed(batch)
        elif self.form == "terms":  # of a model stored in format 2
            X = pd.DataFrame(self.encoding.terms(batch.frame))
        elif self.form == "in full":
            X = self.encoding.in_full(batch.frame)
        else:
            X = self.encoding.for_trees(batch.frame, rounded=self.form == "rounded")
        if period is None:
            return X
        X = X if isinstance(X, pd.DataFrame) else batch.frame
        X, is_named = X.copy(), all(isinstance(name, str) for name in X.columns)
        X[_PERIOD if is_named else -1] = period
        return X

    def _fitted(self, model: Any, batch: Batch, period: np.ndarray | None = None) -> Any:
        options = dict(batch.options or {})
        is_routed = get_config()["enable_metadata_routing"]
        if "sample_weight" in options and isinstance(model, Pipeline) and not is_routed:
            options[f"{model.steps[-1][0]}__sample_weight"] = options.pop("sample_weight")
        return model.fit(self._input(batch, period), batch.y, **options)

    def fit(self, batch: Batch, period: np.ndarray | None = None) -> Self:
        """Given each row's ``period`` as one more column, it will predict for the last of them."""
        self.form = self.form or _form(self.model, self.encoding, batch.frame)
        self.kinds = tuple(dtype.kind for dtype in batch.frame.dtypes)
        self.last_period = None if period is None else period[-1]
        self.is_log = self.classes is None and promises.multiplies(self.model)
        self._fitted(self.model, batch, period)
        if self.classes is not None and not hasattr(self.model, "predict_proba"):
            margins = _margins(self.model, self._input(batch, period))
            self.scale = _to_log_odds(margins, batch.y[:, None] == self.model.classes_)
        return self

    def _scores(self, model: Any, inputs: Any) -> np.ndarray:
        if self.classes is None:
            predicted = np.asarray(model.predict(inputs), float).reshape(-1, 1)
            return np.log(predicted.clip(1e-12)) if self.is_log else predicted
        if hasattr(model, "predict_proba"):
            known = model.predict_proba(inputs)
        else:
            known = softmax(self.scale * _margins(model, inputs), axis=1)
        chances = np.zeros((len(known), len(self.classes)))
        chances[:, np.searchsorted(self.classes, model.classes_)] = known
        scores = logit(chances.clip(_SUREST, 1 - _SUREST))
        return scores[:, 1:] if len(self.classes) == 2 else scores

    def scores(self, batch: Batch) -> np.ndarray:
        return self._scores(self.model, self._input(batch, self.last_period))

    def predictions(self, batch: Batch) -> np.ndarray:
        return self.model.predict(self._input(batch, self.last_period))

    def learn_threshold(self, batch: Batch) -> None:
        """Find the score above which it predicts the second of two classes."""
        scores = self.scores(batch)[:, 0]
        is_second = self.predictions(batch) != self.model.classes_[0]
        highest, lowest = scores[~is_second].max(initial=-10), scores[is_second].min(initial=10)
        self.threshold = float(np.clip(0, *sorted([highest, lowest])))

    def decided(self, batch: Batch, scores: np.ndarray, corrected: np.ndarray) -> np.ndarray:
        """Its own predicted class, unless the ``corrected`` scores cross over to another."""
        own, new = (
            (s[:, 0] > self.threshold).astype(int) if s.shape[1] == 1 else s.argmax(1)
            for s in (scores, corrected)
        )
        return np.where(own == new, self.predictions(batch), np.asarray(self.classes)[new])

    def honest_scores(self, batch: Batch, originals: np.ndarray, seed: int | None) -> np.ndarray:
        """Scores of the training rows, each from a fit that saw neither it nor a copy of it.

        A model that has memorised its rows leaves no residuals to track. Trees that stopped early
        have not, and are spared the extra fits.
        """
        is_copied = originals.max() + 1 < len(originals)
        if getattr(self.model, "do_early_stopping_", False) and not is_copied:
            return self.scores(batch)
        fold = np.random.default_rng(seed).permutation(originals.max() + 1)[originals] % FOLDS
        # A class or level that one fold has to itself must always be learnt, or the fit may fail.
        labels = [cells for _, cells in batch.frame.select_dtypes(exclude=float).items()]
        always = np.zeros(len(fold), bool)
        for cells in [*labels, *[batch.y] * (self.classes is not None)]:
            level = pd.factorize(np.asarray(cells, str))[0]
            is_lone = pd.Series(fold).groupby(level).transform("nunique") == 1
            always |= is_lone.to_numpy() & (is_lone.mean() < 0.1 or cells is batch.y)

        def fit_and_score(learn: np.ndarray, rows: np.ndarray) -> np.ndarray:
            model = self._fitted(clone(self.model), batch.rows(np.flatnonzero(learn | always)))
            return self._scores(model, self._input(batch.rows(np.flatnonzero(rows))))

        return out_of_fold(fold, fit_and_score, batch.frame.size)


PARTS = {"wrapped": Wrapped, "encoding": Encoding, "levels": Levels, "number": Number}
