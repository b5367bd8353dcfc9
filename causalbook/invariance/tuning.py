"""Choosing among fitted models with no data from the world that they will be tested in."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_consistent_length

from causalbook._support.checks import check_count
from causalbook._support.validation import off_device

_PERCENT = 100.0
_STANDARD_ERRORS = 2  # the usual 95% interval


def is_steady(by_environment: pd.DataFrame, pooled: pd.Series, size: Any) -> pd.Series:
    """Do each setting's best and worst environments agree within two standard errors?

    ``by_environment`` (settings, environments) and ``pooled`` (settings,) are accuracies in
    percent, on ``size`` examples an environment. As in the two-proportion z-test, the difference of
    two has the standard error √(2 p (100 − p) / size), for the pooled accuracy p.
    """
    gap = by_environment.max(axis=1) - by_environment.min(axis=1)
    standard_error = np.sqrt(2 * pooled * (_PERCENT - pooled) / size)
    return gap <= _STANDARD_ERRORS * standard_error


def _has_learnt(scores: pd.DataFrame, y: ArrayLike) -> pd.Series:
    """Is each column's mean two standard errors above the accuracy of the commonest class?"""
    commonest = _PERCENT * pd.Series(y).value_counts(normalize=True).max()
    return scores.mean() - _STANDARD_ERRORS * scores.sem() > commonest


def choose_without_test_data(
    models: Sequence[Any], X: ArrayLike, y: ArrayLike, environment: ArrayLike
) -> Any:
    """The most accurate of the models that do equally well in every environment.

    Equal means within two standard errors. A model that is not clearly better than naming the
    commonest class is passed over. If none is left, it warns and returns the most accurate.

    Parameters
    ----------
    models
        Fitted classifiers of any kind.
    X, y, environment
        Held-out rows from the training environments.
    """
    check_count("the number of models", len(models))
    y = off_device(y)
    environment = off_device(environment)
    check_consistent_length(X, y, environment)

    is_right = np.column_stack([model.predict(X) == np.asarray(y) for model in models])
    scores = pd.DataFrame(np.where(is_right, _PERCENT, 0.0))  # (rows, models)
    groups = scores.groupby(np.asarray(environment))
    check_count("the number of environments", groups.ngroups, 2)

    accuracy = scores.mean()
    harmonic_mean_size = 1 / np.mean(1 / groups.size())
    is_eligible = _has_learnt(scores, y) & is_steady(groups.mean().T, accuracy, harmonic_mean_size)
    if not is_eligible.any():
        warnings.warn("No model has learnt and does equally well everywhere.", stacklevel=2)
        return models[accuracy.idxmax()]
    return models[accuracy[is_eligible].idxmax()]
