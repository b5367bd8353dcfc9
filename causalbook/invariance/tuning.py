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


def is_steady(by_environment: pd.DataFrame, pooled: pd.Series, size: Any) -> pd.Series:
    """Do a setting's accuracies, in percent on ``size`` examples each, agree within two errors?"""
    gap = by_environment.max(axis=1) - by_environment.min(axis=1)
    return gap <= 2 * np.sqrt(2 * pooled * (100 - pooled) / size)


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
    y, environment = off_device(y), off_device(environment)
    check_consistent_length(X, y, environment)
    right = pd.DataFrame({k: 100.0 * (m.predict(X) == np.asarray(y)) for k, m in enumerate(models)})
    groups, pooled = right.groupby(np.asarray(environment)), right.mean()
    check_count("the number of environments", groups.ngroups, 2)
    has_learnt = pooled - 2 * right.sem() > 100 * pd.Series(y).value_counts(normalize=True).max()
    steady = pooled[has_learnt & is_steady(groups.mean().T, pooled, 1 / np.mean(1 / groups.size()))]
    if steady.empty:
        warnings.warn("No model has learnt and does equally well everywhere.", stacklevel=2)
    return models[(pooled if steady.empty else steady).idxmax()]
