"""Cross-fitting: each row's score comes from a model that did not learn from that row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from causalbook._support.progress import progress

FOLDS = 3  # each fit has two thirds of the rows, and all three cost twice one whole fit


def out_of_fold(fold: np.ndarray, fit_and_score: Callable[..., Any], cells: int) -> np.ndarray:
    """Gather ``fit_and_score(rows to learn from, rows to score)`` over the rows' ``fold``.

    scikit-learn's ``cross_val_predict`` renumbers the labels when it is asked for chances, and so
    breaks a ``class_weight`` that names them.
    """
    folds = progress(np.unique(fold), "Fitting the model", cells)
    scores = np.concatenate([fit_and_score(fold != k, fold == k) for k in folds])
    return scores[np.argsort(np.argsort(fold, kind="stable"))]
