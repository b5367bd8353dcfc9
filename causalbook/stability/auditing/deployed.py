"""A user's fitted model, asked about their rows as they gave them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from causalbook.stability.auditing.contrasts import Contrast
from causalbook.stability.auditing.contributions import Explained, predictions_without
from causalbook.stability.auditing.own_model import as_score
from causalbook.stability.reading.values import YES_OR_NO, typed
from causalbook.stability.regression import LINEAR, POISSON
from causalbook.stability.table import Table

_LEAST_CHANCE = 1e-4  # a forest's chance of 0 would be an infinite loss


def is_fitted(model: Any) -> bool:
    """Is it a model that has learnt already? One that has no way to learn is taken to have."""
    if isinstance(model, str):
        return False
    if not hasattr(model, "fit"):
        return True
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def task_of(model: Any) -> str | None:
    """The task that a fitted model was made for."""
    if not is_fitted(model):
        return None
    return "number" if getattr(model, "classes_", None) is None else "classification"


def _meaning(label: object) -> object:
    """One key for a class however it is spelt, as for 1, 1.0, True and "yes"."""
    text = f"{label:g}" if isinstance(label, float) else str(label)
    return YES_OR_NO.get(text.lower(), text.lower())


class Deployed:
    """A fitted model's ``outputs`` for the rows of a table.

    They are (rows, 1) predictions, or (rows, classes) logarithms of chances. The model gets the
    columns that it names in ``feature_names_in_``; if it names none, it gets the audit's, in order.
    """

    def __init__(self, model: Any, table: Table) -> None:
        self._model = model
        self._table = table
        name = type(getattr(model, "estimator", model)).__name__
        if (task_of(model) == "classification") != table.has_classes:
            kind = "no classifier" if table.has_classes else "a classifier"
            raise ValueError(f"{name} is {kind}, which does not suit the task {table.task!r}.")
        self._names = getattr(model, "feature_names_in_", None)
        self.X = table.as_given(table.columns.columns if self._names is None else self._names)
        try:
            self.outputs = self._outputs(self.X)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"The fitted {name} cannot predict these rows: {error}") from error
        if not np.isfinite(self.outputs).all():
            raise ValueError(f"The fitted {name} predicts a blank or infinity for some rows.")
        self._without: dict[Hashable, np.ndarray] = {}
        self._sample = np.arange(0)

    def _outputs(self, X: pd.DataFrame) -> np.ndarray:
        inputs: Any = X
        if self._names is not None:  # which may be spelt in another case than the table's
            inputs = X.set_axis(list(self._names), axis=1)
        elif hasattr(self._model, "n_features_in_"):  # it was fitted to an array
            inputs = X.to_numpy()
        if not self._table.has_classes:
            return np.asarray(self._model.predict(inputs), float).reshape(len(X), 1)
        if hasattr(self._model, "predict_proba"):
            return np.log(np.asarray(self._model.predict_proba(inputs)).clip(_LEAST_CHANCE))
        margins = self._model.decision_function(inputs)
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros(len(X)), margins])
        return log_softmax(margins, axis=1)

    def _place(self, value: float) -> int:
        """Where one of the table's classes stands among the model's."""
        known = [_meaning(label) for label in typed(pd.Series(self._model.classes_))]
        label = self._table.label(value)
        if _meaning(label) not in known:
            classes = ", ".join(map(str, self._model.classes_))
            raise ValueError(f"The target holds {label}, but the model's classes are {classes}.")
        return known.index(_meaning(label))

    def scores(self, outputs: np.ndarray, contrast: Contrast) -> np.ndarray:
        """Some ``outputs``, of shape (..., classes), as the scores of a contrast."""
        if contrast.classes:
            base, other = map(self._place, contrast.classes)
            return outputs[..., other] - outputs[..., base]
        if contrast.family is POISSON:
            return as_score(outputs[..., 0] / np.exp(contrast.origin), POISSON, 1)
        return as_score((outputs[..., 0] - contrast.origin) / contrast.unit, LINEAR, 0)

    def take_columns_out(self, sample: np.ndarray, usual: np.ndarray) -> None:
        """Predict a ``sample`` of the rows with each column at its values in the ``usual`` rows."""
        self._sample = sample
        self._without = predictions_without(self._outputs, self.X.iloc[sample], self.X.iloc[usual])

    def explain(self, contrast: Contrast) -> Explained:
        """The model's scores and contributions, for the sampled rows that are in a contrast."""
        _, rows, sampled = np.intersect1d(contrast.rows, self._sample, return_indices=True)
        score = self.scores(self.outputs[contrast.rows[rows]], contrast)
        contributions = {
            name: score - self.scores(without[:, sampled], contrast).mean(0)
            for name, without in self._without.items()
        }
        return Explained(rows, contrast.y[rows], contrast.family, score, contributions)
